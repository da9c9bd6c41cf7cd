"""Elimination on numbers m · 2^e · ε^r, whose exponent e never runs out.

It keeps leading terms as ε vanishes, which works because the elimination never subtracts.
"""

import math
from typing import Any

import numpy as np

from tremble.arrays import Floats
from tremble.compiler.linking import Linker
from tremble.compiler.loops import for_each
from tremble.exact.markov.graph import Graph
from tremble.limits import SIMULATE_INSTEAD, require_memory

#: (mantissa in [1, 2), binary exponent, power of ε). The exponent is a whole float.
Number = tuple[float, float, float]
_ZERO = (1.0, -math.inf, math.inf)
_WORK_AT_ONCE = 2e8


def tree_sums(graph: Graph, powers: Floats, tolerance: float) -> tuple[Floats, Floats]:
    """For each root, the sum over spanning trees into it of their products, as (log c, r) of c·ε^r.

    It is proportional to the stationary law, and r is the root's stochastic potential. ``graph`` is
    irreducible, with no loops and no parallel transitions. Powers within ``tolerance`` are equal.
    """
    size = graph.size
    require_memory(24.0 * size**2, f"Solving a chain of {size:,} states", SIMULATE_INSTEAD)
    cells = np.repeat(np.array(_ZERO)[:, None], size**2, axis=1)
    exponent = np.floor(graph.log / math.log(2))
    mantissa = np.exp(graph.log - exponent * math.log(2))
    cells[:, graph.source * size + graph.target] = mantissa, exponent, powers
    pivots, sums = np.zeros((2, 3, size))
    # In pieces, so that Ctrl-C is heard.
    at_once = max(1, int(_WORK_AT_ONCE / size**2))
    for first in range(0, size - 1, at_once):
        _compiled_eliminate(cells, pivots, first, min(first + at_once, size - 1), float(tolerance))
    _compiled_substitute(cells, pivots, sums, float(tolerance))
    return np.log(sums[0]) + (sums[1] - sums[1].max()) * math.log(2), sums[2]


def _get(cells: Any, index: Any) -> Number:
    return cells[0, index], cells[1, index], cells[2, index]


def _put(cells: Any, index: Any, number: Number) -> None:
    cells[0, index], cells[1, index], cells[2, index] = number


def _normal(mantissa: float, exponent: float, power: float) -> Number:
    bits = np.float64(mantissa).view(np.int64)
    twos = (bits >> 52) - 1023
    return np.int64(bits - (twos << 52)).view(np.float64), exponent + np.int32(twos), power


def _times(x: Number, y: Number) -> Number:
    return x[0] * y[0], x[1] + y[1], x[2] + y[2]


def _over(x: Number, y: Number) -> Number:
    return _normal(x[0] / y[0], x[1] - y[1], x[2] - y[2])


def _shrunk(mantissa: float, halvings: float) -> float:
    # Written so that the NaN from two zeros counts as far apart.
    bits = (1023 - np.int64(np.int32(halvings if halvings < 900 else 900))) << 52
    return mantissa * np.int64(bits).view(np.float64)


def _plus(x: Number, y: Number, tolerance: float) -> Number:
    x_exponent = x[1] if x[2] <= y[2] + tolerance else -math.inf
    y_exponent = y[1] if y[2] <= x[2] + tolerance else -math.inf
    top = max(x_exponent, y_exponent)
    return _normal(_shrunk(x[0], top - x_exponent) + _shrunk(y[0], top - y_exponent), top, min(x[2], y[2]))


def _add_product(j: Any, cells: Any, row: Any, pivot_row: Any, factor: Number, tolerance: float) -> None:
    _put(cells, row + j, _plus(_get(cells, row + j), _times(factor, _get(cells, pivot_row + j)), tolerance))


def _eliminate(cells: Any, pivots: Any, first: int, last: int, tolerance: float) -> None:
    size = pivots.shape[1]
    for k in range(first, last):
        width = size - 1 - k
        pivot_row, total = k * size + k + 1, _ZERO
        for j in range(width):
            total = _plus(total, _get(cells, pivot_row + j), tolerance)
        _put(pivots, k, total)
        for i in range(k + 1, k + 1 + width):
            entering = _get(cells, i * size + k)
            if entering[2] < math.inf:
                rows = np.uint64(i * size + k + 1), np.uint64(pivot_row)
                for_each(width, _add_product, (cells, rows[0], rows[1], _over(entering, total), tolerance))


def _substitute(cells: Any, pivots: Any, sums: Any, tolerance: float) -> None:
    size = pivots.shape[1]
    # The trees into the last state sum to the product of the pivots. Only their power is needed.
    _put(sums, size - 1, (1.0, 0.0, pivots[2].sum()))
    for k in range(size - 2, -1, -1):
        inflow = _ZERO
        for i in range(k + 1, size):
            inflow = _plus(inflow, _times(_get(sums, i), _get(cells, i * size + k)), tolerance)
        _put(sums, k, _over(inflow, _get(pivots, k)))


_linker = Linker()
_compiled_eliminate, _compiled_substitute = _linker.entry(_eliminate), _linker.entry(_substitute)
