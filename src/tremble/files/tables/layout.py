"""Finding the times, headings and rows of a sheet, whichever way it is turned."""

import difflib
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tremble.arrays import Floats, Ints
from tremble.errors import TrembleError, unknown_name
from tremble.files.tables.cells import DAY, Cells, has_date, place, refuse, refuse_formulas
from tremble.files.tables.headings import suggests
from tremble.files.tables.settings import Label, Question, Settings, labels_in
from tremble.files.tables.sheets import Sheet, plain, rewrite

WINDOW = ("earliest", "latest")
COMMA_ADVICE = "If a comma is the decimal mark, put semicolons between cells."
#: The columns of times in a schedule that Tremble wrote.
_EXPORTED = ("was", "starts")
#: The range, unit, origin and zone of a spreadsheet's serial dates, and of Unix time.
_COUNTS_OF_TIME = [
    (3e4, 8e4, "D", "1899-12-30", ""),
    (1e9, 4e9, "s", "unix", "Z"),
    (1e12, 4e12, "ms", "unix", "Z"),
]


@dataclass
class Table:
    """Loads or prices, turned so that time runs down."""

    role: str
    sheet: Sheet
    settings: Settings
    #: (row, column)
    cells: Cells
    #: Each column's name, and all that stands over it, such as its unit.
    names: list[str]
    headings: list[str]
    #: The text of each row above the headings.
    titles: list[str] = field(default_factory=list)
    #: Whether time ran across the sheet. If so, the first column has the times, and the rest were rows.
    across: bool = False
    #: For each of those rows, the cell with its earliest or latest start, or with its date.
    extras: dict[str, Cells] = field(default_factory=dict)
    #: What was chosen or passed over, for the notes.
    remarks: list[str] = field(default_factory=list)
    #: Whether there are prices, whose day may differ from that of the loads.
    priced: bool = False

    def __post_init__(self) -> None:
        self.labels = _labels(self.names, self.cells[0])

    def own(self, key: str) -> Any:
        """This table's setting, such as ``prices_time`` for ``time``."""
        return getattr(self.settings, f"{self.role}_{key}")

    def ask(self, problem: str, key: str, values: Sequence[Any]) -> Question:
        return Question(problem, **{f"{self.role}_{key}": values})

    def amounts(self) -> list[int]:
        """The columns of numbers, or of mistyped numbers, without any that number the rows."""
        if self.across:
            return list(range(1, len(self.names)))
        found = [k for k, column in enumerate(self.cells.T) if _has_amounts(column)]
        when = self.cells["stamp"].sum(axis=0).argmax()
        counting = [k for k in found if k < when and _counts(self.cells["."][:, k])]
        counting = [k for k in counting if not suggests(self.headings[k], "money", "energy", "metered")]
        return [k for k in found if k not in counting] or found

    def naming_columns(self) -> list[int]:
        """The columns of text, and then those of identifiers."""
        texts = np.flatnonzero(~(self.cells["number"] | self.cells["stamp"]).any(axis=0)).tolist()
        return [*texts, *(k for k, text in enumerate(self.headings) if suggests(text, "identifier", "place"))]


def _labels(names: list[str], first: Cells) -> list[str]:
    """What settings call the columns: their names, or failing that their first cells."""
    counts = Counter(names)
    return [
        name if name and counts[name] == 1 else f"{name} {place(cell)}".strip()
        for name, cell in zip(names, first, strict=True)
    ]


def find(wanted: Sequence[Label] | Label, labels: Sequence[str]) -> list[int]:
    """Where one label, or each of a list, is."""
    places = {label: k for k, label in enumerate(labels)}
    texts = [str(plain(each)) for each in labels_in(wanted)]
    if unknown := [text for text in texts if text not in places]:
        raise unknown_name("heading", unknown[0], labels)
    return [places[text] for text in dict.fromkeys(texts)]


