"""The chances of one player's branches. A transition on counts is a product of powers of these."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from tremble.arrays import Floats, Ints
from tremble.exact.chain.model import BoundRules
from tremble.exact.chain.numbering import Growing, Numbering
from tremble.exact.chain.series import Thermal
from tremble.exact.markov.graph import log_sums
from tremble.exact.small_noise.collapse import leading_sums
from tremble.model.branches import log_logit
from tremble.model.symbols import Formula


class Factors:
    """Each factor is a sum of paths, and each path a formula × a number × some logit choices.

    Factor 0 is certainty. Paths are in the order of their factors, and logits in that of their paths.
    """

    def __init__(self, most_alternatives: int) -> None:
        self.formulas: Numbering[Formula] = Numbering(1.0)
        self.temperatures: Numbering[Formula] = Numbering()
        self.width, self.count = max(2, most_alternatives), 0
        self._factor, self._formula, self._log = Growing(np.int64), Growing(np.int64), Growing(np.float64)
        self._path, self._temperature = Growing(np.int64), Growing(np.int64)
        #: (logit, alternative), padded with −inf. The one that was chosen comes first.
        self._gaps = Growing(np.float64, self.width)
        self._leading = Growing(np.float64, 2)
        self.add(np.zeros(1, np.int64), np.zeros(1, np.int64), np.zeros(1))

    def add(self, factor: Ints, formula: Ints, log: Floats) -> int:
        """Add paths whose factors run from 0 up. Returns the number that the first of those gets."""
        first, self.count = self.count, self.count + int(factor.max(initial=-1)) + 1
        self._factor.extend(first + factor)
        self._formula.extend(formula)
        self._log.extend(log)
        return first

    def add_logits(self, from_last: Ints, temperature: Ints, gaps: Floats) -> None:
        """For paths that are given by negative indices."""
        self._path.extend(len(self._log) + from_last)
        self._temperature.extend(temperature)
        self._gaps.extend(gaps)

    def _logit_logs(self, model: BoundRules, steps: Sequence[float] | Floats | Ints) -> Floats:
        """As (step, logit)."""
        temperatures = model.values_at(self.temperatures.items, steps)[:, self._temperature.values]
        return log_logit(self._gaps.values, self._gaps.values[:, 0], temperatures)

    def logs(self, model: BoundRules) -> Floats:
        """At the rule's fixed rates."""
        logs = model.log_values(self.formulas.items)[self._formula.values] + self._log.values
        if len(self._path):
            logs += np.bincount(self._path.values, self._logit_logs(model, [0])[0], len(logs))
        return log_sums(self._factor.values, logs, self.count)

    def values(self, model: BoundRules, steps: Floats | Ints) -> Floats:
        """As (step, factor)."""
        paths = model.values_at(self.formulas.items, steps)[:, self._formula.values]
        paths *= np.exp(self._log.values)
        if len(self._path):
            paths *= np.exp(self._logit_logs(model, steps) @ _gathering(self._path.values, len(self._log)))
        return np.asarray(paths @ _gathering(self._factor.values, self.count))

    def leading_terms(self, model: BoundRules, first: int = 0) -> tuple[Floats, Floats]:
        """(log c, r) of each factor's c·ε^r, from the factor ``first`` on."""
        if first == 0:
            self._leading = Growing(np.float64, 2)
        if new := self.formulas.items[len(self._leading) :]:
            self._leading.extend(np.column_stack(model.leading_terms(new)))
        begin = int(np.searchsorted(self._factor.values, first))
        logs, powers = self._leading.values[self._formula.values[begin:]].T
        logs = logs + self._log.values[begin:]
        if len(path := self._path.values[np.searchsorted(self._path.values, begin) :]):
            gaps, scales = self._gaps.values[-len(path) :], self._scales(model)
            costs = -gaps[:, 0] / scales[self._temperature.values[-len(path) :]] + 0.0
            powers = powers + np.bincount(path - begin, costs, len(logs))
            logs -= np.bincount(path - begin, np.log((gaps == 0).sum(axis=1)), len(logs))
        return leading_sums(self._factor.values[begin:] - first, logs, powers, self.count - first)

    def _scales(self, model: BoundRules) -> Floats:
        """Each temperature, as a multiple of 1 / ln(1/ε)."""
        found = model.series_of(self.temperatures.items)
        if not all(isinstance(each, Thermal) and each.degree == 1 for each in found):
            raise model.no_power()
        return np.array([each.scale for each in found])


def _gathering(groups: Ints, count: int) -> sparse.csr_array:
    """The matrix that sums a row's entries by group."""
    return sparse.csr_array((np.ones(len(groups)), groups, np.arange(len(groups) + 1)), (len(groups), count))
