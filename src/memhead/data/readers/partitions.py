"""Columns that are kept in the names of folders, as in region=north/year=2024/part-0.parquet."""

from __future__ import annotations

import itertools
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import unquote

from memhead.data.readers.base import Chunk, Hints, Source
from memhead.errors import MemheadError


def partition_key(folder: str) -> str | None:
    """The column that a folder's name gives a value of."""
    key, sign, _ = folder.partition("=")
    return unquote(key) if sign and key else None


def with_partitions(opened: Sequence[tuple[Source, Path | None]], hints: Hints) -> list[Source]:
    """Give tables those columns. Each comes with the folder that was named, if it is a part.

    The folders above what was named may be anything, such as runs/seed=1. They count only where
    their column is asked for, or tells the tables apart.
    """
    found = [_values(source, folder) for source, folder in opened]
    seen = defaultdict(set)
    for key, value in (pair for above, _ in found for pair in above.items()):
        seen[key].add(value)
    counting = {key for key, values in seen.items() if len(values) > 1 or hints.asks_for(key)}
    sources = []
    for (source, folder), (above, within) in zip(opened, found, strict=True):
        values = {key: value for key, value in above.items() if key in counting} | within
        if folder or values:
            wider = with_constants(source, values)
            names = wider.columns[len(source.columns) :]
            added = (value for key, value in values.items() if not source.has(key))
            source = replace(wider, partition=dict(zip(names, added, strict=True)))
        sources.append(source)
    return sources


def with_constants(source: Source, values: Mapping[str, str | None]) -> Source:
    """Add the columns that a table lacks. Polars, for one, keeps them in the files too."""
    lacking = {name: value for name, value in values.items() if not source.has(name)}
    return source.with_columns(list(lacking), partial(_repeated, list(lacking.values())))


def _repeated(values: list[str | None], chunk: Chunk) -> list[list[str | None]]:
    return [[value] * len(chunk) for value in values]


def _values(
    source: Source, folder: Path | None
) -> tuple[dict[str, str | None], dict[str, str | None]]:
    """What the folders say that lie right above the path that was named, and those within it."""
    if source.kind != "table" or source.file is None:
        return {}, {}
    top = folder or source.file.parent
    # Unlike `resolve`, this keeps the name of a link.
    above = itertools.takewhile(partition_key, reversed(Path(os.path.abspath(top)).parts))  # noqa: PTH100
    within = filter(partition_key, source.file.parent.relative_to(top).parts)
    return _parsed(list(above)[::-1], source.name), _parsed(list(within), source.name)


def _parsed(folders: list[str], name: str) -> dict[str, str | None]:
    """The values stay text, as in a CSV file. Left to guess, PyArrow would make 7 of 007."""
    if not folders:
        return {}
    import pyarrow as pa
    from pyarrow import dataset

    try:
        keys = pa.schema(dict.fromkeys(map(partition_key, folders), pa.string()))
        found = dataset.HivePartitioning(keys).parse("/".join([*folders, "file"]))
    except ValueError as error:
        raise MemheadError(
            f"A folder of {name} has a name that cannot be read as COLUMN=VALUE ({error}). Write "
            "% there as %25."
        ) from error
    values = dataset.get_partition_keys(found)
    # DuckDB used to write NULL where the others write Hive's mark.
    return {key: None if values[key] == "NULL" else values[key] for key in keys.names}
