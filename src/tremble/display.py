"""How things are shown. An object makes its own `Page`, which is then set as text or as HTML.

All text in a page is plain text. Rich and Jinja are imported only when a page is set.
"""

import base64
import dataclasses
import io
import math
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from tremble.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from rich.console import Console

#: How much of a long table, and how many of several laws, are shown.
MOST_ROWS = 12
MOST_LAWS = 4


@dataclass(frozen=True)
class Heading:
    text: str


@dataclass(frozen=True)
class Caution:
    """A paragraph that the reader should not miss."""

    text: str


@dataclass(frozen=True)
class Grid:
    """A table. With no ``columns`` it has no header."""

    columns: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Picture:
    """A figure, which a terminal leaves out. ``name`` is its file name if it is saved alone."""

    figure: "Figure"
    caption: str
    name: str = ""


#: A string is a paragraph.
Page = list[Heading | Caution | Grid | Picture | str]


class Displayed:
    """A notebook shows it as its page."""

    def page(self) -> Page:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return as_html(self.page(), "cell.html")


class Answer(Displayed):
    """Its plain data and its table derive from its fields. One that needs sentences writes its own page."""

    #: The attributes that make it up. By default they are the fields of the dataclass.
    _fields: ClassVar[tuple[str, ...]] = ()
    #: What a table calls a field whose name is not enough.
    _labels: ClassVar[Mapping[str, str]] = {}

    def describe(self) -> dict[str, Any]:
        """Plain data, as ``--json`` prints it."""
        return {name: plain(value) for name, value in _fields_of(self).items()}

    def page(self) -> Page:
        rows = [
            (self._labels.get(name, name.replace("_", " ").capitalize()), value_text(value))
            for name, value in _fields_of(self).items()
        ]
        return [Heading(type(self).__name__), Grid([], rows)]


class Printed(Answer):
    """``print`` gives its page too."""

    def __str__(self) -> str:
        return as_text(self.page())

    __repr__ = __str__


def _fields_of(record: Any) -> dict[str, Any]:
    names = getattr(record, "_fields", ()) or [field.name for field in dataclasses.fields(record)]
    return {name: getattr(record, name) for name in names}


def plain(value: Any) -> Any:
    """``value`` as the numbers, text, lists and mappings that JSON holds."""
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Displayed) and hasattr(value, "describe"):
        return value.describe()
    if dataclasses.is_dataclass(value):
        return plain(_fields_of(value))
    if hasattr(value, "items"):
        # A Dataset's coordinates are not among its items.
        return {name: plain(each) for name, each in {**getattr(value, "coords", {}), **value}.items()}
    if isinstance(value, list | tuple):
        items = list(map(plain, value))
        return tuple(items) if isinstance(value, tuple) else items
    return np.asarray(value).tolist()


def value_text(value: Any) -> str:
    """Any value, on a short line."""
    if isinstance(value, float):
        return f"{value:,.6g}"
    if hasattr(value, "dims"):
        return f"{type(value).__name__} over {', '.join(map(str, value.dims))}"
    if hasattr(value, "items"):
        return cut_short(list(value.items()), lambda item: f"{item[0]}: {value_text(item[1])}", MOST_ROWS)
    if isinstance(value, np.ndarray | list | tuple | range):
        return f"[{cut_short(value, value_text, MOST_ROWS)}]" if len(value) else "none"
    if dataclasses.is_dataclass(value) and type(value).__str__ is object.__str__:
        return value_text(_fields_of(value))
    return str(value)[:400]


def cut_short(items: Sequence[Any] | NDArray[Any], name: Callable[[Any], str] = str, most: int = 8) -> str:
    """The first ``most`` in words, and how many more there are."""
    more = f" and {len(items) - most:,} more" if len(items) > most else ""
    return ", ".join(map(name, items[:most])) + more or "none"


def exp_text(log: float) -> str:
    """A number given by its natural logarithm, to six digits, whatever its size."""
    if log == math.inf:
        return "never"
    if abs(log) < 700 or log == -math.inf:
        return f"{math.exp(log):,.6g}"
    exponent, rest = divmod(round(log / math.log(10), 7), 1)
    return f"{10**rest:.6g}e{exponent:+.0f}"


def yes_no(holds: bool | None) -> str:
    return "unknown" if holds is None else "yes" if holds else "no"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def cut_title(title: str, total: int, which: str = "top") -> str:
    """A column's title, which says if only `MOST_ROWS` of its ``total`` rows are shown."""
    return f"{title} ({which} {MOST_ROWS} of {total:,})" if total > MOST_ROWS else title


def printable(text: object) -> str:
    """``text`` on one line, with control and direction characters spelled out so that they do nothing."""
    line = " ".join(str(text).split())
    return "".join(
        c.encode("unicode_escape").decode() if unicodedata.category(c)[0] == "C" else c for c in line
    )


def show(page: Page, console: "Console | None" = None) -> None:
    """Print a page, without its pictures."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    console = console or Console()
    if not console.is_terminal:
        console.width = max(console.width, 140)
    parts = [part for part in page if not isinstance(part, Picture)]
    for index, part in enumerate(parts):
        if index and not isinstance(parts[index - 1], Heading):
            console.print()
        if isinstance(part, Grid):
            table = Table(
                box=box.SIMPLE_HEAD, show_header=bool(part.columns), show_edge=False, pad_edge=False
            )
            for column in part.columns or [""] * len(part.rows[0]):
                table.add_column(Text(printable(column)), overflow="fold")
            for row in part.rows:
                table.add_row(*(Text(printable(cell)) for cell in row))
            console.print(table)
        elif isinstance(part, Heading | Caution):
            console.print(Text(printable(part.text), style="bold" if isinstance(part, Heading) else "yellow"))
        else:
            console.print(Text(printable(part)))


def as_text(page: Page) -> str:
    from rich.console import Console

    text = io.StringIO()
    show(page, Console(file=text, force_jupyter=False))
    return "\n".join(line.rstrip() for line in text.getvalue().splitlines())


def as_html(page: Page, template: str = "page.html") -> str:
    """With no script and nothing to fetch. ``cell.html`` takes a notebook's own fonts and colours."""
    import jinja2

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("tremble"),
        autoescape=True,
        trim_blocks=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters |= {"text": printable, "data_uri": _data_uri}
    title = next((part.text for part in page if isinstance(part, Heading)), "Tremble")
    parts = [(type(part).__name__, part) for part in page]
    return environment.get_template(template).render(title=printable(title), parts=parts, version=__version__)


def _data_uri(picture: Picture) -> str:
    image = io.BytesIO()
    picture.figure.savefig(image, format="png", dpi=135)
    return "data:image/png;base64," + base64.b64encode(image.getvalue()).decode()
