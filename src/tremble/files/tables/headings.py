"""What the words of a heading suggest. A doubt leads to a question or a note, never to silence."""

import re

_WORDS = {
    "start": "start|started|starting|begin|beginning|beginn|from|von|created|connect|connection|arrival"
    "|plug ?in|(interval)?starttime",
    "end": "end|ended|ending|ende|to|bis|until|he|stop|stopped|disconnect|departure|done|plug ?out|unplug"
    "|(interval)?endtime|settlement ?date",
    "total": "totals?|subtotals?|sum|summe|gesamt",
    "summary": "averages?|avg|mean|median|mittelwert|durchschnitt|minimum|maximum|peak$|^max$|^min$",
    # A word such as "no" is part of a name if the number follows it.
    "identifier": r"(id|ptid|identifier|number|no|nr|index|row|serial|account|mpan|nmi|ean)(?! \d)"
    "|zählernummer",
    "calendar": "^(hours?|hr|he|stunde)( (ending|beginning|of day))?$|opr hr|^year$|^month$|^(week)?day$"
    "|interval( length| minutes)?$|^(settlement )?period$|duration",
    "money": r"prices?|\w*preis|costs?|kosten|tariff?|rate|eur|usd|gbp|dollars|cents?|lmp|standing charge"
    "|per [km]wh|prix|precio|prezzo|prijs|pris",
    "register": "register|zählerstand|zaehlerstand|cumulative|meter reading|odometer",
    "other": "count|quantity|qty|anzahl|exported|export|returned|feed ?in|einspeisung|generation"
    "|production(?! line)|reactive|temperature|temp|voltage|co2|quality|status|flag",
    "place": "house|home|household|flat|apartment|unit|building|room|floor|meter|customer|site|device|name",
    "metered": "usage|consumption|verbrauch|bezug|import|active energy|^energy",
    "energy": r"[km]wh\w*|wh|energy|energie",
}
_PATTERNS = {kind: re.compile(rf"\b(?:{words})\b") for kind, words in _WORDS.items()}


def suggests(heading: str, *kinds: str) -> bool:
    """Whether a heading has a word of one of these kinds, also as in HourEnding or pnode_id."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=Wh)(?=[A-Z])", " ", heading).lower().replace("/", " per ")
    words = " ".join(re.findall(r"[^\W_]+", spaced))
    return any(_PATTERNS[kind].search(words) for kind in kinds)
