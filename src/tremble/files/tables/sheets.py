"""The cells of CSV files, workbooks and DataFrames."""

import csv
import datetime
import functools
import io
import itertools
import os
import re
import unicodedata
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tremble.disk import FilePath, read_text, reading
from tremble.errors import TooLargeError, TrembleError, unknown_name
from tremble.files.tables.cells import CELL, DAY, PAIR, Cells, Formula, fill
from tremble.limits import require_memory

_MOST_CELLS = 5_000_000
_MOST_TEXT_BYTES = 2**26
_MOST_UNPACKED_BYTES = 2**28


class Sheet(NamedTuple):
    #: (row, column), without empty rows.
    cells: Cells
    delimiter: str = ""
    #: The zone that a DataFrame's times are in.
    zone: str | None = None


def open_sheets(source: Any, name: str | int | None) -> dict[str, Sheet]:
    """A workbook's sheet of this name, or all that are visible. Any other table is one sheet with no name."""
    if not isinstance(source, str | os.PathLike):
        return {"": _frame(source)}
    with reading(source):
        suffix = Path(source).suffix.lower()
        if suffix in (".xls", ".xlsb", ".xlsm", ".ods", ".numbers"):
            raise TrembleError("This kind of workbook cannot be read. Save it as .xlsx or .csv.")
        if suffix == ".xlsx":
            return _worksheets(source, None if name is None else str(name))
        return {"": _split(read_text(source, _MOST_TEXT_BYTES))}


def _frame(frame: Any) -> Sheet:
    """A DataFrame or Series, laid out as its ``to_csv`` would be."""
    import pandas as pd

    if not isinstance(frame, pd.DataFrame | pd.Series):
        raise TrembleError(f"A table must be a file's name, DataFrame or Series, not {type(frame).__name__}.")
    frame = frame.to_frame(frame.name or "") if frame.ndim == 1 else frame
    _require_cells(frame.size)
    index, kinds = frame.index.to_frame(), {dtype.kind for dtype in frame.dtypes}
    # Beside names or times, an unnamed index of integers only numbers the rows.
    if frame.index.name is None and frame.index.dtype.kind == "i" and kinds - set("iuf"):
        index[0] = ""
    zones = [
        str(dtype.tz) for dtype in (*index.dtypes, *frame.dtypes) if "/" in str(getattr(dtype, "tz", ""))
    ]
    header = [[*frame.index.names, *level] for level in frame.columns.to_frame().to_numpy(object).T]
    body = np.hstack([index.to_numpy(object), frame.to_numpy(object)])
    body[pd.isna(body)] = ""
    return Sheet(_cells([*header, *body.tolist()]), zone=zones[0] if zones else None)


def _split(text: str) -> Sheet:
    def lines(mark: str) -> Iterator[list[str]]:
        # People type (3, 0) without the quotes that would keep it in one cell.
        quoted = (
            re.sub(r"(^|,) *(\([-\d. ]+,[-\d. ]+\))", r'\1"\2"', text, flags=re.M) if mark == "," else text
        )
        return csv.reader(io.StringIO(quoted), delimiter=mark, skipinitialspace=True)

    def fit(mark: str) -> tuple[int, int]:
        head = _cells(itertools.islice(filter(None, lines(mark)), 100))
        pairs = sum(bool(PAIR.fullmatch(value)) for value in head["value"][~head["number"]])
        return max(pairs, (head["number"] | head["stamp"]).sum()), (head["value"][:, -1] != "").sum()

    try:
        marks = [mark for mark in "\t;|," if mark in text] or [","]
        delimiter = max(marks, key=fit) if len(marks) > 1 else marks[0]
        return Sheet(_cells(lines(delimiter)), delimiter)
    except csv.Error as error:
        raise TrembleError(f"This is not a CSV table: {error}.") from None


def _require_cells(count: int) -> None:
    if count > _MOST_CELLS:
        raise TooLargeError(f"A table may have at most {_MOST_CELLS:,} cells. Leave out what is not needed.")


def _cells(lines: Iterable[Sequence[Any]]) -> Cells:
    rows, width, seen = {}, 1, 0
    for number, line in enumerate(lines):
        # Formatting can make a spreadsheet save far more empty cells than full ones.
        seen += len(line)
        _require_cells(max(number, len(line), seen // 10))
        values = [] if line.count(None) == len(line) else list(map(plain, line))
        while values and values[-1] == "":
            values.pop()
        if values:
            rows[number] = values
            width = max(width, len(values))
            _require_cells(len(rows) * width)
    require_memory(5.0 * CELL.itemsize * len(rows) * width, "This table", "Leave out what is not needed.")
    cells = np.zeros((len(rows), width), CELL)
    cells["row"], cells["column"] = np.array(list(rows))[:, None], np.arange(width)
    fill(cells, itertools.chain.from_iterable(row + [""] * (width - len(row)) for row in rows.values()))
    return cells


@functools.lru_cache(2**16)
def _tidied(text: str) -> str:
    return " ".join(unicodedata.normalize("NFC", text).split())


def plain(value: Any) -> str | float:
    """A number, or else text with its spaces tidied."""
    if type(value) is str:
        return _tidied(value)
    if type(value) in (float, int, Formula):
        return value  # type: ignore[no-any-return]
    if isinstance(value, tuple | list):
        return f"({', '.join(map(str, value))})"
    if isinstance(value, datetime.datetime) and value.year <= 1904:
        # A workbook keeps a time from 24:00 on as a date just after its epoch.
        value -= datetime.datetime(1904, 1, 1) if value.year == 1904 else datetime.datetime(1899, 12, 31)
    if isinstance(value, datetime.timedelta):
        minute = round(value.total_seconds() / 60)
        return "24:00" if minute == DAY else f"{minute // 60 % 24:02}:{minute % 60:02}"
    if isinstance(value, datetime.datetime):
        # Times filled down a column by adding 1/24 fall just short of the minute.
        if value.microsecond > 500_000 and value.year < 9999:
            value += datetime.timedelta(seconds=1)
        return str(value.replace(microsecond=0)).removesuffix(" 00:00:00")
    return "" if value is None else plain(str(value))


def _worksheets(path: FilePath, name: str | None) -> dict[str, Sheet]:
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
            return {title: _sheet(archive, saved[title], written[title]) for title in titles}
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


def _sheet(archive: zipfile.ZipFile, saved: Any, written: Any) -> Sheet:
    """A sheet's cells, from openpyxl's views of it with saved values and with formulas."""
    from openpyxl.utils import range_boundaries

    # Some programs record the wrong extent, which would cut the table short.
    saved.reset_dimensions()
    written.reset_dimensions()
    # openpyxl tells of merged cells only if it holds the whole workbook, at many times the memory.
    xml = archive.read(saved._worksheet_path)
    has_formulas = re.search(rb"[<:]f[ >/]", xml)
    cells = _cells(_formula_values(archive, saved, written) if has_formulas else saved.values)
    numbers = cells["row"][:, 0].copy()
    for span in re.findall(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', xml):
        left, top, _, bottom = (int(end or 1) - 1 for end in range_boundaries(span.decode()))
        merged = cells[slice(*np.searchsorted(numbers, [top, bottom + 1])), left : left + 1]
        # A merged label holds for each of its rows. A merged number might instead be shared among them.
        if merged.size and not merged["number"][0, 0]:
            fill(merged, [merged["value"][0, 0]] * len(merged))
    return Sheet(cells)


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
