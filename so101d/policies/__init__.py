"""Private. The policy process, and every kind of policy."""
