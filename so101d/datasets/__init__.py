"""Private. LeRobot datasets on disk."""
