"""CSV and its kin. PyArrow parses blocks of whole rows, and `Records` any others."""

from __future__ import annotations

import contextlib
import io
import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from memhead.data.readers.base import (
    MOST_COLUMNS,
    Chunk,
    Hints,
    Record,
    Source,
    check_cells,
    chunk_records,
    column_key,
    column_names,
    empty_error,
    is_blank,
    within_budget,
)
from memhead.data.readers.blocks import BLOCK_BYTES, Blocks
from memhead.data.readers.header import SAMPLE_ROWS, fits, rank_header
from memhead.data.readers.pieces import Cursor
from memhead.data.readers.plain import open_lines
from memhead.data.readers.records import Records
from memhead.data.readers.text import TextFile
from memhead.errors import counted

_USUAL_DECIMALS = {",": ".", "\t": None, ";": ",", "|": None}
_LATE_QUOTE = re.compile(r' "(?<![^,;|\t\n\r ] ")')
_LEAST_FOR_ARROW = 1 << 18
"""A smaller block is parsed in less time than PyArrow takes to load."""
_log = logging.getLogger("memhead")


def open_delimited(text: TextFile, hints: Hints) -> Source:
    """Find the separator and the header, which is the row with the most expected names."""
    readings = []
    for separator in _USUAL_DECIMALS:
        with text.open() as file:
            records = Records(itertools.islice(text.lines(file), 5000), separator)
            filled = ((n, cells[: MOST_COLUMNS + 1], why) for n, cells, why in records)
            rows = within_budget((row for row in filled if not is_blank(row[1])), SAMPLE_ROWS)
        if not rows:
            raise empty_error(text.name)
        score, index = rank_header([cells for _, cells, _ in rows], hints.names)
        # Where the header is one name, the best separator is one that splits no row.
        n_fitting = sum(len(cells) == len(rows[index][1]) for _, cells, _ in rows)
        readings.append(((score, -index, n_fitting), separator, rows))
    ((n_names, is_table, *_), from_top, _), separator, rows = max(readings, key=lambda it: it[0])
    index = -from_top
    follows_gap = index > 0 and rows[index][0] > rows[index - 1][0] + 1
    if len(rows[index][1]) == 1 and index > 1 and not follows_gap:
        index = n_names = 0  # In a list of words, one that is also a column's name is no header.
    line, header, _ = rows[index]
    is_named = n_names and (not index or follows_gap or (is_table and len(header) > 1))
    is_named = is_named or any(column_key(cell) in hints.text_names for cell in rows[0][1])
    if hints.text_names and text.path.suffix.lower() in (".txt", "") and not is_named:
        _log.info("%s has no header that the model knows, so each line is one text.", text.name)
        return open_lines(text)
    if index and hints.keep_empty:
        _log.warning(
            "In %s, all above line %d is taken for a title, and is not read.", text.name, line
        )
    written, last = _header_as_written(text, separator, len(header), line)
    header = _without_spare_end(header, [cells for _, cells, _ in rows[index + 1 :]])
    columns = column_names(header, text.name)
    table = _Table(text, separator, header, columns, hints.keep_empty, written, n_lines_above=last)
    return Source(
        text.name,
        "table",
        columns,
        table.chunks,
        "line",
        usual_decimal=_USUAL_DECIMALS[separator],
        pieces=table.pieces,
        header=header,
    )


