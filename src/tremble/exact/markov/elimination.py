"""Stationary laws by Grassmann, Taksar and Heyman's elimination.

It never subtracts, so every entry has a small relative error, however nearly reducible the chain. The fast
form is blocked, in float64. If numbers leave float64's range, or the chain is a narrow band, the form in
`tremble.exact.markov.extended_range` takes over.
"""

import numpy as np
from scipy import special
from scipy.sparse import csgraph

from tremble.arrays import Bools, Floats
from tremble.errors import TooLargeError
from tremble.exact.answers import SIMULATE_INSTEAD
from tremble.exact.markov.graph import Graph, log_sums
from tremble.limits import require_memory

_MOST_DENSE_STATES = 20_000
#: Updates of one entry that the extended-range form may make, which is a minute or two.
_MOST_EXTENDED_WORK = 1e11
#: Underflow changes a flow by less than 1e-290 of the largest, so flows above this keep all their digits.
_SMALLEST_FLOW = 1e-250
_BLOCK, _SMALLEST_BLOCK = 256, 16


def factor(rates: Floats, exits: Floats) -> Floats:
    """Eliminate every state of ``rates`` in place, given each one's rate of leaving the set.

    Returns the pivots. The diagonal is ignored. With L below it and U above it, the set's generator is
    −(pivots − L)(I − U).
    """
    size = len(rates)
    pivots, exits = np.empty(size), exits.copy()
    if size <= _SMALLEST_BLOCK:
        for k in range(size):
            pivots[k] = exits[k] + rates[k, k + 1 :].sum()
            rates[k, k + 1 :] /= pivots[k]
            rates[k + 1 :, k + 1 :] += rates[k + 1 :, k, None] * rates[k, k + 1 :]
            exits[k + 1 :] += rates[k + 1 :, k] * (exits[k] / pivots[k])
        return pivots
    width = _BLOCK if size > _BLOCK else _SMALLEST_BLOCK
    for first in range(0, size, width):
        done, block, rest = slice(first), slice(first, first + width), slice(first + width, None)
        # Crout's order: each block is brought up to date once, by one matrix product.
        rates[block, first:] += rates[block, done] @ rates[done, first:]
        rates[rest, block] += rates[rest, done] @ rates[done, block]
        exits[block] += rates[block, done] @ exits[done]
        pivots[block] = factor(rates[block, block], exits[block] + rates[block, rest].sum(axis=1))
        lower, upper = _inverses(rates[block, block], pivots[block])
        rates[block, rest] = lower @ rates[block, rest]
        exits[block] = lower @ exits[block]
        rates[rest, block] = rates[rest, block] @ upper
    return pivots


def _inverses(factors: Floats, pivots: Floats) -> tuple[Floats, Floats]:
    """The inverses of (pivots − L) and (I − U), which have no negative entries.

    SciPy's triangular solver would do, but its BLAS threads fight NumPy's and triple the time.
    """
    lower, upper = np.diag(1 / pivots), np.eye(len(pivots))
    size = 1
    while size < len(pivots):
        for first in range(0, len(pivots) - size, 2 * size):
            a, b = slice(first, first + size), slice(first + size, first + 2 * size)
            lower[b, a] = lower[b, b] @ factors[b, a] @ lower[a, a]
            upper[a, b] = upper[a, a] @ factors[a, b] @ upper[b, b]
        size *= 2
    return lower, upper


def visits(rates: Floats, exits: Floats) -> Floats:
    """The expected visits to each state from each, before leaving a set of transient states."""
    factors = rates.copy()
    lower, upper = _inverses(factors, factor(factors, exits))
    return upper @ lower


