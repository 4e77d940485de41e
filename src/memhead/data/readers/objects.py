"""Python values as sources: lists, arrays, and the columns of frames."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Iterator, Mapping
from numbers import Number
from typing import Any

import numpy as np

from memhead.data.readers.base import (
    Chunk,
    Source,
    chunk_columns,
    chunk_records,
    column_key,
    column_names,
)
from memhead.errors import MemheadError
from memhead.heads.base import dense_chunks

INPUT_NAME = "the input"
_MOST_NESTED_FIELDS = 100
_MOST_DEPTH = 5
_ARROW_STREAMS = ("RecordBatch", "RecordBatchReader")
"""Tables of Arrow's that narwhals does not take."""


def as_frame(data: Any, *, series: bool = False) -> Any:
    """Return a frame, or a series, of any library that narwhals knows, or else None."""
    if isinstance(data, list | tuple | np.ndarray | os.PathLike):  # This spares loading narwhals.
        return None
    import narwhals

    if type(data).__name__ in _ARROW_STREAMS and hasattr(data, "__arrow_c_stream__"):
        import pyarrow as pa

        data = pa.table(data)
    try:
        found = narwhals.from_native(data, pass_through=True, allow_series=True)
    except narwhals.exceptions.DuplicateError as error:
        raise MemheadError(f"The frame repeats a column's name. Rename one. {error}") from error
    found = found.collect() if isinstance(found, narwhals.LazyFrame) else found
    return found if isinstance(found, narwhals.Series if series else narwhals.DataFrame) else None


def as_list(values: Any, what: str, hint: str = "") -> list[Any]:
    """Return the values of a list, array or series, with each missing one as None or NaN."""
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise MemheadError(
            f"Give {what} as a list with one for each row, not as one {type(values).__name__}. "
            f"Put a single value in a list, and give a file as a pathlib.Path.{hint}"
        )
    column: Any = values
    if tuple(getattr(column, "shape", ()))[1:] == (1,):
        column = np.asarray(column)[:, 0]
    if (series := as_frame(column, series=True)) is not None:
        return series_cells(series)
    cells = list(column.tolist() if hasattr(column, "tolist") else column)
    if hasattr(column, "isna"):  # An array or an index of pandas, which narwhals does not take.
        return [None if gap else cell for cell, gap in zip(cells, column.isna(), strict=True)]
    return cells


def series_cells(series: Any) -> list[Any]:
    cells: list[Any] = series.to_list()
    if series.null_count():  # pandas has several kinds of missing value.
        return [
            None if gap else it for it, gap in zip(cells, series.is_null().to_list(), strict=True)
        ]
    return cells


def object_columns(rows: Iterable[Any], source: str) -> dict[str, str]:
    """Return the name of each column that some dicts have, by its key."""
    header = object_header(rows)
    return dict(zip(map(column_key, header), column_names(header, source), strict=True))


def object_header(rows: Iterable[Any]) -> list[Any]:
    """The columns that some dicts have, as those spell them."""
    names = dict.fromkeys(name for row in rows if isinstance(row, Mapping) for name in _flat(row))
    return list({column_key(name): name for name in names}.values())


def object_chunks(
    rows: Iterable[tuple[int, Any]], columns: dict[str, str], size: int
) -> Iterator[Chunk]:
    """Take numbered dicts as a table."""
    key_of = functools.lru_cache(4 * len(columns))(column_key)

    def record(number: int, row: Any) -> Any:
        is_object = isinstance(row, Mapping)
        cells = {key_of(name): cell for name, cell in _flat(row).items()} if is_object else {}
        return (
            number,
            list(map(cells.get, columns)),
            None if is_object else "it is not one JSON object",
        )

    return chunk_records((record(*row) for row in rows), list(columns.values()), size)


def _flat(row: Mapping[Any, Any], depth: int = _MOST_DEPTH) -> dict[Any, Any]:
    """Add each nested field under a dotted name."""
    cells: dict[Any, Any] = {}
    for name, cell in row.items():
        cells[name] = cell
        if type(cell) is dict and depth and 0 < len(cell) <= _MOST_NESTED_FIELDS:
            cells |= {f"{name}.{inner}": it for inner, it in _flat(cell, depth - 1).items()}
    return cells


def open_sparse(matrix: Any) -> Source:
    """Make a SciPy sparse matrix dense a few rows at a time."""

    def chunks(size: int) -> Iterator[Chunk]:
        for rows, vectors in dense_chunks(matrix):
            places = range(rows.start + 1, rows.start + len(vectors) + 1)
            yield Chunk({"input": vectors}, places, done=places[-1] / matrix.shape[0])

    return Source(INPUT_NAME, "vectors", ["input"], chunks)


def open_items(items: Any) -> Source:
    """Inputs that go to an encoder as they are."""
    columns = {"input": items} if len(items) else {}
    return Source(INPUT_NAME, "items", list(columns), functools.partial(chunk_columns, columns))


def open_rows(rows: Any) -> Source:
    """Take an array or a list: of dicts as a table, of numbers as vectors, or else as items."""
    first = rows[0] if len(rows) else None
    if isinstance(first, Mapping):
        if not all(isinstance(row, Mapping) for row in rows):
            raise MemheadError("Some rows are dicts and some are not. Give them all in one form.")
        if not (columns := object_columns(rows, INPUT_NAME)):
            raise MemheadError("The rows are empty dicts. Give each its columns.")

        def chunks(size: int) -> Iterator[Chunk]:
            for chunk in object_chunks(enumerate(rows, 1), columns, size):
                chunk.done = chunk.places[-1] / len(rows)
                yield chunk

        return Source(INPUT_NAME, "table", list(columns.values()), chunks)
    is_numeric = isinstance(first, Number | list | tuple) or hasattr(first, "__array__")
    if isinstance(first, str | bytes) or not is_numeric:  # NumPy's strings are arrays too.
        return open_items(rows)
    try:
        vectors = np.asarray(rows)
    except ValueError as error:
        raise MemheadError("The vectors differ in length. Give them all one width.") from error
    if vectors.ndim != 2 or not vectors.shape[1] or vectors.dtype.kind not in "biuf":
        raise MemheadError(
            f"Vectors must be numbers in the shape (rows, features), but these are "
            f"{vectors.dtype} in the shape {vectors.shape}. Put a single vector in a list, and "
            "give rows of mixed cells as dicts or as a frame."
        )
    in_chunks = functools.partial(chunk_columns, {"input": vectors})
    return Source(INPUT_NAME, "vectors", ["input"], in_chunks)
