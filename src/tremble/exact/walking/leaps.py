"""Many steps of a slowly changing chain at once.

A *hop* of h steps is one true step, and then a geometric number of steps with mean h − 1. That takes one
linear solve, by an elimination that never subtracts, so rates of 1e-15 keep their digits beside rates of 1.
Hops of length 1 are the chain itself. So a span is crossed in 1, 2, 3, ... hops, and the results are
extrapolated to h = 1. This is extrapolated implicit Euler, aimed at the chain and not at its limit in
continuous time.
"""

import functools
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from tremble.arrays import Floats, Ints
from tremble.compiler.linking import Linker
from tremble.compiler.loops import for_each
from tremble.exact.chain.rule_chain import RuleChain
from tremble.limits import SIMULATE_INSTEAD, require_memory

#: Bulirsch's sequence, which magnifies rounding far less than 1, 2, 3, 4, 5, ... does.
HOPS = (1, 2, 3, 4, 6, 8, 12)
#: The product of two numbers above this is not subnormal, which would be slow.
_NEGLIGIBLE = 1e-150


def step_work(chain: RuleChain) -> int:
    """The cost of a step, where following one transition costs 1. Working out a probability costs more."""
    return len(chain.source) + 10 * int(chain.weight.max())


def leap_work(size: int, band: int, step: int) -> float:
    return 1e6 + sum(HOPS) * (band**2 * (size - 2 * band / 3) / 6 + 4 * size * band + 2 * step)


class Leaps:
    """Leaps by whole numbers of ``stride`` steps, so that a law with that period seems smooth."""

    def __init__(self, chain: RuleChain, stride: int = 1) -> None:
        self.chain, self.stride = chain, stride
        links = self._matrix(np.ones(len(chain.source), dtype=np.bool_))
        links = functools.reduce(operator.matmul, [links] * stride).tocoo()
        # The entry leads everywhere, which would widen the band. It is empty once play has begun.
        playing = np.isin(links.row, chain.source[chain.profile >= 0])
        self._pairs = links.row[playing], links.col[playing]
        links = sparse.csr_matrix((links.data[playing], self._pairs), links.shape)
        self._order = csgraph.reverse_cuthill_mckee((links + links.T).tocsr(), symmetric_mode=True)
        place = np.argsort(self._order)
        if stride == 1:
            edges = [column[chain.profile >= 0] for column in (chain.source, chain.target, chain.weight)]
        else:
            edges = [*self._pairs, np.arange(len(self._pairs[0]))]
        source, target = place[edges[0]], place[edges[1]]
        self._edges = [column.astype(np.uint32) for column in (source, target, edges[2])]
        self._band = max(1, int(abs(source - target).max()))
        self._memory = 16.0 * chain.size * self._band + 24.0 * sum(HOPS) * int(edges[2].max())
        self.work = stride * leap_work(chain.size, self._band, step_work(chain))

    def _matrix(self, values: Any) -> Any:
        chain = self.chain
        return sparse.csr_matrix((values, (chain.source, chain.target)), (chain.size, chain.size))

    def _probabilities(self, steps: Floats) -> Floats:
        """Those of the stride that begins at each of these steps."""
        if self.stride == 1:
            return self.chain.probabilities(steps)
        rows = []
        for step in steps:
            each = self.chain.probabilities(step + np.arange(self.stride))[:, self.chain.weight]
            rows.append(np.ravel(functools.reduce(operator.matmul, map(self._matrix, each))[self._pairs]))
        return np.array(rows)

    def estimates(self, law: Floats, step: int, strides: int) -> Iterator[tuple[Floats, Floats, int]]:
        """Ever better estimates of the law after that many strides, each with a rougher one and its order."""
        require_memory(self._memory, "Following this chain so far", SIMULATE_INSTEAD)
        size, lengths = len(law), strides / np.array(HOPS)
        last_strides = np.concatenate([np.arange(1, hops + 1) * strides / hops - 1 for hops in HOPS])
        weights = np.split(self._probabilities(step + self.stride * last_strides), np.cumsum(HOPS))
        # Entry (i, j) is at i * width + j, which packs a band as well as a full matrix.
        width = min(2 * self._band, size)
        room = np.empty(size * (width + 1)), *np.empty((3, size))
        row: list[Floats] = []
        for index, length in enumerate(lengths):
            ordered = law[self._order]
            _compiled_hop(ordered, *self._edges, weights[index], length - 1, *room, width, self._band)
            above, row = row, [np.empty(size)]
            row[0][self._order] = ordered / ordered.sum()
            # Neville's scheme.
            for earlier, longer in zip(above, lengths[:index][::-1], strict=True):
                row.append(row[-1] + (row[-1] - earlier) * ((length - 1) / (longer - length)))
            if index >= 2:
                yield row[-1], row[-2], len(row)


def _add_multiple(j: Any, into: Floats, first: Any, cells: Floats, row: Any, factor: float) -> None:
    into[first + j] += factor * cells[row + j]


def _factor(cells: Floats, exits: Floats, pivots: Floats, width: int, band: int) -> None:
    """As `tremble.exact.markov.elimination.factor`, on a band, where every state has an exit of 1."""
    size = len(exits)
    for i in range(size):
        leaving = 1.0
        for k in range(max(0, i - band), i):
            entering = cells[i * width + k]
            if entering > _NEGLIGIBLE:
                leaving += entering * exits[k]
                rows = np.uint64(i * width + k + 1), np.uint64(k * width + k + 1)
                for_each(min(band, size - 1 - k), _add_multiple, (cells, rows[0], cells, rows[1], entering))
        pivot, end = leaving, min(size, i + 1 + band)
        for j in range(i + 1, end):
            pivot += cells[i * width + j]
        for j in range(i + 1, end):
            share = cells[i * width + j] / pivot
            cells[i * width + j] = share if share > _NEGLIGIBLE else 0.0
        pivots[i], exits[i] = pivot, leaving / pivot


def _hop(
    law: Floats,
    source: Ints,
    target: Ints,
    weight: Ints,
    weights: Floats,
    further: float,
    cells: Floats,
    exits: Floats,
    pivots: Floats,
    flow: Floats,
    width: int,
    band: int,
) -> None:
    """One hop for each row of ``weights``: a step, and then a mean of ``further`` more."""
    size = len(law)
    for hop in range(len(weights)):
        flow[:] = 0.0
        cells[:] = 0.0
        for edge in range(len(source)):
            chance = weights[hop, weight[edge]]
            flow[target[edge]] += law[source[edge]] * chance
            cells[np.int64(source[edge]) * width + np.int64(target[edge])] += further * chance
        _factor(cells, exits, pivots, width, band)
        for k in range(size):
            ahead = np.uint64(k + 1), np.uint64(k * width + k + 1)
            for_each(min(band, size - 1 - k), _add_multiple, (flow, ahead[0], cells, ahead[1], flow[k]))
        for i in range(size - 1, -1, -1):
            share, first = flow[i] / pivots[i], max(0, i - band)
            law[i] = share if share > _NEGLIGIBLE else 0.0
            behind = np.uint64(first), np.uint64(i * width + first)
            for_each(i - first, _add_multiple, (flow, behind[0], cells, behind[1], law[i]))


_compiled_hop = Linker().entry(_hop)
