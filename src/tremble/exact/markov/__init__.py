"""Algorithms on Markov chains, which know nothing of games."""
