"""Nested dissection: an order of elimination that keeps a sparse chain sparse, and what it will cost.

A few states that cut the rest into parts are eliminated last, and each part is cut in its turn. All the parts
at one depth are cut together.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from tremble.arrays import Bools, Ints
from tremble.errors import TooLargeError
from tremble.exact.markov.graph import Graph
from tremble.limits import SIMULATE_INSTEAD

MOST_DENSE_STATES = 20_000
#: Updates of one entry, which are a minute or two of matrix products.
MOST_WORK = MOST_DENSE_STATES**3 / 3
_SMALLEST_CUT_PART = 24
#: No side of a cut holds more of its part than this, so the depth is logarithmic.
_LARGEST_SIDE = 0.8
_LANDMARKS = 4


@dataclass(frozen=True)
class Front:
    """States that are eliminated together, in one dense matrix."""

    own: Ints
    #: The states that they are linked to by then, which all belong to fronts above.
    border: Ints
    #: Its position in the level above.
    parent: int


def work_of(own: float, border: float) -> float:
    return ((own + border) ** 3 - border**3) / 3


def dissect(graph: Graph, kept: int) -> list[list[Front]]:
    """Fronts by level, from the top. The last ``kept`` states are the border of the one at the top."""
    size = graph.size
    links = graph.links()
    links = (links + links.T).tocoo()
    source, target = links.row, links.col
    # A state that is linked to very many would spoil every cut.
    waiting = np.bincount(source, minlength=size) <= 10 * np.sqrt(size)
    hubs = np.flatnonzero(~waiting[:-kept])
    waiting[-kept:] = False
    levels = [[Front(hubs, np.arange(size - kept, size), 0)]]
    work, parent = work_of(len(hubs), kept), np.zeros(size, dtype=np.int64)
    first_distances: list[Ints] = []
    while work <= MOST_WORK and waiting.any():
        states, number = np.flatnonzero(waiting), np.cumsum(waiting) - 1
        source, target = source[(live := waiting[source])], target[live]
        inner = waiting[target]
        rows = np.searchsorted(number[source[inner]], np.arange(len(states) + 1))
        links = sparse.csr_array((np.ones(rows[-1]), number[target[inner]], rows), (len(states),) * 2)
        count, part = csgraph.connected_components(links, connection="strong")
        part = part.astype(np.int64)
        distances = _distances(links, part, count)
        # Distances in the whole chain go on giving flat cuts where those within a part would bend.
        going = _best_cuts(distances + [each[states] for each in first_distances], part, count)
        first_distances = first_distances or [each[number] for each in distances]
        touching = np.unique(part[number[source[~inner]]] * size + target[~inner])
        owns = _by_part(np.sort(part[going] * size + states[going]), size, count)
        borders = _by_part(touching, size, count)
        levels.append([Front(own, border, parent[own[0]]) for own, border in zip(owns, borders, strict=True)])
        work += sum(work_of(len(front.own), len(front.border)) for front in levels[-1])
        parent[states], waiting[states[going]] = part, False
    if work > MOST_WORK:
        raise TooLargeError(
            f"Solving this chain means eliminating {size:,} states, with at least {work:.2g} operations, and "
            f"the limit is {MOST_WORK:.2g}. {SIMULATE_INSTEAD}"
        )
    return levels


def _by_part(keys: Ints, size: int, count: int) -> list[Ints]:
    """Each part's states, from sorted values of part × size + state."""
    parts, states = np.divmod(keys, size)
    return np.split(states, np.searchsorted(parts, np.arange(1, count)))


def _least(values: np.ndarray, part: Ints, count: int) -> Ints:
    """For each part, a position of its least value."""
    lowest, position = np.full(count, np.inf), np.zeros(count, dtype=np.int64)
    np.minimum.at(lowest, part, values.astype(np.float64))
    reached = np.flatnonzero(values == lowest[part])
    position[part[reached]] = reached
    return position


def _distances(links: sparse.csr_array, part: Ints, count: int) -> list[Ints]:
    """Each state's distance from a few landmarks in its part, which lie far from one another."""
    found: list[Ints] = []
    remoteness = -np.diff(links.indptr)
    for _ in range(_LANDMARKS):
        landmarks = _least(-remoteness, part, count)
        distance = csgraph.dijkstra(links, indices=landmarks, min_only=True)
        found.append(distance.astype(np.int64))
        remoteness = np.sqrt(found).sum(axis=0)
    return found


def _best_cuts(distances: list[Ints], part: Ints, count: int) -> Bools:
    """The states of a small, even cut of each part, or all its states if it is small or has none.

    No link skips a distance, so the states at any one distance are a cut.
    """
    sizes = np.bincount(part)
    starts, part_at = np.cumsum(sizes) - sizes, np.repeat(np.arange(count), sizes)
    going, best = np.ones(len(part), dtype=np.bool_), np.full(count, np.inf)
    whole = sizes[part_at]
    for distance in distances:
        # A part has fewer layers than states, so each part's layers fit in a range of its size.
        layer = (starts - distance[_least(distance, part, count)])[part] + distance
        cut = np.bincount(layer, minlength=len(part))
        beyond = starts[part_at] + whole - np.cumsum(cut)
        nearer = whole - cut - beyond
        fit = (whole >= _SMALLEST_CUT_PART) & (np.maximum(nearer, beyond) <= _LARGEST_SIDE * whole)
        fit &= (nearer > 0) & (beyond > 0) & (2 * cut < whole)
        cost = np.divide(cut, nearer * beyond, out=np.full(len(part), np.inf), where=fit)
        chosen = _least(cost, part_at, count)
        going = np.where((cost[chosen] < best)[part], layer == chosen[part], going)
        best = np.minimum(best, cost[chosen])
    return going