def listing(labels: Sequence[str]) -> str:
    more = f" and {len(labels) - 5:,} more" if len(labels) > 5 else ""
    return ", ".join(map(repr, labels[:5])) + more


def _has_amounts(column: Cells) -> bool:
    texts = set(column["value"][~column["stamp"] & ~column["number"]])
    mistyped = len(texts) > 1 and all(re.match(r"\W*\d[\d.,]* ?\D*$", str(text)) for text in texts)
    return bool(column["number"].any() or mistyped) and column["stamp"].mean() < 0.5


def _counts(values: Floats) -> bool:
    return set(np.diff(values).tolist()) in ({-1}, {0}, {1}) and values[0] % 1 == 0


def times_of_day(cells: Cells) -> set[float]:
    return set(np.nan_to_num(cells["minute"][cells["stamp"]]).tolist())


def has_times(sheet: Sheet) -> bool:
    """Whether times of day stand beside or over numbers, other than as labels or payoffs of a matrix."""
    values = sheet.cells["value"]
    top, side = set(map(str, values[:1, 1:].flat)), set(map(str, values[1:, :1].flat))
    if len(values) == len(values.T) and (top == side or sheet.cells["number"].all()):
        return False
    cells = with_times(sheet.cells)
    timed, amounts = np.isfinite(cells["minute"]), cells["number"]
    down, across = timed[amounts.any(axis=1)].sum(), timed[:, amounts.any(axis=0)].sum(axis=1).max(initial=0)
    return bool(max(down, across) > 1)


def with_times(cells: Cells) -> Cells:
    """A sheet that has no times may give them as numbers: hours, serial dates, Unix time or 202403310900."""
    if len(times_of_day(cells)) > 3 or any(len(times_of_day(line)) > 1 for line in (*cells, *cells.T)):
        return cells
    cells = cells.copy()
    for lines in (cells.T, cells[:20]):
        for line in lines:
            stamps = line[line["number"]]
            is_headed = any(
                suggests(str(text), "start", "end") for text in line["value"][~line["number"]][:5]
            )
            if texts := _as_times(np.fmin(stamps["."], stamps[","]), is_headed):
                rewrite(stamps, texts)
                line[line["number"]] = stamps
                # Only a start has a second column of times beside it.
                if not is_headed:
                    return cells
        if cells["stamp"].sum() > len(cells):
            break
    return cells


def _as_times(values: Floats, is_headed: bool) -> list[str]:
    import pandas as pd

    distinct = np.unique(values)
    if len(distinct) < (2 if is_headed else 4) or not np.isfinite(distinct).all():
        return []
    if set(range(1, 24)) <= set(distinct) <= set(range(26)) and np.median(np.diff(values)) in (-1, 0, 1):
        return [f"{hour:02.0f}:00" for hour in values]
    if 19e10 < distinct[0] < distinct[-1] < 22e10:
        return [re.sub(r"(....)(..)(..)(..)", r"\1-\2-\3 \4:", f"{value:.0f}", count=1) for value in values]
    for low, high, unit, origin, zone in _COUNTS_OF_TIME:
        if low < distinct[0] < distinct[-1] < high:
            times = pd.to_datetime(values, unit=unit, origin=origin).round("min")
            step = times.unique().sort_values().diff().median().total_seconds() / 60
            if (times != times.normalize()).any() and (is_headed or (step <= 360 and DAY % step == 0)):
                return list(times.strftime(f"%Y-%m-%dT%H:%M{zone}"))
    return []


