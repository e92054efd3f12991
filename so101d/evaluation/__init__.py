"""`so101d eval`: policies compared by their error on held-out episodes."""
