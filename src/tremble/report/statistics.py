"""Confidence intervals across runs."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special


@dataclass(frozen=True)
class Estimate:
    """A sampled value and its 95% confidence interval. One run gives no interval."""

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def _width(self) -> float:
        """The interval's, or 0 if there is none or it is only rounding."""
        width = 0.0 if self.low is None or self.high is None else self.high - self.low
        return width if width > 1e-9 * abs(self.value) else 0.0

    def _text(self, number: float) -> str:
        """With the digits that the interval's width justifies."""
        if math.isnan(number):
            return "unknown"
        if not 0 < self._width < math.inf:
            return f"{number:,.6g}"
        whole = not (self.value % 1 or self._width % 1)
        place = math.floor(math.log10(self._width)) - 1
        if abs(number) < 1e9 and (place >= -7 or abs(number) > 1e-4):
            return f"{number:,.{0 if whole else max(0, -place)}f}"
        return f"{number:.{max(0, math.floor(math.log10(abs(number))) - place)}e}" if number else "0"

    @property
    def cells(self) -> tuple[str, str]:
        """The value and the interval, as text."""
        if self.low is None or self.high is None:
            return self._text(self.value), ""
        return self._text(self.value), f"{self._text(self.low)} to {self._text(self.high)}"

    @property
    def compact(self) -> str:
        """For a crowded table: ± the wider side of the interval."""
        if self.low is None or self.high is None or not self._width:
            return self._text(self.value)
        return f"{self._text(self.value)} ± {self._text(max(self.high - self.value, self.value - self.low))}"

    def __str__(self) -> str:
        value, interval = self.cells
        return f"{value} ({interval})" if interval else value


def largest(values: ArrayLike, count: int) -> NDArray[np.intp]:
    """The positions to show: all in their order if there is room, or else the ``count`` largest, falling."""
    order = np.argsort(-np.asarray(values), kind="stable")
    return order[:count] if len(order) > count else np.sort(order)


def mean_of(samples: ArrayLike, least: float = -math.inf, most: float = math.inf) -> Estimate:
    """Student's interval for a mean, kept within what the quantity can be."""
    values = np.asarray(samples, dtype=np.float64)
    mean = float(values.mean())
    if values.size < 2 or math.isnan(mean):
        return Estimate(mean)
    margin = float(special.stdtrit(values.size - 1, 0.975) * values.std(ddof=1) / math.sqrt(values.size))
    return Estimate(mean, max(mean - margin, least), min(mean + margin, most))


def proportion_of(outcomes: ArrayLike) -> Estimate:
    """Clopper and Pearson's interval, which holds also when no run, or every run, succeeds."""
    hits, count = int(np.sum(outcomes)), np.size(outcomes)
    low = special.betaincinv(hits, count - hits + 1, 0.025) if hits else 0.0
    high = special.betaincinv(hits + 1, count - hits, 0.975) if hits < count else 1.0
    return Estimate(hits / count, float(low), float(high))


def median_time(times: ArrayLike) -> Estimate | None:
    """The median of waiting times in which NaN means "not yet". None if half the runs are still waiting."""
    ordered = np.sort(np.asarray(times, dtype=np.float64))
    count, median = len(ordered), float(ordered[len(ordered) // 2])
    if math.isnan(median):
        return None
    # The interval between order statistics that covers the median with probability 95% or more.
    outside = int((special.bdtr(np.arange(count // 2 + 1), count, 0.5) <= 0.025).sum())
    if not outside or math.isnan(ordered[-outside]):
        return Estimate(median)
    return Estimate(median, float(ordered[outside - 1]), float(ordered[-outside]))
