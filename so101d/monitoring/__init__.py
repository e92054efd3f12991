"""Private. What the tick records add up to: logs, figures and the live view."""
