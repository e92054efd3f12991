"""Private. Joints, calibration, limiter, modes, chunks and messages, with no I/O and no clock."""
