"""Plots of laws over counts."""

from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from tremble.arrays import Floats, Ints, largest
from tremble.report.plots.figures import MOST_LINES, literal, shown_of, side_legend
from tremble.report.plots.plane import Plane


def draw_law(axes: Axes, law: xr.Dataset) -> None:
    """A result of `exact.counts`: on the plane of its counts if it has one, or else each count's own law."""
    counts, labels = law["count"].values, law["action"].values.tolist()
    if plane := Plane.of_counts(labels, counts):
        plane.frame(axes)
        plane.shade(axes, counts, law["probability"].values)
    else:
        _draw_margins(axes, labels, counts, law["probability"].values)


def _draw_margins(axes: Axes, labels: Sequence[str], counts: Ints, shares: Floats) -> None:
    shown = [0] if len(labels) == 2 else largest(shares @ counts, MOST_LINES).tolist()
    lines = []
    for column in shown:
        values, place = np.unique(counts[:, column], return_inverse=True)
        marker = "o" if len(values) <= 40 else ""
        lines += axes.plot(values, np.bincount(place, shares), marker=marker, markersize=3)
    if len(shown) > 1:
        side_legend(
            axes, lines, [labels[column] for column in shown], shown_of(len(shown), len(labels), "action")
        )
    taking = literal(labels[0], 30) if len(shown) == 1 else "the action"
    axes.set(xlabel=f"players that take {taking}", ylabel="share of time")
    axes.set_ylim(bottom=0)
    axes.locator_params(axis="x", integer=True)
