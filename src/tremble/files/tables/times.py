"""A column of times, as pandas timestamps: its dates, its zone, and its rows of the wanted day."""

import functools
import re

import numpy as np
import pandas as pd

from tremble.files.tables.cells import STAMP, Cells, refuse
from tremble.files.tables.headings import suggests
from tremble.files.tables.layout import Table
from tremble.files.tables.settings import Question, listing, parse_day
from tremble.files.tables.zones import COMMON_ZONES, zone_named, zones_in

_ORDERS = ["dmy", "mdy"]
#: Times with no date are put on this one.
_SOME_DAY = pd.Timestamp("2000-01-01")


class Times:
    """``written`` has each row's time as its table gives it, and ``offsets`` how far that is ahead of UTC."""

    def __init__(self, table: Table, column: int) -> None:
        self.table, self.label, self.cells = table, table.labels[column], table.cells[:, column]
        beside, parts = _date_column(table, column), _parts(self.cells)
        texts = (parts if beside == column else _parts(table.cells[:, beside]))["date"].ffill().bfill()
        self.dated, self.first_date = bool(texts.notna().any()), texts.iloc[0]
        #: Each row's date, in each order of day and month that is open.
        self.dates = _readings(texts, table.settings.date_order) if self.dated else [_SOME_DAY]
        self.is_order_open = len(self.dates) > 1
        clock = pd.Series(pd.to_timedelta((60 * np.nan_to_num(self.cells["minute"])).round(), "s"))
        self.written = (self.dates[0] + clock)[self.cells["stamp"]]
        refuse(table.cells[self.written.index[self.written.isna()], beside], "there is no such date.")

        self.are_ranges = parts["range"].notna().any()
        heading, said = f"{table.headings[column]} {table.headings[beside]}", table.own("timezone")
        self.offsets = _offsets(parts, "" if said else heading)[self.written.index]
        self.has_offsets = self.offsets.notna().all()
        #: Each zone that a time with no offset may be written in.
        self.zones = [said] if said else _zones(table, heading, " ".join(parts["zone"].dropna().unique()))
        #: The first of those, or else what to call the offsets.
        self.zone = self.zones[0] if self.zones else None
        if self.has_offsets and self.zone in (None, "UTC"):
            self.zone = "the offsets written" if self.offsets.any() else "UTC"

    def require_order(self) -> None:
        if self.is_order_open:
            problem = f"Dates such as {self.first_date!r} could be day/month or month/day."
            raise Question(problem, date_order=_ORDERS)

    def require_zone(self) -> None:
        if self.zone == "UTC" and not self.table.settings.timezone:
            problem = f"The times in {self.label!r} are in UTC, but a day goes by your zone's clock."
            raise Question(f"{problem} Any name in the zone database will do.", timezone=COMMON_ZONES)

    def instants(self, written: pd.Series, zone: str | None) -> pd.Series:
        """These times, which must be in order, in UTC. With no offset and no ``zone``, they are NaT."""
        instants = (written - self.offsets[written.index]).dt.tz_localize("UTC")
        if zone is None or self.has_offsets or not self.dated:
            return instants
        is_first_pass = ~written.duplicated().to_numpy()
        zoned = written.dt.tz_localize(zone_named(zone), is_first_pass, nonexistent="shift_forward")
        return instants.where(instants.notna(), zoned.dt.tz_convert("UTC"))

    def local(self, written: pd.Series) -> pd.Series:
        """These times by the clock of ``timezone``, or as written if there is none."""
        wanted = self.table.settings.timezone
        if wanted is None or (self.offsets.isna().all() and self.zones in ([], [wanted])):
            return written
        if not self.dated:
            problem = f"{self.label!r} has no dates, which a change of zone needs."
            raise self.table.ask(problem, "timezone", [] if self.has_offsets else [wanted])
        self.require_order()
        instants, *rivals = (self.instants(written, zone) for zone in self.zones or [wanted])
        if not all(map(instants.equals, rivals)):
            problem = f"The times in {self.label!r} could be by the clock of {' or '.join(self.zones)}."
            raise self.table.ask(problem, "timezone", self.zones)
        return instants.dt.tz_convert(zone_named(wanted)).dt.tz_localize(None)

    def of_wanted_day(self, local: pd.Series, is_one_day: bool) -> pd.Series:
        """Loads that are of one day anyway may go with any day's prices."""
        role, settings = self.table.role, self.table.settings
        key = "loads_day" if role == "loads" and (settings.loads_day or self.table.priced) else "day"
        said = getattr(settings, key) or (None if is_one_day else settings.day)
        if not self.dated or (said is None and is_one_day):
            return local
        wanted, dates = said and parse_day(said), local.dt.date
        if not wanted or wanted.day != wanted.month:
            self.require_order()
        if (dates == wanted).any():
            return local[dates == wanted]
        lack = f"There are no {role} for {wanted}." if wanted else "Choose one day."
        choices = [] if getattr(settings, key) else map(str, sorted(set(dates)))
        raise Question(f"The {role} run from {dates.min()} to {dates.max()}. {lack}", **{key: choices})


