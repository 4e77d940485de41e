"""A column that stays in Arrow's memory until its cells are asked for."""

from __future__ import annotations

import contextlib
import datetime
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray


class ArrowCells(Sequence[Any]):
    """So a column that is not used costs nothing, and numbers never become Python objects."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __len__(self) -> int:
        return len(self._array)

    def __getitem__(self, row: Any) -> Any:
        return self._cells[row]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._cells)

    def floats(self, decimal: str) -> NDArray[np.float64] | None:
        """Return the numbers, with NaN for none, or None unless every cell is a plain one."""
        kind = self._array.type
        is_plain = pa.types.is_string(kind) and decimal == "."
        if is_plain or pa.types.is_integer(kind) or pa.types.is_floating(kind):
            with contextlib.suppress(pa.ArrowException):
                numbers = self._array.cast(pa.float64())
                # `to_numpy` would import pandas, but is the quick way to NaN for a missing cell.
                return np.array(numbers if numbers.null_count else np.from_dlpack(numbers))
        return None

    @functools.cached_property
    def _cells(self) -> list[Any]:
        """Python has no nanoseconds and no year past 9999. Such a cell is still a date."""
        array = self._array
        if pa.types.is_timestamp(array.type) and array.type.unit == "ns":
            array = array.cast(pa.timestamp("us", array.type.tz), safe=False)
        with contextlib.suppress(OverflowError, ValueError):
            return list(array.to_pylist())
        return [_value(cell) for cell in array]


def _value(cell: Any) -> Any:
    try:
        return cell.as_py()
    except (OverflowError, ValueError):
        return [] if pa.types.is_nested(cell.type) else datetime.datetime.max
