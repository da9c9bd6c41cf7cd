"""A sweep's scores, or an exact sweep's stable outcomes or waits, as plain data and as a page."""

import itertools
import json
import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import xarray as xr

from tremble.display import Caution, Grid, Heading, Page, counted
from tremble.errors import TrembleError
from tremble.limits import count_text
from tremble.report.statistics.estimates import Estimator, counted_part, random_ranges, recorded_ranges
from tremble.report.statistics.intervals import Estimate
from tremble.report.statistics.selection import recorded_game
from tremble.results.changes import rule_tables

SCORES = {
    "mean_welfare": "welfare",
    "equilibrium_share": "time at equilibrium",
    "final_gain": "gain at the last step",
}
NO_INTERVAL = "A score with no interval was the same in every run, which does not show that it always is."
_MOST_ROWS = 60
_MOST_NOTES = 10
NO_ANSWER = "no answer"


@dataclass(frozen=True)
class Cell:
    values: dict[str, Any]
    error: str
    scores: dict[str, Estimate]

    def label(self, without: str = "") -> str:
        return ", ".join(f"{name} = {value}" for name, value in self.values.items() if name != without)


def swept_names(results: xr.Dataset) -> list[str]:
    return list(map(str, results["error"].dims))


def cells_of(results: xr.Dataset) -> list[Cell]:
    names = swept_names(results)
    errors = results["error"].values.ravel().tolist()
    if "run" not in results.dims or not SCORES.keys() & results.keys():
        raise TrembleError("This part of a sweep has no scores to show. Keep the axis run and mean_welfare.")
    variables, steps = counted_part(results.transpose(*names, "run", ...))
    game = recorded_game(results)
    cells = []
    ranges = recorded_ranges(game)
    random = random_ranges(game)
    combinations = itertools.product(*(results[name].values.tolist() for name in names))
    for place, values, error in zip(np.ndindex(results["error"].shape), combinations, errors, strict=True):
        # A cell lacks what is wholly NaN, and is padded with NaN to the largest game's profiles.
        own = {
            name: each[place] if name in ("welfare", "excess_gain") else np.nan_to_num(each[place])
            for name, each in variables.items()
            if np.isfinite(each[place]).any()
        }
        estimator = Estimator(own, steps, ranges, random)
        estimates = {score: estimator.mean(score) for score in SCORES if score in results}
        cells.append(Cell(dict(zip(names, values, strict=True)), error, estimates))
    return cells


def lack_intervals(results: xr.Dataset, estimates: Iterable[Estimate]) -> bool:
    return results.sizes["run"] > 1 and any(e.low is None and not np.isnan(e.value) for e in estimates)


def _game(results: xr.Dataset) -> str:
    return "several games" if results.attrs["game"] == "swept" else str(results.attrs["game"])


def subject_of(results: xr.Dataset) -> str:
    if "rule" in results.coords:
        return _game(results)
    names = dict.fromkeys(rule["name"] for rule in rule_tables(json.loads(results.attrs["scenario"])))
    return f"{', '.join(names)} on {_game(results)}"


def sweep_facts(results: xr.Dataset) -> dict[str, Any]:
    """Plain data, as ``--json`` prints it."""
    cells = [
        {"values": cell.values, "error": cell.error or None, **{n: asdict(e) for n, e in cell.scores.items()}}
        for cell in cells_of(results)
    ]
    return {
        "game": results.attrs["game"],
        "seed": int(results.attrs["seed"]),
        "swept": swept_names(results),
        "cells": cells,
        "notes": results.attrs["notes"].splitlines(),
    }


def sweep_page(results: xr.Dataset) -> Page:
    cells = cells_of(results)
    attrs = results.attrs
    rows = []
    for cell in cells[:_MOST_ROWS]:
        scores = ["failed" if cell.error else score.compact for score in cell.scores.values()]
        rows.append([*map(str, cell.values.values()), *scores])
    shortened = f" The first {_MOST_ROWS} cells are shown." if len(cells) > _MOST_ROWS else ""
    notes = attrs["notes"].splitlines()
    page: Page = [
        Heading(f"{len(cells):,} cells on {_game(results)}"),
        f"{counted(results.sizes['run'], 'run')} of {attrs['steps']:,} steps each, averaged from step "
        f"{attrs['burn_in']:,}, seed {attrs['seed']}. ± gives 95% intervals.{shortened}",
        Grid([*cells[0].values, *(SCORES[name].capitalize() for name in cells[0].scores)], rows),
        *map(Caution, notes[:_MOST_NOTES]),
    ]
    if lack_intervals(results, (e for cell in cells[:_MOST_ROWS] for e in cell.scores.values())):
        page.append(Caution(NO_INTERVAL))
    if len(notes) > _MOST_NOTES:
        page.append(Caution(f"--json lists all {len(notes):,} notes."))
    if failures := [(cell.label(), cell.error) for cell in cells if cell.error]:
        page += [
            Caution(f"{len(failures):,} of {len(cells):,} cells failed."),
            Grid(["Cell", "Error"], failures[:_MOST_ROWS]),
        ]
    return page


def _steps_text(log: float) -> str:
    if log == math.inf:
        return "maybe never"
    return f"{math.exp(log):,.6g}" if log < 700 else count_text(log / math.log(10))


def verdicts_of(results: xr.Dataset) -> Any:
    """In words, with an axis for each swept name."""
    if "until" in results.attrs:
        words = np.vectorize(_steps_text)(results["log_waiting_time"].fillna(0).values)
    else:
        words = np.char.add(results["stable"].values, np.where(results["proved"].values, "", ", only local"))
    return np.where(results["error"].values == "", words, NO_ANSWER)


def map_facts(results: xr.Dataset) -> dict[str, Any]:
    names = json.loads(results.attrs["swept"])
    cells = results.drop_dims("action", errors="ignore").to_dataframe(dim_order=names).reset_index()
    return {"game": results.attrs["game"], "rule": results.attrs["rule"], "cells": cells.to_dict("records")}


def map_page(results: xr.Dataset) -> Page:
    names = json.loads(results.attrs["swept"])
    cells = map_facts(results)["cells"]
    rows = [
        [
            *(f"{cell[name]:g}" if isinstance(cell[name], float) else str(cell[name]) for name in names),
            verdict,
        ]
        for cell, verdict in zip(cells[:_MOST_ROWS], verdicts_of(results).ravel(), strict=False)
    ]
    until = results.attrs.get("until")
    subject = f"The wait for {until}" if until else "What is stable"
    page: Page = [Heading(f"{subject} under {results.attrs['rule']} on {results.attrs['game']}")]
    page.append(Grid([*names, "Mean steps" if until else "Stable"], rows))
    if len(cells) > _MOST_ROWS:
        page.append(f"These are the first {_MOST_ROWS} of {len(cells):,} cells. --json has them all.")
    if errors := [cell["error"] for cell in cells if cell["error"]]:
        page.append(Caution(f"{len(errors):,} of the cells have no answer. The first: {errors[0]}"))
    return page
