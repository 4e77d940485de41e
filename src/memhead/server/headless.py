"""An uploaded table whose first row is data, where the readers would take it for the header."""

from __future__ import annotations

import contextlib
import zipfile
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from memhead.data.cells import as_number
from memhead.data.dates import read_dates
from memhead.data.detection import LABEL_NAMES
from memhead.data.readers import open_sources
from memhead.data.readers.base import Chunk, Hints, Source, column_key, column_names
from memhead.data.readers.records import Records
from memhead.data.readers.text import TextFile

SUFFIXES = (".csv", ".tsv", ".tab", ".psv", ".txt", ".xlsx", ".xlsm")
"""The files that may lack a header."""

_MOST_WORDS_IN_A_NAME, _SAMPLE_ROWS = 3, 20


def has_known_title(table: Mapping[str, Any], expected: Collection[str]) -> bool:
    """`table` is as /table gives it. A lone column's title need only have a known word."""
    known = {column_key(it) for it in (*expected, *LABEL_NAMES, "label", "id", "input")}
    titles = [column_key(it["title"]) for it in table["columns"]]
    words = titles[0].split() if len(titles) == 1 else []
    return not known.isdisjoint(titles + words * (len(words) <= _MOST_WORDS_IN_A_NAME))


def starts_with_data(table: Mapping[str, Any]) -> bool:
    """Whether the first row of a table that was read with no header looks like the others.

    A lone column gives little to go by. There it says yes, since a header among the rows is plain
    to see, and a lost row is not.
    """
    if 0 in table["problems"]:
        return False
    columns = list(zip(table["columns"], zip(*table["rows"], strict=True), strict=True))
    if len(columns) == 1 and not any(map(_is_number, columns[0][1][1:_SAMPLE_ROWS])):
        return True
    return any(_is_like(cells[0], column["kind"], cells[1:]) for column, cells in columns)


def _is_like(title: str, kind: str, cells: Sequence[str]) -> bool:
    if not title.strip():
        return False
    if kind == "text" and len(title.split()) > _MOST_WORDS_IN_A_NAME:
        return not title.rstrip().endswith("?")  # A survey's columns are its questions.
    return title in cells or any(
        is_value(title) and any(map(is_value, cells[:_SAMPLE_ROWS]))
        for is_value in (_is_number, _is_date)
    )


def _is_number(cell: str) -> bool:
    return any(map(str.isdigit, cell)) and as_number(cell, ".") is not None


def _is_date(cell: str) -> bool:
    return any(map(str.isdigit, cell)) and not read_dates("", [cell], True)[1]


@contextlib.contextmanager
def headless(source: Source, path: Path) -> Iterator[Source]:
    """Give the source of this file with its header as a row, under numbered columns."""
    if source.kind != "table":
        yield source
    elif zipfile.is_zipfile(path):
        yield _with_header_as_row(source, _titles(len(source.columns)))
    else:
        # Its reader drops each line that repeats the header, so the file gets a header of its own.
        with (text := TextFile(path, source.name, None)).open() as file:
            lines = list(text.lines(file))
        separator, width = _separator(lines[:_SAMPLE_ROWS], len(source.columns))
        titles, first = _titles(width), _first_line(lines[:_SAMPLE_ROWS], separator, width)
        path.write_text(
            "".join([separator.join(titles), "\n", *lines[first - 1 :]]), "utf-8", newline=""
        )
        with open_sources(path, Hints(titles, "utf-8", keep_empty=True)) as (whole,):

            def chunks(size: int) -> Iterator[Chunk]:
                for chunk in whole.chunks(size):
                    yield replace(chunk, places=[line + first - 2 for line in chunk.places])

            yield replace(whole, chunks=chunks)


def _titles(count: int) -> list[str]:
    return [f"Column {number}" for number in range(1, count + 1)]


def _separator(lines: list[str], usual_width: int) -> tuple[str, int]:
    """With the width that it gives most rows. A comma comes last, since it also marks decimals."""
    for separator in "\t;|," if usual_width > 1 else ():
        widths = Counter(len(cells) for _, cells, _ in Records(iter(lines), separator) if cells)
        ((width, count),) = widths.most_common(1)
        if width > 1 and 2 * count > widths.total():
            return separator, width
    return ",", usual_width


def _first_line(lines: list[str], separator: str, width: int) -> int:
    """That of the first row below any title, counted from 1."""
    for line, cells, _ in Records(iter(lines), separator):
        if len(cells) >= width and 2 * sum(bool(it.strip()) for it in cells) >= min(width, 4):
            return line
    return 1


def _with_header_as_row(source: Source, titles: list[str]) -> Source:
    names = column_names(titles, source.name)

    def chunks(size: int) -> Iterator[Chunk]:
        yield Chunk({name: [it] for name, it in zip(names, source.header, strict=True)}, [1])
        for chunk in source.chunks(size):
            yield replace(chunk, columns=dict(zip(names, chunk.columns.values(), strict=True)))

    return replace(source, columns=names, header=titles, chunks=chunks)
