"""The seed of a call that was given none."""

import secrets


def draw_seed() -> int:
    """A fresh seed. It fits NetCDF-3, whose whole numbers have 32 bits with their sign."""
    return secrets.randbits(31)
