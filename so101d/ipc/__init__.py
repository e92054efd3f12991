"""Private. Child processes, their messages and their shared memory."""