def lay_out(role: str, sheet: Sheet, settings: Settings) -> Table:
    cells = with_times(sheet.cells)
    # Times across a sheet stand over numbers, unlike a period's start and end.
    over_numbers = cells["number"].sum(axis=0) >= np.maximum(cells["stamp"].sum(axis=0), 1)
    across = [times_of_day(row[over_numbers]) for row in cells[:200]]
    top = max(range(len(across)), key=lambda k: len(across[k]), default=0)
    down = [len(times_of_day(column)) for column in cells.T]
    if across and (len(across[top]) > 2 or (len(across[top]) == 2 and max(down) < 3)):
        return _across(role, sheet._replace(cells=cells), settings, top)
    when = int(np.lexsort([cells["stamp"].sum(axis=0), down])[-1])
    stamped, numbered = cells["stamp"][:, when], cells["number"].any(axis=1)
    if np.isnan(cells["minute"][:, when]).all() or not (stamped & numbered).any():
        refuse_formulas(cells)
        rest = cells[stamped][~cells["stamp"][stamped]] if max(down) > 1 else cells[:0, 0]
        refuse(
            rest[[bool(re.search(r"\d", str(text))) for text in rest["value"]]], "expected a plain number."
        )
        raise TrembleError(
            f"Found no times of day with {role} beside or under them. Write times such as 09:00 or "
            "2024-03-31T09:00 down one column, or along one row. Reshape any other layout with pandas."
        )
    return _down(role, sheet._replace(cells=cells), settings, when)


def _down(role: str, sheet: Sheet, settings: Settings, when: int) -> Table:
    cells = sheet.cells
    stamped, numbered = cells["stamp"][:, when], cells["number"].any(axis=1)
    adjoins = np.diff(cells["row"][:, 0], prepend=-2) == 1
    # A time with no number is a gap in the data if it is next to other times, and otherwise a note.
    paired = adjoins & stamped & np.roll(stamped, 1)
    kept = stamped & (numbered | paired | np.roll(paired, -1))
    first = int(kept.argmax())
    # A mistyped time is kept, to be refused if its day is wanted.
    for k in first + np.flatnonzero((numbered & ~stamped)[first:]):
        kept[k] = bool(adjoins[k] and re.match(r"\W*\d", str(cells["value"][k, when])))
    body = cells[kept]
    loaded = body["number"].any(axis=0)
    # Headings stand right over the numbers, or over their units. A title does not span them.
    top = max(first - 1, 0)
    spans = ((cells["value"][:first] != "") & ~cells["number"][:first])[:, loaded].all(axis=1)
    while top and adjoins[top] and spans[top - 1] and (cells["value"][top - 1, 1:] != "").any():
        top -= 1
    header = cells[top:first]
    refuse_formulas(header)
    headings = [_joined(column) for column in header.T]
    names = headings
    if first and len(set(header["value"][0, loaded])) == loaded.sum():
        names = [str(header["value"][0, k]) if loaded[k] else text for k, text in enumerate(headings)]
    body = _rows(body, names, getattr(settings, f"{role}_rows"))
    return Table(role, sheet, settings, body, names, headings, list(map(_joined, cells[:top])))


def _joined(cells: Cells) -> str:
    return " ".join(dict.fromkeys(str(value) for value in cells["value"] if value != ""))


def _rows(body: Cells, headings: list[str], wanted: dict[str, Any] | None) -> Cells:
    labels = _labels(headings, body[0])
    for heading, value in (wanted or {}).items():
        texts = body["value"][:, find(heading, labels)[0]].astype(str)
        if not (matches := texts == str(plain(value))).any():
            raise unknown_name(heading, value, texts.tolist())
        body = body[matches]
    return body


