"""Rules whose regret grows more slowly than time."""
