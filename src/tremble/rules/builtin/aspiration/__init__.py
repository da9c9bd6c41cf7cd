"""Rules that judge a payoff against a remembered one."""
