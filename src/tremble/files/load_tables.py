"""Tables of appliance loads."""

import datetime
import re
from typing import Any

import numpy as np

from tremble.disk import FilePath, reading
from tremble.errors import TrembleError
from tremble.files.cells import Cell, Formula, Rows, adjoin, is_number, numbers, require_values
from tremble.files.price_tables import read_prices
from tremble.files.sheets import HEAD, read_sheet
from tremble.files.times import count_times, is_date, is_time, minute_of, one_day, time_column, timed_span
from tremble.games.base import Floats
from tremble.games.demand_response import Appliances, DemandResponse, Prices

_TOTAL = re.compile(r"(?:(?:grand |sub)?totals?|sum)\b:?", re.IGNORECASE)
_LIKE_A_WINDOW = re.compile(r"\b(?:from|to|until|after|before|by|deadline|window)\b", re.IGNORECASE)
_WINDOW = ("earliest", "latest")


def load_demand_response(
    loads: FilePath,
    prices: FilePath | None = None,
    *,
    day: Any = None,
    decimal: str | None = None,
    loads_sheet: str | None = None,
    prices_sheet: str | None = None,
    **options: Any,
) -> DemandResponse:
    """The game of a table of loads, and optionally one of prices. ``options`` go to `DemandResponse`."""
    if prices is None and (day, prices_sheet) != (None, None):
        raise TrembleError("day and prices_sheet choose among prices, but no prices were given.")
    return DemandResponse(
        read_appliances(loads, decimal, loads_sheet),
        None if prices is None else read_prices(prices, day, decimal, prices_sheet),
        **options,
    )


def listed_demand_response(
    appliances: list[str],
    times: list[str],
    loads: Any,
    earliest: list[str] | None = None,
    latest: list[str] | None = None,
    prices: Any = None,
    price_times: list[str] | None = None,
    **options: Any,
) -> DemandResponse:
    """The game of a scenario that holds its tables itself."""
    if len(prices or ()) != len(price_times or ()):
        raise TrembleError("prices needs price_times, with one time for each price.")
    windows = []
    for key, texts in (("earliest", earliest), ("latest", latest)):
        if texts is not None and len(texts) != len(appliances):
            raise TrembleError(f'{key} needs a time, or "", for each of the {len(appliances):,} appliances.')
        windows.append([_listed_minute(key, text) if text else None for text in texts or ()])
    listed = Appliances(appliances, _listed_day("times", times), loads, *windows)
    day = Prices(_listed_day("price_times", price_times), prices) if price_times else None
    return DemandResponse(listed, day, **options)


def _listed_minute(key: str, text: str) -> int:
    if (minute := minute_of(text)) is None:
        raise TrembleError(f"{key} must hold times such as 09:30, not {text[:40]!r}.")
    return minute


def _listed_day(key: str, texts: list[str]) -> list[int]:
    minutes = [_listed_minute(key, text) for text in texts]
    try:
        in_order = bool(texts) and one_day([Cell(text, 0, 0) for text in texts])[1] == minutes
    except TrembleError:
        in_order = False
    if not in_order:
        raise TrembleError(f"{key} must be the starts of equal periods, in order, and cover one day.")
    return minutes


