"""Time zones, and the letters that tables name them by."""

import re
import zoneinfo

import numpy as np

from tremble.arrays import Floats
from tremble.errors import unknown_name

#: Offered when the zone is unknown. Between them they have the dates on which most clocks change.
COMMON_ZONES = [
    *("Europe/London", "Europe/Berlin", "Europe/Helsinki", "America/New_York", "America/Chicago"),
    *("America/Los_Angeles", "Australia/Sydney", "UTC", "America/Denver", "Pacific/Auckland"),
]
#: After a time, letters give its offset.
HOURS_AHEAD = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "BST": 1, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2}
HOURS_AHEAD |= {"EEST": 3, "AEST": 10, "AEDT": 11, "EDT": -4, "EST": -5, "CDT": -5, "CST": -6, "MDT": -6}
HOURS_AHEAD |= {"MST": -7, "PDT": -7, "PST": -8}
#: In a heading they name a clock. Some write EST for New York's all year, and some mean no summer time.
#: The first that fits counts, so that GMT/BST is London's.
_CLOCKS = {
    "BST": ["Europe/London"],
    "WES?T": ["WET"],
    "CES?T|MES?Z": ["CET"],
    "EES?T": ["EET"],
    "E[DP]T": ["America/New_York"],
    "C[DP]T": ["America/Chicago"],
    "M[DP]T": ["America/Denver"],
    "P[DP]T": ["America/Los_Angeles"],
    "AEDT": ["Australia/Sydney"],
    "EST": ["America/New_York", "Etc/GMT+5"],
    "CST": ["America/Chicago", "Etc/GMT+6", "Asia/Shanghai"],
    "MST": ["America/Denver", "Etc/GMT+7"],
    "PST": ["America/Los_Angeles", "Etc/GMT+8"],
    "AEST": ["Australia/Brisbane", "Australia/Sydney"],
    "UTC|Z": ["UTC"],
}


def zone_named(name: str) -> zoneinfo.ZoneInfo:
    try:
        return zoneinfo.ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise unknown_name("time zone", name, [*COMMON_ZONES, *zoneinfo.available_timezones()]) from None


def zones_in(text: str) -> list[str]:
    """The zones that some text may name. Letters count only in capitals, or as in start_ept."""
    found = re.search(r"\b(Africa|America|Asia|Atlantic|Australia|Europe|Pacific)/[\w/]+", text)
    if found and found[0] in zoneinfo.available_timezones():
        return [found[0]]
    words = " ".join(re.findall(r"[^\W_]+", re.sub("(?i)UTC(?!OME)|GMT", " UTC ", text)))
    words = words.upper() if "_" in text else words
    return next((zones for letters, zones in _CLOCKS.items() if re.search(rf"\b({letters})\b", words)), [])


def offsets_in(zone: str, minutes: Floats, from_utc: bool = False) -> Floats:
    """How far a zone is ahead of UTC at times in order. NaN where its clock skips the time."""
    import pandas as pd

    times = pd.to_datetime(minutes.round(), unit="m")
    if from_utc:
        local = times.tz_localize("UTC").tz_convert(zone_named(zone))
    else:
        local = times.tz_localize(zone_named(zone), ambiguous=~times.duplicated(), nonexistent="NaT")
    return np.array((local.tz_localize(None) - local.tz_convert(None)).total_seconds() / 60)
