"""A row's labels, from a cell, a list, joined text or a row of an indicator matrix."""

from __future__ import annotations

import contextlib
import functools
import json
import re
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import numpy as np

from memhead.data.cells import as_text, is_one_value
from memhead.data.readers.objects import as_frame, as_list
from memhead.data.spellings import Spellings, Typed, spelled
from memhead.errors import MemheadError

Labels: TypeAlias = tuple[str, ...]
"""The labels of one row."""

SEPARATOR = ";"
SIGNS = (SEPARATOR, "|", "#", ",", "\n", "；", "，", "、", "/", "+")
"""What people join labels with, the surest first."""
_ALSO_IN_NAMES = "/+"

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_ITEM = re.compile(rf"{_QUOTED}|[^,\s](?:[^,]*[^,\s])?")
_LITERAL = re.compile(rf"{_QUOTED}|-?\d+(?:\.\d*)?(?![\d.])")
_LITERALS = re.compile(rf"\s*(?:(?:{_LITERAL.pattern})[,\s]*)*")
_BARE_LIST = re.compile(r"\[[^\[\]]*\]|\{[^{}:]*\}")
_WRAPPED = re.compile(r'(?:c|set|list)(\(.*\))|frozenset\((.*)\)|\{"choices": *(.*)\}', re.DOTALL)
"""R's vectors, Python's sets and Label Studio's choices."""
_NUMPY_SCALAR = re.compile(rf"np\.\w+\(({_LITERAL.pattern})\)")
_LIST_OF_ONE = re.compile(rf"\[\s*({_QUOTED})\s*\]")


def given_labels(given: Any) -> list[Labels]:
    """A matrix or a frame of 0 and 1 has a column for each label, named by its name or number."""
    shape: Any = getattr(given, "shape", ())
    if len(shape) == 2 and shape[1] > 1:
        frame = as_frame(given)
        matrix = given.toarray() if hasattr(given, "toarray") else np.asarray(given)
        if np.isin(matrix, (0, 1)).all():
            names = np.array([*map(as_text, range(shape[1]) if frame is None else frame.columns)])
            return [tuple(names[row].tolist()) for row in matrix.astype(bool)]
        if frame is not None:
            raise MemheadError(
                "A frame of labels must hold only 0 and 1, in a column for each label. Fill in "
                "its gaps, or give one column."
            )
    return as_labels(as_list(given, "the labels", " To name their column, use `label`."))


def as_labels(cells: Iterable[Any]) -> list[Labels]:
    plain = {str, int, float, bool}
    return [_cached_labels(it) if type(it) in plain else _labels_of(it) for it in cells]


def as_learned(rows: Sequence[Labels], separator: str | None, known: Spellings) -> list[Labels]:
    """Give each row's labels under the model's names, and taken apart if it takes several."""

    def learned(own: Labels) -> Labels:
        if not separator:
            return tuple(dict.fromkeys(known.settle(_unlisted(it)) for it in own))
        own = own if all(it in known for it in own) else split(own, separator)
        return tuple(sorted({known.settle(it) for name in own for it in _known_parts(name, known)}))

    found = {own: learned(own) for own in dict.fromkeys(rows)}
    return [found[own] for own in rows]


def split(labels: Labels, separator: str) -> Labels:
    """Take joined labels apart, and a list that a program has printed into a cell too.

    >>> split(("fees; cards",), ";"), split(("['fees', 'cards']",), ";")
    (('fees', 'cards'), ('fees', 'cards'))
    """
    if len(labels) == 1 and (items := printed_items(labels[0])) is not None:
        labels = items
    parts = (_labels_of(it.split(separator)) if separator in it else (it,) for it in labels)
    return tuple(dict.fromkeys(part for own in parts for part in own))


def printed_items(text: str) -> Labels | None:
    """The items of a list as Python, NumPy, JSON, R, Spark or PostgreSQL prints it."""
    if not text.endswith(("]", ")", "}")):
        return None
    if wrapped := _WRAPPED.fullmatch(text):
        text = "".join(filter(None, wrapped.groups())) or "()"
    inside = _NUMPY_SCALAR.sub(r"\1", text[1:-1])
    if text[0] in "[({" and _LITERALS.fullmatch(inside):
        return _labels_of(list(map(_unquoted, _LITERAL.findall(inside))))
    if _BARE_LIST.fullmatch(text):
        return _labels_of(list(map(_unquoted, _ITEM.findall(inside))))
    return None


def joining_sign(rows: Iterable[Labels]) -> str | None:
    """The sign that plainly joins the labels in these cells, if one does."""
    cells = {own[0] for own in rows if len(own) == 1 and printed_items(own[0]) is None}
    return next((sign for sign in SIGNS if joins(sign, cells)), None)


def joins(sign: str, cells: Iterable[str]) -> bool:
    """Whether a sign stands between labels, and not inside names such as `Paris, Texas`.

    What follows it must also come first or alone elsewhere, as the tail of a name does not.
    """
    rows = [parts for cell in cells if (parts := _labels_of(cell.split(sign)))]
    later = {part for parts in rows for part in parts[1:]}
    n_first_too = len(later & {parts[0] for parts in rows})
    return bool(later) and (sign in ";|" or 2 * n_first_too >= len(later))


def _known_parts(name: str, known: Spellings) -> Labels:
    """A later file may join the model's labels by another sign."""
    for sign in () if name in known else SIGNS:
        if sign in name and sign not in _ALSO_IN_NAMES:
            parts = split((name,), sign)
            if len(parts) > 1 and all(map(known.find, parts)):
                return parts
    return (name,)


def _unlisted(name: str) -> str:
    """A list of one is that label, also once it has been saved in a CSV file."""
    listed = _LIST_OF_ONE.fullmatch(name)
    item = listed and as_text(_unquoted(listed[1]))
    return Typed.of(item, name) if item else name


def _unquoted(item: str) -> str:
    if not re.fullmatch(_QUOTED, item):
        return item
    with contextlib.suppress(ValueError):
        return str(json.loads(item))
    return re.sub(r"\\(['\\])", r"\1", item[1:-1])


def _labels_of(cell: Any) -> Labels:
    if hasattr(cell, "as_py") and hasattr(cell, "values"):  # One of Arrow's lists.
        cell = cell.as_py()
    if isinstance(cell, dict):
        cell = cell.get("choices")  # Label Studio wraps several labels so.
    is_one = is_one_value(cell) or getattr(cell, "shape", None) == ()
    return tuple(dict.fromkeys(filter(None, map(spelled, [cell] if is_one else cell))))


_cached_labels = functools.lru_cache(maxsize=4096, typed=True)(_labels_of)
