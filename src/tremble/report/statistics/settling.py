"""How long welfare takes to settle, and play to recover after each change of its game."""

import json
import math
from dataclasses import dataclass

import numpy as np
import scipy
import xarray as xr
from numpy.typing import NDArray

from tremble.report.statistics.intervals import Estimate, median_time, proportion_of, shared_error

DEFINITION = (
    "Steps to settle is the step from which mean welfare stays within 5% of its final level, or of its whole "
    "change if that is less. Its interval is from resampling runs."
)
_RESAMPLES = 200
#: With fewer points of a series between two changes, its final level is not known.
_FEWEST_POINTS = 20


def time_to_settle(welfare: xr.DataArray) -> Estimate | None:
    """From a (run, step) series. None if it is still moving in the last third of the steps."""
    steps = welfare["step"].values
    values = welfare.transpose("run", "step").values
    # In this unit no square overflows or vanishes.
    values = values / (abs(values).max() or 1)
    # Windows grow by a tenth each, so that fast and slow rules are timed to the same relative precision.
    starts = np.unique(np.geomspace(1, len(steps) + 1, 80).astype(np.int64)[:-1]) - 1
    sizes = np.diff(starts, append=len(steps))
    windows = np.add.reduceat(values, starts, axis=1) / sizes
    gaps = windows - values[:, -max(1, len(steps) // 10) :].mean(axis=1, keepdims=True)
    mean = gaps.mean(axis=0)
    level = abs(values[:, -1].mean())
    # In a cycle, a window's mean depends on the phases that its sampled steps happen to meet.
    late = values[:, len(steps) // 2 :]
    shared = shared_error(late) * np.sqrt(late.shape[1] / sizes) * (np.ptp(steps) >= len(steps))
    error = np.hypot(gaps.std(axis=0) / np.sqrt(len(gaps)), shared) + 1e-12
    # The largest of many noisy gaps would overstate the whole change.
    farthest = np.argmax(abs(mean) - 2 * error)

    def tolerance(curve: NDArray[np.float64]) -> float:
        change = abs(curve[farthest])
        return float(0.05 * np.clip(level, 0.002 * change, change))

    surely_outside = np.flatnonzero(abs(mean) > tolerance(mean) + 3 * error)
    if not surely_outside.size:
        return Estimate(0.0)
    last = surely_outside[-1]
    ends = np.append(steps[starts], np.inf)

    def settled(curve: NDArray[np.float64]) -> int:
        """The first window from which the curve stays within the tolerance."""
        # Noise hides the rest of the approach. Taking the gap to shrink steadily from there averages it out.
        tail = np.sign(mean[last]) * curve[last:]
        fitted = scipy.optimize.isotonic_regression(
            tail, weights=(error[last] / error[last:]) ** 2, increasing=False
        )
        return int(last + np.count_nonzero(fitted.x > tolerance(curve)))

    time = float(ends[settled(mean)])
    if time > steps[-1] * 2 / 3:
        return None
    if len(gaps) < 2:
        return Estimate(time)
    random = np.random.default_rng(0)
    counts = random.multinomial(len(gaps), np.full(len(gaps), 1 / len(gaps)), _RESAMPLES)
    resampled = [settled(random.normal(curve, shared)) for curve in counts @ gaps / len(gaps)]
    low, high = np.quantile(resampled, [0.025, 0.975], method="nearest")
    # Windows are averages, so the step itself may lie in that window or in the one before.
    earliest = ends[max(low - 1, 0)]
    latest = min(ends[min(high + 1, len(starts))], steps[-1])
    return Estimate(time, min(float(earliest), time), max(float(latest), time))


def as_text(time: Estimate | None) -> str:
    if time is None:
        return "not settled"
    if time.value == 0:
        return "no change"
    return f"{time.value:,.0f}" + (f" ({time.low:,.0f}–{time.high:,.0f})" if time.low is not None else "")


@dataclass(frozen=True)
class RecoveryTimes:
    step: int
    #: The share of runs that reached an equilibrium before the next change. None if that was not checked.
    recovered: Estimate | None
    #: The median steps that this took. None unless most runs did.
    steps_to_equilibrium: Estimate | None
    #: The steps until mean welfare stayed at its new level. It is infinite if it was still moving, and None
    #: if too little of it was recorded.
    steps_to_settle: Estimate | None


def change_steps(results: xr.Dataset) -> list[int]:
    """The steps at which the game changed at a stroke. A sweep whose cells differ in them has none."""
    recorded = results.attrs.get("changes", "swept")
    if recorded == "swept":
        return []
    return [step for step in json.loads(recorded) if step < results.attrs["steps"]]


def recoveries(results: xr.Dataset, most: int) -> list[RecoveryTimes]:
    """After the first ``most`` changes."""
    timed = results.get("recovery_time")
    steps = change_steps(results)
    found = []
    for step, end in zip(steps[:most], [*steps[1:], int(results.attrs["steps"])], strict=False):
        recovered = median = settled = None
        if timed is not None and step in timed["change"]:
            times = timed.sel(change=step)
            recovered = proportion_of(times.notnull().values)
            median = median_time(times)
        if "welfare" in results:
            welfare = results["welfare"].sel(step=slice(step, end - 1))
            if welfare.sizes["step"] >= _FEWEST_POINTS:
                since = welfare.assign_coords(step=welfare["step"] - step)
                settled = time_to_settle(since) or Estimate(math.inf)
        found.append(RecoveryTimes(step, recovered, median, settled))
    return found
