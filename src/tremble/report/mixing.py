"""Whether runs have forgotten their start.

Once they have, the two halves of the counted steps have the same mean, and a run's first half says little
about its second. Passing both tests does not prove mixing: runs can all be caught in the same trap.
"""

import json
import math
from dataclasses import dataclass

import numpy as np
import xarray as xr
from scipy import special

from tremble.games.base import Floats

_FALSE_ALARM = 0.001
_FEWEST_RUNS = 8
#: A correlation between halves below this is too weak to matter, however sure.
_WEAKEST_MEMORY = 0.2


@dataclass(frozen=True)
class Mixing:
    #: True if the averages still depend on the start, False if no sign of it was found, None if unknown.
    depends_on_start: bool | None
    text: str


def judge_mixing(results: xr.Dataset) -> Mixing:
    counted = int(results.attrs["steps"]) - int(results.attrs["burn_in"])
    if results.sizes["run"] < _FEWEST_RUNS or counted < 2:
        return Mixing(
            None,
            f"It takes {_FEWEST_RUNS} runs and 2 counted steps to tell whether runs depend on their start.",
        )
    if "early_welfare" not in results:
        return Mixing(None, "These runs were cut short, and may depend on their start.")
    halves = {
        name: _halves(results[f"early_{name}"], results[whole], counted)
        for name, whole in (("occupancy", "occupancy"), ("load", "mean_load"), ("welfare", "mean_welfare"))
        if f"early_{name}" in results
    }
    not_mixed = "Runs still depend on their start, so these are not long-run averages:"
    for name, (early, late) in halves.items():
        if (correlation := _memory(early, late)) is not None:
            return Mixing(
                True,
                f"{not_mixed} a run's {name} in the first half of the counted steps predicts its second half "
                f"(correlation {correlation:.2f}). That is to be expected once exploration has cooled. "
                "Otherwise, use more steps.",
            )
    for name, (early, late) in halves.items():
        if _drifts(early, late):
            return Mixing(
                True,
                f"{not_mixed} the mean {name} differs between the two halves of the counted steps. Use more "
                "steps and a burn-in. Under a schedule, it may go on moving.",
            )
    start = json.loads(results.attrs["scenario"])["run"].get("start")
    if start is not None and (results["final_actions"] == np.take(start, results["player"])).mean() > 0.75:
        return Mixing(
            None, "Most runs end where they were started, so they may depend on it. Try another start."
        )
    return Mixing(False, "No sign that runs still depend on their start.")


def _halves(early: xr.DataArray, whole: xr.DataArray, counted: int) -> tuple[Floats, Floats]:
    """Averages over each half, as (run, quantity)."""
    first, total = (array.values.reshape(len(array), -1) for array in (early, whole))
    late = (total * counted - first * (counted // 2)) / (counted - counted // 2)
    return first, np.where(np.isclose(late, first, rtol=1e-7, atol=0), first, late)


def _memory(early: Floats, late: Floats) -> float | None:
    """The correlation between halves, pooled over quantities, if it is both sure and strong."""
    first, second = early - early.mean(axis=0), late - late.mean(axis=0)
    if min(abs(first).max(), abs(second).max()) <= 1e-9 * abs(early).max():
        return None
    correlation = float((first * second).sum() / math.sqrt((first**2).sum()) / math.sqrt((second**2).sum()))
    t = special.stdtrit(len(early) - 2, 1 - _FALSE_ALARM)
    return correlation if correlation > max(_WEAKEST_MEMORY, t / math.sqrt(len(early) - 2 + t * t)) else None


def _drifts(early: Floats, late: Floats) -> bool:
    change = late - early
    t = special.stdtrit(len(change) - 1, 1 - _FALSE_ALARM / (2 * change.shape[1]))
    return bool((abs(change.mean(axis=0)) > t * change.std(axis=0, ddof=1) / math.sqrt(len(change))).any())
