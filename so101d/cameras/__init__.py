"""Private. The camera processes."""
