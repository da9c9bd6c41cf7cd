"""Tables and plots of sweeps."""

import itertools
import json
import math
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tremble.errors import TrembleError
from tremble.report.figures import compress_if_wide, literal, new_figure, side_legend
from tremble.report.page import Caution, Grid, Heading, Page
from tremble.report.statistics import Estimate, mean_of

#: Each score's name in words, and the least and most that it can be.
_SCORES = {
    "mean_welfare": ("welfare", -math.inf, math.inf),
    "equilibrium_share": ("time at equilibrium", 0, 1),
    "final_gain": ("gain at the last step", 0, math.inf),
}
_MOST_ROWS, _MOST_LINES, _MOST_NOTES = 60, 10, 10


@dataclass(frozen=True)
class _Cell:
    values: dict[str, Any]
    error: str
    scores: dict[str, Estimate]

    def label(self, without: str = "") -> str:
        return ", ".join(f"{name} = {value}" for name, value in self.values.items() if name != without)


def _swept(results: xr.Dataset) -> list[str]:
    return list(map(str, results["error"].dims))


def _cells(results: xr.Dataset) -> list[_Cell]:
    names, errors = _swept(results), results["error"].values.ravel().tolist()
    if "run" not in results.dims or not _SCORES.keys() & results.keys():
        raise TrembleError("This part of a sweep has no scores to show. Keep the axis run and mean_welfare.")
    samples = {
        score: results[score].transpose(*names, "run").values.reshape(len(errors), -1)
        for score in _SCORES
        if score in results
    }
    return [
        _Cell(
            dict(zip(names, values, strict=True)),
            errors[cell],
            {score: mean_of(runs[cell], *_SCORES[score][1:]) for score, runs in samples.items()},
        )
        for cell, values in enumerate(itertools.product(*(results[name].values.tolist() for name in names)))
    ]


def _game(results: xr.Dataset) -> str:
    return "several games" if results.attrs["game"] == "swept" else str(results.attrs["game"])


def _subject(results: xr.Dataset) -> str:
    if "rule" in results.coords:
        return _game(results)
    described = json.loads(results.attrs["scenario"])["rule"]
    names = dict.fromkeys(
        rule["name"] for rule in (described if isinstance(described, list) else [described])
    )
    return f"{', '.join(names)} on {_game(results)}"


def sweep_facts(results: xr.Dataset) -> dict[str, Any]:
    """Plain data, as ``--json`` prints it."""
    cells = [
        {"values": cell.values, "error": cell.error or None, **{n: asdict(e) for n, e in cell.scores.items()}}
        for cell in _cells(results)
    ]
    return {
        "game": results.attrs["game"],
        "seed": int(results.attrs["seed"]),
        "swept": _swept(results),
        "cells": cells,
        "notes": results.attrs["notes"].splitlines(),
    }


def sweep_page(results: xr.Dataset) -> Page:
    cells, attrs = _cells(results), results.attrs
    rows = [
        [
            *map(str, cell.values.values()),
            *("failed" if cell.error else e.compact for e in cell.scores.values()),
        ]
        for cell in cells[:_MOST_ROWS]
    ]
    shortened = f" The first {_MOST_ROWS} cells are shown." if len(cells) > _MOST_ROWS else ""
    notes = attrs["notes"].splitlines()
    page: Page = [
        Heading(f"{len(cells):,} cells on {_game(results)}"),
        f"{results.sizes['run']:,} runs of {attrs['steps']:,} steps each, averaged from step "
        f"{attrs['burn_in']:,}, seed {attrs['seed']}. ± gives 95% intervals.{shortened}",
        Grid([*cells[0].values, *(_SCORES[name][0].capitalize() for name in cells[0].scores)], rows),
        *map(Caution, notes[:_MOST_NOTES]),
    ]
    if len(notes) > _MOST_NOTES:
        page.append(Caution(f"--json lists all {len(notes):,} notes."))
    if failures := [(cell.label(), cell.error) for cell in cells if cell.error]:
        page += [
            Caution(f"{len(failures):,} of {len(cells):,} cells failed."),
            Grid(["Cell", "Error"], failures[:_MOST_ROWS]),
        ]
    return page


def sweep_figure(results: xr.Dataset) -> Figure:
    """Scores along one swept name, with a line for each combination of the others."""
    names = _swept(results)
    # A name with one value makes no line, and numbers make a better axis than labels do.
    along = max(names, key=lambda n: (results.sizes[n] > 1, _numeric(results[n]), results.sizes[n]))
    cells, lines = _cells(results), dict[str, list[_Cell]]()
    for cell in cells:
        lines.setdefault(cell.label(without=along), []).append(cell)
    shown = dict(itertools.islice(lines.items(), _MOST_LINES))
    scores = [name for name in _SCORES if name in results][:2]
    figure, [row] = new_figure(1, len(scores), height=3.4)
    for axes, name in zip(row, scores, strict=True):
        drawn = _draw(axes, results[along], [[cell.scores[name] for cell in line] for line in shown.values()])
        axes.set(xlabel=literal(along), ylabel=_SCORES[name][0])
    if len(names) > 1:
        title = f"first {len(shown)} of {len(lines)}" if len(lines) > len(shown) else None
        side_legend(row[-1], drawn, list(shown), title, 60)
    runs, failed = results.sizes["run"], sum(bool(cell.error) for cell in cells)
    basis = f"means of {runs:,} runs, with 95% intervals" if runs > 1 else "one run"
    missing = f"; {failed:,} of {len(cells):,} cells have no results" if failed else ""
    figure.suptitle(f"{literal(_subject(results), 90)}\n{basis}{missing}", fontsize="medium")
    return figure


def _numeric(along: xr.DataArray) -> bool:
    return along.dtype.kind in "iuf"


def _draw(axes: Axes, along: xr.DataArray, lines: list[list[Estimate]]) -> list[Any]:
    numeric = _numeric(along)
    order = np.argsort(along.values) if numeric else np.arange(along.size)
    x = along.values[order] if numeric else order
    ends = np.array([[(e.value, e.low, e.high) for e in line] for line in lines], dtype=np.float64)[:, order]
    means, drawn = ends[..., 0], []
    for k, (mean, low, high) in enumerate(ends.swapaxes(1, 2)):
        # Points over one label stand side by side, so that their intervals do not hide each other.
        shift = 0 if numeric else (k - (len(lines) - 1) / 2) * min(0.12, 0.6 / len(lines))
        style = "o-" if numeric else "o"
        drawn.append(
            axes.errorbar(x + shift, mean, abs(mean - [low, high]), fmt=style, markersize=4, capsize=2)
        )
    compress_if_wide(axes, means)
    if not numeric:
        labels = [literal(label, 24, 2) for label in along.values]
        axes.set_xticks(x, labels, rotation=30, ha="right", fontsize="small")
        axes.set_xlim(-0.5, len(x) - 0.5)
    elif x[0] > 0 and x[-1] > 20 * x[0]:
        axes.set_xscale("log")
    elif x.dtype.kind in "iu":
        axes.locator_params(axis="x", integer=True)
    return drawn
