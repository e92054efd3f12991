"""Private. The STS3215 bus."""
