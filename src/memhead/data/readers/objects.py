"""Python values as sources: lists, arrays, and pandas or Polars frames."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from numbers import Number
from typing import Any

import numpy as np

from memhead.data.readers.base import Chunk, Source, chunk_columns, column_names
from memhead.errors import MemheadError
from memhead.heads.base import dense_chunks

_NAME = "the input"


def is_frame(data: Any) -> bool:
    """Whether `data` is a pandas or Polars frame. Neither library is imported to find out."""
    return hasattr(type(data), "columns") and hasattr(type(data), "dtypes")


def as_list(values: Any, what: str) -> list[Any]:
    """Return the values of a list, array or series, with each missing one as None or NaN."""
    if isinstance(values, str | bytes | Mapping) or not isinstance(values, Iterable):
        raise MemheadError(
            f"Give {what} as a list with one for each row, not as one {type(values).__name__}. "
            "Put a single value in a list, and give a file as a pathlib.Path."
        )
    series: Any = values
    if tuple(getattr(series, "shape", ()))[1:] == (1,):
        series = np.asarray(series)[:, 0]
    if hasattr(series, "isna"):  # pandas has several kinds of missing value.
        gaps, series = np.asarray(series.isna()), np.array(series.astype(object))
        series[gaps] = None
    return list(series.tolist() if hasattr(series, "tolist") else series)


def open_frame(frame: Any) -> Source:
    """Convert a frame to Python values one chunk at a time."""
    if hasattr(type(frame), "collect"):  # A lazy frame has no rows until then.
        frame = frame.collect()
    columns = column_names(list(frame.columns), _NAME)

    def chunks(size: int) -> Iterator[Chunk]:
        for start in range(0, len(frame), size):
            part = getattr(frame, "iloc", frame)[start : start + size]
            series = (as_list(part[name], "cells") for name in frame.columns)
            stop = start + len(part)
            cells = dict(zip(columns, series, strict=True))
            yield Chunk(cells, range(start + 1, stop + 1), done=stop / len(frame))

    return Source(_NAME, "table", columns, chunks)


def open_sparse(matrix: Any) -> Source:
    """Make a SciPy sparse matrix dense a few rows at a time."""

    def chunks(size: int) -> Iterator[Chunk]:
        for rows, vectors in dense_chunks(matrix):
            places = range(rows.start + 1, rows.start + len(vectors) + 1)
            yield Chunk({"input": vectors}, places, done=places[-1] / matrix.shape[0])

    return Source(_NAME, "vectors", ["input"], chunks)


def open_items(items: Any) -> Source:
    """Inputs that go to an encoder as they are."""
    columns = {"input": items} if len(items) else {}
    return Source(_NAME, "items", list(columns), partial(chunk_columns, columns))


def open_rows(rows: Any) -> Source:
    """Take an array or a list: of dicts as a table, of numbers as vectors, or else as items."""
    first = rows[0] if len(rows) else None
    if isinstance(first, Mapping):
        if not all(isinstance(row, Mapping) for row in rows):
            raise MemheadError("Some rows are dicts and some are not. Give them all in one form.")
        names = list(dict.fromkeys(name for row in rows for name in row))
        if not names:
            raise MemheadError("The rows are empty dicts. Give each its columns.")
        cells = ([row.get(name) for row in rows] for name in names)
        table = dict(zip(column_names(names, _NAME), cells, strict=True))
        return Source(_NAME, "table", list(table), partial(chunk_columns, table))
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
    return Source(_NAME, "vectors", ["input"], partial(chunk_columns, {"input": vectors}))
