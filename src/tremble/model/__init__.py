"""What every engine shares: a run's settings, a player, its binding to a game, and what it measures."""
