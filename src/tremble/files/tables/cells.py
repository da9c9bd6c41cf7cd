"""The cells of a table, and the numbers, dates and times that people write in them."""

import functools
import math
import re
import reprlib

import numpy as np
from numpy.typing import NDArray

from tremble.arrays import Floats
from tremble.errors import TrembleError
from tremble.files.tables.settings import Question
from tremble.files.tables.zones import HOURS_AHEAD

DAY = 1440
#: A cell holds each reading of its value, or NaN: the number with either decimal mark; the minute of the day
#: and the minutes ahead of UTC; and the days since 1970, with the day or the month written first.
_READINGS = [(name, float) for name in (".", ",", "minute", "offset", "dmy", "mdy")]
_KINDS = [(name, bool) for name in ("number", "stamp", "range")]
CELL = np.dtype([("value", object), ("row", np.int32), ("column", np.int32), *_READINGS, *_KINDS])
Cells = NDArray[np.void]

_DIGITS = r"[-+]?(?:[1-9]\d{{0,2}}(?:[{group}' ]\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
_NUMBER = {mark: re.compile(_DIGITS.format(mark=mark, group=group), re.ASCII) for mark, group in (".,", ",.")}
_STAMP = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<date>\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?(?:[-/.]\d{4}|[/.]\d\d)"
    r"|(?:\d\d?\.?[- ][a-z]{3,9}|[a-z]{3,9} \d\d?),?[- ]\d\d(?:\d\d)?)?"
    r"(?:(?(date),?[T ]+)(?P<hour>\d\d?)(?::(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?"
    r"|(?= ?[ap]))"
    rf" ?(?:(?P<half>[ap])\.?m\.?)? ?\(?(?P<zone>{'|'.join(HOURS_AHEAD)})?"
    r"(?:(?P<sign>[-+])(?P<hours>0\d|1[0-4]):?(?P<minutes>[03]0|45)?)?\)?"
    r"(?P<range> ?(?:[-–]|to) ?(?:\d\S{5,9},?[T ])?\d\d?:\d\d.{0,16})?)?",
    re.IGNORECASE | re.ASCII,
)
#: Two players' payoffs in one cell.
PAIR = re.compile(r"[(\[]? ?([-−+\d.eE]+) ?[,;] ?([-−+\d.eE]+) ?[)\]]?")


class Formula(str):
    """A workbook's formula that has no saved value."""


@functools.lru_cache(2**16, typed=True)
def readings(value: str | float) -> tuple[float, ...]:
    """A cell's fields after its value and place. A `Formula` counts as a number, since it may be one."""
    point, comma = _number(value, "."), _number(value, ",")
    number = not (math.isnan(point) and math.isnan(comma)) or isinstance(value, Formula)
    found = None if number else _STAMP.fullmatch(str(value))
    if not found or int(found["hour"] or 0) > (12 if found["half"] else 24):
        return point, comma, math.nan, math.nan, math.nan, math.nan, number, False, False
    minute = offset = math.nan
    if found["hour"]:
        hour = int(found["hour"]) % 12 + 12 * (found["half"] in "pP") if found["half"] else int(found["hour"])
        minute = 60 * hour + int(found["minute"] or 0) + round(float(found["second"] or 0)) / 60
    # With no date or zone before it, 09:00-10:00 is a range.
    is_range = bool(found["range"] or (found["sign"] == "-" and not (found["date"] or found["zone"])))
    if found["sign"] and (found["range"] or not is_range):
        offset = int(found["sign"] + "1") * (60 * int(found["hours"]) + int(found["minutes"] or 0))
    elif found["zone"]:
        offset = 60 * HOURS_AHEAD[found["zone"].upper()]
    dates = _dates(found["date"]) if found["date"] else (math.nan, math.nan)
    stamp = not all(map(math.isnan, dates if found["date"] else [minute]))
    return point, comma, minute if stamp else math.nan, offset, *dates, False, stamp, is_range


def _number(value: str | float, mark: str) -> float:
    if isinstance(value, str):
        text = value.replace("−", "-").replace("’", "'")
        if not _NUMBER[mark].fullmatch(text):
            return math.nan
        try:
            value = float(re.sub(f"[^-+eE0-9{mark}]", "", text).replace(",", "."))
        except ValueError:
            return math.nan
    return float(value) if abs(value) < 1e308 else math.nan


@functools.lru_cache(2**12)
def _dates(text: str) -> tuple[float, ...]:
    import pandas as pd

    first, second, *_ = re.split(r"\W+", text)
    formats = ["mixed", "mixed"]
    if len(first) < 3 and second.isdigit():
        # Nobody writes the month first with points.
        year = "%Y" if text[-4:].isdigit() else "%y"
        formats = [f"%d/%m/{year}", f"%d/%m/{year}" if "." in text else f"%m/%d/{year}"]
        text = re.sub(r"\W", "/", text)
    dates = [pd.to_datetime(text, format=each, errors="coerce") for each in formats]
    return tuple(date.toordinal() - 719163 if 1900 < date.year < 2200 else math.nan for date in dates)


def has_date(cells: Cells) -> NDArray[np.bool_]:
    return np.array(np.isfinite(cells["dmy"]) | np.isfinite(cells["mdy"]))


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


def refuse_formulas(cells: Cells) -> None:
    refuse(cells[cells["number"] & np.isnan(cells["."]) & np.isnan(cells[","])], "")


def numbers(cells: Cells, decimal: str | None, delimiter: str, column: Cells | None = None) -> Floats:
    """The values, with the decimal mark that is given, or the only one that fits them and all ``column``."""
    column = cells if column is None else column
    misfits = {mark: np.isnan(column[mark]).sum() for mark in decimal or ".,"}
    mark, *others = (mark for mark in misfits if misfits[mark] == min(misfits.values()))
    unread = cells[np.isnan(cells[mark])]
    refuse(unread[unread["value"] != ""], "expected a plain number, written as the others are.")
    refuse(unread, "expected a number. Write 0 if that is meant.")
    unclear = cells[cells["."] != cells[","]] if others else []
    # Where commas part the cells, a point is a decimal point.
    cell = next((cell for cell in unclear if delimiter != "," or "." not in cell["value"]), None)
    if cell is not None:
        low, high = sorted([cell["."], cell[","]])
        raise Question(f"cell {place(cell)} could be {low:g} or {high:g}.", decimal=[".", ","])
    return np.array(cells[mark])
