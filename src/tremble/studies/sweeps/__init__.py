"""One simulation for each combination of some values."""
