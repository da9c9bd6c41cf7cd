"""Pictures of a population: laws over its counts, and phase portraits."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, PowerNorm
from matplotlib.lines import Line2D
from matplotlib.patches import Polygon

from tremble.arrays import Floats, Ints, largest
from tremble.errors import TrembleError
from tremble.report.plots.figures import MOST_LINES, ink, literal, paper, shown_of, side_legend

if TYPE_CHECKING:
    from tremble.exact.dynamics.field import MeanDynamics

_CORNERS = np.array([[0.5, 3**0.5 / 2], [0, 0], [1, 0]])
_GRID = 25
_MOST_PATHS = 6


@dataclass(frozen=True)
class Plane:
    """Where shares of actions are drawn: a triangle for three, and a square for two pairs."""

    #: Of three actions, or of two and two.
    labels: Sequence[str]

    @classmethod
    def of_counts(cls, labels: Sequence[str], counts: Ints) -> Self | None:
        """The plane on which these (state, action) counts lie, if they have one."""
        pairs = len(labels) == 4 and not np.ptp(counts[:, :2].sum(axis=1)) and np.ptp(counts, axis=0).all()
        return cls(labels) if len(labels) == 3 or pairs else None

    def place(self, amounts: Floats | Ints) -> Floats:
        """From shares or counts on the last axis, to (x, y)."""
        if len(self.labels) == 3:
            return np.asarray(amounts @ _CORNERS / amounts.sum(axis=-1, keepdims=True))
        return np.asarray(amounts[..., ::2] / (amounts[..., ::2] + amounts[..., 1::2]))

    def shares(self, points: Floats) -> Floats:
        """From (x, y) to shares, some of which are negative outside the triangle."""
        if len(self.labels) == 4:
            return np.stack([points, 1 - points], axis=-1).reshape(*points.shape[:-1], 4)
        lifted = np.concatenate([points, np.ones((*points.shape[:-1], 1))], axis=-1)
        return np.asarray(lifted @ np.linalg.inv(np.column_stack([_CORNERS, np.ones(3)])))

    def frame(self, axes: Axes) -> None:
        axes.set_aspect("equal")
        axes.grid(False)
        if len(self.labels) == 4:
            x, y = (f"share of {literal(self.labels[k], 40)}" for k in (0, 2))
            axes.set(xlim=(-0.03, 1.03), ylim=(-0.03, 1.03), xlabel=x, ylabel=y)
            return
        axes.set(xlim=(-0.08, 1.08), ylim=(-0.1, 0.96))
        axes.axis("off")
        axes.fill(*_CORNERS.T, fill=False, edgecolor="grey", linewidth=0.8)
        for label, corner, lift in zip(self.labels, _CORNERS, (10, -12, -12), strict=True):
            text = f"all {literal(label, 20)}"
            axes.annotate(text, corner, (0, lift), textcoords="offset points", ha="center", va="center")

    def outline(self, axes: Axes) -> Polygon:
        corners = _CORNERS if len(self.labels) == 3 else [(0, 0), (1, 0), (1, 1), (0, 1)]
        return Polygon(corners, transform=axes.transData)

    def shade(self, axes: Axes, counts: Ints, shares: Floats) -> None:
        """Colour by a law. The scale is a square root, so that a peak does not hide all else."""
        points, place = np.unique(self.place(counts).round(12), axis=0, return_inverse=True)
        weights = np.bincount(place.ravel(), shares)
        style: dict[str, Any] = {
            "cmap": LinearSegmentedColormap.from_list("law", [paper(axes), "#f5b041", "#c0491b"]),
            "norm": PowerNorm(0.5, 0, weights.max()),
            "zorder": 0,
            "rasterized": True,
        }
        if len(points) > 200 and np.linalg.matrix_rank(points - points[0]) == 2:
            shaded: Any = axes.tripcolor(points[:, 0], points[:, 1], weights, shading="gouraud", **style)
        else:
            shaded = axes.scatter(
                points[:, 0], points[:, 1], s=min(200, 12_000 / len(points)), c=weights, **style
            )
        axes.figure.colorbar(shaded, ax=axes, shrink=0.7, label="share of time")


def draw_law(axes: Axes, law: xr.Dataset) -> None:
    """A result of `exact.counts`: on the plane of its counts if it has one, or else each count's own law."""
    counts = law["count"].values
    labels = law["action"].values.tolist()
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


def _mark_style(axes: Axes, stability: str) -> dict[str, Any]:
    """Full for stable, and empty for unstable, on a dark page too."""
    styles: dict[str, dict[str, Any]] = {
        "stable": {"markerfacecolor": ink()},
        "unstable": {"markerfacecolor": paper(axes)},
        "saddle": {"fillstyle": "left", "markerfacecolor": ink(), "markerfacecoloralt": paper(axes)},
        "neutral": {"marker": "D", "markerfacecolor": "darkgrey"},
        "undecided": {"marker": "s", "markerfacecolor": "darkgrey"},
    }
    return {"marker": "o", "markeredgecolor": ink(), "markeredgewidth": 1} | styles[stability]


