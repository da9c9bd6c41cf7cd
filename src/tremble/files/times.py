"""Times and dates in the cells of a table, and the day that they make up."""

import datetime
import functools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tremble.files.cells import Cell, Rows, adjoin, is_number

DAY = 1440
_DATE = r"(?:\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[./-]\d\d?[./-]\d{4})"
_TIME = re.compile(
    rf"(?:{_DATE},?[T ]+)?(\d\d?):([0-5]\d)(?::00(?:\.0+)?)? ?(?:([ap])\.?m\.?)?"
    r" ?(?:Z|UTC|[-+]\d\d:?\d\d)?"
    rf"(?: ?[-–] ?(?:{_DATE},?[T ]+)?\d\d?:\d\d.{{0,12}})?",  # The end of a range.
    re.IGNORECASE,
)
#: Times filled down a column by adding 1/24 fall just short of the minute.
_HALF_MINUTE = datetime.timedelta(seconds=30)


@functools.lru_cache(2**16, typed=True)
def minute_of(value: Any) -> int | None:
    """The minute of the day, from 0 to 1440, of a time such as 09:30, 9:30 pm or 09:30-09:45."""
    # Excel shows its day 1 as 24:00.
    if value in (datetime.timedelta(1), datetime.datetime(1900, 1, 1)):
        return DAY
    if isinstance(value, datetime.time | datetime.datetime):
        return (value.hour * 3600 + value.minute * 60 + value.second + 30) // 60 % DAY
    if isinstance(value, datetime.timedelta):
        return round(value.total_seconds() / 60) % DAY
    # Spreadsheets leave out the time of a date at midnight.
    if re.fullmatch(_DATE, str(value)):
        return 0
    found = _TIME.fullmatch(str(value))
    if not found or int(found[1]) > (12 if found[3] else 24):
        return None
    hour = int(found[1]) % 12 + 12 * (found[3].lower() == "p") if found[3] else int(found[1])
    minute = 60 * hour + int(found[2])
    return minute if minute == DAY else minute % DAY


def is_time(cell: Cell) -> bool:
    return minute_of(cell.value) is not None


def date_of(value: Any, day_first: bool) -> datetime.date | None:
    """The date with which a cell begins. ``day_first`` settles those such as 01/02/2024."""
    if isinstance(value, datetime.datetime):
        # Excel keeps a bare time past 24:00 as a date in 1900 or 1904.
        return (value + _HALF_MINUTE).date() if 1904 < value.year < 9999 else None
    if not (found := re.match(_DATE, str(value))):
        return None
    parts = re.split(r"\D", found[0])
    order = (0, 1, 2) if len(parts[0]) == 4 else (2, 1, 0) if day_first or "." in found[0] else (2, 0, 1)
    try:
        return datetime.date(*(int(parts[k]) for k in order))
    except ValueError:
        return None


def is_date(cell: Cell) -> bool:
    return bool(date_of(cell.value, True) or date_of(cell.value, False))


def count_times(cells: Iterable[Cell]) -> int:
    """How many different times of day there are. Bare dates are all midnight."""
    return len({minute_of(cell.value) for cell in cells} - {None})


def time_column(rows: Rows) -> tuple[int, int]:
    """The column, at either side of the table, that has most times of day, and how many it has."""
    width = len(rows[0]) if rows else 1
    columns = [k for k in range(width) if k < 5 or k >= width - 5]
    counts = {k: count_times(row[k] for row in rows[:200]) for k in columns}
    return max(counts.items(), key=lambda item: item[1])


def timed_span(rows: Rows, when: int) -> range:
    """From the first row with a time and a number to the last, and timed rows right next to those."""
    found = [k for k, row in enumerate(rows) if is_time(row[when]) and any(map(is_number, row))]
    if not found:
        return range(0)
    first, last = found[0], found[-1]
    while first and is_time(rows[first - 1][when]) and adjoin(rows[first - 1], rows[first]):
        first -= 1
    while last + 1 < len(rows) and is_time(rows[last + 1][when]) and adjoin(rows[last], rows[last + 1]):
        last += 1
    return range(first, last + 1)


def one_day(cells: Sequence[Cell]) -> tuple[list[int], list[int]]:
    """The indices of these times in their order, and the minute at which each one's period begins.

    They must be evenly spaced and cover one day, on which the clocks may change once.
    """
    given = np.array([minute_of(cell.value) for cell in cells])
    # Only the order given can tell the two passes through a repeated hour apart, so it is kept if it can be.
    order = np.arange(len(given))[:: -1 if np.sign(np.diff(given)).sum() < 0 else 1]
    if len(set(given)) == len(given) and (given[order] < np.roll(given[order], 1)).sum() > 1:
        order = np.argsort(given)
    cells, minutes = [cells[k] for k in order], given[order]
    if minutes.min() == 0 and minutes.max() == DAY:
        raise cells[minutes.argmax()].error("this is 00:00 again. Give each period once.")
    period = _even_period(cells, minutes)
    if period <= 60 and (minutes[0], minutes[-1]) == (period, 0):
        raise cells[-1].error(
            "the times could be the starts or the ends of periods. Put this one first if they are starts, or "
            "write it as 24:00 if they are ends."
        )
    # No period of a day begins at 24:00, so times that stop there are ends.
    return order.tolist(), ((minutes - period * (minutes[-1] == DAY)) % DAY).tolist()


def _even_period(cells: Sequence[Cell], minutes: Any) -> int:
    steps = np.diff(minutes, append=minutes[0]) % DAY
    period: int = Counter(steps.tolist()).most_common(1)[0][0]
    odd = np.flatnonzero(steps != period).tolist()
    # Clocks change in the small hours. A jump at another time is a missing or a repeated row.
    if odd and period <= 60 and minutes[odd[0]] < 240 and (steps[odd[0]] - period) % DAY in (60, DAY - 60):
        odd.pop(0)
    if odd and odd[0] == len(cells) - 1:
        raise cells[-1].error("the times must cover one whole day.")
    if odd:
        raise cells[odd[0]].error(f"expected the next time {period} minutes later.")
    if not period or len(minutes) * period > DAY + 60:
        raise cells[-1].error("the times must cover one day, once.")
    return period
