"""JSON: one object on each line, or one array of objects."""

from __future__ import annotations

import itertools
import json
from collections.abc import Collection, Iterator
from typing import Any

from memhead.data.readers.base import MOST_LINE_CHARACTERS, Chunk, Source, column_key
from memhead.data.readers.blocks import LineBlocks
from memhead.data.readers.objects import object_chunks, object_columns, object_header
from memhead.data.readers.text import TextFile
from memhead.errors import MemheadError

_SAMPLE_ROWS = 4096
_MOST_OBJECTS = 2_000_000


def open_json(text: TextFile, expected: Collection[str]) -> Source:
    """The columns are the keys of the first rows. A key that a row lacks is an empty cell."""

    def line_objects() -> Iterator[tuple[int, Any]]:
        with text.open() as file:
            for number, line in enumerate(text.lines(file), 1):
                if line.strip():
                    yield number, _parsed(line)

    first = [row for _, row in itertools.islice(line_objects(), 2)]
    rows = None if isinstance(first[0], dict) and len(first) > 1 else _whole_array(text, expected)
    rows = None if rows == first else rows
    objects = (row for _, row in line_objects()) if rows is None else rows
    header = object_header(itertools.islice(objects, _SAMPLE_ROWS))
    columns = object_columns([dict.fromkeys(header)], text.name)
    if not columns:
        raise MemheadError(
            f"{text.name} is not JSON Lines, nor an array of objects. Write one "
            "object on each line, such as "
            '{"text": "hello", "label": "greeting"}.'
        )

    def chunks_of(lines: Iterator[tuple[int, str]], size: int) -> Iterator[Chunk]:
        return object_chunks(((number, _parsed(line)) for number, line in lines), columns, size)

    def array_chunks(size: int) -> Iterator[Chunk]:
        assert rows
        for chunk in object_chunks(enumerate(rows, 1), columns, size):
            chunk.done = chunk.places[-1] / len(rows)
            yield chunk

    names, blocks = list(columns.values()), LineBlocks(text, chunks_of)
    if rows:
        return Source(text.name, "table", names, array_chunks, header=header)
    return Source(
        text.name, "table", names, blocks.chunks, "line", pieces=blocks.pieces, header=header
    )


def _whole_array(text: TextFile, expected: Collection[str]) -> list[Any] | None:
    """The file's objects, if it is one array of them, or a wrapper such as {"data": [...]}."""
    with text.open() as file:
        content = file.read(MOST_LINE_CHARACTERS).replace("\ufeff", "")
    whole, fault = None, None
    n_objects = content.count("{") + content.count("[")
    if len(content) == MOST_LINE_CHARACTERS or n_objects > _MOST_OBJECTS:
        fault = f"is over {MOST_LINE_CHARACTERS:,} characters or {_MOST_OBJECTS:,} objects"
    else:
        try:
            whole = json.loads(content)
        except (ValueError, RecursionError) as error:
            fault = f"is not valid JSON ({error})"
    if fault and content.lstrip().startswith("["):
        raise MemheadError(f"{text.name} {fault}. Mend it, or write one object on each line.")
    if isinstance(whole, dict):
        arrays = [
            it for it in whole.values() if isinstance(it, list) and it and type(it[0]) is dict
        ]
        is_row = set(map(column_key, whole)) & set(map(column_key, expected))
        is_wrapper = len(arrays) == 1 and not is_row and text.path.suffix.lower() == ".json"
        return arrays[0] if is_wrapper else [whole]
    return whole if isinstance(whole, list) else None


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None
