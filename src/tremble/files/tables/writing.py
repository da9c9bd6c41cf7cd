"""Writing rows as a CSV file or a workbook."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

from tremble.disk import FilePath, replacing
from tremble.errors import TrembleError


def write_sheet(path: FilePath, rows: Sequence[Sequence[str | float]]) -> None:
    """Write .csv or .xlsx. Text stays text: none of it can become a formula."""
    suffix = Path(path).suffix.lower()
    if suffix not in (".csv", ".xlsx"):
        raise TrembleError(f"Cannot write {path}: its name must end in .csv or .xlsx.")
    with replacing(path) as partial:
        if suffix == ".csv":
            # The byte-order mark tells Excel that this is UTF-8.
            with partial.open("w", encoding="utf-8-sig", newline="") as file:
                csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows([map(_inert, row) for row in rows])
            return
        import openpyxl
        from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

        book = openpyxl.Workbook()
        for number, row in enumerate(rows, 1):
            for column, value in enumerate(row, 1):
                cell = book.worksheets[0].cell(
                    number, column, ILLEGAL_CHARACTERS_RE.sub(" ", value) if isinstance(value, str) else value
                )
                cell.data_type = "s" if isinstance(value, str) else "n"
        book.save(partial)


def _inert(value: str | float) -> str | float:
    if not isinstance(value, str):
        return value
    # A spreadsheet set to another delimiter would start a new cell after a semicolon or a tab.
    return re.sub(r"(^|[;\t\r\n])(?=\s*[-=+@])", r"\1'", value)
