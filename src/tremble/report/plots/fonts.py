"""Drawing names in any script."""

import contextlib
import logging
import warnings
from collections.abc import Iterable

import matplotlib
from matplotlib import font_manager
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text


def _lacking(path: str, characters: Iterable[str]) -> set[str]:
    font = font_manager.get_font(path)
    return {character for character in characters if not font.get_char_index(ord(character))}


def _fallbacks(characters: set[str]) -> tuple[list[str], set[str]]:
    """Installed font families that have these characters, and the characters that none has."""
    families = []
    # Not Matplotlib's cached list of fonts, which misses any that was installed later.
    for path in sorted(font_manager.findSystemFonts(), key=lambda path: ("Regular" not in path, path)):
        # A file may be unreadable, or a bitmap font.
        with contextlib.suppress(OSError, RuntimeError):
            if (left := _lacking(path, characters)) != characters:
                font_manager.fontManager.addfont(path)
                families.append(FT2Font(path).family_name)
                characters = left
        if not characters:
            break
    return families, characters


class AnyScriptFigure(Figure):
    """A figure that takes the characters that its own font lacks from the other installed fonts."""

    _looked_up: frozenset[str] = frozenset()
    _missing: frozenset[str] = frozenset()
    _told = False

    def _add_fallbacks(self) -> None:
        texts = [text for text in self.findobj(Text) if not text.get_text().isascii()]
        wanted: set[str] = set()
        for text in texts:
            wanted |= _lacking(
                font_manager.findfont(text.get_fontproperties()), set(text.get_text()) - {"\n"}
            )
        if wanted - self._looked_up:
            families, missing = _fallbacks(wanted)
            self._looked_up, self._missing = frozenset(wanted), frozenset(missing)
            for text in texts:
                text.set_fontfamily([*text.get_fontfamily(), *families])

    def draw(self, renderer: RendererBase) -> None:
        self._add_fallbacks()
        if not self._missing:
            return super().draw(renderer)
        # An SVG file can hold the text itself, for a viewer that has the font.
        with warnings.catch_warnings(), matplotlib.rc_context({"svg.fonttype": "none"}):
            warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
            super().draw(renderer)
        if not self._told and self.canvas.get_default_filetype() != "svg":
            self._told = True
            logging.getLogger("tremble").warning(
                "No installed font has %s, so the picture shows boxes. Install one, or save it as .svg.",
                ", ".join(sorted(self._missing)[:5]),
            )
        return None