def _across(role: str, sheet: Sheet, settings: Settings, top: int) -> Table:
    cells, header = sheet.cells, sheet.cells[top]
    timed = np.flatnonzero(header["stamp"])
    dated = has_date(header[timed])
    # A date in the corner is a title.
    timed = timed[1:] if dated[0] and not dated[1] else timed
    body = cells[top + 1 :]
    filled = (cells["value"][top:] != "").any(axis=0)
    others = np.setdiff1d(np.flatnonzero(filled), timed)
    refuse(header[others[(others > timed[0]) & (others < timed[-1])]], "expected a time such as 09:30.")
    # Rows with no loads are notes, and a page break repeats the header.
    kept = (body["value"][:, timed] != "").any(axis=1) & ~body["stamp"][:, timed].all(axis=1)
    body = body[kept]
    units = len(body) and len(set(body["value"][0, timed])) == 1 and not body["number"][0, timed].any()
    if units and (timed[0] == 0 or re.fullmatch(r"(?i)(units?:?)?", str(body["value"][0, 0]))):
        body = body[1:]
    if not len(body):
        raise TrembleError(f"There are no {role} under the times.")
    # A header may take two rows, so a heading may be above or below the times.
    near = cells[max(top - 1, 0) : top + 1 + (cells["row"][top + 1, 0] < body["row"][0, 0])]
    headings = [str(cell["value"]) or _joined(near[:, k]) for k, cell in enumerate(header)]
    body = _rows(body, headings, getattr(settings, f"{role}_rows"))
    passed = [headings[k] for k in others if headings[k] in settings.skipped()]
    beside = {k: (headings[k], _joined(near[:, k])) for k in others if headings[k] not in passed}
    named, extras = _columns_beside(body, beside, timed, settings)
    refuse_formulas(body[:, named])
    names = [" ".join(filter(None, map(str, row))) for row in body["value"][:, named]]
    # The corner may name the zone of the times, but its other words are about the names.
    zone = re.search(r"\b(UTC|GMT)\b", " ".join(headings[: timed[0]]))
    names.insert(0, zone[0] if zone else "time")
    rows = np.append(top, np.searchsorted(cells["row"][:, 0], body["row"][:, 0]))
    turned = cells[np.ix_(rows, timed)].T
    remarks = [f"passing over {listing(passed)}"] if passed else []
    titles = list(map(_joined, cells[:top]))
    return Table(role, sheet, settings, turned, names, names, titles, True, extras, remarks)


def _columns_beside(
    body: Cells, headings: dict[int, tuple[str, str]], timed: Ints, settings: Settings
) -> tuple[list[int], dict[str, Cells]]:
    """The columns that name the rows, and those of windows and dates. Each has a heading and text near it."""
    named, extras, unclear = [], {}, []
    for k, (heading, near) in headings.items():
        column = body[:, k]
        has_times = (column["stamp"] & ~has_date(column)).any()
        has_numbers = column["number"].any() and column["number"][column["value"] != ""].all()
        is_like_window = difflib.get_close_matches(heading.lower(), WINDOW, cutoff=0.8)
        if ends := [end for end in WINDOW if end in (near if has_times else heading[:8]).lower()]:
            extras[ends[0]] = column
        elif not heading and (has_times or (k > timed[-1] and column["number"].any())):
            refuse(
                column[column["stamp"]], "this column of times has no heading. Head it earliest or latest."
            )
            refuse(column[column["number"]], f"this number has no heading. {COMMA_ADVICE}")
        elif is_like_window or (has_times and heading not in _EXPORTED):
            unclear.append(heading)
        elif has_numbers and suggests(heading, "total", "summary", "energy"):
            continue
        elif has_numbers and heading and not _identifies(heading, k == min(headings) < timed[0]):
            unclear.append(heading)
        elif k < timed[0] or not has_numbers:
            named.append(k)
            if has_date(column).all():
                extras["date"] = column
    if unclear:
        raise Question(
            f"The columns {listing(unclear)} may not be names. If they limit the start, head them earliest "
            "or latest. If they count appliances, give each its own row. Or pass over them.",
            skip=[settings.skipped() + unclear],
        )
    return [k for k in named if k < timed[0]] or named, extras


def _identifies(heading: str, is_first: bool) -> bool:
    if suggests(heading, "calendar", "duration", "money", "other", "start", "end"):
        return False
    return "number of" not in heading.lower() and (is_first or suggests(heading, "identifier", "place"))