def dense_log_law(rates: Floats) -> Floats | None:
    """The log law of an irreducible chain, or None if float64 cannot hold it. Overwrites ``rates``."""
    inner = rates[:-1, :-1]
    with np.errstate(all="ignore"):
        pivots = factor(inner, rates[:-1, -1])
        law = np.append(rates[-1, :-1], 1.0)
        for k in range(len(inner)):
            law[k + 1 : -1] += law[k] * inner[k, k + 1 :]
        for k in reversed(range(len(inner))):
            law[k] /= pivots[k]
            law[:k] += law[k] * inner[k, :k]
        flows = law[:-1] * pivots
    if not np.isfinite(law.sum()) or (flows < _SMALLEST_FLOW * law.max()).any():
        return None
    return np.log(law / law.sum())  # type: ignore[no-any-return]


def log_law(graph: Graph) -> Floats:
    """The logarithm of an irreducible chain's stationary law."""
    if graph.size == 1:
        return np.zeros(1)
    graph = graph.merged()
    # The chain of jumps has no tiny rows. Time spent in a state is put back afterwards.
    leaving = log_sums(graph.source, graph.log, graph.size)
    law = _log_jump_law(graph._replace(log=graph.log - leaving[graph.source])) - leaving
    return law - special.logsumexp(law)  # type: ignore[no-any-return]


def _extended_work(size: int, band: int) -> float:
    return band**2 * (size - 2 * band / 3)


def require_band(size: int, band: int, remedy: str = SIMULATE_INSTEAD) -> None:
    """Refuse a chain that is too large to solve whole, and whose transitions span ``band`` states or more."""
    if size > _MOST_DENSE_STATES and _extended_work(size, band) > _MOST_EXTENDED_WORK:
        raise TooLargeError(
            f"This chain has {size:,} recurrent states, and the limit for a law or a waiting time is "
            f"{_MOST_DENSE_STATES:,} unless they form a narrow band. {remedy}"
        )


def _log_jump_law(graph: Graph) -> Floats:
    size = graph.size
    order = csgraph.reverse_cuthill_mckee(graph.links())
    banded = graph.within(order)
    band = int(abs(banded.source - banded.target).max())
    require_band(size, band)
    work = _extended_work(size, band)
    dense = size <= _MOST_DENSE_STATES and (size <= 2000 or 50 * work > size**3)
    if dense and not (work > _MOST_EXTENDED_WORK and _must_underflow(graph)):
        require_memory(10.0 * size**2, f"Solving a chain of {size:,} states", SIMULATE_INSTEAD)
        rates = np.zeros((size, size))
        rates[graph.source, graph.target] = np.exp(graph.log)
        if (law := dense_log_law(rates)) is not None:
            return law
        del rates
    if work > _MOST_EXTENDED_WORK:
        raise TooLargeError(
            f"This chain has {size:,} recurrent states, and probabilities too small for float64. The limit "
            "is then about 6,500 unless they form a narrow band. Use more noise, or exact.stability for the "
            "limit of none."
        )
    from tremble.exact.markov import extended_range

    law = np.empty(size)
    law[order] = extended_range.tree_sums(banded)[0]
    return law


def _must_underflow(graph: Graph) -> bool:
    """Whether a few steps show that `dense_log_law` would fail, which can take it a minute to find out."""
    # No state has more than the largest share, and a step of the chain keeps a bound a bound.
    bound = np.zeros(graph.size)
    for _ in range(16):
        bound = np.minimum(bound, log_sums(graph.target, bound[graph.source] + graph.log, graph.size))
    return bool(bound[:-1].min() < np.log(_SMALLEST_FLOW))


def log_mean_steps(graph: Graph, start: int, ending: Bools) -> float:
    """The log of the expected number of transitions from ``start`` up to and including an ``ending`` one."""
    # Send each ending transition back to the start by way of a new state. Its mean return time is the answer.
    end = graph.size
    looped = Graph(
        end + 1,
        np.append(graph.source, end),
        np.append(np.where(ending, end, graph.target), start),
        np.append(graph.log, 0.0),
    )
    looped = looped.where(looped.log > -np.inf)
    looped = looped.within(looped.reached_from(end))
    if looped.components()[0].max() > 0:
        return np.inf
    law = log_law(looped)
    return float(special.logsumexp(law[:-1]) - law[-1])
