"""From the leading terms of moves between classes to their potentials, and their weights in the limit."""

import numpy as np
from scipy import special

from tremble.arrays import Floats
from tremble.exact.markov import extended_range
from tremble.exact.markov.arborescences import Arborescences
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
        # With a stable class last, the pivots' powers sum to the lowest potential. So no huge resistance
        # elsewhere can round away a small one.
        order = np.argsort(-trees.potentials, kind="stable")
        ranked = resistances[np.ix_(order, order)]
        source, target = np.nonzero(np.isfinite(ranked) & ~np.eye(len(order), dtype=np.bool_))
        graph = Graph(len(order), source, target, log_coefficients[order[source], order[target]])
        logs[order] += extended_range.tree_sums(graph, ranked[source, target], TIE_SHARE * lowest)[0]
    return trees, logs - special.logsumexp(logs)
