"""Private. From a box of servos to a calibrated arm."""