def draw_portrait(axes: Axes, dynamics: MeanDynamics, over: Any = None) -> None:
    """The flow and its rest points. ``over`` is a simulation, a law over counts or a path, or several."""
    layers = [] if over is None else over if isinstance(over, list | tuple) else [over]
    if dynamics.widths == [2]:
        _draw_line(axes, dynamics, layers)
    elif dynamics.widths in ([3], [2, 2]):
        _draw_plane(axes, dynamics, layers)
    else:
        raise TrembleError(
            "A phase portrait needs one population with two or three actions, or two players or populations "
            f"with two each, but these have {dynamics.widths[:8]}. Use rest_points and path."
        )
    kinds = dict.fromkeys(each.stability for each in dynamics.rest_points)
    handles = [Line2D([], [], linestyle="", label=kind, **_mark_style(axes, kind)) for kind in kinds]
    if handles:
        place: dict[str, Any] = (
            {"loc": "upper left"}
            if dynamics.widths == [3]
            else {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "ncols": 4}
        )
        # With no frame, a mark in the legend could pass for a rest point.
        axes.legend(handles=handles, frameon=True, fontsize="small", handletextpad=0.2, **place)


def _mark(axes: Axes, point: Floats, stability: str) -> None:
    axes.plot(*point, markersize=8, zorder=5, clip_on=False, **_mark_style(axes, stability))


def _draw_plane(axes: Axes, dynamics: MeanDynamics, layers: Any) -> None:
    plane = Plane(dynamics.labels)
    plane.frame(axes)
    x, y = np.meshgrid(*[np.linspace(0, 1, _GRID)] * 2)
    shares = plane.shares(np.stack([x, y], axis=-1))
    velocity = np.full((*x.shape, 2), np.nan)
    # Just outside the triangle too, so that lines can reach its edges.
    for place in zip(*np.nonzero(shares.min(axis=-1) > -2 / _GRID), strict=True):
        point = dynamics.flattened(
            [part.clip(0) / part.clip(0).sum() for part in dynamics.split(shares[place])]
        )
        velocity[place] = plane.place(point + dynamics(point)) - plane.place(point)
    speed = np.hypot(*np.moveaxis(velocity, -1, 0))
    if np.nanmax(speed) > 0:
        before = set(axes.get_children())
        widths = 0.4 + 1.2 * np.nan_to_num(speed) / np.nanmax(speed)
        axes.streamplot(
            x,
            y,
            velocity[..., 0],
            velocity[..., 1],
            color="slategrey",
            linewidth=widths,
            density=0.9,
            arrowsize=0.9,
        )
        for artist in set(axes.get_children()) - before:
            artist.set_clip_path(plane.outline(axes))
    # None of these is lost on the colours of a law.
    colours = itertools.cycle(["C0", "C2", "C4", "C9", "C6", "C7"])
    for layer in layers:
        if isinstance(layer, xr.Dataset) and "probability" in layer:
            plane.shade(axes, _fitting(layer["count"].values, dynamics), layer["probability"].values)
        else:
            for path in _paths(layer, dynamics):
                [line] = axes.plot(*plane.place(path).T, linewidth=0.9, color=next(colours))
                axes.plot(*plane.place(path[0]), marker=".", color=line.get_color())
    for each in dynamics.rest_points:
        _mark(axes, plane.place(each.point), each.stability)


def _draw_line(axes: Axes, dynamics: MeanDynamics, layers: Any) -> None:
    shares = np.linspace(0, 1, 201)
    axes.plot(shares, [dynamics(np.array([share, 1 - share]))[0] for share in shares], color="slategrey")
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.set(xlabel=f"share of {literal(dynamics.labels[0], 40)}", ylabel=f"its change in a {dynamics.unit}")
    for each in dynamics.rest_points:
        _mark(axes, each.point * [1, 0], each.stability)
    for left, right in itertools.pairwise(
        sorted({0.0, 1.0, *(each.point[0] for each in dynamics.rest_points)})
    ):
        middle = (left + right) / 2
        if right - left > 0.05 and (change := dynamics(np.array([middle, 1 - middle]))[0]):
            axes.plot(middle, 0, marker=">" if change > 0 else "<", color="slategrey", markersize=8)
    if not layers:
        return
    twin = axes.twinx()
    twin.set(yticks=[], ylabel="share of time")
    twin.spines[:].set_visible(False)
    for layer in layers:
        if isinstance(layer, xr.Dataset) and "probability" in layer:
            visits = _fitting(layer["count"].values, dynamics)
            weights = layer["probability"].values
        else:
            visits = np.concatenate(_paths(layer, dynamics))
            weights = np.full(len(visits), 1 / len(visits))
        values, place = np.unique(visits[:, 0] / visits.sum(axis=1), return_inverse=True)
        twin.fill_between(values, np.bincount(place, weights), step="mid", alpha=0.35)
    twin.set_ylim(bottom=0)


def _paths(layer: Any, dynamics: MeanDynamics) -> list[Floats]:
    """Each as (time, action)."""
    if isinstance(layer, xr.DataArray) and layer.dims == ("time", "action"):
        return [_fitting(layer.values, dynamics)]
    if isinstance(layer, xr.Dataset):
        layer = layer if "run" in layer.dims else layer.expand_dims("run")
        for name in ("strategies", "counts", "load"):
            if name in layer:
                runs = layer[name].isel(run=slice(_MOST_PATHS)).transpose("run", "step", ...).values
                return list(_fitting(runs.reshape(*runs.shape[:2], -1), dynamics))
    raise TrembleError(
        "over needs a path, a law from exact.counts, or runs made with record='strategies' or 'counts'."
    )


def _fitting(values: Any, dynamics: MeanDynamics) -> Any:
    if values.shape[-1] != len(dynamics.labels):
        raise TrembleError(
            f"over has {values.shape[-1]} actions, but the portrait has {len(dynamics.labels)}."
        )
    return values
