"""Private. The process that owns the serial ports and the clock."""
