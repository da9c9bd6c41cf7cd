"""Dividing counted players among their branches, in every way that chance could."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse, special

from tremble.arrays import Floats, Ints
from tremble.exact.counting.lotteries import Lotteries
from tremble.exact.small_noise.weights import TIE_SHARE

#: More than there can be factors. The matrices are cut to size once those are all known.
_ANY_FACTOR = 2**31 - 1


@dataclass(frozen=True)
class Terms:
    """Partly made transitions. Each has the chance exp(log) × the factors, raised to its ``exponents``."""

    source: Ints
    #: (term, place) Who is where, and how many. A place with no players is unused.
    standings: Ints
    counts: Ints
    log: Floats
    exponents: sparse.csr_array
    #: The outcome that is played, or −1.
    outcome: Ints
    #: The resistance that may still be spent.
    budget: Floats

    @classmethod
    def leaving(cls, source: Ints, standings: Ints, counts: Ints, budget: Floats | float = np.inf) -> Self:
        none, zeros = sparse.csr_array((len(source), _ANY_FACTOR)), np.zeros(len(source))
        return cls(source, standings, counts, zeros, none, np.full(len(source), -1), zeros + budget)

    def at(self, rows: Ints | slice) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))


def pooled(labels: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Rows with each label once, in falling order. Unused places come last, and hold zeros."""
    for _ in range(2):
        order = np.argsort(np.where(counts > 0, -labels, 1), axis=1, kind="stable")
        order = order[:, : max(1, np.count_nonzero(counts, axis=1).max())]
        labels, counts = np.take_along_axis(labels, order, 1), np.take_along_axis(counts, order, 1)
        repeats = (labels[:, 1:] == labels[:, :-1]) & (counts[:, 1:] > 0)
        if not repeats.any():
            break
        for place in np.flatnonzero(repeats.any(axis=0))[::-1]:
            moved = counts[:, place + 1] * repeats[:, place]
            counts[:, place] += moved
            counts[:, place + 1] -= moved
    return labels * (counts > 0), counts


def log_ways(lotteries: Lotteries, numbers: Ints, counts: Ints) -> Floats:
    """For each row, the log of how many ways there are to divide its players in their lotteries."""
    widths = lotteries.widths.values[numbers]
    return np.asarray(-(np.log(counts + widths) + special.betaln(counts + 1, widths)).sum(axis=1))


def divided(
    terms: Terms, lotteries: Lotteries, numbers: Ints, counts: Ints, require: Callable[[float], None]
) -> tuple[Terms, Floats]:
    """Each term, once for each way to divide ``counts`` players in the lotteries ``numbers``.

    Also returns, for each given term, by how little a way that was left out would pass its budget.
    """
    widths = lotteries.widths.values[numbers] * (counts > 0)
    ends = np.cumsum(widths, axis=1)
    limited, excess = np.isfinite(terms.budget).any(), np.full(len(counts), np.inf)
    row, left = np.arange(len(counts)), np.zeros(len(counts), np.int64)
    log, budget, stages = terms.log, terms.budget, []
    for position in range(ends[:, -1].max()):
        # Each row takes its branches in turn, lottery after lottery.
        place = np.minimum((ends <= position).sum(axis=1), ends.shape[1] - 1)[:, None]
        lottery, count, width, end = (
            np.take_along_axis(each, place, 1)[:, 0] for each in (numbers, counts, widths, ends)
        )
        over = position >= ends[:, -1]
        branch = np.where(over, 0, lotteries.first.values[lottery] + position - (end - width))[row]
        left = np.where(((end - width == position) & ~over)[row], count[row], left)
        most = np.where((over | (end - 1 == position))[row], 0, left)
        if limited:
            power = lotteries.powers.values[lotteries.factor.values[branch]]
            with np.errstate(divide="ignore", invalid="ignore"):
                affordable = np.where(power > 0, np.floor(budget / power + TIE_SHARE), np.inf).clip(0)
                np.minimum.at(
                    excess, row, np.where(affordable < most, (affordable + 1) * power - budget, np.inf)
                )
            most = np.minimum(most, affordable).astype(np.int64)
        is_last, parent = (end - 1 == position)[row], None
        taken = left * is_last
        if most.any():
            require(most.sum(dtype=np.float64) + len(most))
            parent = np.repeat(np.arange(len(most)), most + 1)
            share = np.arange(len(parent)) - (np.cumsum(most + 1) - (most + 1))[parent]
            row, left, branch, taken = row[parent], left[parent], branch[parent], taken[parent] + share
            log, budget, some = log[parent], budget[parent], np.flatnonzero((share > 0) & (share < left))
            log[some] += _log_binomials(left[some], share[some])
            if limited:
                budget -= share * np.where(share > 0, power[parent], 0.0)
        left = left - taken
        stages.append((parent, branch, taken))

    origin, branches, takers = np.arange(len(row)), *np.empty((2, len(row), len(stages)), np.int64)
    for position, (parent, branch, taken) in reversed(list(enumerate(stages))):
        branches[:, position], takers[:, position] = branch[origin], taken[origin]
        origin = origin if parent is None else parent[origin]
    factors = lotteries.factor.values[branches]
    raised = (factors > 0) & (takers > 0)
    entries = takers[raised].astype(np.float64), factors[raised], np.append(0, np.cumsum(raised.sum(axis=1)))
    exponents = sparse.csr_array(entries, (len(row), _ANY_FACTOR))
    if terms.exponents.nnz:
        exponents = _joined(terms.exponents[row], exponents)
    standings, counts = pooled(lotteries.standing.values[branches], takers)
    return Terms(terms.source[row], standings, counts, log, exponents, terms.outcome[row], budget), excess


def _log_binomials(count: Ints, share: Ints) -> Floats:
    return np.asarray(-np.log(count + 1.0) - special.betaln(share + 1.0, count - share + 1.0))


def _joined(first: sparse.csr_array, second: sparse.csr_array) -> sparse.csr_array:
    """Their sum. Adding unsorted matrices would take memory for every possible column."""
    first.sum_duplicates()
    second.sum_duplicates()
    return first + second
