"""Time zones, and the letters that tables name them by."""

import re
import zoneinfo

from tremble.errors import unknown_name

#: Offered when the zone is unknown. Between them they have the dates on which most clocks change.
COMMON_ZONES = [
    *("Europe/London", "Europe/Berlin", "Europe/Helsinki", "America/New_York", "America/Chicago"),
    *("America/Los_Angeles", "Australia/Sydney", "UTC", "America/Denver", "Pacific/Auckland"),
]
#: The first that fits counts, so that GMT/BST is London's. Some write EST for New York's clock all year, and
#: some mean no summer time.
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
    "UTC|GMT": ["UTC"],
}
LETTERS = "|".join(_CLOCKS)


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
    words = text.upper().replace("_", " ") if "_" in text else text
    words = re.sub(r"(?i:UTC(?!OME)|GMT)|\bZ\b", " UTC ", words)
    return next((zones for letters, zones in _CLOCKS.items() if re.search(rf"\b({letters})\b", words)), [])
