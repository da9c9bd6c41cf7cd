"""What the words of a heading suggest. A doubt leads to a question or a note, never to silence."""

import re

_WORDS = {
    "start": "start|started|starting|begin|beginning|beginn|from|von|created|connect|connection|arrival"
    "|plug ?in|(interval)?starttime",
    "end": r"end|ended|ending|ende|^to|to( \w{3})?$|bis|until|he|stop|stopped|disconnect|departure|done"
    "|plug ?out|unplug|(interval)?endtime|settlement ?date",
    "total": "(sub)?tota+l[es]?|sum|summ[ae]|somme|gesamt",
    "summary": r"averages?|avg|mean|median|mittelwert|durchschnitt|moyenne|gemiddelde?|promedio|minimum"
    "|maximum|(?<!off )peak$|^max$|^min$",
    # A word such as "no" is part of a name if the number follows it.
    "identifier": r"(id|ptid|identifier|number|no|nr|index|row|serial|account|mpan|nmi|ean)(?! \d)"
    "|zählernummer",
    "calendar": "^(hours?|hr|he|stunde)( (ending|beginning|of day))?$|opr hr|^year$|^month$|^(week)?day$"
    "|interval( length| minutes)?$|^(settlement )?period$",
    "duration": "duration|dauer",
    "money": r"prices?|\w*preis|costs?|kosten|tariff?|(?<!flow )rate|dollars|cents?|lmp|standing charge"
    "|per [km]wh|prix|precio|prezzo|prijs|pris|eur|usd|gbp|chf|dkk|nok|sek|pln|czk|aud",
    "register": "register|zählerstand|zaehlerstand|cumulative|meter reading|odometer",
    "other": "count|number of|quantity|qty|anzahl|exported|export|returned|feed ?in|einspeisung|generation"
    r"|erzeugung|production(?! line)|injection|teruglevering|pv|solar( [km]?wh?)?$|reactive|k?varh?"
    "|temperature|(?<!high )(?<!low )temp|voltage|co2|quality|status|flag",
    "place": "house|home|household|flat|apartment|unit|building|room|floor|meter|customer|site|device|name",
    "metered": "usage|consumption|verbrauch|bezug|import|active energy|^energy|^[km]?wh$",
    "energy": r"[km]wh\w*|wh|energy|energie",
    "volume": "volumen?|menge|quantity|demand|load",
    "unit": "units?|uom|einheit|type",
    "zone": "time ?zone|tz|zeitzone",
}
_PATTERNS = {kind: re.compile(rf"\b(?:{words})\b") for kind, words in _WORDS.items()}
_SYMBOLS = str.maketrans({"/": " per ", "°": " temperature "} | dict.fromkeys("€£$¥₹", " price "))


def suggests(heading: str, *kinds: str) -> bool:
    """Whether a heading has a word of one of these kinds, also as in HourEnding or pnode_id."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=Wh)(?=[A-Z])", " ", heading).lower()
    # A lone symbol may be part of a name, but in brackets it is a unit.
    spaced = re.sub(r"[(\[].*|/", lambda unit: unit[0].translate(_SYMBOLS), spaced)
    words = " ".join(re.findall(r"[^\W_]+", spaced))
    return any(_PATTERNS[kind].search(words) for kind in kinds)


def unit_in(heading: str) -> str | None:
    """A unit of energy or power, unless it follows a number, as in the name Heater 2 kW."""
    found = re.search(r"(?<![^\W_])(?<!\d )([km]wh|(wh|[km]w|(?<=[(\[])w)(?![a-z]))", heading.lower())
    return found[0].replace("w", "W").replace("m", "M") if found else None
