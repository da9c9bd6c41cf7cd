"""Confidence intervals across runs."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import special

#: The chance of error on each side of a 95% interval.
ONE_SIDE = 0.025
#: Numbers that differ by less than this share of their size differ only by rounding.
ROUNDING = 1e-13


@dataclass(frozen=True)
class Estimate:
    """A sampled value and its 95% confidence interval.

    There is no interval from one run, or from runs that all agree on a quantity of unknown range.
    """

    value: float
    low: float | None = None
    high: float | None = None

    @property
    def _width(self) -> float:
        """The interval's, or 0 if there is none or it is only rounding."""
        width = 0.0 if self.low is None or self.high is None else self.high - self.low
        return width if width > ROUNDING * abs(self.value) else 0.0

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

    def widened(self, error: float, least: float = -math.inf, most: float = math.inf) -> "Estimate":
        """With a further standard ``error``, which is independent of that between runs."""
        if self.low is None or self.high is None or not error:
            return self
        margin = -float(special.ndtri(ONE_SIDE)) * error
        low = max(self.value - math.hypot(self.value - self.low, margin), min(least, self.low))
        high = min(self.value + math.hypot(self.high - self.value, margin), max(most, self.high))
        return Estimate(self.value, low, high)

    def __str__(self) -> str:
        value, interval = self.cells
        return f"{value} ({interval})" if interval else value


def all_agree(samples: ArrayLike) -> bool:
    values = np.asarray(samples)
    return bool(np.ptp(values) <= ROUNDING * abs(values).max())


def mean_of(
    samples: ArrayLike,
    least: float = -math.inf,
    most: float = math.inf,
    *,
    reach: float = 0.0,
    error: float = ONE_SIDE,
) -> Estimate:
    """A mean's interval, which allows for one more sample at each end of those that were seen.

    That sample lies ``reach`` beyond the outermost, but within ``least`` and ``most``. If all samples agree
    and there is no ``reach``, it lies at those bounds. The interval is never narrower than Student's.
    """
    values = np.asarray(samples, dtype=np.float64)
    mean = float(values.mean())
    if values.size < 2 or math.isnan(mean):
        return Estimate(mean)
    if all_agree(values) and not reach:
        reach = math.inf
    lowest, highest = float(values.min()), float(values.max())
    bottom, top = max(lowest - reach, min(least, lowest)), min(highest + reach, max(most, highest))
    if math.isinf(top - bottom):
        return Estimate(mean)
    # In this unit no square or cube overflows or vanishes.
    unit = top - bottom or 1.0
    centred = (values - mean) / unit
    student = special.stdtrit(values.size - 1, 1 - error) * centred.std(ddof=1) / math.sqrt(values.size)
    below = max(student, _upper_bound(-centred, (mean - bottom) / unit, error))
    above = max(student, _upper_bound(centred, (top - mean) / unit, error))
    low, high = max(mean - unit * below, least), min(mean + unit * above, most)
    return Estimate(mean, float(min(low, mean)), float(max(high, mean)))


def _upper_bound(values: NDArray[np.float64], top: float, error: float) -> float:
    """Gaffke's bound: a quantile of the mean of ``values`` and ``top`` under uniformly random weights.

    That mean is taken to follow the beta law that ends at ``top`` and has its first three moments. For
    samples with two values this is exact, and gives Clopper and Pearson's bound.
    """
    points = np.append(values, top)
    count, centre = len(points), float(points.mean())
    spread = math.sqrt(points.var() / (count + 1))
    if spread <= ROUNDING or top <= centre:
        return top
    skew = 2 * float((((points - centre) / spread) ** 3).mean()) / ((count + 1) * (count + 2))
    room = (top - centre) / spread
    # No beta law that ends there has a longer lower tail than its limit, a gamma law.
    size = 2 * (room**2 - 1 - skew * room) / max(skew * room + 2, 1e-3)
    fall = room**2 / (room**2 + size + 1)
    quantile = special.betaincinv(size * fall, size * (1 - fall), error)
    return float(top - (top - centre) * quantile / fall)


def shared_error(series: NDArray[np.float64]) -> float:
    """The standard error of a mean over sampled steps, given as (run, point), that more runs do not lessen.

    All runs are sampled at the same steps, so in a cycle they all meet the same phases. That shows in how
    their mean moves from one point to the next, beyond what their differences explain.
    """
    runs, points = series.shape
    if runs < 2 or points < 2 or all_agree(series):
        return 0.0
    unit = float(np.ptp(series))
    moves = np.diff(series, axis=1) / unit
    together = float((moves.mean(axis=0) ** 2 - moves.var(axis=0, ddof=1) / runs).mean())
    return unit * math.sqrt(max(together, 0.0) / (2 * points))


def surely_positive(gaps: ArrayLike, reach: float, error: float = ONE_SIDE, shared: float = 0.0) -> bool:
    """Whether the mean of these differences is above 0, beyond sampling error and their `shared_error`."""
    # Equal gaps of unknown range leave only their signs to go by.
    bound = float(np.abs(gaps).max()) if all_agree(gaps) and not reach else math.inf
    found = mean_of(gaps, -bound, bound, reach=reach, error=error)
    if found.low is None:
        return False
    return found.value > math.hypot(found.value - found.low, special.ndtri(error) * shared)


def proportion_of(outcomes: ArrayLike) -> Estimate:
    """Clopper and Pearson's interval, which holds also when no run, or every run, succeeds."""
    hits, count = int(np.sum(outcomes)), np.size(outcomes)
    low = special.betaincinv(hits, count - hits + 1, ONE_SIDE) if hits else 0.0
    high = special.betaincinv(hits + 1, count - hits, 1 - ONE_SIDE) if hits < count else 1.0
    return Estimate(hits / count, float(low), float(high))


def median_time(times: ArrayLike) -> Estimate | None:
    """The median of waiting times in which NaN means "not yet". None if half the runs are still waiting."""
    ordered = np.sort(np.asarray(times, dtype=np.float64))
    count, median = len(ordered), float(ordered[len(ordered) // 2])
    if math.isnan(median):
        return None
    # The interval between order statistics that covers the median with probability 95% or more.
    outside = int((special.bdtr(np.arange(count // 2 + 1), count, 0.5) <= ONE_SIDE).sum())
    if not outside or math.isnan(ordered[-outside]):
        return Estimate(median)
    low, high = float(ordered[outside - 1]), float(ordered[-outside])
    # Runs that agree on a step do not show that the median is that very step.
    return Estimate(median, low, high) if low < high else Estimate(median, max(low - 1, 0.0), high + 1)
