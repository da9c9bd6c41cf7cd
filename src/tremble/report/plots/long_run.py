"""Long-run shares, beside the cheapest tree."""

import itertools
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.cells import cell_len

from tremble.arrays import Floats
from tremble.exact.answers import Tree
from tremble.exact.outcomes import Counts, Outcomes
from tremble.exact.small_noise.answer import Stability
from tremble.report.plots.bars import MOST_BARS, draw_largest
from tremble.report.plots.figures import abbreviated, literal, new_figure, paper
from tremble.report.plots.populations import draw_law
from tremble.report.plots.sketch import Draw, Sketch

_SHARE = "long-run share of time"
_MOST_NODES = 20
_MOST_LEVELS = 4
_OUTLINE = "#7a8494"


def long_run_sketch(
    title: str, outcomes: Outcomes, laws: Mapping[str, Floats], stability: Stability | None
) -> Sketch:
    """Each of ``laws`` completes "Share ...". Laws over counts get a panel each."""
    on_counts = isinstance(outcomes, Counts)
    players = outcomes.census.crowd.examples if isinstance(outcomes, Counts) else range(outcomes.game.players)
    short = partial(abbreviated, names={name for each in players for name in outcomes.game.labels(int(each))})

    def draw_bars(axes: Axes, rows: Mapping[str, Floats]) -> None:
        label = f"share of time {next(iter(rows))}" if len(rows) == 1 else _SHARE
        draw_largest(axes, lambda k: short(outcomes.name(*outcomes.at([k]))), rows, label, outcomes.noun)

    panels: dict[str, Draw] = {}
    for heading, law in laws.items():
        if not on_counts:
            panels["shares"] = partial(draw_bars, rows=laws)
        elif stability is not None and heading == stability.limit_words:
            panels["limit"] = partial(draw_bars, rows={heading: law})
        else:
            name = heading.removeprefix("in ") if "class" in heading else "shares"
            panels[name] = partial(_draw_counts, outcomes=outcomes, law=law, heading=heading)
    local = "This set is locally stable. The search could not rule out another that is more stable."
    notes = {} if stability is None or stability.proved else {local: frozenset[str]()}
    if stability is None or not stability.tree.steps:
        return Sketch([title], panels, notes=notes)

    stable = set(outcomes.at(stability.stable_outcomes))
    marked = [
        k
        for k, each in enumerate(stability.classes)
        if each.weight and (on_counts or stable >= {*each.profiles})
    ]
    labels = [short(each.label) for each in stability.classes]
    panels["tree"] = partial(draw_tree, tree=stability.tree, labels=labels, stable=marked)
    bars = 0 if on_counts else min(len(outcomes), MOST_BARS) * max(2, len(laws))
    height = 1.4 + max(1.8, 0.16 * bars, 0.42 * _rows_of(stability.tree))

    def arrange() -> tuple[Figure, dict[str, Axes]]:
        *laws, tree = panels
        if len(laws) == 1:
            figure, [row] = new_figure(1, 2, height=height, width_ratios=[2, 3])
            return figure, dict(zip(panels, row, strict=True))
        figure, grid = new_figure(
            2, len(laws), height=(3.4 + height - 1) / 2, height_ratios=[3.4, height - 1]
        )
        for axes in grid[1, 1:]:
            axes.remove()
        grid[1, 0].set_subplotspec(grid[1, 0].get_gridspec()[1, :])
        return figure, {**dict(zip(laws, grid[0], strict=True)), tree: grid[1, 0]}

    return Sketch([title], panels, notes=notes, size=(5.6, height), arrange=arrange)


def _draw_counts(axes: Axes, outcomes: Outcomes, law: Floats, heading: str) -> None:
    variables = {"count": (("state", "action"), outcomes.counts), "probability": ("state", law)}
    draw_law(axes, xr.Dataset(variables, {"action": list(outcomes.columns)}))
    axes.set_title(f"Share {heading}", fontsize="medium")


def _places(tree: Tree) -> dict[int, Floats]:
    """Where each class is drawn: the root at x = 0, and the others to its left, a row for each leaf."""
    into: dict[int, list[int]] = {}
    for step in tree.steps:
        into.setdefault(step.target, []).append(step.source)
    depth = {tree.root: 0}
    waiting = [tree.root]
    for node in waiting:
        room = _MOST_NODES - len(depth) if depth[node] < _MOST_LEVELS else 0
        for child in into.get(node, [])[:room]:
            depth[child] = depth[node] + 1
            waiting.append(child)
    places: dict[int, Floats] = {}
    leaves = itertools.count()

    def place(node: int) -> float:
        below = [place(child) for child in into.get(node, []) if child in depth]
        places[node] = np.array([-depth[node], np.mean(below) if below else -next(leaves)], dtype=np.float64)
        return float(places[node][1])

    place(tree.root)
    return places


def draw_tree(axes: Axes, tree: Tree, labels: Sequence[str], stable: Sequence[int] = ()) -> None:
    """Draw a tree with its root on the right. A large one is cut to the classes nearest the root."""
    places = _places(tree)
    left, bottom = np.min(list(places.values()), axis=0)
    texts = {node: literal(labels[node], 18, 3) for node in places}
    # The characters across the tree, if each level were as wide as the widest box.
    across = (1 - left) * max(cell_len(line) for text in texts.values() for line in text.split("\n"))
    size = float(np.clip(460 / across, 6, 10 if len(places) <= 12 else 8))
    style: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": size}
    boxes = {}
    for node, (x, y) in places.items():
        fill = "#cfe8cf" if node == tree.root or node in stable else "#eef1f5"
        box = {"boxstyle": "round,pad=0.35", "fc": fill, "ec": _OUTLINE}
        boxes[node] = axes.text(x, y, texts[node], bbox=box, color="black", **style).get_bbox_patch()
    for step in tree.steps:
        if step.source in places:
            tail = places[step.source]
            head = places[step.target]
            ends = {"patchA": boxes[step.source], "patchB": boxes[step.target]}
            axes.annotate(
                "", tuple(head), tuple(tail), arrowprops={"arrowstyle": "-|>", "color": _OUTLINE, **ends}
            )
            x, y = 0.53 * tail + 0.47 * head
            backing = {"fc": paper(axes), "ec": "none", "pad": 1}
            axes.text(x, y, f"{step.resistance:.3g}", bbox=backing, **style)
    axes.set(xlim=(left - 0.45, 0.45), ylim=(bottom - 0.5, 0.5))
    axes.axis("off")
    cut = f"the nearest {len(places)} of {len(labels):,} classes; " if len(places) < len(labels) else ""
    axes.set_title(
        f"Cheapest tree: resistance {tree.resistance:.5g}\n({cut}stable in green)", fontsize="medium"
    )


def _rows_of(tree: Tree) -> float:
    """How many rows of boxes `draw_tree` takes."""
    return float(1 - min(y for _, y in _places(tree).values()))
