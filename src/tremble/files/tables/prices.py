"""Which of a table's numbers are the prices."""

from tremble.files.tables.cells import numbers
from tremble.files.tables.days import Day, one_day, rows_of_day
from tremble.files.tables.headings import suggests
from tremble.files.tables.layout import COMMA_ADVICE, Table, find, listing
from tremble.files.tables.settings import Question
from tremble.games.demand_response import Prices


def read_prices(table: Table) -> tuple[Prices, Day]:
    if table.settings.price_column is not None:
        columns = find(table.settings.price_column, table.labels)
    else:
        columns = table.amounts()
        columns = [k for k in columns if table.cells["number"][:, k].any()] or columns
        others = {k for k in columns if suggests(table.headings[k], "identifier", "calendar", "duration")}
        columns = [k for k in columns if k not in others or suggests(table.headings[k], "money")] or columns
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
