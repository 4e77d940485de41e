"""CSV and its kin, with any usual separator."""

from __future__ import annotations

import csv
import itertools
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence

from memhead.data.readers.base import (
    MOST_CELL_CHARACTERS,
    Chunk,
    Record,
    Source,
    chunk_records,
    chunk_rows,
    column_names,
    empty_error,
    is_blank,
    rank_header,
)
from memhead.data.readers.lines import TextFile
from memhead.errors import MemheadError

_SEPARATORS = ",\t;|"
_SAMPLE_ROWS = 100


def open_delimited(text: TextFile, expected: Collection[str], *, keep_empty: bool) -> Source:
    """Find the separator and the header, which is the row with the most `expected` names.

    With `keep_empty`, a row of empty cells counts as a row, unless only such rows follow it.
    """
    # This limit is shared by the whole process, so it is only ever raised.
    csv.field_size_limit(max(csv.field_size_limit(), MOST_CELL_CHARACTERS))
    readings = []
    for separator in _SEPARATORS:
        with text.open() as (lines, _):
            sample = _records(itertools.islice(lines, 5000), separator, text.name)
            filled = (record for record in sample if not is_blank(record[1]))
            rows = list(itertools.islice(filled, _SAMPLE_ROWS))
        if not rows:
            raise empty_error(text.name)
        score, index = rank_header([cells for _, cells, _ in rows], expected)
        # Where the header is one name, the best separator is one that splits no row.
        n_fitting = sum(len(cells) == len(rows[index][1]) for _, cells, _ in rows)
        readings.append(((score, -index, n_fitting), separator, rows[index]))
    _, separator, (header_line, header, _) = max(readings, key=lambda reading: reading[0])
    columns = column_names(header, text.name)
    width = len(columns)

    def fitted(records: Iterable[Record]) -> Iterator[Record]:
        empty_lines: list[int] = []
        for record in records:
            line, cells, problem = record
            # The header may come again, where exports were joined end to end.
            if line <= header_line or cells == header:
                continue
            # In a table of one column, "" is a row: an empty text.
            if is_blank(cells) and not (width == 1 and cells == [""]):
                empty_lines += [line] * (keep_empty and len(cells) == width > 1)
                continue
            if empty_lines:
                yield from ((empty, [""] * width, None) for empty in empty_lines)
                empty_lines.clear()
            if len(cells) == width:
                yield record
                continue
            if not problem and (len(cells) < width or not is_blank(cells[width:])):
                problem = (
                    f"it has {len(cells)} cells, but the header has {width} "
                    f"(a cell that holds {separator!r} needs double quotes around it)"
                )
            yield line, [*cells, *[""] * width][:width], problem

    def chunks(size: int) -> Iterator[Chunk]:
        with text.open() as (lines, done):
            number = 1
            if width > 1 and not any("\n" in cell or "\r" in cell for cell in header):
                # Plain lines are split a block at a time, which is several times as fast. From
                # the first block that is not plain, the rest is parsed row by row.
                number += sum(1 for _ in itertools.islice(lines, header_line))
                while block := _block(lines, chunk_rows(size, width)):
                    if not (cells := _plain_columns(block, separator, header)):
                        lines = itertools.chain(block, lines)
                        break
                    places = range(number, number := number + len(block))
                    yield Chunk(dict(zip(columns, cells, strict=True)), places, done=done())
            records = fitted(_records(lines, separator, text.name, number))
            yield from chunk_records(records, columns, size, done)

    usual_decimal = {";": ",", ",": "."}.get(separator)
    return Source(text.name, "table", columns, chunks, "line", usual_decimal=usual_decimal)


def _block(lines: Iterator[str], n_lines: int) -> list[str]:
    block, characters = [], 0
    for line in itertools.islice(lines, n_lines):
        block.append(line)
        characters += len(line)
        if characters > MOST_CELL_CHARACTERS:
            break
    return block


def _plain_columns(block: list[str], separator: str, header: Sequence[str]) -> list[list[str]]:
    """Return the columns of lines that are all whole rows with no quotes, or else nothing."""
    width, blank = len(header), f"{separator} \t\r\n"
    if len(block[-1]) > MOST_CELL_CHARACTERS or any(
        line.count(separator) != width - 1 or '"' in line or not line.strip(blank).strip()
        for line in block
    ):
        return []
    cells = separator.join([line.rstrip("\r\n") for line in block]).split(separator)
    columns = [cells[column::width] for column in range(width)]
    return [] if header[0] in columns[0] and header[-1] in map(str.lstrip, columns[-1]) else columns


def _records(lines: Iterator[str], separator: str, name: str, number: int = 1) -> Iterator[Record]:
    """Parse strictly, so that a stray quote spoils its own line and swallows no others."""
    taken: list[str] = []  # The lines of the record being read.
    returned: deque[str] = deque()

    def feed() -> Iterator[str]:
        while line := (returned.popleft() if returned else next(lines, "")):
            taken.append(line)
            yield line

    while True:
        try:
            for cells in csv.reader(
                feed(), delimiter=separator, strict=True, skipinitialspace=True
            ):
                if separator == "\t" and len(taken) > 1 and all("\t" in line for line in taken):
                    # Many TSV files use no quoting, and a pair of stray quotes then joins rows.
                    for offset, line in enumerate(taken):
                        yield number + offset, line.rstrip("\r\n").split("\t"), None
                else:
                    yield number, cells, None
                number += len(taken)
                taken.clear()
        except csv.Error as error:
            if "field limit" in str(error):
                raise MemheadError(
                    f"{name}, line {number}: a cell is over the limit of "
                    f"{MOST_CELL_CHARACTERS:,} characters. Shorten it, or close its quote."
                ) from error
            line = taken[0].rstrip("\r\n")
            returned.extendleft(reversed(taken[1:]))
            taken.clear()
            if line.count('"') % 2:
                yield number, line.split(separator), "a double quote is never closed"
            else:  # Such as `"Hello" she said`, which a spreadsheet reads too.
                yield number, next(csv.reader([line], delimiter=separator)), None
            number += 1
        else:
            return
