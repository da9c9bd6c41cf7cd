"""Horizontal bars, each with a name."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes

from tremble.arrays import Floats, largest
from tremble.report.plots.figures import (
    OTHERS,
    colour_legend,
    colours_for,
    ink,
    ink_on,
    literal,
    name_rows,
    shown_of,
    top_legend,
)
from tremble.report.statistics.intervals import Estimate

if TYPE_CHECKING:
    from tremble.exact.waiting import Fixation

MOST_BARS = 12
#: A name for each position, or a function of the position.
Names = Any


def _named(names: Names, positions: Any) -> list[str]:
    name: Callable[[int], Any] = names if callable(names) else names.__getitem__
    return [str(name(int(position))) for position in positions]


def _groups(axes: Axes, names: list[str], rows: Mapping[str, Floats]) -> None:
    """A bar of each row under each name. A value that is not finite is written, and has no bar."""
    thickness = min(0.6, 0.8 / len(rows))
    for index, (label, row) in enumerate(rows.items()):
        places = np.arange(len(names)) + (index - (len(rows) - 1) / 2) * thickness
        drawn = axes.barh(places, np.where(np.isfinite(row), row, 0), thickness, label=literal(label, 30))
        texts = ["" if np.isnan(value) else f"{value:.3g}" for value in row]
        axes.bar_label(drawn, texts, padding=2, fontsize="small" if len(rows) == 1 else "x-small")
    name_rows(axes, names)
    axes.margins(x=0.15)
    if len(rows) > 1:
        top_legend(axes, columns=2)


def draw_largest(axes: Axes, names: Names, rows: Mapping[str, Any], label: str, noun: str) -> None:
    """If they are many, only the largest, and none that is 0 in every row."""
    values = np.array([np.ravel(row) for row in rows.values()], dtype=np.float64)
    heights = np.fmax.reduce(values, axis=0)
    shown, total = largest(heights, MOST_BARS), len(heights)
    if total > MOST_BARS and heights.any():
        shown, total = shown[heights[shown] != 0], int(np.count_nonzero(heights))
    _groups(axes, _named(names, shown), dict(zip(rows, values[:, shown], strict=True)))
    axes.set(xlabel=literal(label), ylabel=shown_of(len(shown), total, noun))


def draw_potentials(axes: Axes, names: Names, potentials: Floats, noun: str) -> None:
    finite = int(np.isfinite(potentials).sum())
    shown = np.argsort(potentials, kind="stable")[: min(finite, MOST_BARS)]
    _groups(axes, _named(names, shown), {"": potentials[shown]})
    cut = shown_of(len(shown), finite, noun).replace("top", "lowest")
    axes.set(xlabel="stochastic potential", ylabel=cut)


def draw_times(axes: Axes, names: Names, times: Mapping[str, Any], noun: str) -> None:
    """Mean steps, which often differ by powers of ten."""
    rows = {label: np.asarray(row)[:MOST_BARS] for label, row in times.items()}
    count = min(len(names), MOST_BARS)
    _groups(axes, _named(names, range(count)), rows)
    values = np.concatenate(list(rows.values()))
    values = values[np.isfinite(values) & (values > 0)]
    if values.size and values.max() > 30 * values.min():
        axes.set_xscale("symlog", linthresh=1)
        axes.set_xlim(0, max(values.max(), 10) ** 1.18)
    axes.set_xlim(left=0)
    label = "mean steps" + (f", {next(iter(rows))}" if len(rows) == 1 else "")
    axes.set(xlabel=label, ylabel=noun if count == len(names) else f"first {count} of {len(names):,}")


def draw_estimates(axes: Axes, rows: Sequence[tuple[str, Estimate]], label: str) -> None:
    """With their confidence intervals."""
    values = np.array([estimate.value for _, estimate in rows])
    ends = np.array([[e.value, e.value] if e.low is None else [e.low, e.high] for _, e in rows])
    axes.barh(range(len(rows)), values, 0.65, xerr=abs(ends.T - values), capsize=2, ecolor=ink(), alpha=0.85)
    name_rows(axes, [name for name, _ in rows])
    axes.set_xlabel(label if rows[0][1].low is None else f"{label}, with 95% interval")


def draw_mixtures(axes: Axes, rows: Sequence[tuple[str, Sequence[str], Floats]], label: str) -> None:
    """Each row, as (name, actions, shares), is a bar that is divided among its actions."""
    weights: dict[str, float] = {}
    for _, actions, shares in rows:
        for action, share in zip(actions, shares, strict=True):
            weights[action] = weights.get(action, 0.0) + share
    played = {action: weight for action, weight in weights.items() if weight > 0}
    colours = colours_for(played)
    for place, (_, actions, shares) in enumerate(rows):
        known = {action: share for action, share in zip(actions, shares, strict=True) if action in colours}
        left = 0.0
        for action, share in known.items():
            axes.barh(place, share, 0.7, left, color=colours[action])
            if share >= 0.02 * len(text := f"{share:.3g}") + 0.01:
                style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": "small"}
                axes.text(left + share / 2, place, text, color=ink_on(colours[action]), **style)
            left += share
        axes.barh(place, max(1 - left, 0), 0.7, left, color=OTHERS)
    name_rows(axes, [name for name, *_ in rows])
    axes.set(xlabel=label, xlim=(0, 1))
    colour_legend(axes, colours, len(played), "action")


def draw_fixations(axes: Axes, found: "Mapping[str, Fixation]") -> None:
    rows = {
        "under the rule": np.array([each.probability for each in found.values()]),
        "with no selection": np.array([1 / each.players for each in found.values()]),
    }
    _groups(axes, list(found), rows)
    chances = np.concatenate(list(rows.values()))
    if chances.min() > 0 and chances.max() > 100 * chances.min():
        span = math.log10(chances.max()) - math.log10(chances.min())
        axes.set(xscale="log", xlim=(chances.min() / 3, chances.max() * 10 ** (0.2 * span)))
    axes.set_xlabel("chance that the mutant takes over")
