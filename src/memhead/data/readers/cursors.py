"""The rows of a database cursor, as a table."""

from __future__ import annotations

import inspect
import pickle
import tempfile
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from memhead.data.readers.base import Chunk, Source, chunk_records, column_names
from memhead.data.readers.fields import with_fields
from memhead.errors import MemheadError, counted

_NAME = "the cursor"
_ROWS_AT_ONCE = 1024


def is_cursor(data: Any) -> bool:
    """Whether it is a cursor of the DB-API (PEP 249), or a result of SQLAlchemy."""
    kind = type(data)
    # DuckDB's relations have these methods too, but are frames, and can be read again.
    if not hasattr(kind, "fetchmany") or hasattr(kind, "__arrow_c_stream__"):
        return False
    return hasattr(kind, "keys") or hasattr(kind, "description") or hasattr(data, "description")


class FetchedRows:
    """A cursor gives each row once, and a verb reads the first rows several times.

    So all rows wait in a temporary file with no name, and only a few are in memory at a time.
    """

    def __init__(self, cursor: Any) -> None:
        rows = _fetch(cursor)  # A cursor on the server may learn its columns only from this.
        self._header = _header(cursor)
        if not rows:
            raise MemheadError(
                "The cursor has no rows left: it has been read before, or its query found none. A "
                "cursor gives its rows once, so execute the query again for each call."
            )
        self._columns = column_names(self._header, _NAME)
        self._file, self._seeking = tempfile.TemporaryFile(), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._starts: list[int] = []
        self._n_rows = 0
        while rows:
            self._store([_cells(row, self._header) for row in rows])
            rows = _fetch(cursor)

    def source(self) -> Source:
        """JSON columns give their fields, as those of a frame do."""
        table = Source(_NAME, "table", self._columns, self._chunks, header=self._header)
        first = zip(self._columns, zip(*self._block(0), strict=True), strict=True)
        parents = [name for name, cells in first if any(isinstance(it, dict) for it in cells)]
        return with_fields(table, parents)

    def _store(self, rows: list[list[Any]]) -> None:
        self._starts.append(self._file.tell())
        self._n_rows += len(rows)
        try:
            pickle.dump(rows, self._file, pickle.HIGHEST_PROTOCOL)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise MemheadError(
                f"The cursor gives a cell that is no plain value ({error}). Cast that column to "
                "text or a number in the query, or leave it out."
            ) from error

    def _block(self, start: int) -> Any:
        with self._seeking:
            self._file.seek(start)
            return pickle.load(self._file)

    def _chunks(self, size: int) -> Iterator[Chunk]:
        rows = (row for start in self._starts for row in self._block(start))
        records = ((number, row, None) for number, row in enumerate(rows, 1))
        for chunk in chunk_records(records, self._columns, size):
            chunk.done = chunk.places[-1] / self._n_rows
            yield chunk


def fetched(data: Any) -> Any:
    """Return a cursor's rows in a form that can be read again, and other data as it is."""
    return FetchedRows(data) if is_cursor(data) else data


def _fetch(cursor: Any) -> Sequence[Any]:
    if inspect.iscoroutinefunction(cursor.fetchmany):
        raise MemheadError(
            "The cursor is asynchronous. Await its rows, and give them as a list of dicts."
        )
    try:
        rows: Sequence[Any] = cursor.fetchmany(_ROWS_AT_ONCE)
    except Exception as error:  # The errors of different drivers share no narrower base.
        raise MemheadError(
            f"The cursor could not be read ({type(error).__name__}: {error}). Execute the query "
            "again, and keep its connection open during the call."
        ) from error
    return rows


def _header(cursor: Any) -> list[Any]:
    if hasattr(type(cursor), "keys"):
        return list(cursor.keys())
    if not cursor.description:
        raise MemheadError("The cursor has no result. Execute a query that gives rows first.")
    return [column[0] for column in cursor.description]


def _cells(row: Any, header: list[Any]) -> list[Any]:
    """A driver's row factory may give tuples, dicts, objects, or a lone column's bare values."""
    if isinstance(row, Mapping):
        cells = [row[it] for it in header] if row.keys() >= {*header} else list(row.values())
    elif hasattr(row, "__getitem__") and not isinstance(row, str | bytes):
        cells = list(row)
    else:
        cells = [getattr(row, it) for it in header if hasattr(row, it)] or [row]
    if len(cells) != len(header):
        raise MemheadError(
            f"The cursor names {counted(len(header), 'column')}, but gives a {type(row).__name__} "
            f"of {len(cells)}. Have it give its rows as tuples or dicts."
        )
    return [bytes(it) if isinstance(it, memoryview) else it for it in cells]
