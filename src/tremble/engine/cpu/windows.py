"""Schedules for event skipping, which needs a parameter at a few unforeseen steps out of very many.

Time is cut into windows in which every parameter changes little, and equals a polynomial to within rounding.
Compiled code then finds its value at any step from those at a few steps, the nodes.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tremble.arrays import Floats, Ints
from tremble.rules.schedules import Schedule

NODES = 9
#: Chebyshev's points on [0, 1]. Every other one is a node, and the polynomial is tested at the rest.
_POINTS = (1 - np.cos(np.linspace(0, np.pi, 2 * NODES - 1))) / 2
_MOST_CHANGE, _MOST_ERROR = 1 / 16, 1e-13


def weight(nodes: Ints, node: int, step: Any) -> Any:
    """What one node's value counts for in the polynomial at ``step``, by Lagrange's formula."""
    above = below = 1.0
    for other in range(len(nodes)):
        if other != node:
            above, below = above * (step - nodes[other]), below * (nodes[node] - nodes[other])
    return above / below


def window(schedules: Sequence[Schedule], first: int, longest: int) -> Ints:
    """The nodes of a window that begins at ``first``. The last is its last step."""
    while longest > 4 * NODES:
        points: Ints = first + np.rint(_POINTS * (longest - 1)).astype(np.int64)
        weights = np.array([weight(points[::2], node, points) for node in range(NODES)]).T
        if all(_is_calm(schedule.table(points), weights) for schedule in schedules):
            return points[::2].copy()
        longest //= 2
    # Each step is a node, so its value is exact whatever the schedule does.
    steps = first + np.arange(min(longest, NODES))
    return steps[: 1 + min(_calm_steps(schedule.table(steps)) for schedule in schedules)]


def _calm_steps(values: Floats) -> int:
    """For how many steps after the first the values stay near it."""
    near = (abs(values[1:] - values[0]) <= _MOST_CHANGE * abs(values[0])).all(axis=1)
    return int(near.cumprod().sum())


def _is_calm(values: Floats, weights: Floats) -> bool:
    changes = values - values[0]
    fits = (abs(weights @ changes[::2] - changes) <= _MOST_ERROR * abs(values)).all()
    return bool(fits) and _calm_steps(values) == len(values) - 1
