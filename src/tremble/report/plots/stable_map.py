"""What an exact sweep shows: which outcome is stable where."""

import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch

from tremble.errors import TrembleError
from tremble.report.plots.figures import literal, side_legend
from tremble.report.stable_map import NO_ANSWER, verdicts_of

_COLOURS = [colormaps["tab10"](k)[:3] for k in range(10) if k != 7]
_MOST_COLOURS = len(_COLOURS)
_GREYS = {NO_ANSWER: "0.9", "others": "0.6"}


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
