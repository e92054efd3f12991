"""Private. The main process: it supervises the others and gives the commands."""
