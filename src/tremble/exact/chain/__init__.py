"""From a finite rule's own functions to its Markov chain on a game."""
