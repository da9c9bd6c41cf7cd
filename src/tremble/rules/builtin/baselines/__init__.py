"""Rules that see what every action would have paid, to compare the others with."""
