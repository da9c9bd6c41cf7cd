"""Pictures of a comparison, and of a search for a rule's parameters."""

from __future__ import annotations

import itertools
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from tremble.arrays import Floats
from tremble.report.plots.figures import (
    compress_if_wide,
    ink,
    literal,
    name_rows,
    new_figure,
    palette,
    side_legend,
    top_legend,
    without_outliers,
)
from tremble.report.plots.sketch import Draw, Sketch
from tremble.results.average_play import MEASURES
from tremble.rules.schedules import Setting
from tremble.studies.scoring import OBJECTIVES

if TYPE_CHECKING:
    from tremble.studies.comparison.ranking import Comparison
    from tremble.studies.tuning import Tuning

_MOST_CURVES = 8
_DASHES = ("-", "--", ":", "-.")


def comparison_sketch(found: Comparison) -> Sketch:
    """Each score with its interval, over the welfare of the best few rules in time."""
    count = len(found.entries)
    scores = "welfare", "equilibrium", found.objective if found.objective in MEASURES else "gain"
    panels: dict[str, Draw] = {
        name: partial(_draw_score, found, name=name)
        for name in sorted(scores, key=lambda name: name != found.objective)
    }

    def arrange() -> tuple[Figure, dict[str, Axes]]:
        ratios = [1 + 0.22 * count, 3]
        figure, grid = new_figure(2, 3, width=4, height=2.4 + 0.11 * count, height_ratios=ratios)
        for axes in grid[:, 1:].flat:
            axes.tick_params(labelleft=False)
        for axes in grid[1, 1:]:
            axes.remove()
        grid[1, 0].set_subplotspec(grid[1, 0].get_gridspec()[1, :2])
        return figure, {**dict(zip(scores, grid[0], strict=True)), "curves": grid[1, 0]}

    panels["curves"] = partial(_draw_curves, found)
    return Sketch([f"Rules on {found.game}"], panels, size=(7, 2.9 + 0.15 * count), arrange=arrange)


def _draw_score(found: Comparison, axes: Axes, name: str) -> None:
    value, low, high = found.scores[name].values.T
    bars = np.nan_to_num([value - low, high - value]).clip(0)
    for row, entry in enumerate(found.entries):
        colour = "C0" if entry.payoff_based else "grey"
        axes.errorbar(value[row], row, xerr=bars[:, [row]], marker="o", markersize=4, color=colour)
    axes.set_xlabel(OBJECTIVES[name].words)
    axes.locator_params(axis="x", nbins=4)
    axes.set_yticks(range(len(value)), [literal(e.shown, 44) for e in found.entries], fontsize="small")
    axes.set_ylim(len(value) - 0.5, -0.5)
    marks = {label: each.welfare.value for label, each in found.references.items() if name == "welfare"}
    everything = np.append(value, list(marks.values()))
    left, right = without_outliers(everything) if name == "welfare" else (-np.inf, np.inf)
    for (label, mark), dash in zip(marks.items(), _DASHES[1:], strict=False):
        words = label if left <= mark <= right else f"{label}: {mark:.4g}, off the axis"
        axes.axvline(mark, color=ink(), linestyle=dash, linewidth=0.8, label=words)
    if marks:
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, fontsize="x-small", frameon=False)
    if ((everything < left) | (everything > right)).any():
        _cut_outliers(axes, (left, right), value, low, high)
    elif name != "equilibrium":
        compress_if_wide(axes, everything, "x")


def _cut_outliers(axes: Axes, kept: tuple[float, float], value: Floats, low: Floats, high: Floats) -> None:
    """Fit the axis to all but the outliers, which are written at its ends."""
    left, right = kept
    inside = (left <= value) & (value <= right)
    ends = np.nanmin([left, *low[inside]]), np.nanmax([right, *high[inside]])
    axes.set_xlim(ends[0] - 0.08 * np.ptp(ends), ends[1] + 0.08 * np.ptp(ends))
    for row in np.flatnonzero((value < left) | (value > right)).tolist():
        x, side, text = (0.01, "left", "← {:.4g}") if value[row] < left else (0.99, "right", "{:.4g} →")
        style: dict[str, Any] = {"ha": side, "va": "center", "fontsize": "small"}
        axes.text(x, row, text.format(value[row]), transform=axes.get_yaxis_transform(), **style)


