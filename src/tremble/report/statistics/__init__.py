"""What runs say, and how surely."""
