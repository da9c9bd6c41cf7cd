"""A column of times: its dates, its zone, and which of its rows are of the wanted day."""

import datetime
import re
import zoneinfo

import numpy as np
from numpy.typing import NDArray

from tremble.errors import TrembleError, unknown_name
from tremble.files.tables.cells import DAY, has_date
from tremble.files.tables.layout import Table
from tremble.files.tables.settings import Question
from tremble.games.base import Floats

#: Offered when the zone is unknown. Between them they have the dates on which most clocks change.
COMMON_ZONES = [
    *("Europe/London", "Europe/Berlin", "Europe/Helsinki", "America/New_York", "America/Chicago"),
    *("America/Los_Angeles", "Australia/Sydney", "UTC", "America/Denver", "Pacific/Auckland"),
]
_NAMED_ZONES = {"UTC": "UTC", "CET": "CET", "CEST": "CET", "EET": "EET", "WET": "WET"}
_NAMED_ZONES |= {"EPT": "America/New_York", "CPT": "America/Chicago", "PPT": "America/Los_Angeles"}
_NAMED_ZONES |= {"EST": "America/New_York", "PST": "America/Los_Angeles", "AEST": "Australia/Brisbane"}
_ALL_IN_UTC = re.compile(r"(\D*\btime\D*)?\bUTC\W*", re.IGNORECASE)


def zone_named(name: str) -> zoneinfo.ZoneInfo:
    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise unknown_name("time zone", name, [*COMMON_ZONES, *zoneinfo.available_timezones()]) from None


def parse_day(day: object) -> datetime.date:
    try:
        return datetime.date.fromisoformat(str(day).split(" 00:00:00")[0])
    except ValueError:
        raise TrembleError(f"day must be a date such as 2024-03-31, not {day!r}.") from None


def date_at(minute: float) -> datetime.date:
    return datetime.date(1970, 1, 1) + datetime.timedelta(minute // DAY)


def offsets_in(zone: str, minutes: Floats, from_utc: bool = False) -> Floats:
    """How far a zone is ahead of UTC at times in order. NaN where its clock skips the time."""
    import pandas as pd

    times = pd.to_datetime(minutes.round(), unit="m")
    if from_utc:
        local = times.tz_localize("UTC").tz_convert(zone_named(zone))
    else:
        local = times.tz_localize(zone_named(zone), ambiguous=~times.duplicated(), nonexistent="NaT")
    return np.array((local.tz_localize(None) - local.tz_convert(None)).total_seconds() / 60)


class Stamps:
    """Times as minutes since 1970, on the clock that they were written by."""

    def __init__(self, table: Table, column: int) -> None:
        self.table, self.label, self.cells = table, table.labels[column], table.cells[:, column]
        self._read_dates(column)
        self._read_zone(table.headings[column].upper())

    def _read_dates(self, column: int) -> None:
        import pandas as pd

        # The date is in the same cell, or in the nearest column of dates, which may give each date once.
        with_dates = np.flatnonzero(has_date(self.table.cells).any(axis=0))
        dates = self.table.cells[:, min(with_dates, key=lambda k: abs(k - column + 0.4), default=column)]
        self.dated, self.written = bool(with_dates.size), dates["value"][0]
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
        words = re.findall("[A-Z]+", re.sub("UTC(?!OME)|GMT", " UTC ", heading))
        named = [_NAMED_ZONES[word] for word in words if word in _NAMED_ZONES]
        # A title, or a column of its own, may speak for all the times.
        elsewhere = [*table.sheet.cells["value"][:10, 0], *table.cells["value"][0]]
        if "LOCAL" not in heading and any(_ALL_IN_UTC.fullmatch(str(text)) for text in elsewhere):
            named.append("UTC")
        if fixed := re.search(r"(?:UTC|GMT) ?([-+])([01]?\d)(?::?(\d\d))?", heading):
            named, ahead = [], int(fixed[1] + "1") * (60 * int(fixed[2]) + int(fixed[3] or 0))
            self.offsets[np.isnan(self.offsets) & (table.own("timezone") is None)] = ahead
        self.zone: str | None = table.own("timezone") or (named[0] if named else table.sheet.zone)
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
