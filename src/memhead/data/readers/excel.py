"""XLSX workbooks, through openpyxl, which reads a sheet row by row."""

from __future__ import annotations

import contextlib
import logging
import re
import warnings
import zipfile
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
from openpyxl.cell.cell import ERROR_CODES
from openpyxl.reader.workbook import WorkbookParser
from openpyxl.utils import coordinate_to_tuple
from openpyxl.utils.escape import unescape

from memhead.data.readers.base import (
    Chunk,
    Record,
    Source,
    check_cells,
    chunk_records,
    column_names,
    empty_error,
    is_blank,
    refusing_damage,
    within_budget,
)
from memhead.data.readers.header import SAMPLE_ROWS, rank_header
from memhead.errors import MemheadError

MOST_EXPANSION = 100
"""A part of over 10 MB may be so many times its packed size. Real sheets reach about 20."""
MOST_ROWS = 1_048_576
MOST_EMPTY_CELLS = 100_000_000

_NEAR_COLUMNS = 256
_DAMAGE = (zipfile.BadZipFile, zlib.error, LookupError, SyntaxError, ValueError, TypeError, OSError)
_CONTROL_CODE = re.compile(r"_x00[01][0-9A-Fa-f]_")
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+):([A-Z]+\d+)"')
_NOT_COMPUTED = re.compile(
    rb'c r="([A-Z]+\d+)"((?:(?!t="str")[^>])*)><f\b[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>'
)
_log = logging.getLogger("memhead")


class _Sheet(NamedTuple):
    n_names: int
    title: str
    header_row: int
    header: list[Any]
    places: list[int]
    """The columns that are read, from 0. A stray cell far to the right widens no row."""


def open_excel(path: Path, name: str, expected: Collection[str]) -> Source:
    """Read the first visible sheet among those whose header has the most `expected` names."""
    _check_size(path, name)
    with _workbook(path, name) as book:
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
        sheets = [found for sheet in visible if (found := _sampled(sheet, name, expected))]
    if not sheets:
        for sheet in visible:
            _merged_and_uncomputed(path, name, sheet.title, refuse=True)
        raise empty_error(name)
    sheet = max(sheets, key=lambda found: found.n_names)
    if len(sheets) > 1:
        _log.warning("%s has several sheets. Only %r is read.", name, sheet.title)
    columns = column_names(sheet.header, name, [place + 1 for place in sheet.places])
    merged, uncomputed = _merged_and_uncomputed(path, name, sheet.title)
    names = dict(zip(sheet.places, columns, strict=True))

    def records(book: Any) -> Iterator[Record]:
        filling: dict[int, tuple[int, Any]] = {}  # A merged cell's last row and value, by column.
        width = sheet.places[-1] + 1 if sheet.places[-1] < _NEAR_COLUMNS else None
        for number, cells in _filled_rows(book[sheet.title], name, width):
            if number > sheet.header_row:
                row = [_cell(cells, place) for place in sheet.places]
                for at, place in enumerate(sheet.places if merged else ()):
                    if (number, place) in merged:
                        filling[at] = merged[number, place], row[at]
                    elif number <= filling.get(at, (0, None))[0]:
                        row[at] = filling[at][1]
                yield number, row, None

    def chunks(size: int) -> Iterator[Chunk]:
        with _workbook(path, name) as book:
            yield from chunk_records(records(book), columns, size)

    # A lone formula far down is a total, in a row that is then empty.
    faults = {
        names[place]: _uncomputed_message(name, cell)
        for place, (first, last, cell) in uncomputed.items()
        if place in names
        and sheet.header_row < last
        and (first < last or last == sheet.header_row + 1)
    }
    return Source(name, "table", columns, chunks, unusable=faults, header=sheet.header)


def _sampled(sheet: Any, name: str, expected: Collection[str]) -> _Sheet | None:
    rows = within_budget(((*row, None) for row in _filled_rows(sheet, name)), SAMPLE_ROWS)
    if not rows:
        return None
    filled = {i for _, cells, _ in rows for i, cell in enumerate(cells) if cell is not None}
    places = sorted(filled.union(range(min(max(filled), _NEAR_COLUMNS))))
    table = [[_cell(cells, place) for place in places] for _, cells, _ in rows]
    score, index = rank_header(table, expected)
    return _Sheet(score[0], sheet.title, rows[index][0], table[index], places)


