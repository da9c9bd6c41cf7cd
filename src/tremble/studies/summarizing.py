"""The public `summarize`, which sets what is known exactly of a game beside its runs."""

import functools
import json
import math
from pathlib import Path

import numpy as np
import xarray as xr

from tremble.arrays import Floats
from tremble.errors import TooLargeError, TrembleError
from tremble.exact.chain.model import Model
from tremble.exact.chain.process import Process
from tremble.exact.chain.sizes import known_recurrent_states
from tremble.exact.laws import FixedChain
from tremble.files.game_section import build_game
from tremble.files.scenario import build_rules
from tremble.games import Game, Table
from tremble.model.measurement import Rescale
from tremble.report import summary
from tremble.report.statistics.estimates import Ranges, ranges_in, recorded_ranges
from tremble.report.statistics.intervals import all_agree
from tremble.report.statistics.selection import one_simulation, recorded_game
from tremble.rules.groups import Rules, as_groups
from tremble.rules.revision import OneAtRandom

#: A chain within both limits mostly takes a fraction of a second, and at worst a few.
_MOST_STATES, _MOST_TRANSITIONS = 1100, 120_000


def summarize(results: xr.Dataset) -> summary.Summary:
    """Means with 95% confidence intervals across runs, and whether the runs still depend on their start.

    Where the exact long-run law is cheap, it is set beside them.
    """
    results = one_simulation(results)
    return summary.summarize(results, _ranges(results), _long_run(results))


def _ranges(results: xr.Dataset) -> Ranges:
    # A large game is slow to rebuild, and its ranges matter only where all runs agree.
    scores = (results[name] for name in ("mean_welfare", "mean_gain", "final_gain") if name in results)
    if not any(map(all_agree, scores)) or not (described := recorded_game(results)):
        return {}
    game = _rebuilt(json.dumps(described))
    return ranges_in(game) if game else recorded_ranges(described)


@functools.lru_cache(maxsize=1)
def _rebuilt(described: str) -> Game | None:
    """None if the game needs a user's code, or was too large to record."""
    try:
        return build_game(json.loads(described), Path(), {})
    except TrembleError:
        return None


def _long_run(results: xr.Dataset) -> summary.LongRun | None:
    # A sweep records the scenario of its first cell only.
    if "occupancy" not in results or "swept" in results.attrs or results.attrs["noise"] != "none":
        return None
    scenario = json.loads(results.attrs["scenario"])
    parts = scenario["game"], scenario["rule"], scenario["run"].get("rescale", False)
    if not (solved := _solved(*map(json.dumps, parts))):
        return None
    table, law = solved
    occupancy = results["occupancy"]
    if [(dim, occupancy[dim].values.tolist()) for dim in occupancy.dims[1:]] != list(table.axes().items()):
        # Profiles have been selected or reordered.
        return None
    values = {
        "mean_welfare": table.payoffs.sum(axis=-1),
        "mean_payoff": table.payoffs[..., results["player"].values].mean(axis=-1),
        "mean_gain": table.gains,
        "equilibrium_share": table.gains <= results.attrs["tolerance"],
    }
    return summary.LongRun(law, {name: float((law * each).sum()) for name, each in values.items()})


@functools.lru_cache(maxsize=1)
def _solved(game_text: str, rule_text: str, rescale_text: str) -> tuple[Table, Floats] | None:
    """The game's table and its one stationary law. None unless the rules are finite, fixed and cheap."""
    if not (game := _rebuilt(game_text)):
        return None
    try:
        model = _SmallModel(game, build_rules(json.loads(rule_text), {}), json.loads(rescale_text))
        model.require_constant()
        model.require_states(math.log10(known_recurrent_states(model) or 1))
        log_law, *others = FixedChain(Process(model)).laws
    except TrembleError:
        return None
    return None if others else (model.game, np.exp(log_law).reshape(game.actions))


class _SmallModel(Model):
    """Gives up as soon as its chain outgrows what a summary can wait for."""

    def __init__(self, game: Game, rule: Rules, rescale: Rescale) -> None:
        in_turns = all(group.rule.revision == OneAtRandom() for group in as_groups(rule, game.players))
        ways_out = sum(game.actions) if in_turns else math.prod(game.actions)
        self._most_states = min(_MOST_STATES, _MOST_TRANSITIONS / ways_out)
        super().__init__(game, rule, rescale)

    def require_states(self, log10_count: float) -> None:
        if log10_count > math.log10(self._most_states):
            raise TooLargeError("This chain is too large for a summary.")
