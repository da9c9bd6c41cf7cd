"""Running a rule under a shared budget, adapting payoffs to it only where it needs that."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from tremble.engine.simulation import run_plan
from tremble.errors import PayoffRangeError, TrembleError, require_known
from tremble.exact.structure import Structure
from tremble.games import Game
from tremble.model.plan import make_plan
from tremble.model.run import SETTINGS
from tremble.noise import Noise, as_noise
from tremble.report.statistics.intervals import ROUNDING
from tremble.rules import Rule
from tremble.rules.schedules import Constant

NO_EQUILIBRIUM = "This game has no pure equilibrium, so no rule can settle at one."
_ENGINE_KEYWORDS = ("threads", "device", "progress")


class Objective(NamedTuple):
    #: Its name in a result.
    variable: str
    #: +1 if more is better, and else −1.
    sign: int
    words: str


OBJECTIVES = {
    "welfare": Objective("mean_welfare", 1, "welfare"),
    "equilibrium": Objective("equilibrium_share", 1, "share of time at an equilibrium"),
    "gain": Objective("mean_gain", -1, "gain from the best deviation"),
}


def checked_objective(name: str) -> Objective:
    require_known("objective", [name], OBJECTIVES)
    return OBJECTIVES[name]


def is_noisy(noise: Noise | str | None) -> bool:
    """Whether measurements differ from payoffs. Noise of size 0 is none."""
    noise = as_noise(noise)
    return noise is not None and noise.size != Constant(0)


def lacks_equilibrium(structure: Structure, tolerance: float) -> bool:
    """Whether the game is known to have no pure equilibrium."""
    return structure.listed and bool(structure.table.gains.min() > tolerance)


def why_no_winner(structure: Structure, objective: str, tolerance: float) -> str | None:
    """Why all play has the same score, if the game is small enough to show that."""
    if not structure.listed:
        return None
    table = structure.table
    if objective == "equilibrium":
        if lacks_equilibrium(structure, tolerance):
            return "the game has no pure equilibrium"
        return "every profile is an equilibrium" if table.gains.max() <= tolerance else None
    values = structure.welfare if objective == "welfare" else table.gains
    if np.ptp(values) <= ROUNDING * abs(table.payoffs).max():
        return f"every profile has the same {OBJECTIVES[objective].words}"
    return None


def recording(asked: str | Sequence[str] | None, *needed: str) -> str | list[str]:
    """What a study needs to record, with what its caller asked for."""
    if asked is None:
        return needed[0] if len(needed) == 1 else list(needed)
    names = asked.split(",") if isinstance(asked, str) else asked
    if not isinstance(names, Collection):
        raise TrembleError(f"record must be a name or a list of names, not {asked!r}.")
    return list(dict.fromkeys([*needed, *names]))


def plan_settings(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The settings that decide a result, without those that decide only how it is computed."""
    require_known("keyword", sorted(settings), [*SETTINGS, *_ENGINE_KEYWORDS])
    return {name: value for name, value in settings.items() if name not in _ENGINE_KEYWORDS}


def with_needed_scaling(game: Game, rule: Rule, settings: Mapping[str, Any]) -> dict[str, Any]:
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


def run_silently(game: Game, rule: Rule, settings: Mapping[str, Any]) -> xr.Dataset:
    """`simulate`, leaving its cautions to the result's notes, which a study reports once."""
    engine = {name: settings[name] for name in _ENGINE_KEYWORDS if name in settings}
    return run_plan(make_plan(game, rule, **plan_settings(settings)), **engine)


def part_of(
    progress: Callable[[float], None] | None, index: int, parts: int
) -> Callable[[float], None] | None:
    """Reports one of several equal parts of a job as progress on the whole."""
    return None if progress is None else lambda done: progress((index + done) / parts)
