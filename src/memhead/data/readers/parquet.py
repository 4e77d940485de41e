"""Parquet files, through PyArrow."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from memhead.data.readers.arrow import ArrowCells
from memhead.data.readers.base import Chunk, Source, chunk_rows, column_names, refusing_damage

_DAMAGE = (pa.ArrowException, OSError)


def open_parquet(path: Path, name: str) -> Source:
    """Read one batch of rows at a time. The fields of a struct get dotted names."""
    with refusing_damage(name, "Parquet", _DAMAGE), parquet.ParquetFile(path) as file:
        empty = pa.Table.from_batches([], file.schema_arrow)
        columns = column_names(header := _flat(empty).column_names, name)

    def chunks(size: int) -> Iterator[Chunk]:
        with refusing_damage(name, "Parquet", _DAMAGE), parquet.ParquetFile(path) as file:
            stop = 0
            for batch in file.iter_batches(chunk_rows(size, len(columns))):
                start, stop = stop, stop + len(batch)
                arrays = _flat(pa.Table.from_batches([batch])).columns
                cells = dict(zip(columns, (ArrowCells(it.chunk(0)) for it in arrays), strict=True))
                yield Chunk(cells, range(start + 1, stop + 1), done=stop / file.metadata.num_rows)

    return Source(name, "table", columns, chunks, header=header)


def _flat(table: Any) -> Any:
    while any(pa.types.is_struct(kind) for kind in table.schema.types):
        table = table.flatten()
    return table
