"""The founding works' claims, measured again."""
