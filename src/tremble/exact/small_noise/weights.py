"""From the leading terms of moves between classes to their potentials, and their weights in the limit."""

import numpy as np
from scipy import sparse, special
from scipy.sparse import csgraph

from tremble.arrays import Bools, Floats, Ints
from tremble.exact.markov.arborescences import Arborescences
from tremble.exact.markov.elimination import log_law
from tremble.exact.markov.graph import Graph

#: Total resistances are equal if they differ by less than this share of their size.
TIE_SHARE = 1e-10


def limit_weights(resistances: Floats, log_coefficients: Floats) -> tuple[Arborescences, Floats]:
    """The cheapest trees, and each class's log weight, which is −inf unless it is stable.

    Every class must be able to reach every other. A move that cannot happen has infinite resistance.
    """
    trees = Arborescences(resistances.copy())
    lowest = trees.potentials.min()
    stable = trees.potentials <= lowest * (1 + TIE_SHARE)
    logs = np.where(stable, 0.0, -np.inf)
    if stable.sum() > 1:
        flows = (trees.potentials - lowest)[:, None] + resistances
        logs += _balanced_shares(flows, log_coefficients, stable, lowest)
    return trees, logs - special.logsumexp(logs)


def _balanced_shares(flows: Floats, log_coefficients: Floats, stable: Bools, lowest: float) -> Floats:
    """The log of c in the share c·ε^r of each stable class. ``flows`` has the r of each move's long-run flow.

    The largest flows join classes into groups, smaller ones join those into larger groups, and so on. What
    flows into a group must flow out, so the groups that join at one level share their time as an ordinary
    chain does, with no ε in it.
    """
    size = len(flows)
    # One tree of the lowest cost holds a way between any two stable classes, so no smaller flow is needed.
    source, target = np.nonzero(flows <= lowest * (1 + 2 * TIE_SHARE))
    largest_first = np.argsort(flows[source, target])
    source = source[largest_first]
    target = target[largest_first]
    levels = np.cumsum(np.diff(flows[source, target], prepend=-np.inf) > TIE_SHARE * lowest)
    joins = csgraph.minimum_spanning_tree(sparse.csr_array((levels, (source, target)), (size, size)))
    group = np.arange(size)
    logs = np.zeros(size)
    for level in np.unique(joins.data).astype(np.int64):
        moves = np.arange(*np.searchsorted(levels, [level, level + 1]))
        moves = moves[group[source[moves]] != group[target[moves]]]
        rates = logs[source[moves]] + log_coefficients[source[moves], target[moves]]
        joined, shares = _joined(Graph(size, group[source[moves]], group[target[moves]], rates))
        logs += shares[group]
        group = joined[group]
        if np.ptp(group[stable]) == 0:
            break
    return logs


def _joined(chain: Graph) -> tuple[Ints, Floats]:
    """Each state's part, in a chain whose moves all lie on cycles, and its log weight within that part."""
    shares = np.zeros(chain.size)
    if len(chain.source) == 2:
        # The usual case, with one move each way, is quicker by hand.
        labels = np.arange(chain.size)
        labels[chain.source] = chain.source[0]
        shares[chain.target] = chain.log - chain.log.max()
        return labels, shares
    labels, _ = chain.components()
    for label in np.flatnonzero(np.bincount(labels) > 1):
        members = np.flatnonzero(labels == label)
        shares[members] = log_law(chain.within(members))
    return labels, shares
