"""The cells of a table, and the numbers and times that people write in them."""

import functools
import math
import re
import reprlib
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tremble.arrays import Floats
from tremble.errors import TrembleError
from tremble.files.tables.settings import Question
from tremble.files.tables.zones import LETTERS

DAY = 1440
#: A value, and what it could be: a number with either decimal mark, or a stamp. A stamp is a date, a minute
#: of the day, or both. What it cannot be is NaN.
_READING = [("value", "O"), (".", "f8"), (",", "f8"), ("minute", "f4")]
_READING += [("number", "?"), ("stamp", "?"), ("dated", "?")]
CELL = np.dtype([*_READING, ("row", "i4"), ("column", "i4")])
Cells = NDArray[np.void]

_DIGITS = r"[-+]?(?:[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
_NUMBER = {mark: re.compile(_DIGITS.format(mark=mark, group=group), re.ASCII) for mark, group in (".,", ",.")}
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
STAMP = re.compile(
    r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<date>(?:19|2[01])\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?(?:[-/.]\d{4}|[/.]\d\d)"
    rf"|(?:\d\d?\.?[- ]{_MONTH}|{_MONTH} \d\d?),?[- ]\d\d(?:\d\d)?)?"
    r"(?:(?(date),?[T ]+)(?P<hour>[01]?\d|2[0-4])"
    r"(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?|(?= ?[ap])) ?(?:(?P<half>[ap])\.?m\.?)?"
    rf" ?\(?(?P<zone>{LETTERS})?(?P<offset>Z|[-+](?:0\d|1[0-4]):?(?:[03]0|45)?)?\)?"
    r"(?P<range> ?(?:[-–]|to) ?(?:\d\S{5,9},?[T ])?\d\d?:\d\d.{0,16})?)?$",
    re.IGNORECASE | re.ASCII,
)
#: Two players' payoffs in one cell.
PAIR = re.compile(r"[(\[]? ?([-−+\d.eE]+) ?[,;] ?([-−+\d.eE]+) ?[)\]]?")


class Formula(str):
    """A workbook's formula that has no saved value. It counts as a number, since it may be one."""


def fill(cells: Cells, values: Iterable[str | float]) -> None:
    cells[[name for name, _ in _READING]] = np.fromiter(map(_reading, values), _READING).reshape(cells.shape)


@functools.lru_cache(2**16, typed=True)
def _reading(value: str | float) -> tuple[str | float, ...]:
    point, comma = _number(value, "."), _number(value, ",")
    is_number = not (math.isnan(point) and math.isnan(comma)) or isinstance(value, Formula)
    if is_number or not (found := STAMP.match(str(value))):
        return value, point, comma, math.nan, is_number, False, False
    hour = float(found["hour"] or math.nan)
    if found["half"]:
        hour = hour % 12 + (12 if found["half"] in "pP" else 0)
    minute = 60 * hour + int(found["minute"] or 0) + float(found["second"] or 0) / 60
    return value, point, comma, minute, False, bool(found["date"] or found["hour"]), bool(found["date"])


def _number(value: str | float, mark: str) -> float:
    if isinstance(value, str):
        text = value.replace("−", "-").replace("’", "'")
        if not (_NUMBER[mark].fullmatch(text) and re.match(r"\W*\d", text)):
            return math.nan
        value = float(re.sub(f"[^-+eE0-9{mark}]", "", text).replace(",", "."))
    return float(value) if abs(value) < 1e308 else math.nan


def count_times(cells: Cells) -> int:
    """How many different times of day there are. Bare dates are all midnight."""
    return len(set(np.nan_to_num(cells["minute"][cells["stamp"]]).tolist()))


def place(cell: np.void) -> str:
    """The cell as a spreadsheet names it."""
    from openpyxl.utils import get_column_letter

    column = int(cell["column"]) + 1
    return f"{get_column_letter(column) if column <= 18278 else f'#{column}:'}{cell['row'] + 1}"


def refuse(cells: Cells, problem: str) -> None:
    """Refuse the first of ``cells``, if there are any."""
    if cells.size:
        value = cells.flat[0]["value"]
        found = "is empty" if value == "" else f"has {reprlib.repr(str(value))}"
        if isinstance(value, Formula):
            problem = "this formula has no saved value. Open the workbook in a spreadsheet, and save it."
        raise TrembleError(f"cell {place(cells.flat[0])} {found}: {problem}")


def are_formulas(cells: Cells) -> NDArray[np.bool_]:
    return np.array(cells["number"] & np.isnan(cells["."]) & np.isnan(cells[","]))


def numbers(cells: Cells, decimal: str | None, delimiter: str, column: Cells | None = None) -> Floats:
    """The values, with the decimal mark that is given, or the only one that fits them and all ``column``."""
    column = cells if column is None else column
    misfits = {mark: np.isnan(column[mark]).sum() for mark in decimal or ".,"}
    mark, *others = (mark for mark in misfits if misfits[mark] == min(misfits.values()))
    unread = cells[np.isnan(cells[mark])]
    refuse(unread[unread["value"] != ""], "expected a plain number, written as the others are.")
    refuse(unread, "expected a number. Write 0 if that is meant.")
    for cell in cells[cells["."] != cells[","]] if others else ():
        # Where commas part the cells, a point is a decimal point.
        if delimiter != "," or "." not in cell["value"]:
            low, high = sorted([cell["."], cell[","]])
            raise Question(f"cell {place(cell)} could be {low:g} or {high:g}.", decimal=[".", ","])
    return np.array(cells[mark])
