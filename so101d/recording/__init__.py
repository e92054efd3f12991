"""Private. The recorder process, and the process that saves its journals."""
