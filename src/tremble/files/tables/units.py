"""The units that tables state, and the one place where power becomes energy."""

import re
import unicodedata

import numpy as np

from tremble.arrays import Floats

#: The length of every period, or of each.
Hours = float | Floats
_PREFIXES = {"m": 1e-3, "": 1.0, "k": 1e3, "M": 1e6, "G": 1e9}
_ENERGY_OR_POWER = re.compile(
    # What it divides or what multiplies it, as in €/MWh or 2 kW; the start of a word; the unit; its divisor.
    r"(?P<before>[^\s(\[]{0,20} ?/ ?|(?<![^\W_])\d[\d.,]{0,20} ?)?"
    r"(?:(?<![^\W_])|(?<=\d)|(?:(?<=[a-z]{2})|(?<=[^ -~]))(?=[kKMG]W))"
    r"(?i:(?P<prefix>[kmg]?)w(?P<hours>[-·⋅*. ]?hr?s?)?)(?![a-z\d]|(?<=\bW)[A-Z])(?P<after>/\w+)?"
)
#: A few characters in brackets, the symbol of another quantity, or watts in a form that is not read.
_OTHER = r"(?<=[(\[])[^\d\s\"')\]][^\s)\]]{0,6}(?=[)\]])|\b(?:m³|[kMG]J|(?i:kvar?h?|\w*watt\w*))\b|°[CF]?"
_OTHER += r"|\b[кМ]?Вт\S*|[kMG]W(?!h)[a-z]+|[a-z]{2,30}(?:kwh?|Wh?)\b"
#: What may be a unit in a heading, but not in a name: a few characters after a comma, or a lone W.
_IN_HEADING = r"(?<=, )\S{1,5}$|\bW \w+"


def unit_in(text: str, is_name: bool = False) -> str:
    """The unit that a text states, or nothing. In a name such as Heater 2 kW, the power is a rating."""
    # Wide letters and brackets, and signs such as ㎾, become plain ones.
    text = unicodedata.normalize("NFKC", text).replace("m3", "m³")
    for found in _ENERGY_OR_POWER.finditer(text):
        if found["before"] or found["after"]:
            if not (is_name and found[0][0].isdigit()):
                return found[0]
        elif len(found[0]) > 1 or re.search(r"(?i)^w$|[(\[]w[)\]]|[ _]w$", text):
            prefix = found["prefix"] if found[0].startswith("mW") else found["prefix"].upper()
            return prefix.replace("K", "k") + ("Wh" if found["hours"] else "W")
    other = re.search(_OTHER, text) or (text.count(" ") < 2 and re.search("[€$£¥₹%]", text))
    other = other or (not is_name and re.search(_IN_HEADING, text))
    return other[0] if other else ""


def is_known(unit: str) -> bool:
    """Whether it is a unit of energy or power."""
    return bool(re.fullmatch("[mkMG]?Wh?", unit))


def as_energy(values: Floats, units: list[str], hours: Hours) -> tuple[Floats, str]:
    """(series, period) The energy in periods of so many ``hours``, and its unit, which is the first's."""
    if not all(map(is_known, units)):
        return values, units[0] or "in its own unit"
    prefixes = [unit.partition("W")[0] for unit in units]
    scales = np.array([[_PREFIXES[prefix] / _PREFIXES[prefixes[0]]] for prefix in prefixes])
    are_power = np.array([[unit.endswith("W")] for unit in units])
    return values * scales * np.where(are_power, hours, 1), f"{prefixes[0]}Wh"
