"""Decides what runs. `supervise` is pure: the daemon brings it events, and carries out its effects."""
