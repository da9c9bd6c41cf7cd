"""The power law that leaves play nearest the limit after a given number of steps."""

import itertools
import math

import numpy as np
from scipy import optimize

from tremble.arrays import Floats, Progress
from tremble.errors import TooLargeError
from tremble.exact.chain.series import Rates
from tremble.exact.cooled.landscape import Landscape
from tremble.exact.cooled.noise_path import NoisePath, PowerLaw, rounded
from tremble.exact.walker import MOST_WORK, Walker, distance

_MOST_TRIALS = 150
#: Enough to rank schedules. The winner is then measured to the usual tolerance.
_ROUGH = 1e-2
#: Below this, D is rounding.
_FLOOR = 1e-14


def final_distance(landscape: Landscape, rates: Rates, steps: int, **settings: float) -> float:
    """D(steps) under these rates."""
    walker = Walker(landscape.chain.with_rates(rates), landscape.limit, **settings)
    walker.advance_to(steps + landscape.chain.model.history)
    return distance(walker.law, landscape.limit)


def best_law(
    landscape: Landscape,
    path: NoisePath,
    steps: int,
    units: set[float],
    progress: Progress | None,
) -> PowerLaw:
    """Search over how warm it starts, how cold it ends, and how late it bends.

    It starts from schedules that end with ε^unit near 1 / steps, for each of ``units``.
    """
    farthest = Walker(landscape.chain.with_rates(path.fixed_at(path.warmest + 1))).farthest(
        3 * MOST_WORK / _MOST_TRIALS
    )
    if steps > farthest:
        raise TooLargeError(
            f"The search follows the law {_MOST_TRIALS} times, so on this chain its budget can be at most "
            f"{farthest:,} steps. Tune the schedule by simulation instead (tremble tune)."
        )
    unit, finest = min(units), math.log(min(units) / max(units))
    span, trials = math.log(steps + 2), itertools.count(1)

    def law_at(point: Floats) -> PowerLaw:
        start, fall, bend = np.exp(point).tolist()
        offset = rounded(max(bend - 1, 0), 3)
        stretch = math.log1p((steps + 1) / (1 + offset))
        # The bounds keep the formula's coefficient within float64.
        exponent = path.short(
            min(max(fall / stretch, 1e-3 * math.exp(finest)), 200 / math.log(2 + offset)) / unit
        )
        scale = (1 + offset) * math.exp(-min((path.warmest + start / unit) / exponent + 0.01, 200))
        return PowerLaw(rounded(scale, 3), exponent, offset)

    def cost(point: Floats) -> float:
        if progress:
            progress(min(1.0, next(trials) / _MOST_TRIALS))
        return math.log(
            final_distance(landscape, path.along(law_at(point)), steps, tolerance=_ROUGH) + _FLOOR
        )

    starts = [
        np.log([start * unit / each, fall * span * unit / each, math.exp(bend * span)])
        for each in sorted(units)
        for start, fall in ((0.5, 0.4), (0.5, 0.9), (0.5, 1.5), (0.5 * span, 0.4))
        for bend in (0.1, 0.5, 0.9)
    ]
    first = min(starts, key=cost)
    bounds = [(finest - 5, math.log(4 * span)), (finest - 3, math.log(20 * span)), (0, span + 3)]
    options = {
        "initial_simplex": first - np.vstack([np.zeros(3), np.diag([1.0, 0.2, 0.1 * span])]),
        "maxfev": _MOST_TRIALS - len(starts),
        "xatol": 0.05,
        "fatol": 0.003,
    }
    return law_at(optimize.minimize(cost, first, method="Nelder-Mead", bounds=bounds, options=options).x)
