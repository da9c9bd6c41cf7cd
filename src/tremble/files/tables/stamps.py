"""A column of times: its dates, its zone, and which of its rows are of the wanted day."""

import datetime
import re

import numpy as np
from numpy.typing import NDArray

from tremble.arrays import Floats
from tremble.errors import TrembleError
from tremble.files.tables.cells import DAY, Cells, has_date
from tremble.files.tables.headings import suggests
from tremble.files.tables.layout import Table, listing
from tremble.files.tables.settings import Question
from tremble.files.tables.zones import COMMON_ZONES, offsets_in, zones_in


def parse_day(day: object) -> datetime.date:
    try:
        return datetime.date.fromisoformat(str(day).split(" 00:00:00")[0])
    except ValueError:
        raise TrembleError(f"day must be a date such as 2024-03-31, not {day!r}.") from None


def date_at(minute: float) -> datetime.date:
    return datetime.date(1970, 1, 1) + datetime.timedelta(minute // DAY)


def _dates_column(table: Table, column: int) -> int:
    """Where a time's date is: in its own cell, or in a column of dates, which may give each date once."""
    dated, timed = has_date(table.cells).any(axis=0), np.isfinite(table.cells["minute"]).any(axis=0)
    found = [k for k in np.flatnonzero(dated).tolist() if table.labels[k] not in table.settings.skipped()]
    if dated[column] or not found:
        return column
    # Other times have their dates too: in their own cells, just before them, or under a like heading.
    found = [k for k in found if not timed[k]] or found
    end = "end" if suggests(table.labels[column], "end") else "start"
    found = [k for k in found if suggests(table.labels[k], end)] or found
    others = np.flatnonzero(timed & ~dated)
    found = [k for k in found if k + 1 == column or k + 1 not in others] or found
    if (table.cells["value"][:, found[0]] != table.cells["value"][:, found].T).any():
        labels = [table.labels[k] for k in found]
        choices = [table.settings.skipped() + [each for each in labels if each != kept] for kept in labels]
        raise Question(
            f"The columns {listing(labels)} could each be the date. Skip all but one.", skip=choices
        )
    return int(found[0])


def _zones_beside(table: Table) -> list[str]:
    """The zones that a column of their own, or a title, may give for all the times."""
    for heading, values in zip(table.headings, table.cells["value"].T, strict=True):
        if suggests(heading, "zone") or values[0] in ("UTC", "GMT"):
            return zones_in(" ".join(map(str, set(values))))
    wanted = table.settings.timezone
    # A title with a time says when the file was saved.
    for title in (title for title in table.titles if not re.search(r"\d:\d", title)):
        zones = zones_in(title)
        if zones and re.search(r"(?i)\b(times|time ?zone|zeitzone)\b", title):
            return zones
        if zones and (wanted or zones == ["UTC"]):
            return list(dict.fromkeys([wanted or "UTC", *zones]))
    return []


class Stamps:
    """Times as minutes since 1970, on the clock that they were written by."""

    def __init__(self, table: Table, column: int) -> None:
        self.table, self.label, self.cells = table, table.labels[column], table.cells[:, column]
        dates = _dates_column(table, column)
        self._read_dates(table.cells[:, dates])
        self._read_zone(f"{table.headings[column]} {table.headings[dates]}")

    def _read_dates(self, dates: Cells) -> None:
        import pandas as pd

        self.dated, self.written = bool(has_date(dates).any()), dates["value"][0]
        # A 13th of the month rules one order out.
        unread = {order: np.isnan(dates[order]).sum() for order in ("dmy", "mdy")}
        fitting = [order for order in unread if unread[order] == min(unread.values())]
        days = {order: pd.Series(dates[order]).ffill().bfill().fillna(0).to_numpy() for order in fitting}
        said = self.table.settings.date_order
        order = said if said in days else min(days, key=lambda order: np.ptp(days[order]))
        self.doubtful = said is None and any((each != days[order]).any() for each in days.values())
        self.minutes = DAY * days[order] + np.nan_to_num(self.cells["minute"])

    def _read_zone(self, heading: str) -> None:
        table, self.offsets = self.table, np.array(self.cells["offset"])
        wanted, said = table.settings.timezone, table.own("timezone")
        zones = zones_in(heading) or ([] if "local" in heading.lower() else _zones_beside(table))
        if fixed := re.search(r"(?i)(?:UTC|GMT) ?([-+])([01]?\d)(?::?(\d\d))?", heading):
            zones, ahead = [], int(fixed[1] + "1") * (60 * int(fixed[2]) + int(fixed[3] or 0))
            self.offsets[np.isnan(self.offsets) & (said is None)] = ahead
        # China's CST is not Chicago's.
        if "CST" in str(self.cells["value"][0]) and str(said or wanted).startswith("Asia/"):
            self.offsets[:] = 8 * 60
        #: Each zone that times with no offset may be written in.
        self.zones: list[str] = [said] if said else zones or list(filter(None, [table.sheet.zone]))
        self.zone = self.zones[0] if self.zones else None
        known = self.offsets[self.cells["stamp"]]
        self.has_offsets = bool(np.isfinite(known).all())
        self.in_utc = (
            self.zone in (None, "UTC") and not known.any() if self.has_offsets else self.zone == "UTC"
        )

    def require_order(self) -> None:
        if self.doubtful:
            problem = f"Dates such as {self.written!r} could be day/month or month/day."
            raise Question(problem, date_order=["dmy", "mdy"])

    def require_zone(self) -> None:
        if self.in_utc and not self.table.settings.timezone:
            problem = f"The times in {self.label!r} are in UTC, but a day goes by your zone's clock."
            raise Question(f"{problem} Any name in the zone database will do.", timezone=COMMON_ZONES)

    def local(self, minutes: Floats, offsets: Floats) -> tuple[Floats, Floats]:
        """These times by the clock of ``timezone``, and its offsets. NaN where there is no such time."""
        wanted = self.table.settings.timezone
        if not self.has_offsets:
            offsets = offsets_in(self.zone, minutes) if self.zone and self.dated else minutes * np.nan
            rivals = [offsets_in(zone, minutes) for zone in self.zones[1:] if wanted and self.dated]
            if any((abs(each - offsets) > 0).any() for each in rivals):
                problem = f"The times in {self.label!r} could be by the clock of {' or '.join(self.zones)}."
                raise self.table.ask(problem, "timezone", self.zones)
        if wanted is None or (not self.has_offsets and self.zone in (None, wanted)):
            return minutes, offsets
        if not self.dated:
            problem = f"{self.label!r} has no dates, which a change of zone needs."
            raise self.table.ask(problem, "timezone", [] if self.has_offsets else [wanted])
        self.require_order()
        there = offsets_in(wanted, minutes - offsets, from_utc=True)
        return minutes - offsets + there, there

    def of_wanted_day(self, minutes: Floats, is_one_day: bool) -> NDArray[np.bool_]:
        """Loads that are of one day anyway may go with any day's prices."""
        role, settings = self.table.role, self.table.settings
        key = "loads_day" if role == "loads" and (settings.loads_day or self.table.priced) else "day"
        said = getattr(settings, key) or (None if is_one_day else settings.day)
        if not self.dated or (said is None and is_one_day):
            return np.full(len(minutes), True)
        wanted, days = None if said is None else parse_day(said), minutes // DAY
        dates = {date_at(DAY * day): day for day in np.unique(days[np.isfinite(days)])}
        if wanted is None or wanted.day != wanted.month:
            self.require_order()
        if wanted in dates:
            return np.array(days == dates[wanted])
        lack = "Choose one day." if wanted is None else f"There are no {role} for {wanted}."
        problem = f"The {role} run from {min(dates, default='?')} to {max(dates, default='?')}. {lack}"
        raise Question(problem, **{key: [] if getattr(settings, key) else map(str, dates)})

    def day_text(self, minute: float) -> str:
        if not self.dated:
            return "a day with no date"
        return repr(self.written) if self.doubtful else str(date_at(minute))

    def zone_text(self) -> str:
        wanted, zone = self.table.settings.timezone, "UTC" if self.in_utc else self.zone
        if wanted and (zone or self.has_offsets) and zone != wanted:
            return f"converted from {zone or 'their UTC offsets'} to {wanted}"
        return f"in {wanted or zone or 'local time as written'}"
