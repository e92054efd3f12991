"""Private. Small files: the configuration, calibrations, reference pictures and the self-test's profile."""
