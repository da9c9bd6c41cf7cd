"""Sparse elimination with no subtraction, in logarithms.

Each front gathers its states' transitions and what its children left over into a dense matrix, eliminates its
own states, and leaves the rest to its parent. Small fronts are stacked, so that NumPy takes many at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tremble.arrays import Floats, Ints, members_by_label
from tremble.exact.markov.dissection import Front, dissect, work_of
from tremble.exact.markov.fronts import eliminate_first
from tremble.exact.markov.graph import Graph
from tremble.exact.markov.logarithms import log_add, log_sum
from tremble.exact.markov.thinning import thinned
from tremble.limits import SIMULATE_INSTEAD, require_memory

_STACK_ENTRIES = 2**17
#: With less work than this, NumPy would be done before the compiler.
_WORTH_COMPILING = 2e8

#: A front's border, and the rates that it adds among those states.
Leftover = tuple[Ints, Floats]


@dataclass(frozen=True)
class _Stack:
    """Eliminated fronts, padded to one shape with state −1."""

    #: (front, position). Own states come first.
    states: Ints
    #: (direction, front, own state, position): rates into a state, then out of it, over its rate of leaving.
    rates: Floats


class Reduction:
    """A plan to eliminate all but the last ``kept`` states of a `merged` chain. Each must lead to a kept one.

    A chain that would take too long is refused here, and one that would not fit by `eliminate`.
    """

    def __init__(self, graph: Graph, kept: int) -> None:
        self._graph, self._rounds = thinned(graph, kept)
        self._levels = dissect(self._graph, kept)
        self._stacks: list[_Stack] = []
        self.work = sum(work_of(len(each.own), len(each.border)) for level in self._levels for each in level)

    def eliminate(self, backward: bool = False) -> None:
        """Do the work. Values can then be `extended` forward, and also backward if that is asked for."""
        graph, directions = self._graph, 2 if backward else 1
        require_memory(self._bytes(directions), f"Solving a chain of {graph.size:,} states", SIMULATE_INSTEAD)
        # A transition belongs to the lowest front that owns one of its ends.
        owner = np.zeros(graph.size, dtype=np.int64)
        fronts = [each for level in self._levels for each in level]
        for index, front in enumerate(fronts):
            owner[front.own] = index
        transitions = members_by_label(np.maximum(owner[graph.source], owner[graph.target]))
        transitions += [np.zeros(0, dtype=np.int64)] * (len(fronts) - len(transitions))
        first, position = len(fronts), np.empty(graph.size, dtype=np.int64)
        above: dict[int, list[Leftover]] = {}
        for level in reversed(self._levels):
            first, below, above = first - len(level), above, {}
            for members, own, border in _stacked(level):
                states = np.full((len(members), own + border), -1)
                matrices = np.full((len(members), own + border, own + border), -np.inf)
                for index, row, matrix in zip(members, states, matrices, strict=True):
                    front = level[index]
                    row[: len(front.own)], row[own : own + len(front.border)] = front.own, front.border
                    position[row[row >= 0]] = np.flatnonzero(row >= 0)
                    _assemble(matrix, position, below.pop(index, []), graph.where(transitions[first + index]))
                rates = eliminate_first(matrices, own, self.work > _WORTH_COMPILING)
                self._stacks.append(_Stack(states, rates if backward else rates[:1].copy()))
                for index, matrix in zip(members, matrices, strict=True):
                    front = level[index]
                    rest = slice(own, own + len(front.border))
                    above.setdefault(front.parent, []).append((front.border, matrix[rest, rest].copy()))

    def _bytes(self, directions: int) -> float:
        stored = leftovers = peak = 0.0
        for level in reversed(self._levels):
            shapes = np.array(
                [(len(members), own, border) for members, own, border in _stacked(level)], float
            )
            count, own, border = shapes.T
            stored += directions * (count * own * (own + border)).sum()
            below, leftovers = leftovers, (count * border**2).sum()
            # A stack's matrices, its rates in both directions, and their scaled copies.
            at_hand = (count * (own + border) * (5 * own + border)).max()
            peak = max(peak, stored + below + leftovers + at_hand)
        return 8 * peak

    def extended(self, kept: Floats, forward: bool = True) -> Floats:
        """Log values for every state, from those of the kept states.

        Forward, each state's value times its rate of leaving is the flow into it, as in a stationary law.
        Backward, its value is the mean of the next state's, as for the chance of ending somewhere.
        """
        # The last entry serves the padding.
        values = np.full(self._graph.size + 1, -np.inf)
        values[-1 - len(kept) : -1] = kept
        for stack in reversed(self._stacks):
            known, rates = values[stack.states], stack.rates[0 if forward else 1]
            for k in reversed(range(rates.shape[1])):
                known[:, k] = log_sum(known[:, k + 1 :] + rates[:, k, k + 1 :])
            values[stack.states] = known
        values = values[:-1]
        for each in reversed(self._rounds):
            values = each.extended(values, forward)
        return values


def _stacked(level: list[Front]) -> Iterator[tuple[list[int], int, int]]:
    """Groups of fronts of like shape, with their most own states and their longest border."""
    members: list[int] = []
    own = border = 0
    for index in sorted(range(len(level)), key=lambda index: len(level[index].own)):
        grown = len(level[index].own), max(border, len(level[index].border))
        if members and (len(members) + 1) * sum(grown) ** 2 > _STACK_ENTRIES:
            yield members, own, border
            members, grown = [], (grown[0], len(level[index].border))
        members.append(index)
        own, border = grown
    yield members, own, border


def _assemble(matrix: Floats, position: Ints, leftovers: list[Leftover], transitions: Graph) -> None:
    flat, width = matrix.reshape(-1), len(matrix)
    for count, (states, rates) in enumerate(leftovers):
        at = position[states]
        rows = _STACK_ENTRIES // width + 1
        for first in range(0, len(at), rows):
            cells, part = at[first : first + rows, None] * width + at, rates[first : first + rows]
            flat[cells] = log_add(flat[cells], part) if count else part
    cells = position[transitions.source] * width + position[transitions.target]
    flat[cells] = np.logaddexp(flat[cells], transitions.log)
