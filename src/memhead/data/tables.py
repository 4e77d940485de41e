"""A table's numbers and categories as vectors."""

from __future__ import annotations

import functools
import hashlib
import logging
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.data.cells import as_category, as_numbers, as_text, is_one_value
from memhead.data.dates import date_features
from memhead.data.schema import Column, Schema
from memhead.data.spellings import Spellings, Typed, spelled
from memhead.heads.base import LARGEST_VALUE
from memhead.heads.codes import category_code

USUAL_SENTINELS = (-999999, -99999, -9999, *(10**n - 1 for n in range(5, 11)), 2**31 - 1)
_WHOLE_AS_FLOAT = re.compile(r"^(-?(?:0|[1-9]\d*))[.,]00?$")
_PLAIN_TYPES = {str, int, float, bool}
_log = logging.getLogger("memhead")


def find_sentinels(name: str, values: NDArray[np.float64], is_stated: bool) -> tuple[float, ...]:
    """The numbers that stand for none. As values, they would hide the others' differences.

    They are the usual ones that would be far off, and one or two others that are, unless the user
    has stated that the column holds numbers.
    """
    distinct = np.unique(values[np.abs(values) <= LARGEST_VALUE])
    others = np.setdiff1d(distinct, USUAL_SENTINELS)
    by_size, n_found = others[np.argsort(np.abs(others))].tolist(), 0
    for n_far in (1, 2) if len(by_size) > 11 and not is_stated else ():
        size, next_size = abs(by_size[-n_far]), abs(by_size[-n_far - 1])
        are_codes = all(re.fullmatch(r"-?([89])\1{2,}\.0", str(it)) for it in by_size[-n_far:])
        is_rare = np.mean(np.abs(values) >= size) < 0.3
        if size > (9 if are_codes else 1000 if is_rare else np.inf) * next_size:
            n_found = n_far
    found = [by_size.pop() for _ in range(n_found)]
    largest = abs(by_size[-1]) if by_size else 0
    usual = [
        it
        for it in USUAL_SENTINELS
        if abs(it) > (100 if it < 0 or it in distinct else 1000) * largest
    ]
    for value in (*found, *np.intersect1d(usual, distinct)):
        cure = " To keep it, state the column's kind with `columns`." * (value in found)
        note = "In the column %r, %.15g is far from all else, and is taken as missing.%s"
        _log.warning(note, name, value, cure)
    return tuple(sorted(map(float, (*found, *usual))))


def read_numbers(
    column: Column, cells: Sequence[Any], decimal: str
) -> tuple[NDArray[np.float64], dict[int, str]]:
    """Return the values, with NaN for none, and what is wrong with each cell that is bad."""
    values, faults = as_numbers(cells, decimal, column.missing), {}
    for row in np.flatnonzero(np.abs(values) > LARGEST_VALUE).tolist():
        values[row], text = np.nan, as_text(cells[row])
        if column.is_yes_no and any(map(str.isalpha, text)):
            values[row] = _answer_code(as_category(text, ()))
            continue
        faults[row] = (
            f"{text[:40]!r} in the column {column.name!r} is not a finite number within "
            f"±{LARGEST_VALUE:g} (put a number for it, or leave the cell empty)"
        )
    return values, faults


def read_categories(column: Column, cells: Iterable[Any], taught: Spellings) -> list[str]:
    """A code is the hash of a name, so a value must get the name under which it was taught."""

    def plain(text: str) -> str:
        name = as_category(text, column.missing)
        # pandas writes 101 as 101.0 once a column has a gap.
        return name if column.is_legacy else _WHOLE_AS_FLOAT.sub(r"\1", name)

    def as_taught(text: str) -> str:
        if not isinstance(text, Typed):
            return taught.of(plain(text))
        name = Typed.of(plain(text), plain(text.printed))
        # The list of names may be cut, and a model from before format 3 has none.
        is_printed = not column.has_fractions or taught.are_padded
        return taught.find(name) or (name.printed if is_printed else str(name))

    texts = [_cached_text(it) if type(it) in _PLAIN_TYPES else _text_of(it) for it in cells]
    values = {text: as_taught(text) for text in set(texts)}
    return [values[text] for text in texts]


def _text_of(cell: Any) -> str:
    return spelled(cell) if is_one_value(cell) else as_text(cell)


_cached_text = functools.lru_cache(maxsize=4096, typed=True)(_text_of)


def as_features(column: Column, values: Any) -> tuple[NDArray[Any], NDArray[np.bool_]]:
    """Return the features of a batch's column, and which rows have a value in it."""
    if column.kind == "number":
        has_value = ~np.isnan(values)  # A row of sentinels is no empty row.
        if (np.abs(values) >= min(map(abs, column.sentinels), default=np.inf)).any():
            values = np.where(np.isin(values, column.sentinels), np.nan, values)
        return values[:, None], has_value
    if column.kind == "date":
        return date_features(values), ~np.isnan(values)
    codes = np.array([category_code(value, column.has_fractions) for value in values])
    return codes, codes[:, 0] != 0


def new_category_code() -> NDArray[Any]:
    """The code of every category that was never taught. No cell reads as a line break."""
    return category_code("\n", True)


def number_features(schema: Schema, width: int) -> slice:
    """Where the numbers, and then the dates, lie in a vector. Only they can be missing."""
    stop = width - sum(column.code_width for column in schema.columns)
    return slice(stop - sum(it.n_features for it in schema.of("number", "date")), stop)


def _answer_code(answer: str) -> float:
    """From the answer's hash: 1 to 3 above yes, or as far below no."""
    digest = hashlib.sha256(answer.encode()).digest()
    return 0.5 + (1.5 + digest[0] / 128) * (-1 if digest[1] % 2 else 1)
