"""What all plots share: the look, and safe text."""

import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine
from rich.cells import cell_len

from tremble.report.page import printable
from tremble.report.plots.fonts import AnyScriptFigure


def literal(text: object, width: int = 60, lines: int = 1) -> str:
    """A user's text, shortened to fit, which Matplotlib will not read as mathematics."""
    plain = printable(text)[: 2 * width * lines]
    # Chinese, Japanese and Korean characters are twice as wide.
    width = max(2, width * len(plain) // max(cell_len(plain), 1))
    rows = textwrap.wrap(plain, width, drop_whitespace=False)
    if len(rows) > lines:
        # `textwrap` would drop a whole word to make room, and a name may be one long word.
        last = "".join(rows[lines - 1 :]).strip()
        rows[lines - 1 :] = [last if len(last) <= width else last[: width - 1] + "…"]
    return "\n".join(map(str.strip, rows)).replace("$", r"\$")


def abbreviated(text: str, names: Iterable[str]) -> str:
    """``text`` with each long name cut in the middle, so that a profile still shows every player's action."""
    for name in sorted({name for name in names if len(name) > 16}, key=len, reverse=True):
        text = text.replace(name, f"{name[:9]}…{name[-5:]}")
    return text


def new_figure(
    rows: int, columns: int, width: float = 5.6, height: float = 2.9, **sharing: Any
) -> tuple[Figure, Any]:
    """A figure with a (rows, columns) array of axes, each about ``width`` by ``height`` inches."""
    figure = AnyScriptFigure(
        figsize=(width * columns, height * rows + 0.4),
        layout=ConstrainedLayoutEngine(h_pad=0.06, w_pad=0.07),
        dpi=120,
    )
    grid = figure.subplots(rows, columns, squeeze=False, **sharing)
    for axes in grid.flat:
        axes.spines[["top", "right"]].set_visible(False)
        axes.grid(alpha=0.25)
        axes.set_axisbelow(True)
        axes.locator_params(axis="x", nbins=6)
    return figure, grid


def name_rows(axes: Axes, names: list[str]) -> None:
    """Label horizontal bars, from the top down."""
    size = "small" if max(map(cell_len, names)) <= 24 else "x-small"
    axes.set_yticks(range(len(names)), [literal(name, 50) for name in names], fontsize=size)
    axes.set_ylim(len(names) - 0.4, -0.6)


def shown_of(shown: int, total: int, noun: str) -> str:
    """An axis label that says if rows were left out."""
    return noun if shown == total else f"top {shown} of {total:,} {noun}s"


def side_legend(
    axes: Axes, handles: list[Any], labels: list[str], title: str | None = None, width: int = 28
) -> None:
    axes.legend(
        handles,
        [literal(label, width) for label in labels],
        title=title,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        frameon=False,
        fontsize="small",
        title_fontsize="small",
    )


def compress(axes: Axes, unit: float, axis: str = "y") -> None:
    """Make an axis logarithmic beyond ``unit`` on both sides of zero, and fit it to the data."""
    low, high = getattr(axes.dataLim, f"interval{axis}")
    getattr(axes, f"set_{axis}scale")("symlog", linthresh=unit, linscale=0.7)
    # Matplotlib's own ticks suppose that the values reach 1.
    powers = unit * 10.0 ** np.arange(np.log10(max(-low, high, unit) / unit) + 2)
    getattr(axes, f"set_{axis}ticks")([*-powers, 0, *powers])
    limits = low * (1.4 if low < 0 else 0.7) - 0.2 * unit, high * (1.4 if high > 0 else 0.7) + 0.2 * unit
    getattr(axes, f"set_{axis}lim")(limits)


def compress_if_wide(axes: Axes, values: Any, axis: str = "y") -> None:
    """Compress an axis whose largest values would otherwise flatten the rest."""
    sizes = abs(np.asarray(values, dtype=np.float64))
    sizes = sizes[sizes > 0]
    if sizes.size and sizes.max() > 30 * (small := np.quantile(sizes, 0.1, method="lower")):
        # Few enough powers of ten for their labels to fit.
        compress(axes, 10 ** np.floor(np.log10(max(small / 10, sizes.max() / 1e4))), axis)
