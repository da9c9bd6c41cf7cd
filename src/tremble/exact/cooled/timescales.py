"""How slowly a chain of classes mixes, from the leading terms c·ε^r of its moves.

Classes are summed out one by one, always the one that is left soonest. The orders at which they are left
then rise, and they are the orders of the chain's eigenvalues. The last is the depth. The classes that remain
when it is first met form a small chain with no ε in it, and its slowest eigenvalue is the gap's constant.
"""

import math
from dataclasses import dataclass

import numpy as np

from tremble.arrays import Floats, Ints, members_by_label
from tremble.exact.markov.elimination import log_law
from tremble.exact.markov.graph import Graph, log_sums
from tremble.exact.markov.visits import log_visits
from tremble.exact.small_noise.collapse import leading_sums
from tremble.exact.small_noise.weights import TIE_SHARE

#: Rounding splits a triple eigenvalue by about 1e-5 of its size, but leaves the mean of the parts in place.
_SAME_EIGENVALUE = 3e-5


@dataclass(frozen=True)
class Mode:
    """The slowest way in which a law relaxes: at the complex rate gap·(1 + i·turning)·ε^depth."""

    log_gap: float
    turning: float
    #: How many eigenvalues are as slow, counting a conjugate pair once.
    repeats: int
    #: The classes that it involves, and those that they leak to, if they do.
    classes: Ints
    beyond: Ints


class Timescales:
    """Moves are (class, class) arrays, which are overwritten. All classes must lead to one closed set."""

    def __init__(self, logs: Floats, powers: Floats) -> None:
        count = len(logs)
        self._logs, self._powers, self._class_at = logs, powers, np.arange(count)
        #: The log of the time spent in a class and in those summed into it, per step in the class itself.
        self._mass = np.zeros(count)
        self.depth = 0.0
        #: The order at which play leaves each class, with all that it falls back from. One is never left.
        self.heights = np.full(count, np.inf)
        np.fill_diagonal(powers, np.inf)
        for last in range(count - 1, 0, -1):
            exits = powers[: last + 1, : last + 1].min(axis=1)
            soonest = int(exits.argmin())
            if exits[soonest] > self.depth * (1 + TIE_SHARE):
                self.depth = float(exits[soonest])
                self._keep_slow_moves(last + 1)
            self.heights[self._class_at[soonest]] = self.depth
            self._swap(soonest, last)
            self._sum_out(last)
        #: Each class's long-run share is about exp(log_shares)·ε^orders.
        self.log_shares, self.orders = self._shares()

    def _keep_slow_moves(self, count: int) -> None:
        source, target = np.nonzero(self._powers[:count, :count] <= self.depth * (1 + TIE_SHARE))
        rates = Graph(count, source, target, self._logs[source, target] - self._mass[source])
        self._slow_moves = rates, self._class_at[:count].copy()

    def _swap(self, first: int, second: int) -> None:
        for array in (self._logs, self._logs.T, self._powers, self._powers.T, self._mass, self._class_at):
            array[[first, second]] = array[[second, first]]

    def _sum_out(self, last: int) -> None:
        logs, powers = self._logs[:last, :last], self._powers[:last, :last]
        out_logs, out_powers = self._logs[last, :last], self._powers[last, :last]
        (leaving,), _ = leading_sums(np.zeros(last, np.int64), out_logs, out_powers, 1)
        # Its column becomes the time spent in it, per step in each other class.
        in_logs, in_powers = self._logs[:last, last], self._powers[:last, last]
        in_logs -= leaving
        in_powers -= self.depth
        heavy = np.flatnonzero(in_powers <= self.depth * TIE_SHARE)
        in_powers[heavy] = 0.0
        self._mass[heavy] = np.logaddexp(self._mass[heavy], in_logs[heavy] + self._mass[last])
        i, j = np.nonzero(np.add.outer(in_powers, out_powers) * (1 - TIE_SHARE) < powers)
        through = in_powers[i] + out_powers[j]
        direct = np.where(powers[i, j] <= through * (1 + TIE_SHARE), logs[i, j], -np.inf)
        logs[i, j] = np.logaddexp(direct, in_logs[i] + out_logs[j])
        powers[i, j] = np.minimum(powers[i, j], through)
        np.fill_diagonal(powers, np.inf)

    def _shares(self) -> tuple[Floats, Floats]:
        logs, orders = np.zeros((2, len(self._mass)))
        for k in range(1, len(logs)):
            inflows = logs[:k] + self._logs[:k, k], orders[:k] + self._powers[:k, k]
            (logs[k],), (orders[k],) = leading_sums(np.zeros(k, np.int64), *inflows, 1)
        place = np.argsort(self._class_at)
        return (logs - np.logaddexp.reduce(logs[orders == 0]))[place], orders[place]

    def slowest_mode(self) -> Mode:
        """There must be two classes or more."""
        rates, classes = self._slow_moves
        # Parts that do not lead back to each other have eigenvalues of their own, so repeats stay exact.
        parts = members_by_label(rates.components()[0])
        spectra = [_log_spectrum(rates, part) for part in parts]
        owners = np.repeat(np.arange(len(parts)), [len(each) for each in spectra])
        logs = np.concatenate(spectra)
        log_gaps = logs.real + np.log(np.cos(logs.imag))
        slowest = np.flatnonzero(log_gaps <= log_gaps.min() + _SAME_EIGENVALUE)
        turning = np.tan(logs[slowest].imag)
        involved = np.concatenate([parts[owner] for owner in np.unique(owners[slowest])])
        return Mode(
            log_gap=float(log_gaps[slowest].mean()),
            turning=float(turning.max()) if turning.max() > _SAME_EIGENVALUE else 0.0,
            repeats=int((turning > -_SAME_EIGENVALUE).sum()),
            classes=np.sort(classes[involved]),
            beyond=np.sort(classes[np.setdiff1d(rates.target[np.isin(rates.source, involved)], involved)]),
        )


def _log_spectrum(rates: Graph, part: Ints) -> np.ndarray[tuple[int], np.dtype[np.complex128]]:
    """The logarithms of the slow eigenvalues of a strongly connected part, other than 0.

    They come from the inverse, which is found with no subtraction, so fast moves cannot round them away.
    """
    shares = np.zeros(len(part))
    own = rates.where(np.isin(rates.source, part))
    if np.isin(own.target, part).all():
        # A closed part has no inverse. Its heaviest class stands in as the way out, and is put back below.
        shares = np.exp(log_law(rates.within(part)))
        part, shares = np.delete(part, shares.argmax()), np.delete(shares, shares.argmax())
        if not len(part):
            return np.zeros(0, dtype=np.complex128)
        own = own.where(np.isin(own.source, part))
    leaves = own.where(~np.isin(own.target, part))
    exits = log_sums(leaves.source, leaves.log, rates.size)[part]
    logs = log_visits(own.within(part), exits, np.arange(len(part)))
    times = np.exp(logs - logs.max())
    inverses = np.linalg.eigvals(times - np.outer(times.sum(axis=1), shares)).astype(np.complex128)
    # An eigenvalue of a chain of n classes turns less than n times as fast as it decays.
    return -logs.max() - np.log(inverses[abs(inverses) * math.e * (len(part) + 1) > abs(inverses).max()])  # type: ignore[no-any-return]
