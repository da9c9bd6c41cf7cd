"""Which of a table's numbers are loads."""

import re

import numpy as np

from tremble.arrays import Floats
from tremble.errors import TrembleError
from tremble.files.tables.cells import DAY, Cells, numbers, refuse
from tremble.files.tables.days import Day, one_day, rows_of_day
from tremble.files.tables.headings import suggests, unit_in
from tremble.files.tables.layout import COMMA_ADVICE, WINDOW, Table, find, listing
from tremble.files.tables.settings import Question
from tremble.games.congestion.demand_response import Appliances

_NOT_LOADS = ("summary", "calendar", "duration", "money", "register", "other")
_TOTAL = re.compile(r"(?i)(?:(?:grand |sub)?totals?|sum):?")


def read_loads(table: Table) -> tuple[Appliances, Day]:
    settings, totals = table.settings, bool(table.settings.running_totals)
    said = settings.load_columns
    columns = _likely_loads(table) if said is None else find(said, table.labels)
    columns, day = rows_of_day(table, columns, one_day(table, columns, totals))
    if not columns:
        raise TrembleError("No loads are left. Name them in load_columns.")
    cells = table.cells[np.ix_(day.rows, np.array(columns))].T
    energy = numbers(
        cells, settings.decimal, table.sheet.delimiter, None if table.across else table.cells[:, columns]
    )
    if totals:
        energy = np.diff(energy).round(9)
        refuse(cells[:, 1:][energy < 0], "a running total cannot fall.")
    kept = _without_totals(table, columns, energy) if said is None else list(range(len(columns)))
    columns, energy = [columns[k] for k in kept], energy[kept]
    rows, periods = np.nonzero(energy < 0)
    refuse(cells[np.array(kept)[rows], periods], "a load cannot be negative.")
    if settings.running_totals is None and (rising := _rising(table, columns, energy)):
        others = [table.labels[k] for k in columns if table.labels[k] not in rising]
        raise Question(
            f"{listing(rising)} may be a meter's running total, or a row's number. If it is the use in each "
            "period after all, set running_totals to false.",
            _choice(table, others, rising) if others else {"running_totals": True},
        )
    names = [table.names[k] or f"appliance {n + 1}" for n, k in enumerate(columns)]
    windows = [
        _window(table.extras[end][np.array(columns) - 1]) if end in table.extras else None for end in WINDOW
    ]
    how, unit = " as running totals" if totals else "", unit_of(table, columns)
    if unit.endswith("W") and not totals:
        hours = (day.minutes[1] - day.minutes[0]) % DAY / 60 or 1
        energy, how, unit = energy * hours, f" as power in {unit}", f"{unit}h"
    table.remarks.insert(0, f"{listing(names)}{how}, with a total energy of {energy.sum():,.10g} {unit}")
    return Appliances(names, day.minutes, energy, *windows), day


def unit_of(table: Table, columns: list[int]) -> str:
    """The unit in these columns' headings, or else in a column of units."""
    units = set(filter(None, (unit_in(table.headings[k]) for k in columns)))
    if table.across:
        # These are names, where a power may be a rating.
        units = {unit for unit in units if unit.endswith("h")}
    elif not units:
        texts = table.cells["value"][:, [suggests(heading, "unit") for heading in table.headings]]
        units = set(filter(None, (unit_in(str(text)) for text in set(texts.flat))))
    if len(units) > 1:
        raise TrembleError(f"The loads are in {' and '.join(sorted(units))}. Give them all in one unit.")
    return units.pop() if units else "in its own unit"


def _choice(table: Table, loads: list[str], others: list[str]) -> dict[str, list[str]]:
    """Naming several loads would end the checks on them, so the others are skipped instead."""
    return {"load_columns": loads} if len(loads) == 1 else {"skip": table.settings.skipped() + others}


