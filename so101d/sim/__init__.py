"""Private. The emulated rig, behind a serial port and a camera source."""
