"""Private. The files that users edit: configuration and calibration."""
