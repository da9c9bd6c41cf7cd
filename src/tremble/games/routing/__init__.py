"""Congestion games on road networks."""
