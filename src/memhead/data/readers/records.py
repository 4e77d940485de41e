"""Delimited text one record at a time, through the csv module, with each one's line and fault.

A library that parses whole blocks cannot say on which line a row began, and lets one stray
quote swallow the rows after it.
"""

from __future__ import annotations

import csv
import itertools
import re
from collections import deque
from collections.abc import Iterator
from typing import Any

from memhead.data.readers.base import MOST_LINE_CHARACTERS, Record


class Records:
    """Takes its lines from `pending`, and then from `lines`."""

    def __init__(self, lines: Iterator[str], separator: str, width: int | None = None) -> None:
        # This limit is shared by the whole process, so it is only ever raised.
        csv.field_size_limit(max(csv.field_size_limit(), MOST_LINE_CHARACTERS))
        self.pending: deque[str] = deque()
        self.line = 1
        self._lines, self._separator, self._width = lines, separator, width
        self._taken: list[str] = []
        # Unlike a generator, this source goes on after its end, when lines have been given back.
        source = map(Records._take, itertools.repeat(self))
        options: dict[str, Any] = {"delimiter": separator, "strict": True, "skipinitialspace": True}
        self._plain = csv.reader(source, **options)
        self._escaped = csv.reader(map(_with_doubled_quotes, source), **options)

    def __iter__(self) -> Records:
        return self

    def __next__(self) -> Record:
        number, problem = self.line, None
        cells = self._parse(self._plain)
        if cells is not None and len(self._taken) == 1 and '\\"' not in self._taken[0]:
            self.line += 1
            self._taken.clear()
            return number, cells, None
        if cells is None and not self._taken:
            raise StopIteration
        if not self._fits(cells) and any('\\"' in line for line in self._taken):
            self._give_back(0)  # Database dumps write a quote in a cell as \".
            if not self._fits(cells := self._parse(self._escaped)):
                self._give_back(0)
                cells = self._parse(self._plain)
        # Many TSV files use no quoting, and a pair of stray quotes then joins rows.
        is_tabbed = self._separator == "\t"
        if cells is None or (
            is_tabbed
            and 1 < len(self._taken) == sum("\t" in it or not it.strip() for it in self._taken)
        ):
            self._give_back(1)
            line = self._taken[0].rstrip("\r\n")
            # A spreadsheet reads `"Hello" she said` too. An open quote would take in the next line.
            (cells, *rest) = csv.reader([line, "next"], delimiter=self._separator)
            if not rest:
                cells = line.split(self._separator)
                problem = None if is_tabbed else "a double quote is never closed"
        self.line += len(self._taken)
        self._taken.clear()
        return number, cells, problem

    def _parse(self, reader: Iterator[list[str]]) -> list[str] | None:
        try:
            return next(reader, None)
        except csv.Error:
            return None

    def _take(self) -> str:
        self._taken.append(line := self.pending.popleft() if self.pending else next(self._lines))
        return line

    def _give_back(self, kept: int) -> None:
        self.pending.extendleft(reversed(self._taken[kept:]))
        del self._taken[kept:]

    def _fits(self, cells: list[str] | None) -> bool:
        return cells is not None and self._width in (None, len(cells))


def _with_doubled_quotes(line: str) -> str:
    """Undo only the two escapes that dumps are sure to use. The csv module would eat any."""
    return re.sub(r'\\(["\\])', lambda found: '""' if found[1] == '"' else "\\", line)
