"""Tables of prices."""

import datetime
import re
from typing import Any

import numpy as np

from tremble.disk import FilePath, reading
from tremble.errors import TrembleError
from tremble.files.cells import Cell, Rows, is_number, numbers, require_values
from tremble.files.sheets import HEAD, read_sheet
from tremble.files.times import date_of, is_date, is_time, one_day, time_column, timed_span
from tremble.games.demand_response import Prices


def read_prices(
    path: FilePath, day: Any = None, decimal: str | None = None, sheet: str | None = None
) -> Prices:
    """One day of a table with a column of local times, perhaps with dates, and one of prices."""
    with reading(path):
        rows, delimiter = read_sheet(path, _resemblance, sheet, "prices_sheet")
        when, _ = time_column(rows)
        if len(span := timed_span(rows, when)) < 2:
            require_values([cell for row in rows[:HEAD] for cell in row])
            raise TrembleError(
                "Found no prices. Each row needs a time such as 09:00 or 2024-03-31T09:00, and a price."
            )
        rows = rows[span.start : span.stop]
        price = _price_column([row for row in rows if is_time(row[when])], when)
        # A row that was passed over in the small hours would look like a change of the clocks.
        for row in rows:
            if not is_time(row[when]) and is_number(row[price]) and re.search(r"\d", str(row[when].value)):
                raise row[when].error("expected a time such as 09:00 or 2024-03-31T09:00.")
        rows = [row for row in rows if is_time(row[when])]
        chosen = _rows_of_day(_date_cells(rows, when), day)
        order, minutes = one_day([rows[k][when] for k in chosen])
        # The other days help to settle the decimal mark.
        cells = [rows[chosen[k]][price] for k in order] + [
            row[price] for row in rows if is_number(row[price])
        ]
        return Prices(minutes, np.array(numbers(cells, delimiter, decimal)[: len(order)]))


def _resemblance(head: Rows) -> int:
    # One row with a time and a number may be a note.
    return max(len(timed_span(head, time_column(head)[0])) - 1, 0)


def _price_column(rows: Rows, when: int) -> int:
    numeric = [k for k in range(len(rows[0])) if any(is_number(row[k]) for row in rows)]
    # Numbers before the times are row numbers, unless there are no others.
    columns = [k for k in numeric if k > when] or numeric
    if len(columns) > 1:
        first, second = (rows[0][k].letters for k in columns[:2])
        raise TrembleError(
            f"Expected one column of prices, but columns {first} and {second} both have numbers. Keep one. "
            "If a comma is the decimal mark, put semicolons between cells."
        )
    return columns[0]


def _date_cells(rows: Rows, when: int) -> list[Cell]:
    """The cell with each row's date: its time, or one in a column of dates, which may give each date once."""
    column = next((cell.column for cell in (rows[0][when], *rows[0]) if is_date(cell)), when)
    cells = [rows[0][column]]
    for row in rows[1:]:
        cells.append(cells[-1] if row[column].value == "" else row[column])
    return cells


def _rows_of_day(cells: list[Cell], day: Any) -> list[int]:
    readings = [[date_of(cell.value, day_first) for cell in cells] for day_first in (True, False)]
    # A 13th of the month rules one order out.
    fewest = min(dates.count(None) for dates in readings)
    readings = [dates for dates in readings if dates.count(None) == fewest]
    span = f"from {cells[0].value} to {cells[-1].value}"
    if day is None:
        if len(set(readings[0])) > 1:
            raise TrembleError(f"The prices run {span}. Choose one day, as day='YYYY-MM-DD'.")
        return list(range(len(cells)))
    try:
        wanted = datetime.date.fromisoformat(str(day))
    except ValueError:
        raise TrembleError(f"day must be a date such as 2024-03-31, not {day!r}.") from None
    chosen = [{k for k, date in enumerate(dates) if date == wanted} for dates in readings]
    if unclear := chosen[0] ^ chosen[-1]:
        raise cells[min(unclear)].error("this could be day/month or month/day. Write dates as YYYY-MM-DD.")
    if not chosen[0]:
        raise TrembleError(f"There are no prices for {wanted}. They run {span}.")
    return sorted(chosen[0])
