"""Games whose payoffs come from a user's code."""
