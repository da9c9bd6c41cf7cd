"""The time zones that a text names, by the standard database."""

import datetime
import functools
import math
import re
import zoneinfo

from tremble.errors import require_known

#: Offered when the zone is unknown. Between them they have the dates on which most clocks change.
COMMON_ZONES = ["Europe/London", "Europe/Berlin", "Europe/Helsinki", "America/New_York", "America/Chicago"]
COMMON_ZONES += ["America/Los_Angeles", "Australia/Sydney", "UTC", "America/Denver", "Pacific/Auckland"]
_OFFSET = re.compile(r"(?:^|(?<!/)(?:UTC|GMT) ?)([-+−])([01]?\d)(?::?([0-5]\d))?(?![\d.])", re.IGNORECASE)
_database = functools.cache(zoneinfo.available_timezones)


def offset_in(text: str) -> float:
    """The minutes by which a text such as +05:30 or GMT-3 is ahead of UTC, or else NaN."""
    if found := _OFFSET.search(text):
        return (60 * int(found[2]) + int(found[3] or 0)) * (1 if found[1] == "+" else -1)
    return 0 if text.upper() == "Z" else math.nan


def is_zone(text: str) -> bool:
    """Whether a text can be nothing but a zone, unlike WEST or Poland."""
    is_offset = re.fullmatch(r"(?i)(UTC|GMT) ?([-+−][\d:]+)?|[-+]\d\d?:\d\d|([-+]0\d|\+1[0-3])[03]0", text)
    return bool(is_offset) or ("/" in text and text in _database())


def zone_named(name: str) -> datetime.tzinfo:
    if _OFFSET.fullmatch(name):
        return datetime.timezone(datetime.timedelta(minutes=offset_in(name)))
    require_known("time zone", [name], _database())
    return zoneinfo.ZoneInfo(name)


@functools.cache
def _hints() -> dict[str, dict[str, str]]:
    """For letters such as EST, or a place, each zone that it may mean, with the offset that it has there."""
    found: dict[str, dict[str, str]] = {}
    for name in [*COMMON_ZONES, *sorted(name for name in _database() if "/" in name)]:
        found.setdefault(name.rpartition("/")[2], {})[name] = name
        for month in (1, 7):
            time = datetime.datetime(2025, month, 1, tzinfo=zoneinfo.ZoneInfo(name))
            found.setdefault(f"{time:%Z}", {})[name] = str(zone_named(f"{time:%z}"))
    return found


def zones_in(text: str, wanted: str | None) -> list[str]:
    """Each zone that a text may name. ``wanted``, the user's own, is among them where the text is unsure."""
    names = {name.lower(): name for name in _database()}
    if named := [names[word] for word in re.findall(r"\b\w+/[-+\w/]+", text.lower()) if word in names]:
        return ["UTC" if re.fullmatch(r"Etc/\D+0?", name) else name for name in dict.fromkeys(named)]
    # Letters count only in capitals, or as in start_ept.
    text = re.sub(r"_[a-z]{3,4}\b", lambda end: f" {end[0][1:].upper()}", text)
    words = set(re.findall(r"\b[A-Z][^\W_]*|(?<=[a-z_])[A-Z]{3,4}\b", text))
    hints = [_hints()[word] for word in sorted(words - {"UTC", "GMT"}) if word in _hints()]
    if offset := _OFFSET.search(text):
        # Windows writes (UTC+01:00) Berlin, even in summer.
        return [str(zone_named(offset[0])), *(next(iter(each)) for each in hints[:1])]
    # The database has CET and its like as clocks with summer time, and EST only as an offset.
    if clocks := sorted(word for word in words & _database() if word.endswith("ET")):
        return clocks
    # Letters for both seasons, such as GMT/BST, mean a clock that has both.
    letters = [_hints()[word] for word in words if word.isupper() and word in _hints()]
    if len(letters) > 1 and (both := [zone for zone in letters[0] if all(zone in each for each in letters)]):
        return [wanted if wanted and wanted in both else both[0], wanted or ""]
    if "Z" in words or re.search("(?i)UTC(?!OME)|GMT", text):
        return ["UTC"]
    if not hints:
        # The database lacks the letters for "prevailing time", and the German ones.
        return [wanted, *COMMON_ZONES] if wanted and re.search(r"\b([A-Z]PT|MES?Z)\b", text) else []
    zone = wanted if wanted and wanted in hints[0] else next(iter(hints[0]))
    # Some write EST for New York's clock all year, and some mean no summer time.
    return [zone, hints[0][zone], wanted or ""]