def read_appliances(path: FilePath, decimal: str | None = None, sheet: str | None = None) -> Appliances:
    """One row per appliance and one column per time of day, or the other way round."""
    with reading(path):
        rows, delimiter = read_sheet(path, lambda head: max(_times_found(head)), sheet, "loads_sheet")
        across, down = _times_found(rows[:HEAD])
        if not (across or down):
            require_values([cell for row in rows[:HEAD] for cell in row])
            raise TrembleError(
                "Found no times of day. Head the columns of loads with times such as 00:00, 00:15, ..."
            )
        rows = _turned(rows) if down else rows
        top = 0 if down else next(k for k, row in enumerate(rows) if count_times(row) == across)
        header = rows[top]
        timed = [k for k, cell in enumerate(header) if is_time(cell)]
        # A date in the corner is a title.
        if len(timed) > 2 and is_date(header[timed[0]]) and not is_date(header[timed[1]]):
            timed.pop(0)
        body = _appliance_rows(header, rows[top + 1 :], timed)
        order, minutes = one_day([header[k] for k in timed])
        window = {} if down else _window_columns(rows, top, body)
        named = _name_columns(header, body, timed, set(window.values()))
        body = [row for row in body if not _is_unsaved_total(row, named, timed)]
        cells = [row[timed[k]] for row in body for k in order]
        energy = np.reshape(numbers(cells, delimiter, decimal), (len(body), len(order)))
        for k in np.flatnonzero(energy < 0)[:1]:
            raise cells[k].error("a load cannot be negative.")
        kept = [k for k in range(len(body)) if not _is_total(body[k], named, energy, k)]
        names = [_name(body[k], named) or f"appliance {k + 1}" for k in kept]
        earliest, latest = (
            [_optional_time(body[k][window[end]]) if end in window else None for k in kept] for end in _WINDOW
        )
        return Appliances(names, minutes, energy[kept], earliest, latest)


def _times_found(head: Rows) -> tuple[int, int]:
    """How many times of day run across the table, and how many down. At least one of the two is 0."""
    across, down = max(map(count_times, head), default=0), time_column(head)[1]
    # Windows put times down an upright table too.
    windows = across > 1 and any(_names_end(cell, end) for row in head for cell in row for end in _WINDOW)
    return (0, down) if down > max(across, 2) and not windows else (across * (across > 1), 0)


def _names_end(cell: Cell, end: str) -> bool:
    return end in str(cell.value).lower()


def _turned(rows: Rows) -> Rows:
    """A table with a column per appliance, as one with the times on top and then a row per appliance."""
    when, _ = time_column(rows)
    first = timed_span(rows, when).start
    timed = [row for row in rows[first:] if is_time(row[when])]
    # Other columns hold dates, the ends of periods, or remarks.
    loaded = [k for k in range(len(rows[0])) if any(_has_amount(row[k]) for row in timed)]
    before, after = [k for k in loaded if k < when], [k for k in loaded if k > when]
    # Names stand right over the loads, or over their units. A title does not span them.
    top = max(first - 1, 0)
    while top and adjoin(rows[top - 1], rows[top]) and _labels(rows[top - 1], loaded):
        top -= 1
    for k in before if after else ():
        if not _counts([row[k] for row in timed]):
            raise rows[top][k].error("this column is before the times. Move it after them if it holds loads.")
    distinct = len({rows[top][k].value for k in loaded}) == len(loaded)
    names = rows[top:first][: 1 if distinct else None]
    return [[row[k] for row in (*names, *rows[first:])] for k in (when, *(after or before))]


def _has_amount(cell: Cell) -> bool:
    return is_number(cell) or (not is_time(cell) and bool(re.match(r"\W*\d", str(cell.value))))


def _labels(row: list[Cell], columns: list[int]) -> bool:
    return all(row[k].value != "" and not is_number(row[k]) for k in columns)


def _counts(cells: list[Cell]) -> bool:
    """Whether these are whole numbers that change evenly or not at all, as a row number or a year does."""
    texts = [str(cell.value) for cell in cells]
    whole = all(re.fullmatch(r"\d{1,18}", text) for text in texts)
    return whole and set(np.diff(list(map(int, texts))).tolist()) in ({-1}, {0}, {1})


