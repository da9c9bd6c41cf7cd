"""The traps of a perturbed chain: how deep they are, and what they are called."""

import math
import sys
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import linalg

from tremble.arrays import Floats, Ints, members_by_label
from tremble.exact.chain.rule_chain import RuleChain
from tremble.exact.cooled.timescales import Mode, Timescales
from tremble.exact.fixed_chain import not_unique
from tremble.exact.markov.graph import Graph
from tremble.exact.small_noise.collapse import Collapsed, Perturbed
from tremble.limits import SIMULATE_INSTEAD, require_memory

_MOST_DENSE_STATES = 600


class Landscape:
    """It covers every state that play can reach, as one that noise leaves for ever can still be a trap."""

    def __init__(self, chain: RuleChain) -> None:
        self.chain = chain
        whole = Perturbed.of(chain)
        reached = np.union1d(whole.graph.reached_from(0), whole.graph.reached_from(chain.entry))
        states = np.setdiff1d(reached, [0, chain.entry])
        perturbed = whole.within(states)
        closed = perturbed.graph.recurrent_classes()
        if len(closed) > 1:
            raise not_unique(chain.model, len(closed))
        #: The states that play keeps coming back to at any positive noise.
        self.recurrent = states[closed[0]]
        #: Above 1 if even noise leaves play in step with a clock.
        self.period = _period(perturbed.graph)
        # Where play cycles without noise, being out of step is a trap too. So each state gets a copy for
        # each phase.
        phases = _period(perturbed.noiseless) if self.period == 1 else 1
        require_memory(150.0 * phases * len(perturbed.powers), "Finding this chain's traps", SIMULATE_INSTEAD)
        self._collapsed = collapsed = Collapsed(_with_phases(perturbed, phases))
        self.timescales = scales = Timescales(*collapsed.moves())
        self.depth = scales.depth
        self.stable = np.flatnonzero(scales.orders == 0)
        #: The deepest trap that holds no stable class, and its depth.
        unstable = np.where(scales.orders > 0, scales.heights, 0.0)
        self.set_depth = float(unstable.max())
        self.unstable_traps = np.flatnonzero((unstable == self.set_depth) & (scales.orders > 0))
        self.weights = np.where(scales.orders == 0, np.exp(np.minimum(scales.log_shares, 0)), 0.0)
        shares = self.weights[collapsed.class_of] * np.exp(collapsed.log_share)
        #: The law in the limit, over the chain's states.
        self.limit = np.bincount(np.repeat(states, phases), shares, chain.size).astype(np.float64)
        orders = collapsed.state_orders(scales.orders)
        #: The share of time outside the stable set is of order ε to this power.
        self.outside_order = float(orders[orders > 0].min(initial=np.inf))
        #: The distinct positive orders of the transitions.
        self.costs = np.unique(perturbed.powers[perturbed.powers > 0])

    @cached_property
    def mode(self) -> Mode:
        if self.depth > 0:
            return self.timescales.slowest_mode()
        nowhere = np.zeros(0, dtype=np.int64)
        return Mode(math.log(_noiseless_gap(self._collapsed.chain.noiseless)), 0.0, 1, nowhere, nowhere)

    def plays(self, classes: Ints) -> list[tuple[int, ...]]:
        return [tuple(self._collapsed.plays[each].tolist()) for each in classes]


def _period(graph: Graph) -> int:
    """The least common multiple of the periods of the closed classes."""
    return math.lcm(*graph.periods())


def _with_phases(chain: Perturbed, phases: int) -> Perturbed:
    now = np.arange(phases)
    source = np.add.outer(chain.graph.source * phases, now)
    target = np.add.outer(chain.graph.target * phases, (now + 1) % phases)
    graph = Graph(
        chain.graph.size * phases, source.ravel(), target.ravel(), np.repeat(chain.graph.log, phases)
    )
    return Perturbed(graph, np.repeat(chain.powers, phases), np.repeat(chain.played, phases))


def _noiseless_gap(free: Graph) -> float:
    """One less the largest modulus of an eigenvalue inside the unit circle. There is one closed class."""
    labels, closed = free.components()
    matrix = sparse.csr_matrix((np.exp(free.log), (free.source, free.target)), (free.size, free.size))
    alone = (np.bincount(labels)[labels] == 1) & ~closed[labels]
    moduli: list[float] = [matrix.diagonal()[alone].max(initial=0.0)]
    for members, shut in zip(members_by_label(labels), closed, strict=True):
        if len(members) > 1:
            on_circle = _period(free) if shut else 0
            moduli += _largest_moduli(matrix[members][:, members], on_circle + 1)[on_circle:].tolist()
    return max(1 - max(moduli), sys.float_info.epsilon)


def _largest_moduli(matrix: sparse.csr_matrix, count: int) -> Floats:
    size = matrix.shape[0]
    if size <= _MOST_DENSE_STATES:
        values = np.linalg.eigvals(matrix.toarray())
    else:
        start = np.random.default_rng(0).random(size)
        values = linalg.eigs(matrix, count + 2, v0=start, ncv=2 * count + 60, return_eigenvectors=False)
    return np.sort(abs(values))[::-1][:count]
