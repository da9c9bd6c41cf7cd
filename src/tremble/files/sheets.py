"""Tables in CSV files and workbooks: finding their cells, and writing rows."""

import csv
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tremble.disk import FilePath, read_text, replacing
from tremble.errors import TooLargeError, TrembleError, unknown_name
from tremble.files.cells import Cell, Formula, Rows, is_number

_MOST_CELLS = 5_000_000
_MOST_TEXT_BYTES = 2**26
_MOST_UNPACKED_BYTES = 2**28
#: The layout of a table is judged from this many rows.
HEAD = 200


class Sheet(NamedTuple):
    #: Of equal length, and none of them empty.
    rows: Rows
    delimiter: str = ""


def read_sheet(path: FilePath, score: Callable[[Rows], int], name: str | None, key: str) -> Sheet:
    """The worksheet, or the way of splitting the lines, in whose first rows ``score`` finds a table.

    ``name`` chooses the worksheet, and ``key`` is what the user calls that setting.
    """
    suffix = Path(path).suffix.lower()
    if suffix in (".xls", ".xlsb", ".xlsm", ".ods", ".numbers"):
        raise TrembleError("This kind of workbook cannot be read. Save it as .xlsx or .csv.")
    if suffix != ".xlsx":
        if name is not None:
            raise TrembleError(f"{key} chooses a sheet, but this is not a workbook.")
        return _split(read_text(path, _MOST_TEXT_BYTES), score)
    sheets = _worksheets(path, name)
    useful = [title for title, rows in sheets.items() if score(rows[:HEAD])]
    if len(useful) > 1:
        raise TrembleError(
            f"The sheets {', '.join(map(repr, useful))} could each be the table. Choose one, as "
            f"{key}={useful[0]!r}."
        )
    return Sheet(sheets[useful[0]] if useful else max(sheets.values(), key=len, default=[]))


def _split(text: str, score: Callable[[Rows], int]) -> Sheet:
    def lines(mark: str) -> Iterator[list[str]]:
        return csv.reader(io.StringIO(text), delimiter=mark, skipinitialspace=True)

    def fit(mark: str) -> int:
        return score(_tidied(itertools.islice(filter(None, lines(mark)), HEAD)))

    try:
        delimiter = max([mark for mark in ",;\t|" if mark in text], key=fit, default=",")
        return Sheet(_tidied(lines(delimiter)), delimiter)
    except csv.Error as error:
        raise TrembleError(f"This is not a CSV table: {error}.") from None


def _require_cells(count: int) -> None:
    if count > _MOST_CELLS:
        raise TooLargeError(f"A table may have at most {_MOST_CELLS:,} cells. Leave out what is not needed.")


def _tidied(lines: Iterable[Sequence[Any]]) -> Rows:
    rows, width, seen = [], 0, 0
    for number, line in enumerate(lines):
        # Formatting can make a spreadsheet save far more empty cells than full ones.
        seen += len(line)
        _require_cells(max(number, len(line), seen // 10))
        if line.count(None) == len(line) or line.count("") == len(line):
            continue
        values = [" ".join(v.split()) if type(v) is str else "" if v is None else v for v in line]
        while values and values[-1] == "":
            values.pop()
        if values:
            rows.append((number, values))
            width = max(width, len(values))
            _require_cells(len(rows) * width)
    return [
        [Cell(value, number, column) for column, value in enumerate(values + [""] * (width - len(values)))]
        for number, values in rows
    ]


def _worksheets(path: FilePath, name: str | None) -> dict[str, Rows]:
    """The sheet of this name, or else all that are visible."""
    import openpyxl

    try:
        with open(path, "rb") as file, zipfile.ZipFile(file) as archive, warnings.catch_warnings():
            _require_small(archive)
            # Warnings are about styles and extensions, which hold no values.
            warnings.simplefilter("ignore")
            saved, written = (
                openpyxl.load_workbook(file, read_only=True, data_only=data_only)
                for data_only in (True, False)
            )
            if name is not None and name not in saved.sheetnames:
                raise unknown_name("sheet", name, saved.sheetnames)
            titles = [name] if name else [sheet.title for sheet in saved if sheet.sheet_state == "visible"]
            return {title: _rows(archive, saved[title], written[title]) for title in titles}
    except (TrembleError, OSError, MemoryError):
        raise
    except Exception as error:
        raise TrembleError(f"This is not a whole .xlsx workbook ({type(error).__name__}: {error}).") from None


def _require_small(archive: zipfile.ZipFile) -> None:
    """Counting tags takes a second, where parsing as many cells would take a minute."""
    unpacked = sum(item.file_size for item in archive.infolist())
    if unpacked > _MOST_UNPACKED_BYTES:
        raise TooLargeError(
            f"It unpacks to {unpacked >> 20:,} MiB, and a workbook may unpack to at most "
            f"{_MOST_UNPACKED_BYTES >> 20}. Save the table as its own file."
        )
    sheets = (archive.read(name) for name in archive.namelist() if "worksheets/" in name)
    _require_cells(sum(xml.count(b"</c>") for xml in sheets))


def _rows(archive: zipfile.ZipFile, saved: Any, written: Any) -> Rows:
    """A sheet's cells, from openpyxl's views of it with saved values and with formulas."""
    from openpyxl.utils import range_boundaries

    # Some programs record the wrong extent, which would cut the table short.
    saved.reset_dimensions()
    written.reset_dimensions()
    # openpyxl tells of merged cells only if it holds the whole workbook, at many times the memory.
    xml = archive.read(saved._worksheet_path)
    has_formulas = re.search(rb"[<:]f[ >/]", xml)
    rows = _tidied(_formula_values(archive, saved, written) if has_formulas else saved.values)
    by_number = {row[0].row: row for row in rows}
    for span in re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', xml):
        left, top, _, bottom = (int(end or 1) - 1 for end in range_boundaries(span.decode()))
        # A merged label holds for each of its rows. A merged number might instead be shared among them.
        for cell in by_number.get(top, [])[left : left + 1]:
            for number in range(top + 1, min(bottom, rows[-1][0].row) + 1):
                if number in by_number and not is_number(cell):
                    by_number[number][left] = cell._replace(row=number)
    return rows


def _formula_values(archive: zipfile.ZipFile, saved: Any, written: Any) -> Iterator[list[Any]]:
    # A program that cannot calculate saves nothing, or saves 0 and asks the spreadsheet to calculate.
    uncalculated = (None, 0) if b'fullCalcOnLoad="1"' in archive.read("xl/workbook.xml") else (None,)
    for results, sources in zip(saved.rows, written.rows, strict=True):
        yield [
            Formula(getattr(source.value, "text", source.value))
            if source.data_type == "f" and result.data_type != "str" and result.value in uncalculated
            else result.value
            for result, source in zip(results, sources, strict=True)
        ]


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
