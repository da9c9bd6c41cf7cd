"""Pictures of a sweep: its scores, or for an exact one, which outcome is stable where."""

import itertools
import math
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from tremble.errors import TrembleError
from tremble.report.plots.figures import MOST_LINES, compress_if_wide, literal, side_legend
from tremble.report.plots.sketch import Sketch
from tremble.report.statistics.intervals import Estimate
from tremble.report.sweeps import (
    NO_ANSWER,
    NO_INTERVAL,
    SCORES,
    Cell,
    cells_of,
    lack_intervals,
    subject_of,
    swept_names,
    verdicts_of,
)

_COLOURS = [colormaps["tab10"](k)[:3] for k in range(10) if k != 7]
_MOST_COLOURS = len(_COLOURS)
_GREYS = {NO_ANSWER: "0.9", "others": "0.6"}


def sweep_sketch(results: xr.Dataset) -> Sketch:
    """Scores along one swept name, with a line for each combination of the others."""
    names = swept_names(results)
    # A name with one value makes no line, and numbers make a better axis than labels do.
    along = max(names, key=lambda n: (results.sizes[n] > 1, _numeric(results[n]), results.sizes[n]))
    cells = cells_of(results)
    lines = dict[str, list[Cell]]()
    for cell in cells:
        lines.setdefault(cell.label(without=along), []).append(cell)
    shown = dict(itertools.islice(lines.items(), MOST_LINES))
    scores = [name for name in SCORES if name in results]

    def draw(axes: Axes, name: str) -> None:
        estimates = [[cell.scores[name] for cell in line] for line in shown.values()]
        drawn = _draw_scores(axes, results[along], estimates)
        if name != "equilibrium_share":
            compress_if_wide(axes, [[each.value for each in line] for line in estimates])
        axes.set(xlabel=literal(along), ylabel=SCORES[name])
        if len(names) > 1:
            title = f"first {len(shown)} of {len(lines)}" if len(lines) > len(shown) else None
            side_legend(axes, drawn, list(shown), title, 60)

    runs = results.sizes["run"]
    failed = sum(bool(cell.error) for cell in cells)
    basis = f"means of {runs:,} runs, with 95% intervals" if runs > 1 else "one run"
    missing = f"; {failed:,} of {len(cells):,} cells have no results" if failed else ""
    drawn = [cell for line in shown.values() for cell in line]
    bare = frozenset(name for name in scores if lack_intervals(results, (c.scores[name] for c in drawn)))
    return Sketch(
        [subject_of(results), basis + missing],
        {name: partial(draw, name=name) for name in scores},
        spare=frozenset(scores[2:]),
        notes={NO_INTERVAL: bare} if bare else {},
        size=(5.6, 3.4),
        one_legend=True,
    )


def _numeric(along: xr.DataArray) -> bool:
    return along.dtype.kind in "iuf"


def _draw_scores(axes: Axes, along: xr.DataArray, lines: list[list[Estimate]]) -> list[Any]:
    numeric = _numeric(along)
    order = np.argsort(along.values) if numeric else np.arange(along.size)
    x = along.values[order] if numeric else order
    ends = np.array([[(e.value, e.low, e.high) for e in line] for line in lines], dtype=np.float64)[:, order]
    drawn = []
    for k, (mean, low, high) in enumerate(ends.swapaxes(1, 2)):
        # Points over one label stand side by side, so that their intervals do not hide each other.
        shift = 0 if numeric else (k - (len(lines) - 1) / 2) * min(0.12, 0.6 / len(lines))
        style = "o-" if numeric else "o"
        drawn.append(
            axes.errorbar(x + shift, mean, abs(mean - [low, high]), fmt=style, markersize=4, capsize=2)
        )
    if not numeric:
        labels = [literal(label, 24, 2) for label in along.values]
        axes.set_xticks(x, labels, rotation=30, ha="right", fontsize="small")
        axes.set_xlim(-0.5, len(x) - 0.5)
    elif x[0] > 0 and x[-1] > 20 * x[0]:
        axes.set_xscale("log")
    elif x.dtype.kind in "iu":
        axes.locator_params(axis="x", integer=True)
    return drawn


def draw_map(axes: Axes, results: xr.Dataset) -> None:
    results = results.squeeze(
        [name for name in results["stable"].dims if results.sizes[name] == 1][: results["stable"].ndim - 1]
    )
    names = list(map(str, results["stable"].dims))
    if not names:
        raise TrembleError("One cell of an exact sweep makes no map. Select with a list or a slice.")
    if len(names) > 2:
        raise TrembleError(f"A map has one or two parameters, not {len(names)}. Choose the others with .sel.")
    results = results.sortby([name for name in names if results[name].dtype.kind in "iuf"])
    verdicts, place, counts = np.unique(verdicts_of(results).T, return_inverse=True, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    ranks = np.minimum(np.argsort(order)[place.ravel()], _MOST_COLOURS).reshape(-1, results.sizes[names[0]])
    labels = [*verdicts[order][:_MOST_COLOURS], "others"][: len(verdicts)]
    colours = [_GREYS.get(label) or (*_COLOURS[k], 0.8) for k, label in enumerate(labels)]
    places = [
        _places(axis, results[name]) for axis, name in zip((axes.xaxis, axes.yaxis), names, strict=False)
    ]
    rows = places[1] if len(names) == 2 else [0, 1]
    axes.pcolormesh(places[0], rows, ranks, cmap=ListedColormap(colours), vmin=-0.5, vmax=len(colours) - 0.5)
    if len(names) == 1:
        axes.set_yticks([])
    axes.grid(False)
    side_legend(axes, [Patch(color=colour) for colour in colours], labels, "stable", width=40)


def _places(axis: Any, values: xr.DataArray) -> Any:
    """The edges of the cells. Values that are not evenly spaced numbers get a cell of one size each."""
    axis.set_label_text(literal(values.name, 40))
    given = values.values
    if (
        given.dtype.kind in "iuf"
        and len(given) > 1
        and np.allclose(np.diff(given), given[1] - given[0], atol=0)
    ):
        return np.append(given, 2 * given[-1] - given[-2]) - (given[1] - given[0]) / 2
    ticks = range(0, len(given), math.ceil(len(given) / 8))
    axis.set_ticks(
        ticks, [literal(f"{given[k]:.3g}" if given.dtype.kind == "f" else given[k], 18) for k in ticks]
    )
    return np.arange(len(given) + 1) - 0.5
