"""JSON Lines: one object on each line."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Iterator
from typing import Any

from memhead.data.readers.base import Chunk, Record, Source, chunk_records, column_key, column_names
from memhead.data.readers.lines import TextFile
from memhead.errors import MemheadError

_SAMPLE_ROWS = 4096


def open_jsonl(text: TextFile) -> Source:
    """The columns are the keys of the first rows. A key that a row lacks is an empty cell."""
    with text.open() as (lines, _):
        sample = itertools.islice(_objects(lines), _SAMPLE_ROWS)
        names = {column_key(name): name for _, row in sample for name in row or ()}
    if not names:
        raise MemheadError(
            f"{text.name} is not JSON Lines. Write one object on each line, such as "
            '{"text": "hello", "label": "greeting"}.'
        )
    columns = column_names(list(names.values()), text.name)

    def records(lines: Iterable[str]) -> Iterator[Record]:
        for number, row in _objects(lines):
            cells = {column_key(name): cell for name, cell in (row or {}).items()}
            problem = "it is not one JSON object" if row is None else None
            yield number, [cells.get(key) for key in names], problem

    def chunks(size: int) -> Iterator[Chunk]:
        with text.open() as (lines, done):
            yield from chunk_records(records(lines), columns, size, done)

    return Source(text.name, "table", columns, chunks, "line")


def _objects(lines: Iterable[str]) -> Iterator[tuple[int, dict[str, Any] | None]]:
    for number, line in enumerate(lines, 1):
        if line.strip():
            try:
                row = json.loads(line)
            except (ValueError, RecursionError):
                row = None
            yield number, row if isinstance(row, dict) else None
