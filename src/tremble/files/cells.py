"""The cells of a table, and the numbers that people write in them."""

import functools
import math
import re
import reprlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from tremble.errors import TrembleError

_DIGITS = r"[-+]?(?:\d{{1,3}}(?:[{group}' ]\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
_NUMBER = {mark: re.compile(_DIGITS.format(mark=mark, group=group), re.ASCII) for mark, group in (".,", ",.")}


class Formula(str):
    """A workbook's formula that has no saved value."""


class Cell(NamedTuple):
    #: Text with its spaces tidied, or from a workbook a number, time, date or `Formula`. Empty is "".
    value: Any
    row: int
    column: int

    @property
    def letters(self) -> str:
        """The column as a spreadsheet names it."""
        from openpyxl.utils import get_column_letter

        return get_column_letter(self.column + 1) if self.column < 18278 else f"#{self.column + 1}:"

    def error(self, problem: str) -> TrembleError:
        found = "is empty" if self.value == "" else f"has {reprlib.repr(str(self.value))}"
        if isinstance(self.value, Formula):
            problem = "this formula has no saved value. Open the workbook in a spreadsheet, and save it."
        return TrembleError(f"cell {self.letters}{self.row + 1} {found}: {problem}")


Rows = list[list[Cell]]


def adjoin(above: list[Cell], below: list[Cell]) -> bool:
    """Whether no blank row lies between two rows."""
    return above[0].row + 1 == below[0].row


def require_values(cells: Sequence[Cell]) -> None:
    """Refuse the first `Formula` among ``cells``."""
    for cell in cells:
        if isinstance(cell.value, Formula):
            raise cell.error("")


@functools.lru_cache(2**16, typed=True)
def _parsed(value: Any, mark: str) -> float | None:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return float(value) if abs(value) < 1e308 else None
    text = str(value).replace("−", "-").replace("’", "'")
    if not _NUMBER[mark].fullmatch(text) or re.match(r"[-+]?0+[^\d" + mark + "eE]", text):
        return None
    try:
        number = float(re.sub(f"[^-+eE0-9{mark}]", "", text).replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def is_number(cell: Cell) -> bool:
    """Whether a cell is a number with either decimal mark, or a `Formula`, which may be one."""
    return isinstance(cell.value, Formula) or any(_parsed(cell.value, mark) is not None for mark in _NUMBER)


def numbers(cells: Sequence[Cell], delimiter: str, decimal: str | None) -> list[float]:
    """The cells' values, with one decimal mark for all: the one given, or the only one that fits."""
    if decimal not in (None, *_NUMBER):
        raise TrembleError(f"decimal must be '.' or ',', not {decimal!r}.")
    marks = [decimal] if decimal else _NUMBER
    readings = [[_parsed(cell.value, mark) for cell in cells] for mark in marks]
    fitting = [values for values in readings if None not in values]
    if not fitting:
        cell = cells[min(readings, key=lambda values: values.count(None)).index(None)]
        if cell.value == "":
            raise cell.error("write 0 if that is meant.")
        raise cell.error("expected a plain number, written as the others are.")
    for cell, *values in zip(cells, *fitting, strict=True):
        # Where commas part the cells, a point is a decimal point.
        if values[0] != values[-1] and not (delimiter == "," and "." in cell.value):
            raise cell.error(
                f"this could be {min(values):g} or {max(values):g}. Say which mark is the decimal one: "
                "decimal='.' or decimal=','."
            )
    return [value for value in fitting[0] if value is not None]
