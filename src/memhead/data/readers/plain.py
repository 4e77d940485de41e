"""A text on each line, with no header: bare, or after labels as fastText writes them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from memhead.data.readers.base import Chunk, Record, Source, check_cells, chunk_records
from memhead.data.readers.blocks import LineBlocks
from memhead.data.readers.text import TextFile

LABEL_MARK = re.compile(r"(?<!\S)__label__(\S+)")


def open_lines(text: TextFile, *, labelled: bool = False) -> Source:
    columns = ["input", "label"] if labelled else ["input"]

    def record(number: int, line: str) -> Record:
        check_cells([line], text.name, number)
        cells = [LABEL_MARK.sub("", line), LABEL_MARK.findall(line)] if labelled else [line]
        return number, cells, None

    def chunks_of(lines: Iterator[tuple[int, str]], size: int) -> Iterator[Chunk]:
        return chunk_records(itertools.starmap(record, lines), columns, size)

    blocks = LineBlocks(text, chunks_of)
    return Source(text.name, "lines", columns, blocks.chunks, "line", pieces=blocks.pieces)
