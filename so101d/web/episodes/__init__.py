"""The episode browser. The web process only passes jobs on: a process of its own reads and edits."""
