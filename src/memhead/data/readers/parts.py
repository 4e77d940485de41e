"""One table in several files, as Spark, Athena, Dask, DuckDB, Polars and pandas write it."""

from __future__ import annotations

import itertools
import logging
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from memhead.data.readers.base import Chunk, Source, chunk_rows, column_key
from memhead.data.readers.partitions import partition_key, with_constants
from memhead.data.readers.splits import split_words
from memhead.data.readers.versioned import refuse_versioned
from memhead.errors import MemheadError, counted

_PARQUET = ".parquet"
_SUFFIXES = (_PARQUET, ".csv", ".tsv", ".jsonl", ".ndjson")
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
_PART_NAME = re.compile(r"part[-.]([mr]-)?\d+(-[\w.-]+)?|\d{6}_\d+(_copy_\d+)?|\d+\.part")
_SPARK_TEXT = re.compile(r"part-\d{5}[\w.-]*\.txt")
_OPEN_SUFFIX = re.compile(r"(\.(parq|pqt?|gz|gzip|snappy|zstd?|c\d+|part))?")
"""Those that leave the format to the content. A copy that ends in .bak or .tmp is no part."""
_SPLIT_KEYS = ("split", "set", "subset", "fold")
_SAMPLE_ROWS = 4096
_log = logging.getLogger("memhead")


def find_parts(folder: Path, files: list[Path]) -> list[Path]:
    formats = {it: _format(it) for it in files if not _is_writers_note(it.relative_to(folder))}
    # Beside another format, a .json file is one that describes the data.
    parts = [it for it, found in formats.items() if found not in (None, ".json")]
    return parts or [it for it, found in formats.items() if found]


def check_parts(folder: Path, parts: list[Path], files: list[Path]) -> None:
    """Refuse parts that are not those of one table, and say what is not read."""
    kinds = {(_format(it), *split_words(_split_names(it.relative_to(folder)))) for it in parts}
    # One part for each folder is enough here. Each Parquet file is checked when it is opened.
    for part in {it.parent: it for it in parts}.values():
        refuse_versioned(part)
    if len(kinds) > 1:
        raise MemheadError(
            f"{folder} holds tables of several formats, or the splits of a data set. Name the "
            f"files that are meant, such as {parts[0]}."
        )
    others = sorted(set(files) - set(parts))
    if others := [it for it in others if not _is_writers_note(it.relative_to(folder))]:
        note = "Passed over %s, such as %s, since only tables are read here."
        _log.warning(note, counted(len(others), "file"), others[0])
    written = (it.parent for it in parts if _PART_NAME.fullmatch(it.stem) and it.parent != folder)
    if bare := next((it for it in written if not partition_key(it.name)), None):
        note = "The name of %s is not read as a column. For that, name such folders COLUMN=VALUE."
        _log.warning(note, bare)


def _is_writers_note(path: Path) -> bool:
    """Such as _SUCCESS or _temporary. A column's name may start so too."""
    return any(name.startswith("_") and not partition_key(name) for name in path.parts)


def _format(path: Path) -> str | None:
    """Its suffix, or else what stands for that. Hive and Athena give their files none."""
    if (suffix := path.suffix.lower()) in (*_SUFFIXES, ".json"):
        return suffix
    if _SPARK_TEXT.fullmatch(path.name):
        return suffix
    if not (_OPEN_SUFFIX.fullmatch(suffix) and path.is_file()):
        return None
    with path.open("rb") as file:
        if file.read(4) == b"PAR1":
            return _PARQUET
    return ".part" if suffix in ("", ".part") and _PART_NAME.fullmatch(path.name) else None


def _split_names(path: Path) -> Iterator[str]:
    """The names that could tell a split. vehicle=train does not, but split=train does."""
    for name in path.with_suffix("").parts:
        if column_key(partition_key(name) or "split") in _SPLIT_KEYS:
            yield name


def with_all_keys(parts: list[Source]) -> list[Source]:
    """Spark leaves nulls out of JSON, so a part may lack a key in all of its rows."""
    if not all(it.file and it.file.suffix.lower() in _JSON_SUFFIXES for it in parts):
        return parts
    names = dict.fromkeys(name for it in parts for name in it.columns)
    return [it if len(it.columns) == len(names) else with_constants(it, names) for it in parts]


def as_one_table(sources: Sequence[Source], labels: Collection[str]) -> Source:
    """The first source, with the first rows of the table that it is a part of as its sample.

    Those rows may all lie in one partition, so its columns show the values of all partitions. The
    column of `labels` does not: it tells whether the sample has rows of several.
    """
    first = sources[0]
    if first.partition is None or first.kind != "table":
        return first
    parts = [
        it
        for it in itertools.takewhile(lambda it: it.partition is not None, sources)
        if set(it.columns) >= set(first.columns) and it.usual_decimal == first.usual_decimal
    ]

    def chunks(size: int) -> Iterator[Chunk]:
        return (chunk for part in parts for chunk in part.chunks(size))

    most, n_rows = chunk_rows(_SAMPLE_ROWS, len(first.columns)), 0
    sample: dict[str, Any] = {name: [] for name in first.columns}
    for chunk in chunks(most):
        rows = [row for row in range(len(chunk)) if row not in chunk.problems][: most - n_rows]
        for name, cells in sample.items():
            cells.extend(map(chunk.columns[name].__getitem__, rows))
        if (n_rows := n_rows + len(rows)) == most:
            break
    for name in first.partition if n_rows == most else ():
        if column_key(name) not in map(column_key, labels):
            values = [it.partition.get(name) for it in parts if it.partition]
            sample[name] = [values[row * len(values) // most] for row in range(most)]
    return replace(first, chunks=chunks, sample=sample if n_rows else None)
