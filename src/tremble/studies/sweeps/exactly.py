"""A sweep of exact answers: which outcome is stable in each cell, or how long a wait is."""

import dataclasses
import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from tremble.arrays import Progress
from tremble.errors import TrembleError, require_known
from tremble.exact.answers import EXACT
from tremble.exact.stable_set import stability
from tremble.exact.waiting import waiting_time
from tremble.games import Game
from tremble.model.run import Run
from tremble.rules.groups import Rules, rules_in
from tremble.studies.sweeps.grid import SweptValues, for_each_cell, labels_of

Found = TypeVar("Found")
_NOTHING_STABLE: tuple[str, bool, dict[str, float]] = ("", False, {})
#: Each of the keywords of `sweep`, as it is when it is not given.
_UNSET = dataclasses.asdict(Run()) | {
    "client": None,
    "store": None,
    "threads": None,
    "device": "cpu",
    "local": False,
}


def exact_sweep(
    game: Any, rule: Any, axes: SweptValues, settings: Mapping[str, Any], progress: Progress | None
) -> xr.Dataset:
    if "noise" in axes:
        raise TrembleError("Exact answers are for payoffs without noise, so noise cannot be swept.")
    given = _given(settings)
    labels = {name: labels_of(name, values) for name, values in axes.items()}
    dims, shape = list(labels), tuple(map(len, labels.values()))
    names: set[str] = set()
    errors: list[str] = []

    def in_each_cell(ask: Callable[[Game, Rules], Found], missing: Found) -> list[Found]:
        def answer(made: Game, rules: Rules, *_: object) -> Found:
            names.add(made.name)
            return ask(made, rules)

        answers = []
        for found in for_each_cell(game, rule, axes, answer):
            answers.append(missing if isinstance(found, str) else found)
            errors.append(found if isinstance(found, str) else "")
            if progress:
                progress(len(errors) / np.prod(shape))
        if all(errors):
            raise TrembleError(f"No cell of the sweep has an answer. {errors[0]}")
        return answers

    if "until" in given:
        logs = np.reshape(in_each_cell(partial(waiting_time, log=True, **given), np.nan), shape)
        with np.errstate(over="ignore"):
            results = xr.Dataset({"waiting_time": (dims, np.exp(logs)), "log_waiting_time": (dims, logs)})
        results.attrs = {"method": EXACT, "until": getattr(given["until"], "__name__", str(given["until"]))}
    else:
        stable, proved, shares = zip(*in_each_cell(partial(_stable, **given), _NOTHING_STABLE), strict=True)
        actions = list(dict.fromkeys(action for each in shares for action in each))
        table = [[each.get(action, np.nan) for action in actions] for each in shares]
        variables = {
            "stable": (dims, np.reshape(stable, shape)),
            "proved": (dims, np.reshape(proved, shape)),
            "share": ([*dims, "action"], np.reshape(table, (*shape, -1)), {"long_name": "share of players"}),
        }
        results = xr.Dataset(variables, {"action": actions}, {"method": "exact, as noise vanishes"})
    results["error"] = dims, np.reshape(errors, shape)
    return results.assign_coords(labels).assign_attrs(
        kind="waiting map" if "until" in given else "stable map",
        game=names.pop() if len(names) == 1 else "swept",
        rule="swept" if "rule" in axes else ", ".join(dict.fromkeys(each.name for each in rules_in(rule))),
        swept=json.dumps(dims),
    )


def _given(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Those that are set. One that the answer would not depend on is refused."""
    require_known("keyword", sorted(settings), list(_UNSET))
    given = {
        name: value
        for name, value in settings.items()
        if name != "method" and value is not None and not (np.isscalar(value) and value == _UNSET[name])
    }
    used = ("rescale", "until", "start") if "until" in given else ("rescale", "local")
    if unused := [name for name in given if name not in used]:
        waits = " Or give until, for the wait from there." if unused[0] == "start" else ""
        raise TrembleError(
            f"An exact sweep is solved here, on true payoffs, and takes only {', '.join(used)}. "
            f"Leave out {unused[0]}.{waits}"
        )
    return given


def _stable(game: Game, rules: Rules, **settings: Any) -> tuple[str, bool, dict[str, float]]:
    found = stability(game, rules, **settings)
    outcomes = found.outcomes
    shares = np.exp(found.log_shares) @ outcomes.counts / game.players
    stable = outcomes.listed(outcomes.at(found.stable_outcomes), 4)
    return stable, found.proved, dict(zip(outcomes.columns, shares.tolist(), strict=True))