def _draw_curves(found: Comparison, axes: Axes) -> None:
    leaders = found.entries[:_MOST_CURVES]
    # Grey marks baselines.
    colours = itertools.cycle(palette(beside_grey=True))
    dashes = itertools.cycle(_DASHES)
    for entry in leaders:
        colour, dash = (next(colours), "-") if entry.payoff_based else ("grey", next(dashes))
        axes.plot(*_smoothed(entry.curve), color=colour, linestyle=dash, linewidth=1.2)
    axes.set(xscale="log", xlabel="steps played", ylabel="mean welfare, smoothed")
    compress_if_wide(axes, np.array([entry.curve for entry in leaders]))
    title = (
        f"{'best' if found.best else 'first'} {len(leaders)}" if len(found.entries) > len(leaders) else None
    )
    side_legend(axes, list(axes.lines), [entry.shown for entry in leaders], title, 44)
    # In the whole figure it has a column to itself, and need not push the scores apart.
    place = axes.get_subplotspec()
    axes.get_legend().set_in_layout(not place or len(place.colspan) == 1)  # type: ignore[union-attr]


def _smoothed(curve: xr.DataArray) -> list[Any]:
    """Steps played and welfare, averaged over windows of one width on a logarithmic axis."""
    played = curve["step"].values + 1
    # Counted back from the end, so that the last window is a whole one.
    back = np.floor(20 * np.log10(played[-1] / played))
    _, window, sizes = np.unique(-back, return_inverse=True, return_counts=True)
    return [np.bincount(window, values) / sizes for values in (played, curve.values)]


def tuning_sketch(found: Tuning) -> Sketch:
    """The scores before and after, the course of the search, and the score by each parameter that moved."""
    panels: dict[str, Draw] = {"scores": partial(_draw_before_and_after, found=found)}
    if found.trials:
        panels["trials"] = partial(_draw_trials, found=found)
    for name in found.rule.parameters:
        if len({str(rule.value(name)) for rule, _ in found.trials}) > 1:
            panels[name] = partial(_draw_parameter, found=found, name=name)
    title = f"{found.rule.name} tuned for {found.scenario.game.name}"
    return Sketch([title], panels, size=(5.6, 2.9))


def _draw_before_and_after(axes: Axes, found: Tuning) -> None:
    for row, score in enumerate([found.score, found.baseline]):
        ends = [score.value if end is None else end for end in (score.low, score.high)]
        axes.errorbar(
            score.value, row, xerr=abs(np.subtract(ends, score.value))[:, None], marker="o", capsize=3
        )
    name_rows(axes, ["tuned", "before tuning"])
    axes.set_xlabel(f"{OBJECTIVES[found.objective].words} on fresh runs, with 95% interval")


def _score_axis(axes: Axes, found: Tuning) -> None:
    axes.set_ylabel(literal(OBJECTIVES[found.objective].words, 26, 2))
    compress_if_wide(axes, [score for _, score in found.trials])


def _draw_trials(axes: Axes, found: Tuning) -> None:
    scores = np.array([score for _, score in found.trials])
    sign = OBJECTIVES[found.objective].sign
    trials = np.arange(1, len(scores) + 1)
    axes.plot(trials, scores, ".", label="trial")
    axes.step(trials, sign * np.fmax.accumulate(sign * scores), where="post", label="best so far")
    axes.set_xlabel("trial")
    axes.locator_params(axis="x", integer=True)
    _score_axis(axes, found)
    top_legend(axes, columns=2)


def _draw_parameter(axes: Axes, found: Tuning, name: str) -> None:
    """A schedule is placed at its value at the last step."""
    last = found.scenario.settings["steps"] - 1
    setting = Setting.of(found.scenario.game.actions)
    *tried, chosen = (rule.bind(setting)[name] for rule in [*(rule for rule, _ in found.trials), found.rule])
    values = np.array([each(last).mean() for each in tried])
    axes.plot(values, [score for _, score in found.trials], ".")
    axes.axvline(float(chosen(last).mean()), color=ink(), linestyle="--", linewidth=0.8, label="chosen")
    when = "" if all(each.constant for each in tried) else " at the last step"
    axes.set_xlabel(literal(name.replace("_", " ") + when))
    if values.min() > 0 and values.max() > 20 * values.min():
        axes.set_xscale("log")
    _score_axis(axes, found)
    top_legend(axes, columns=1)
