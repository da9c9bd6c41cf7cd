"""Rules that estimate the value of each action."""
