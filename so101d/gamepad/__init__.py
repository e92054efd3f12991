"""The process that reads a gamepad."""
