"""Private. The web process: the dashboard, its API and the metrics. To the daemon it is one more caller."""
