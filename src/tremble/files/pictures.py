"""Saving figures."""

from typing import TYPE_CHECKING

from tremble.disk import FilePath, replacing

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


def save_figure(figure: "Figure", path: FilePath) -> None:
    import matplotlib

    # Journals refuse the Type 3 fonts that Matplotlib embeds by default.
    with replacing(path) as partial, matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(partial)
