"""The tick log: its records, how they are written and read, and `report`."""