def _without_spare_end(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Sequence[str]:
    """Separators at the header's end make no columns, unless most rows have cells there."""
    widths = Counter(len(row) for row in rows if fits(row, header)).most_common(1)
    return header[: widths[0][0]] if widths else header


def _header_as_written(text: TextFile, separator: str, width: int, line: int) -> tuple[str, int]:
    """Return the header's first line, and the number of its last. A name may span several."""
    with text.open() as file:
        lines = itertools.islice(text.lines(file), line - 1, None)
        records = Records(lines, separator, width)
        records.line = line
        records.pending.append(first := next(lines))
        next(records)
    return first.rstrip("\r\n"), records.line - 1


@dataclass
class _Table(Blocks):
    separator: str
    header: Sequence[str]
    columns: list[str]
    keep_empty: bool
    """Whether a row of empty cells counts as a row, unless only such rows follow it."""
    header_text: str
    """The header's first line, as it is written."""

    def parse(self, block: str, more: Iterator[str], cursor: Cursor, size: int) -> Iterator[Chunk]:
        if "\ufeff" in block:  # Exports that are joined end to end each start with a mark.
            seam = rf"\ufeff{re.escape(self.header_text)}(?![^\r\n])"
            block = re.sub(seam, "", block, flags=re.IGNORECASE).replace("\ufeff", "")
        if not cursor.empty_lines and (table := self._at_once(block)):
            from memhead.data.readers.arrow import ArrowCells

            for rows in table.to_batches(size):
                first, cursor.line = cursor.line, cursor.line + len(rows)
                cells = dict(zip(self.columns, map(ArrowCells, rows.columns), strict=True))
                yield Chunk(cells, range(first, cursor.line))
        else:
            records = Records(more, self.separator, len(self.header))
            records.line = cursor.line
            records.pending.extend(io.StringIO(block, newline=""))
            fitted = self._fitted(_while_pending(records), cursor.empty_lines)
            yield from chunk_records(fitted, self.columns, size)
            cursor.line = records.line

    def _at_once(self, block: str) -> Any:
        """Parse a block in which each line is one sound row, or else return None."""
        separator, names = self.separator, [str(number) for number in range(len(self.header))]
        is_sized = _LEAST_FOR_ARROW <= len(block) <= BLOCK_BYTES + (1 << 20)
        if not is_sized or len(names) == 1 or _has_odd_quotes(block):
            return None
        import pyarrow as pa
        from pyarrow import csv

        # The row that is added shows whether a quote in the last line is left open.
        content = (block + "\n" * (block[-1] not in "\r\n") + separator * (len(names) - 1)).encode()
        with contextlib.suppress(pa.ArrowInvalid):
            table = csv.read_csv(
                pa.BufferReader(content),
                csv.ReadOptions(use_threads=False, block_size=len(content), column_names=names),
                csv.ParseOptions(delimiter=separator, newlines_in_values=True),
                csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    null_values=[""],
                    strings_can_be_null=True,
                ),
            )
            n_lines = content.count(b"\n")
            if b"\r" in content:
                n_lines += content.count(b"\r") - content.count(b"\r\n")
            if len(table) == n_lines + 1 and not self._has_odd_rows(
                rows := table.slice(0, n_lines)
            ):
                return rows.combine_chunks()
        return None

    def _has_odd_rows(self, table: Any) -> bool:
        """Whether a row is blank, or may be the header again."""
        from pyarrow import compute

        odd = None  # For an empty cell it is null, which decides nothing.
        for column, name in zip(table.columns, self.header, strict=True):
            name_or_none = "".join(f"\\x{{{ord(letter):x}}}" for letter in name.strip())
            found = compute.match_substring_regex(column, rf"^[\s\pZ]*({name_or_none})?[\s\pZ]*$")
            odd = found if odd is None else compute.and_kleene(odd, found)
            if odd.combine_chunks().false_count == len(table):
                return False
        return True

    def _fitted(self, records: Iterable[Record], empty_lines: list[int]) -> Iterator[Record]:
        width = len(self.header)
        for line, cells, problem in records:
            is_header = cells[:width] == self.header and is_blank(cells[width:])
            if not cells or (is_header and len(cells) > 1):  # A lone word may well be data.
                continue
            # In a table of one column, "" is a row: an empty text.
            if is_blank(cells) and not (width == 1 and cells == [""]):
                empty_lines += [line] * (self.keep_empty and len(cells) >= width > 1)
                continue
            if empty_lines:
                yield from ((empty, [""] * width, None) for empty in empty_lines)
                empty_lines.clear()
            check_cells(cells, self.text.name, line)
            if len(cells) != width:
                if not problem and not fits(cells, self.header):
                    cure = f"a cell that holds {self.separator!r} needs double quotes around it"
                    if len(cells) < width:
                        cure = f"an empty cell needs its {self.separator!r} too"
                    problem = (
                        f"it has {counted(len(cells), 'cell')}, but the header has {width} ({cure})"
                    )
                cells = [*cells[:width], *[""] * width][:width]
            yield line, cells, problem


def _has_odd_quotes(block: str) -> bool:
    """PyArrow knows no \\", nor a quote that opens after a space. One letter is found fastest."""
    if '"' not in block:
        return False
    return ("\\" in block and '\\"' in block) or (" " in block and bool(_LATE_QUOTE.search(block)))


def _while_pending(records: Records) -> Iterator[Record]:
    while records.pending:
        yield next(records)
