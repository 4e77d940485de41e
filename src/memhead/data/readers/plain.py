"""A text on each line, with no header: bare, or after labels as fastText writes them."""

from __future__ import annotations

import re
from collections.abc import Iterator

from memhead.data.readers.base import Chunk, Record, Source, check_cells, chunk_records
from memhead.data.readers.text import TextFile

LABEL_MARK = re.compile(r"(?<!\S)__label__(\S+)")


def open_lines(text: TextFile, *, labelled: bool = False) -> Source:
    columns = ["input", "label"] if labelled else ["input"]

    def records(lines: Iterator[str]) -> Iterator[Record]:
        for number, line in enumerate(lines, 1):
            check_cells([line], text.name, number)
            if line.strip():
                cells = [LABEL_MARK.sub("", line), LABEL_MARK.findall(line)] if labelled else [line]
                yield number, cells, None

    def chunks(size: int) -> Iterator[Chunk]:
        with text.open() as file:
            for chunk in chunk_records(records(text.lines(file)), columns, size):
                chunk.done = text.share_read(file)
                yield chunk

    return Source(text.name, "lines", columns, chunks, "line")
