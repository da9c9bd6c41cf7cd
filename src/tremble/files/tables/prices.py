"""Which of a table's numbers are the prices."""

import numpy as np

from tremble.files.tables.cells import numbers
from tremble.files.tables.days import Day, one_day, rows_of_day
from tremble.files.tables.headings import suggests
from tremble.files.tables.layout import COMMA_ADVICE, Table, find
from tremble.files.tables.settings import Question, listing
from tremble.games.congestion.demand_response import Prices


def read_prices(table: Table) -> tuple[Prices, Day]:
    said = table.settings.price_column
    columns = _likely_prices(table) if said is None else find(said, table.labels)
    columns, day = rows_of_day(table, columns, one_day(table, columns))
    if len(columns) != 1:
        labels = [table.labels[k] for k in columns]
        advice = "" if all(table.headings[k] for k in columns) else f" {COMMA_ADVICE}"
        problem = f"Expected one column of prices, but found {listing(labels) or 'none'}.{advice}"
        raise Question(problem, price_column=labels)
    column = table.cells[:, columns[0]]
    values = numbers(column[day.rows], table.settings.decimal, table.sheet.delimiter, column)
    table.remarks.insert(0, f"{table.labels[columns[0]]!r}, from {values.min():g} to {values.max():g}")
    return Prices(day.minutes, values), day


def _likely_prices(table: Table) -> list[int]:
    """The columns of numbers, less those whose heading and numbers both say that they are something else."""
    headings, skipped = table.headings, table.settings.skipped()
    amounts = [k for k in table.amounts() if table.labels[k] not in skipped]
    money = [k for k, heading in enumerate(headings) if suggests(heading, "money")]
    columns = [k for k in amounts if table.cells["number"][:, k].any()] or amounts
    are_whole = ~(np.fmin(table.cells["."], table.cells[","]) % 1 > 0).any(axis=0)
    others = [k for k in columns if suggests(headings[k], "identifier", "calendar", "duration")]
    columns = [k for k in columns if k not in others or k in money or not are_whole[k]] or columns
    # Prices written as $10 are to be refused, and not replaced by the volumes beside them.
    if money and all(k not in money and suggests(headings[k], "volume", "metered") for k in columns):
        return money
    return columns
