"""Parquet files, through PyArrow."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from memhead.data.readers.base import Chunk, Source, column_names, refusing_damage
from memhead.errors import import_extra


def open_parquet(path: Path, name: str) -> Source:
    """Read one batch of rows at a time."""
    damage = (import_extra("pyarrow", "parquet").ArrowException, OSError)
    parquet = import_extra("pyarrow.parquet", "parquet")
    with refusing_damage(name, "Parquet", damage), parquet.ParquetFile(path) as file:
        columns = column_names(file.schema_arrow.names, name)

    def chunks(size: int) -> Iterator[Chunk]:
        with refusing_damage(name, "Parquet", damage), parquet.ParquetFile(path) as file:
            stop = 0
            for batch in file.iter_batches(size):
                start, stop = stop, stop + len(batch)
                cells = {key: batch.column(i).to_pylist() for i, key in enumerate(columns)}
                yield Chunk(cells, range(start + 1, stop + 1), done=stop / file.metadata.num_rows)

    return Source(name, "table", columns, chunks)
