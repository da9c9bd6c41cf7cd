"""Charging sessions: a row for each, with its start, its end and its energy."""

import itertools
import math

import numpy as np

from tremble.arrays import Floats
from tremble.errors import TrembleError
from tremble.files.tables.cells import DAY, numbers, refuse
from tremble.files.tables.days import MINUTE, Day, day_of, minutes_of, spacing
from tremble.files.tables.headings import suggests
from tremble.files.tables.layout import Table, find
from tremble.files.tables.loads import unit_of
from tremble.files.tables.settings import Question
from tremble.files.tables.times import Times
from tremble.games.congestion.demand_response import Appliances
from tremble.limits import require_memory


def session_columns(table: Table) -> list[int]:
    """The columns of the start and the end, if the rows are sessions rather than a meter's periods."""
    if table.settings.sessions is not None:
        if len(columns := find(table.settings.sessions, table.labels)) != 2:
            raise TrembleError("sessions must name two columns: the start and the end.")
        return columns
    if table.across or table.settings.loads_time is not None:
        return []
    timed = np.flatnonzero(np.isfinite(table.cells["minute"]).mean(axis=0) >= 0.5).tolist()
    starts, ends = ([k for k in timed if suggests(table.headings[k], end)] for end in ("start", "end"))
    pairs = [[start, end] for start, end in itertools.product(starts, ends) if start != end]
    for start, end in pairs:
        begins, finishes = Times(table, start).written, Times(table, end).written
        # Most of a meter's periods last from one start to the next, or a minute less.
        shortfall = (spacing(begins) - ((finishes - begins) / MINUTE).round()) % DAY
        if begins.nunique() > 1 and (shortfall <= 1).mean() > 0.8:
            return []
    if len(pairs) > 1:
        labels = [[table.labels[k] for k in pair] for pair in pairs]
        raise Question("Several columns could be the start and the end of a session.", sessions=labels)
    return pairs[0] if pairs else []


def read_sessions(table: Table, columns: list[int]) -> tuple[Appliances, Day]:
    """Each session that starts on the wanted day is an appliance, with its energy spread evenly."""
    if not table.cells["stamp"][:, columns].any(axis=0).all():
        raise TrembleError("sessions must name two columns of times: the start and the end.")
    start, end = (Times(table, k) for k in columns)
    start.require_zone()
    begins = start.local(start.written)
    begins = start.of_wanted_day(begins, begins.dt.date.nunique() == 1)
    rows = begins.index.to_numpy()
    refuse(end.cells[rows[~end.cells["stamp"][rows]]], "expected a time such as 2024-03-31T09:00.")
    lengths = ((end.local(end.written)[rows] - begins) / MINUTE).to_numpy()
    # An end with no date of its own may be on the next day.
    lengths = np.where(end.cells["dated"][rows] | (lengths >= 0), lengths, lengths % DAY)
    if (abs(lengths) > 20 * DAY).any():
        end.require_order()
    refuse(end.cells[rows[lengths < 0]], "a session cannot end before it starts.")

    column = _energy_column(table)
    cells, sheet = table.cells[:, column], table.sheet.cells
    # Elsewhere a row with no time is a note, but here no gap would show that it was passed over.
    untimed = (
        sheet["number"][:, column] & ~sheet["stamp"][:, columns[0]] & (sheet["value"][:, columns[1]] != "")
    )
    refuse(sheet[untimed, columns[0]], "expected a time such as 2024-03-31T09:00.")
    totals = numbers(cells[rows], table.settings.decimal, table.sheet.delimiter, cells)
    refuse(cells[rows[totals < 0]], "a load cannot be negative.")
    period = math.gcd(15, table.settings.shift())
    energy = totals[:, None] * _shares(minutes_of(begins).to_numpy(), lengths, period)

    texts = (table.cells["value"][rows, k].astype(str).tolist() for k in table.naming_columns())
    unique = (each for each in texts if len(set(each) - {""}) == len(rows))
    names = next(unique, [f"session {k + 1}" for k in range(len(rows))])
    total = f"with a total energy of {energy.sum():,.10g} {unit_of(table, [column])}"
    table.remarks.insert(0, f"{len(rows):,} sessions of {table.labels[column]!r}, {total}")
    minutes = list(range(0, DAY, period))
    how = f"each session spread evenly from {start.label!r} to {end.label!r}"
    return Appliances(names, minutes, energy), day_of(start, begins, minutes, period, how)


def _energy_column(table: Table) -> int:
    amounts = [
        k for k in table.amounts() if not suggests(table.headings[k], "money", "register", "start", "end")
    ]
    found = [k for k in amounts if suggests(table.headings[k], "energy", "metered")]
    if table.settings.load_columns is not None:
        found = find(table.settings.load_columns, table.labels)
    if len(found) != 1:
        choices = [[table.labels[k]] for k in found or amounts]
        raise Question("One column must hold the energy of each session.", load_columns=choices)
    return found[0]


def _shares(starts: Floats, lengths: Floats, period: int) -> Floats:
    """(session, period) The share of each session that falls in each period of a day that repeats."""
    require_memory(
        40.0 * len(starts) * DAY / period, "These sessions", "Use a multiple of 15 as shift_minutes."
    )
    edges = np.arange(0, DAY + 1, period)

    def minutes_before_edges(until: Floats) -> Floats:
        return np.array(until[:, None] // DAY * edges + np.minimum(until[:, None] % DAY, edges))

    # A session of no length falls in one period.
    spent = np.diff(minutes_before_edges(starts + np.maximum(lengths, 1e-3)) - minutes_before_edges(starts))
    return np.array(spent.round(6) / spent.round(6).sum(axis=1, keepdims=True))
