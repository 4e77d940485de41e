"""A table's numbers and categories as vectors."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Container, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.data.cells import NumberFormat, as_number, as_numbers, as_text, possible_marks
from memhead.data.schema import Column, Schema
from memhead.errors import MemheadError
from memhead.heads.base import LARGEST_VALUE


def read_numbers(
    column: Column, cells: Sequence[Any], signs: NumberFormat, source: str, unparsed: Container[int]
) -> tuple[NDArray[np.float64], dict[int, str]]:
    """Return the values, with NaN for none, and what is wrong with each cell that is bad."""
    values, faults = as_numbers(cells, signs, column.missing), {}
    for row in np.flatnonzero(np.abs(values) > LARGEST_VALUE).tolist():
        values[row], text = np.nan, as_text(cells[row])
        if row not in unparsed and possible_marks(text) and as_number(text, signs) is None:
            raise MemheadError(
                f"In {source}, the sign in {text!r} could mark decimals or thousands. "
                "Say which the decimal mark is, with `decimal=','` or `decimal='.'`"
            )
        faults[row] = (
            f"{text[:40]!r} in the column {column.name!r} is not a finite number within "
            f"±{LARGEST_VALUE:g}"
        )
    return values, faults


def as_features(column: Column, values: Any) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return the features of a batch's column, and which rows have a value in it."""
    if column.kind == "number":
        return values[:, None], ~np.isnan(values)
    codes = np.array([_category_code(value, column.code_width) for value in values])
    return codes, codes[:, 0] != 0


def number_features(schema: Schema, width: int) -> slice:
    """Where the numbers lie in a vector. Only they can be missing."""
    stop = width - sum(column.code_width for column in schema.columns)
    return slice(stop - len(schema.of("number")), stop)


@functools.lru_cache(maxsize=4096)
def _category_code(value: str, width: int) -> NDArray[np.float32]:
    """±1 for each of the first bits of the value's hash, at unit length, or zeros for none.

    Two values share 16 bits once in 65,536 pairs, and a new one needs no room of its own.
    """
    bits = np.unpackbits(np.frombuffer(hashlib.sha256(value.encode()).digest(), np.uint8))[:width]
    return np.asarray((2.0 * bits - 1) / width**0.5 if value else 0 * bits, np.float32)
