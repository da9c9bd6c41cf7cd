"""Choosing some of many steps, so that the choice falls in with no cycle.

Evenly spaced steps all meet one phase of any cycle whose length divides their spacing. Any other pattern has
cycles of its own, so each step is moved by a random amount. The amounts depend on no seed, so that results of
the same length share their steps.
"""

import math

import numpy as np
from numpy.typing import NDArray

Steps = NDArray[np.int64]


def evenly(count: int, spacing: int) -> Steps:
    """From 0 at this spacing, and then the last of ``count``."""
    return np.append(np.arange(0, count - 1, spacing), count - 1)


def scattered(steps: Steps) -> Steps:
    """Each but the first and the last is moved back, to a random place after the one before it."""
    gaps = np.diff(steps[:-1])
    if not (gaps > 1).any():
        return steps
    # NumPy keeps this generator's stream the same in every release.
    random = np.random.RandomState(0)
    # Each part of a gap is taken equally often, so a cycle that divides the gaps is sampled in proportion.
    shares = (random.permutation(len(gaps)) + random.random_sample(len(gaps))) / len(gaps)
    moved = steps.copy()
    moved[1:-1] -= (shares * gaps).astype(np.int64)
    return moved


def spread_over(count: int, most: int) -> Steps:
    """The last of ``count`` positions and up to ``most`` others, or all if there is room."""
    return scattered(evenly(count, math.ceil(count / most) or 1)) if count else np.arange(0)
