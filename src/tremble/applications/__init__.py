"""Real problems. Each module builds a game, gives a reference to judge it by, and draws a result."""
