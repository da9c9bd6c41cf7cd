"""From a table's stamps to the periods of one local day."""

import datetime
from collections import Counter
from typing import NamedTuple

import numpy as np

from tremble.arrays import Floats, Ints
from tremble.errors import TrembleError
from tremble.files.tables.cells import DAY, Cells, refuse, refuse_formulas
from tremble.files.tables.headings import suggests
from tremble.files.tables.layout import Table, find, listing, times_of_day
from tremble.files.tables.stamps import Stamps, date_at, parse_day
from tremble.files.tables.zones import COMMON_ZONES, offsets_in, zone_named
from tremble.games.congestion.demand_response import clock


class Day(NamedTuple):
    #: The table's rows, in order, and the minute at which each period begins.
    rows: Ints
    minutes: list[int]
    #: The date, and the clock's minutes ahead of UTC, where known.
    date: datetime.date | None
    offset: float
    description: str


def one_day(table: Table, values: list[int], totals: bool = False) -> Day:
    """The periods of the wanted day. With running ``totals``, the rows go on to the reading that ends it."""
    stamps = _time_column(table, totals)
    _require_one_series(table, stamps.minutes)
    rows, minutes = _in_order(stamps)
    local, offsets = stamps.local(minutes, stamps.offsets[rows])
    ends = not totals and _are_ends(stamps, minutes, local)
    if ends:
        # A period's last minute has its date, and the offset of the stamp before.
        change = np.diff(stamps.offsets[rows], prepend=stamps.offsets[rows[0]]) if stamps.has_offsets else 0
        local, offsets = stamps.local(minutes - (minutes % 5 != 4) - change, stamps.offsets[rows] - change)
    periods = np.flatnonzero(np.isfinite(local[: len(local) - totals]))
    if not periods.size:
        refuse(stamps.cells, "the times must cover one whole day.")
    if crosses_midnight := len(set(local[periods] // DAY)) > 1:
        stamps.require_zone()
    is_one_day = not crosses_midnight or (table.role == "loads" and np.ptp(local[periods]) < DAY)
    periods = periods[stamps.of_wanted_day(local[periods], bool(is_one_day))]
    # A mistyped time belongs to the day of the row above it.
    below = stamps.cells[np.minimum(rows[periods] + 1, len(stamps.cells) - 1)]
    refuse(below[~below["stamp"]], "expected a time such as 09:00 or 2024-03-31T09:00.")
    zones = [table.settings.timezone] if table.settings.timezone else COMMON_ZONES
    blank = ~table.cells["number"][rows[periods]][:, values].any(axis=1)
    if stamps.dated and blank.any() and not blank.all():
        # Some exports keep an empty row for the hour that the clocks skip.
        skipped = np.any([np.isnan(offsets_in(zone, local[periods])) for zone in zones], axis=0)
        periods = periods[~(blank & skipped)]
    if totals and local[periods[-1] + 1] - local[periods[0]] != DAY:
        problem = "running totals need a reading at the start of the day, and one a day later."
        refuse(stamps.cells[rows[periods[:1]]], problem)
    period = even_period(stamps.cells[rows[periods]], local[periods].astype(int))
    first, last = local[periods[[0, -1]]]
    if stamps.has_offsets and np.ptp(offsets[periods]) and period <= 60:
        # Offsets show a row that is missing as the clocks change.
        gaps = np.diff((local - offsets)[periods]) != period
        refuse(stamps.cells[rows[periods[:-1][gaps]]], f"expected the next time {period} minutes later.")
    if stamps.dated and period <= 60:
        _require_length(stamps, {date_at(first), date_at(last)}, len(periods) * period, zones)
    starts = ((local[periods] - ends * (period - 1)) % DAY).astype(int).tolist()
    description = (
        f"{stamps.day_text(first)}, {len(starts)} periods of {period} minutes from {clock(starts[0])}, whose "
        f"{'ends' if ends else 'starts'} are in {'the header' if table.across else repr(stamps.label)}, "
        f"{stamps.zone_text()}"
    )
    offset = offsets[periods[len(periods) // 2]]
    if totals:
        periods = np.append(periods, periods[-1] + 1)
    return Day(rows[periods], starts, date_at(first) if stamps.dated else None, offset, description)


def rows_of_day(table: Table, columns: list[int], day: Day) -> tuple[list[int], Day]:
    """With a date in each row, the wanted day chooses its rows. Loads of other days only are all kept."""
    settings = table.settings
    own_day = settings.loads_day if table.role == "loads" else None
    if "date" not in table.extras or not (own_day or settings.day):
        return columns, day
    dates, wanted = table.extras["date"], parse_day(own_day or settings.day)
    present = {date_at(DAY * each) for each in np.unique([dates["dmy"], dates["mdy"]]) if np.isfinite(each)}
    if table.role == "loads" and not own_day and wanted not in present:
        return columns, day
    stamps = Stamps(Table(table.role, table.sheet, settings, dates[:, None], ["date"], ["date"]), 0)
    chosen = stamps.of_wanted_day(stamps.minutes, is_one_day=False)
    description = f"{wanted},{day.description.partition(',')[2]}"
    return [k for k in columns if chosen[k - 1]], day._replace(date=wanted, description=description)


def _time_column(table: Table, totals: bool) -> Stamps:
    if table.own("time") is not None:
        column = find(table.own("time"), table.labels)[0]
        if not table.cells["stamp"][:, column].any():
            raise TrembleError(f"{table.labels[column]!r} holds no times, so it cannot be {table.role}_time.")
        return Stamps(table, column)
    mostly = np.flatnonzero(table.cells["stamp"].mean(axis=0) > 0.5).tolist()
    mostly = [k for k in mostly if not suggests(table.headings[k], "duration")]
    found = [Stamps(table, k) for k in mostly if len(times_of_day(table.cells[:, k])) > 1]
    if not found:
        refuse_formulas(table.sheet.cells)
        raise TrembleError(f"Found no times of day that divide a day of {table.role} into periods.")
    # A meter is read at the end of a period. Otherwise its start is wanted, and by the local clock.
    found = [each for each in found if suggests(each.label, "end") == totals] or found
    if table.settings.timezone:
        found = [each for each in found if each.zone or each.has_offsets] or found
    found = [each for each in found if not each.in_utc] or found
    found.sort(key=lambda each: each.minutes.min())
    first, period = found[0].minutes, spacing(found[0].minutes)
    gaps = [np.median(each.minutes - first) % DAY for each in found[1:]]
    # A clock one period ahead of one that starts at midnight gives the ends. Any other may be another zone's.
    if any(gap and not (period - 1 <= gap <= period and first.min() % DAY == 0) for gap in gaps):
        labels = [each.label for each in found]
        question = table.ask(f"The columns {listing(labels)} could each be the time.", "time", labels)
        if table.role == "loads" and np.ptp((found[1].minutes - first) % DAY) > 60:
            question.candidates.append({"sessions": labels[:2]})
        raise question
    return found[0]


def spacing(minutes: Floats) -> int:
    steps = Counter(np.diff(np.unique(minutes.round())).tolist())
    return int(steps.most_common(1)[0][0]) if steps else DAY


def _require_one_series(table: Table, minutes: Floats) -> None:
    """Ask which rows to keep if times repeat, as they do with a row for each zone or meter."""
    import pandas as pd

    keys, count = pd.DataFrame({-1: minutes}), len(set(minutes))
    if table.across or count > 0.95 * len(minutes):
        return
    for k in table.naming_columns():
        more = keys.copy()
        more[k] = table.cells["value"][:, k].astype(str)
        # A flag on the repeated hour tells few rows apart, and a row's own number tells all apart.
        if more[k].nunique() <= len(more) / 2 and (split := len(more.drop_duplicates())) > 1.05 * count:
            keys, count = more, split
    if len(keys.columns) > 1:
        series = keys.drop(columns=-1).drop_duplicates().rename(columns=lambda k: table.labels[k])
        choices = [(table.own("rows") or {}) | row for row in series.to_dict("records")]
        raise table.ask(
            f"Each time has several rows, which differ in {listing(list(series))}.", "rows", choices
        )


def _in_order(stamps: Stamps) -> tuple[Ints, Floats]:
    """The rows that have times, from first to last, and those times."""
    import pandas as pd

    rows = np.flatnonzero(stamps.cells["stamp"])
    rows = rows[::-1] if np.sign(np.diff(stamps.minutes[rows])).sum() < 0 else rows
    minutes = stamps.minutes[rows].round()
    falls = np.flatnonzero(np.diff(minutes) < -60) + 1
    if len(falls) == 1 and np.ptp(minutes) < DAY and minutes[-1] <= minutes[0]:
        # Times with no dates may pass midnight.
        minutes[falls[0] :] += DAY
    elif np.array_equal(falls, np.flatnonzero(minutes % DAY == 0)):
        # Some meters write the end of each day as 00:00 of the same date.
        minutes[falls[minutes[falls - 1] - minutes[falls] == DAY - spacing(minutes)]] += DAY
    if stamps.has_offsets and stamps.dated and len(set(stamps.offsets[rows])) > 1:
        order = np.argsort(minutes - stamps.offsets[rows], kind="stable")
    else:
        # Only the order given tells the two passes through a repeated hour apart.
        order = np.lexsort([minutes, pd.Index(minutes).duplicated(), minutes // 60])
    return rows[order], minutes[order]


def _are_ends(stamps: Stamps, written: Floats, local: Floats) -> bool:
    table, period = stamps.table, spacing(written)
    if table.own("stamps") or stamps.cells["range"].any():
        return bool(table.own("stamps") == "end")
    says = {end for end in ("start", "end") if suggests(stamps.label, end)}
    if len(says) == 1:
        return says == {"end"}
    # No period begins at 24:00, or at 23:59.
    times = times_of_day(stamps.cells)
    if (DAY in times and 0 not in times) or (period % 5 == 0 and all(time % 5 >= 4 for time in times)):
        return True
    if written[0] % DAY == 0 or period > 60:
        return False
    for first, last in (written[[0, -1]] % DAY, local[[0, -1]] % DAY):
        # A shift of zone could explain a first time of 01:00, but not one of 00:15.
        is_telling = period < 60 and stamps.dated
        if first == period and last == 0 and is_telling:
            return True
        if first == period and (last == 0 or is_telling):
            problem = "The times could be the starts or the ends of periods."
            raise table.ask(problem, "stamps", ["end", "start"])
    return False


def even_period(cells: Cells, minutes: Ints) -> int:
    """The spacing of times that cover one day, on which the clocks may change once."""
    steps = np.diff(minutes, append=minutes[0]) % DAY
    period: int = Counter(steps.tolist()).most_common(1)[0][0]
    odd = np.flatnonzero(steps != period)
    # Clocks change in the small hours. A jump at another time is a missing or a repeated row.
    if odd.size and period <= 60 and minutes[odd[0]] % DAY < 240:
        odd = odd[1:] if (steps[odd[0]] - period) % DAY in (60, DAY - 60) else odd
    if np.ptp(minutes) == DAY:
        refuse(cells[-1:], "this is the first time again. Give each period once.")
    if not period:
        refuse(cells[-1:], "the times must cover one day, once.")
    refuse(cells[odd[odd < len(cells) - 1]], f"expected the next time {period} minutes later.")
    if odd.size or len(minutes) * period > DAY + 60:
        refuse(cells[-1:], "the times must cover one whole day.")
    return period


def _require_length(stamps: Stamps, dates: set[datetime.date], length: int, zones: list[str]) -> None:
    """A row missing in the small hours looks like a change of the clocks, so the date must have one."""
    if length != DAY:
        stamps.require_order()
    lengths = set()
    for zone, date in ((zone, date) for zone in zones for date in dates):
        midnight = datetime.datetime.combine(date, datetime.time(), zone_named(zone))
        lengths.add(((midnight + datetime.timedelta(1)).timestamp() - midnight.timestamp()) / 60)
    if not (stamps.doubtful or length in lengths or len(lengths) > 1):
        role = stamps.table.role
        raise TrembleError(
            f"The {role} for {min(dates)} cover {length / 60:g} hours, but that day has "
            f"{max(lengths) / 60:g}. Look for a missing or repeated row in the small hours. If there is "
            f"none, give the day's zone as timezone, and the table's as {role}_timezone."
        )
