"""XLSX workbooks, through openpyxl."""

from __future__ import annotations

import contextlib
import itertools
import logging
import warnings
import zlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import openpyxl
from openpyxl.cell.cell import ERROR_CODES

from memhead.data.readers.base import (
    Chunk,
    Record,
    Source,
    chunk_records,
    column_names,
    empty_error,
    is_blank,
    rank_header,
    refusing_damage,
)

_DAMAGE = (BadZipFile, zlib.error, KeyError, SyntaxError, ValueError, TypeError, OSError)
_SAMPLE_ROWS = 100
_log = logging.getLogger("memhead")


def open_excel(path: Path, name: str, expected: Collection[str]) -> Source:
    """Read the first visible sheet among those whose header has the most `expected` names."""
    readings = []
    with _workbook(path, name) as book:
        for sheet in book.worksheets:
            rows = list(itertools.islice(_filled_rows(sheet), _SAMPLE_ROWS))
            if rows and sheet.sheet_state == "visible":
                width = max(len(cells) for _, cells, _ in rows)
                table = [_padded(cells, width) for _, cells, _ in rows]
                score, index = rank_header(table, expected)
                readings.append((score[0], sheet.title, rows[index][0], table[index]))
    if not readings:
        raise empty_error(name)
    _, title, header_row, header = max(readings, key=lambda reading: reading[0])
    if len(readings) > 1:
        _log.warning("%s has several sheets. Only %r is read.", name, title)
    columns = column_names(header, name)

    def chunks(size: int) -> Iterator[Chunk]:
        with _workbook(path, name) as book:
            records = (
                (number, _padded(cells, len(columns)), None)
                for number, cells, _ in _filled_rows(book[title])
                if number > header_row
            )
            yield from chunk_records(records, columns, size, lambda: None)

    return Source(name, "table", columns, chunks)


@contextlib.contextmanager
def _workbook(path: Path, name: str) -> Iterator[Any]:
    # Given a name, openpyxl would judge the file by its suffix.
    with refusing_damage(name, "XLSX", _DAMAGE), path.open("rb") as file:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # They are about styles, which are not read.
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        with contextlib.closing(book):
            yield book


def _filled_rows(sheet: Any) -> Iterator[Record]:
    sheet.reset_dimensions()  # Some programs state too small a size, which would hide rows.
    for number, cells in enumerate(sheet.iter_rows(values_only=True), 1):
        if not is_blank(cells):
            yield number, [None if cell in ERROR_CODES else cell for cell in cells], None


def _padded(cells: Any, width: int) -> list[Any]:
    return [*cells, *[None] * width][:width]
