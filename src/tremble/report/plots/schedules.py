"""Pictures of schedules."""

from functools import partial

import numpy as np
from matplotlib.axes import Axes

from tremble.errors import TrembleError
from tremble.report.plots.figures import MOST_LINES, literal, side_legend
from tremble.report.plots.sketch import Sketch
from tremble.rules.contract import Rule
from tremble.rules.schedules import Schedule
from tremble.rules.schedules.shapes import PSeriesShape

_STEPS = np.unique(np.geomspace(1, 10**6, 300).round())


def schedule_sketch(schedule: Schedule) -> Sketch:
    return _sketch(str(schedule), {"value": schedule})


def rule_sketch(rule: Rule) -> Sketch:
    values = {name: rule.value(name) for name in rule.parameters}
    moving = {name: each for name, each in values.items() if isinstance(each, Schedule) and not each.constant}
    if not moving:
        raise TrembleError(
            f"{rule} has no schedule to draw. Plot its runs, or what analyze finds for it on a game."
        )
    return _sketch(str(rule), moving)


def _sketch(title: str, schedules: dict[str, Schedule]) -> Sketch:
    if any(isinstance(shape, PSeriesShape) for each in schedules.values() for shape in each.shapes):
        raise TrembleError("A p-series depends on the number of players, so it has no picture by itself.")
    return Sketch(
        [title], {name: partial(_draw, name=name, schedule=each) for name, each in schedules.items()}
    )


def _draw(axes: Axes, name: str, schedule: Schedule) -> None:
    table = schedule.table(_STEPS)
    values = table[:, :MOST_LINES]
    lines = axes.plot(_STEPS, values)
    if len(lines) > 1:
        title = (
            "player" if table.shape == values.shape else f"first {len(lines)} of {table.shape[1]:,} players"
        )
        side_legend(axes, lines, list(map(str, range(len(lines)))), title)
    axes.set(xscale="log", xlabel="step", ylabel=literal(name.replace("_", " ")))
    axes.margins(x=0)
    top, least = values.max(), values.min()
    if least >= 0 and np.inf > top > 30 * least:
        # A geometric fall would otherwise flatten all that comes before it.
        axes.set(yscale="log", ylim=(max(least, top * 1e-12) / 2, top * 2))
