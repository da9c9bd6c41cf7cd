"""Running a rule under a shared budget, adapting payoffs to it only where it needs that."""

import inspect
import math
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import xarray as xr

from tremble.engine.plan import make_plan
from tremble.engine.simulation import run_plan, simulate
from tremble.errors import PayoffRangeError, unknown_name
from tremble.games import Game
from tremble.report.statistics import Estimate, mean_of
from tremble.rules import Rule

_ENGINE_KEYWORDS = ("threads", "device", "progress")


class Objective(NamedTuple):
    #: Its name in a result.
    variable: str
    #: +1 if more is better, and else −1.
    sign: int
    words: str
    least: float = -math.inf
    most: float = math.inf

    def estimate(self, results: xr.Dataset) -> Estimate:
        """The mean across runs, which is NaN if it was not recorded."""
        return mean_of(results.get(self.variable, math.nan), self.least, self.most)


OBJECTIVES = {
    "welfare": Objective("mean_welfare", 1, "welfare"),
    "equilibrium": Objective("equilibrium_share", 1, "share of time at an equilibrium", 0, 1),
    "gain": Objective("mean_gain", -1, "gain from the best deviation", 0),
}


def checked_objective(name: str) -> Objective:
    if name not in OBJECTIVES:
        raise unknown_name("objective", name, OBJECTIVES)
    return OBJECTIVES[name]


def plan_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that decide a result, without those that decide only how it is computed."""
    known = [name for name in inspect.signature(simulate).parameters if not name.startswith("checkpoint")]
    for name in sorted(settings.keys() - known):
        raise unknown_name("keyword", name, known[2:])
    return {name: value for name, value in settings.items() if name not in _ENGINE_KEYWORDS}


def fitted(game: Game, rule: Rule, settings: Mapping[str, Any]) -> dict[str, Any]:
    """``settings``, with ``rescale`` and ``clip`` turned on if they are unset and the rule needs them."""
    rescales, clips = (
        [False, True] if settings.get(name) is None else [settings[name]] for name in ("rescale", "clip")
    )
    *milder, last = ({**settings, "rescale": rescale, "clip": clip} for rescale in rescales for clip in clips)
    for tried in milder:
        try:
            make_plan(game, rule, **plan_settings(tried))
        except PayoffRangeError:
            continue
        return tried
    make_plan(game, rule, **plan_settings(last))
    return last


def quietly(game: Game, rule: Rule, settings: Mapping[str, Any]) -> xr.Dataset:
    """`simulate`, leaving its cautions to the result's notes, which a study reports once."""
    engine = {name: settings[name] for name in _ENGINE_KEYWORDS if name in settings}
    return run_plan(make_plan(game, rule, **plan_settings(settings)), **engine)


def part_of(
    progress: Callable[[float], None] | None, index: int, parts: int
) -> Callable[[float], None] | None:
    """Reports one of several equal parts of a job as progress on the whole."""
    return None if progress is None else lambda done: progress((index + done) / parts)