def _filled_rows(sheet: Any, name: str, width: int | None = None) -> Iterator[tuple[int, Any]]:
    sheet.reset_dimensions()  # Some programs state too small a size, which would hide rows.
    n_empty = 0
    for number, cells in enumerate(sheet.iter_rows(max_col=width, values_only=True), 1):
        n_empty += max(0, cells.count(None) - _NEAR_COLUMNS)
        if number > MOST_ROWS or n_empty > MOST_EMPTY_CELLS:
            raise MemheadError(
                f"{name} spans over {MOST_ROWS:,} rows or {MOST_EMPTY_CELLS:,} empty cells, which "
                "is the limit. Delete the cells far from the table, or save it as CSV."
            )
        if (
            cells.count(None) < len(cells)
            and (values := [it for it in cells if it is not None])
            and not is_blank(values)
        ):
            check_cells(values, name, number)
            yield number, cells


def _cell(cells: Any, place: int) -> Any:
    cell = cells[place] if place < len(cells) else None
    if not isinstance(cell, str):
        return cell
    # openpyxl has undone the escape of an underscore, so any other code may be the user's text.
    text = _CONTROL_CODE.sub(lambda found: unescape(found[0]), cell)
    return None if cell in ERROR_CODES else text.replace("\r\n", "\n").replace("\r", "\n")


def _check_size(path: Path, name: str) -> None:
    with zipfile.ZipFile(path) as archive:
        for part in archive.infolist():
            if part.file_size > max(10**7, MOST_EXPANSION * part.compress_size):
                raise MemheadError(
                    f"{name} unpacks to over {MOST_EXPANSION} times its size, which is the limit. "
                    "Shorten its longest cells, or save the table as CSV."
                )


def _merged_and_uncomputed(
    path: Path, name: str, title: str, *, refuse: bool = False
) -> tuple[dict[tuple[int, int], int], dict[int, tuple[int, int, str]]]:
    """Search a sheet's XML for what openpyxl leaves out when it reads row by row.

    Returns the last row of each merged cell, by its first row and column, and for each column
    the first and last row, and a cell, of its formulas that have no stored value.
    """
    merged = {}
    uncomputed: dict[int, tuple[int, int, str]] = {}
    with refusing_damage(name, "XLSX", _DAMAGE), zipfile.ZipFile(path) as archive:
        parser: Any = WorkbookParser(archive, "xl/workbook.xml")
        parser.parse()
        part = next(link.target for sheet, link in parser.find_sheets() if sheet.name == title)
        with archive.open(part) as file:
            text = b""
            while block := file.read(1 << 22):
                text = text[-(1 << 14) :] + block  # A tag may straddle two blocks.
                for first, last in _MERGED.findall(text):
                    row, column = coordinate_to_tuple(first.decode())
                    merged[row, column - 1] = coordinate_to_tuple(last.decode())[0]
                for cell, _ in _NOT_COMPUTED.findall(text) if b"<f" in text else ():
                    if refuse:
                        raise MemheadError(_uncomputed_message(name, cell.decode()))
                    row, column = coordinate_to_tuple(cell.decode())
                    uncomputed[column - 1] = (
                        uncomputed.get(column - 1, [row])[0],
                        row,
                        cell.decode(),
                    )
    return merged, uncomputed


def _uncomputed_message(name: str, cell: str) -> str:
    return (
        f"{name} has formulas with no stored value, such as in {cell}. Open it in a spreadsheet "
        "program and save it, which computes them."
    )


@contextlib.contextmanager
def _workbook(path: Path, name: str) -> Iterator[Any]:
    # Given a name, openpyxl would judge the file by its suffix.
    with refusing_damage(name, "XLSX", _DAMAGE), path.open("rb") as file:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about styles, which are not read.
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        with contextlib.closing(book):
            yield book