def _parts(cells: Cells) -> pd.DataFrame:
    texts = pd.Series(np.where(cells["stamp"], cells["value"], ""), dtype="string")
    return texts.str.extract(STAMP.pattern, STAMP.flags)


def _offsets(parts: pd.DataFrame, heading: str) -> pd.Series:
    # Among other ranges, 09:00-10:00 has no offset.
    are_ranges = (parts["range"].notna() & parts["offset"].isna()).any()
    texts = parts["offset"][:0] if are_ranges else parts["offset"]
    ahead = {text: _offset(text) for text in texts.dropna().unique()}
    offsets = pd.to_timedelta(texts.map(ahead).reindex(parts.index))
    fixed = re.search(r"(?i)(?:UTC|GMT) ?([-+][01]?\d(?::[0-5]\d)?)", heading)
    return offsets.fillna(_offset(fixed[1])) if fixed else offsets


def _offset(text: str) -> pd.Timedelta:
    return pd.Timestamp(f"2000-01-01T00:00{text.upper().rstrip(':')}").utcoffset()


@functools.lru_cache(2**12)
def _date(text: str, order: str) -> pd.Timestamp:
    if not (found := re.fullmatch(r"\d\d?(\W)\d\d?\W(\d+)", text)):
        return pd.to_datetime(text, format="mixed", errors="coerce")
    # Nobody writes the month first with points.
    form = "%d %m" if order == "dmy" or found[1] == "." else "%m %d"
    year = "%Y" if len(found[2]) == 4 else "%y"
    return pd.to_datetime(re.sub(r"\W", " ", text), format=f"{form} {year}", errors="coerce")


def _readings(texts: pd.Series, said: str | None) -> list[pd.Series]:
    """The dates, in each order of day and month that fits them. The one that spans least comes first."""
    found = {}
    for order in _ORDERS:
        dates = {text: _date(text, order) for text in texts.unique()}
        found[order] = pd.to_datetime(texts.map({k: v for k, v in dates.items() if 1900 < v.year < 2200}))
    # A 13th of the month rules one order out.
    most = max(dates.count() for dates in found.values())
    fitting = [dates for dates in found.values() if dates.count() == most]
    if fitting[0].equals(fitting[-1]):
        return fitting[:1]
    return [found[said]] if said else sorted(fitting, key=lambda dates: dates.max() - dates.min())


def _date_column(table: Table, column: int) -> int:
    """Where a time's date is: in its own cell, or in a column of dates, which may give each date once."""
    dated, timed = table.cells["dated"].sum(axis=0), np.isfinite(table.cells["minute"]).sum(axis=0)
    found = [k for k in np.flatnonzero(dated).tolist() if table.labels[k] not in table.settings.skipped()]
    if dated[column] or not found:
        return column
    # Other times have their dates too: in their own cells, or under a like heading.
    found = [k for k in found if not timed[k]] or found
    end = "end" if suggests(table.labels[column], "end") else "start"
    found = [k for k in found if suggests(table.labels[k], end)] or found
    if len({tuple(table.cells["value"][:, k]) for k in found}) > 1:
        labels = [table.labels[k] for k in found]
        choices = [table.settings.skipped() + [each for each in labels if each != kept] for kept in labels]
        raise Question(f"The columns {listing(labels)} could each be the date. Keep one.", skip=choices)
    return int(found[0])


def _zones(table: Table, heading: str, letters: str) -> list[str]:
    """The zones named by the times or their heading, or else by a column of zones or a title."""
    if (zones := zones_in(letters.upper()) or zones_in(heading)) or "local" in heading.lower():
        return zones
    for text, values in zip(table.headings, table.cells["value"].T, strict=True):
        if suggests(text, "zone") or values[0] in ("UTC", "GMT"):
            return zones_in(" ".join(map(str, set(values))))
    for title in table.titles:
        # A title with a time says when the file was saved. Others need not be about the times.
        if (zones := zones_in(title)) and not re.search(r"\d:\d", title):
            rival = None if re.search(r"(?i)times|zone", title) else table.settings.timezone
            return [*zones, rival] if rival and rival not in zones else zones
    return [table.sheet.zone] if table.sheet.zone else []