def _appliance_rows(header: list[Cell], rows: Rows, timed: list[int]) -> Rows:
    """The rows under the header that hold loads."""
    for k in sorted(set(range(timed[0], timed[-1])) - set(timed)):
        if any(row[k].value != "" for row in (header, *rows)):
            raise header[k].error("expected a time such as 09:30.")
    # Rows with no loads are notes, and a page break repeats the header.
    body = [
        row
        for row in rows
        if any(row[k].value != "" for k in timed) and not all(is_time(row[k]) for k in timed)
    ]
    if body and _holds_units(body[0], timed):
        body.pop(0)
    if not body:
        raise TrembleError("There are no appliances under the header.")
    for k in range(timed[-1] + 1, len(header)):
        for row in body if header[k].value == "" else ():
            if is_number(row[k]):
                raise row[k].error(
                    "this number has no heading. If a comma is the decimal mark, put semicolons between "
                    "cells."
                )
    return body


def _holds_units(row: list[Cell], timed: list[int]) -> bool:
    unnamed = re.fullmatch(r"(units?:?)?", str(row[0].value), re.IGNORECASE) or timed[0] == 0
    return bool(unnamed) and len({row[k].value for k in timed}) == 1 and _labels(row, timed)


def _window_columns(rows: Rows, top: int, body: Rows) -> dict[str, int]:
    """The columns headed earliest and latest. A header may take two rows."""
    found: dict[str, int] = {}
    for k, heading in enumerate(rows[top]):
        if is_time(heading):
            continue
        times = [row[k] for row in body if is_time(row[k]) and not is_date(row[k])]
        headings = [row[k] for row in rows[max(top - 1, 0) : top + 2]]
        for end in _WINDOW:
            above_times = times and any(_names_end(cell, end) for cell in headings)
            if above_times or str(heading.value).lower().startswith(end):
                found[end] = k
        if times and k not in found.values() and _LIKE_A_WINDOW.search(str(heading.value)):
            raise heading.error(
                "if these times limit the start, head them earliest or latest. If not, rename them."
            )
        if times and all(cell.value == "" or cell.row >= body[0][0].row for cell in headings):
            raise times[0].error("this column of times has no heading. Head it earliest or latest.")
    return found


def _name_columns(header: list[Cell], body: Rows, timed: list[int], window: set[int]) -> list[int]:
    """The columns before the times, or if there are none, those of text after them."""
    others = [k for k, cell in enumerate(header) if k not in window and not _TOTAL.match(str(cell.value))]
    after = [k for k in others if k > timed[-1] and not all(is_number(row[k]) for row in body)]
    return [k for k in others if k < timed[0]] or after


def _name(row: list[Cell], named: list[int]) -> str:
    def text(value: Any) -> str:
        midnight = isinstance(value, datetime.datetime) and value.time() == datetime.time()
        return str(value.date() if midnight else value)

    require_values([row[k] for k in named])
    return " ".join(filter(None, (text(row[k].value) for k in named)))


def _is_unsaved_total(row: list[Cell], named: list[int], timed: list[int]) -> bool:
    labelled = any(_TOTAL.fullmatch(str(row[k].value)) for k in named)
    return labelled and all(isinstance(row[k].value, Formula) for k in timed)


def _is_total(row: list[Cell], named: list[int], energy: Floats, index: int) -> bool:
    """A total would double the load, so one whose label and numbers disagree is refused."""
    label = next((row[k] for k in named if _TOTAL.match(str(row[k].value))), None)
    # Among a few rows, one may be the sum of the others by chance.
    if not label and not index == len(energy) - 1 > 2:
        return False
    adds_up = np.allclose(2 * energy[index], energy.sum(axis=0), rtol=1e-3, atol=1e-3 * energy.max())
    if label and not adds_up and _TOTAL.fullmatch(label.value):
        raise label.error(
            "this looks like a total, but is not the sum of the others. Delete it, or rename it."
        )
    if adds_up and not label and energy.any():
        raise row[named[0] if named else 0].error(
            "these loads are the sum of the others. Name them Total, or if they are an appliance's, do not "
            "put them last."
        )
    return bool(label and adds_up)


def _optional_time(cell: Cell) -> int | None:
    if cell.value != "" and not is_time(cell):
        raise cell.error("expected a time such as 09:30, or nothing.")
    return minute_of(cell.value)