def _likely_loads(table: Table) -> list[int]:
    """The columns of numbers, unless one may be something other than a load."""
    headings, skipped, cells = table.headings, set(table.settings.skipped()), table.cells
    amounts = table.amounts()
    columns = [k for k in amounts if table.labels[k] not in skipped]
    if not table.across and any(headings[k] for k in columns):
        refuse(
            cells[0, [k for k in columns[-1:] if not any(headings[k:])]],
            f"this number has no heading. {COMMA_ADVICE}",
        )
    # An identifier comes as a column. In a row, such a word is part of a name.
    kinds: tuple[str, ...] = _NOT_LOADS if table.across else (*_NOT_LOADS, "identifier")
    kinds = tuple(kind for kind in kinds if kind != "register" or not table.settings.running_totals)
    named = {k for k in columns if suggests(headings[k], *kinds)}
    unsaved = {k for k in columns if _TOTAL.fullmatch(table.names[k]) and np.isnan(cells[","][:, k]).all()}
    columns = [k for k in columns if k not in unsaved or not cells["number"][:, k].all()]
    likely = [k for k in columns if k not in named]
    metered = [k for k in likely if suggests(headings[k], "metered")]
    metered = [k for k in metered if len(likely) == 1 or not suggests(headings[k], "total")]
    if not table.across and len(likely) == len(metered) == 1:
        # A meter's export has one column of use, among others that say what they are.
        columns = likely
    first = cells["."][0]
    serial = (first >= 10_000) & (first % 1 == 0) & (cells["."] == first).all(axis=0)
    # In any language, a column with no unit of energy may be something else if others have one.
    marked = metered or [k for k in likely if (unit_in(headings[k]) or "").endswith("h")]
    unlike = set(likely) - set(marked) if marked and not table.across else set()
    doubts = [
        k for k in columns if k in named or serial[k] or (k in unlike and not suggests(headings[k], "total"))
    ]
    _refuse_doubts(table, columns, doubts, "may be a price, an average, an identifier or another measure")
    if passed := sorted(set(amounts) - set(columns)):
        table.remarks.append(f"passing over {listing([table.labels[k] for k in passed])}")
    return columns


def _refuse_doubts(table: Table, columns: list[int], doubts: list[int], reason: str) -> None:
    if doubts:
        doubted = [table.labels[k] for k in doubts]
        rest = [table.labels[k] for k in sorted(set(columns) - set(doubts))]
        choices = [_choice(table, rest, doubted)] if rest else [{"load_columns": [each]} for each in doubted]
        problem = (
            f"{listing(doubted)} {reason}, and not a load. Whatever load_columns names is read as a load."
        )
        raise Question(problem, *choices)


def _without_totals(table: Table, columns: list[int], energy: Floats) -> list[int]:
    """A total would double the load. One is passed over only if its name and its numbers agree."""
    whole, slack = energy.sum(axis=0), 1e-3 * abs(energy).max()
    adds_up = np.isclose(2 * energy, whole, 1e-3, slack).all(axis=1) & energy.any(axis=1)
    named = np.array([suggests(table.headings[k], "total") for k in columns]) & (len(columns) > 1)
    if (total := np.flatnonzero(named & adds_up)).size:
        table.remarks.append(f"passing over the total {table.labels[columns[total[-1]]]!r}")
        kept = [k for k in range(len(columns)) if k != total[-1]]
        return [kept[k] for k in _without_totals(table, [columns[k] for k in kept], energy[kept])]
    doubts = [columns[k] for k in np.flatnonzero(named)]
    _refuse_doubts(table, columns, doubts, "looks like a total, though not of all the others")
    # Among a few plain profiles, one may be the sum or the mean of the others by chance.
    used = energy.any(axis=1).sum()
    doubts = [
        columns[k] for k in np.flatnonzero(adds_up) if used > 3 or (used > 2 and len(set(energy[k])) > 3)
    ]
    _refuse_doubts(table, columns, doubts, "is the sum of the others, so it may be their total")
    is_mean = np.allclose(energy[-1], whole / len(energy), 1e-3, slack)
    if used > 3 and is_mean and not np.isclose(energy[:-1], energy[-1], 0.05, slack).all(axis=1).any():
        _refuse_doubts(table, columns, columns[-1:], "is the mean of the others, so it may be their average")
    return list(range(len(columns)))


def _rising(table: Table, columns: list[int], energy: Floats) -> list[str]:
    steps = np.diff(energy)
    rises, falls = (steps > 0).sum(axis=1), (steps < 0).sum(axis=1)
    # A load that starts late in the day rises too, but only a few times, and from nothing.
    start, rise = energy[:, 0], steps.clip(0).sum(axis=1)
    most = np.select([start > 100 * rise, start > rise], [0, 2], np.inf if table.across else 5)
    # A register may be reset, or misread, once.
    is_rising = (rises > most) & ((falls == 0) | ((falls == 1) & (rises >= 12)))
    # On a day of no use, a register stands still.
    is_idle = (rises + falls == 0) & (start >= 1000) & (len(columns) == 1 and not table.across)
    return [table.labels[columns[k]] for k in np.flatnonzero(is_rising | is_idle)]


def _window(cells: Cells) -> list[int | None]:
    refuse(cells[~cells["stamp"] & (cells["value"] != "")], "expected a time such as 09:30, or nothing.")
    return [round(np.nan_to_num(cell["minute"])) if cell["stamp"] else None for cell in cells]
