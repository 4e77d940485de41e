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
from memhead.data.readers.sheet_marks import SheetMarks, sheet_marks
from memhead.errors import MemheadError

MOST_EXPANSION = 100
"""A part of over 10 MB may be so many times its packed size. Real sheets reach about 20."""
MOST_ROWS = 1_048_576
MOST_EMPTY_CELLS = 100_000_000

_NEAR_COLUMNS = 256
_DAMAGE = (zipfile.BadZipFile, zlib.error, LookupError, SyntaxError, ValueError, TypeError, OSError)
_CONTROL_CODE = re.compile(r"_x00[01][0-9A-Fa-f]_")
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
            for formulas in _marks(path, name, sheet.title).uncomputed.values():
                raise MemheadError(formulas.message(name))
        raise empty_error(name)
    sheet = max(sheets, key=lambda found: found.n_names)
    if len(sheets) > 1:
        _log.warning(
            "%s has several sheets. Only %r is read. To use another, save it as a file of its own.",
            name,
            sheet.title,
        )
    columns = column_names(sheet.header, name, [place + 1 for place in sheet.places])
    marks, names = _marks(path, name, sheet.title), dict(zip(sheet.places, columns, strict=True))
    merged = marks.merged
    uncomputed = {
        place: it
        for place, it in marks.uncomputed.items()
        if place in names and it.rows[-1] > sheet.header_row
    }
    valueless = [(sheet.places.index(place), it.rows) for place, it in uncomputed.items()]

    def records(book: Any) -> Iterator[Record]:
        filling: dict[int, tuple[int, Any]] = {}  # A merged cell's last row and value, by column.
        width = sheet.places[-1] + 1 if sheet.places[-1] < _NEAR_COLUMNS else None
        for number, cells in _filled_rows(book[sheet.title], name, width):
            if number > sheet.header_row:
                row = [_cell(cells, place) for place in sheet.places]
                for at, rows in valueless:
                    if number in rows and row[at] in (0, "0"):
                        row[at] = None
                if valueless and is_blank(row):
                    continue
                for at, place in enumerate(sheet.places if merged else ()):
                    if (number, place) in merged:
                        filling[at] = merged[number, place], row[at]
                    elif number <= filling.get(at, (0, None))[0]:
                        row[at] = filling[at][1]
                yield number, row, None

    def chunks(size: int) -> Iterator[Chunk]:
        with _workbook(path, name) as book:
            yield from chunk_records(records(book), columns, size)

    # A total's row is empty without it.
    faults = {
        names[place]: it.message(name)
        for place, it in uncomputed.items()
        if not it.is_total or it.rows[0] <= sheet.header_row + 1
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


def _marks(path: Path, name: str, title: str) -> SheetMarks:
    with refusing_damage(name, "XLSX", _DAMAGE), zipfile.ZipFile(path) as archive:
        return sheet_marks(archive, title)


@contextlib.contextmanager
def _workbook(path: Path, name: str) -> Iterator[Any]:
    # Given a name, openpyxl would judge the file by its suffix.
    with refusing_damage(name, "XLSX", _DAMAGE), path.open("rb") as file:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about styles, which are not read.
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        with contextlib.closing(book):
            yield book
