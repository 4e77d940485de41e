"""Two ways to keep from copying an array that may be most of a model."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

_VALUES_AT_ONCE = 2**18
_LEAST_FOR_ROOM = 2**16
"""An array of fewer bytes is copied as quickly as room for it is kept track of."""
_SPARE_SHARE = 1 / 16
_longest: weakref.WeakValueDictionary[int, NDArray[Any]] = weakref.WeakValueDictionary()
"""By the id of a buffer with spare room, the longest start of it that has been given out."""
_lock = threading.Lock()


@dataclass(frozen=True)
class LazyRows:
    """A matrix whose rows are made from other arrays when they are asked for.

    Indexing and `take` give arrays. NumPy's functions take it too, and then make all of it.
    """

    make: Callable[[NDArray[np.intp]], NDArray[Any]]
    """From places along one axis to their rows."""
    shape: tuple[int, int]
    dtype: Any

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return self[:].astype(dtype or self.dtype, copy=False)

    def __getitem__(self, index: Any) -> NDArray[Any]:
        rows, columns = index if isinstance(index, tuple) else (index, slice(None))
        return self.take(self._places(rows))[..., columns]

    def take(self, places: Any, axis: int = 0) -> NDArray[Any]:
        flat, step = np.ravel(places) % len(self), max(_VALUES_AT_ONCE // self.shape[1], 1)
        if 0 < len(flat) <= step:
            rows = self.make(flat)
        else:
            rows = np.empty((len(flat), self.shape[1]), self.dtype)
            for start in range(0, len(flat), step):
                rows[start : start + step] = self.make(flat[start : start + step])
        return rows.reshape(*np.shape(places), self.shape[1])

    def only(self, rows: Any) -> LazyRows:
        """Like indexing, but the rows are still not made."""
        kept = self._places(rows)
        return LazyRows(lambda it: self.make(kept[it]), (len(kept), self.shape[1]), self.dtype)

    def astype(self, dtype: Any, copy: bool = True) -> LazyRows:
        return LazyRows(lambda it: self.make(it).astype(dtype, copy=False), self.shape, dtype)

    def _places(self, rows: Any) -> Any:
        if isinstance(rows, slice):
            return np.arange(*rows.indices(len(self)))
        return np.flatnonzero(rows) if np.asarray(rows).dtype == bool else rows


@dataclass(frozen=True)
class _WithTail:
    first: LazyRows
    tail: NDArray[Any]

    def __call__(self, places: NDArray[np.intp]) -> NDArray[Any]:
        rows = self.first.make(np.minimum(places, len(self.first) - 1))
        is_late = places >= len(self.first)
        rows[is_late] = self.tail[places[is_late] - len(self.first)]
        return rows


def appended(array: Any, rows: NDArray[Any]) -> Any:
    """Return the array with more rows. It is left as it is, and most often is not copied.

    The result is the start of a longer buffer. Whoever appends to it first writes into that.
    """
    size = len(array) + len(rows)
    if isinstance(array, LazyRows):
        so_far = array.make if isinstance(array.make, _WithTail) else _WithTail(array, rows[:0])
        make = replace(so_far, tail=appended(so_far.tail, rows))
        return LazyRows(make, (size, array.shape[1]), array.dtype)
    if array.nbytes < _LEAST_FOR_ROOM or not np.can_cast(rows.dtype, array.dtype):
        return np.concatenate([array, rows])
    with _lock:
        buffer = array.base
        if _longest.get(id(buffer)) is not array or len(buffer) < size:
            buffer = np.empty((size + int(_SPARE_SHARE * size), *array.shape[1:]), array.dtype)
            buffer[: len(array)] = array
        buffer[len(array) : size] = rows
        longer = _longest[id(buffer)] = buffer[:size]
    return longer
