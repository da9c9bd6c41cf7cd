"""What a simulation leaves: its totals, its Dataset, and what identifies it."""
