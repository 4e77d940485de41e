"""A row's labels, from a cell, a list, joined text or a row of an indicator matrix."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterable
from typing import Any, TypeAlias

import numpy as np

from memhead.data.cells import as_label, as_text, is_one_value
from memhead.data.readers.objects import as_frame, as_list
from memhead.errors import MemheadError

Labels: TypeAlias = tuple[str, ...]
"""The labels of one row."""

SEPARATOR = ";"
_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|(-?\d+)(?!\d)""")
_PRINTED_LIST = re.compile(rf"[\[({{]\s*(?:(?:{_ITEM.pattern})[,\s]*)*[\])}}]")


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
    return as_labels(as_list(given, "the labels"))


def as_labels(cells: Iterable[Any]) -> list[Labels]:
    return [_cached_labels(it) if type(it) is str else _labels_of(it) for it in cells]


@functools.lru_cache(maxsize=4096)
def split(labels: Labels, separator: str) -> Labels:
    """Take joined labels apart, and a list that pandas has printed into a cell too. Sorted."""
    if len(labels) == 1 and _PRINTED_LIST.fullmatch(labels[0]):
        labels = tuple(map("".join, _ITEM.findall(labels[0])))
    return tuple(sorted(_labels_of([part for it in labels for part in it.split(separator)])))


def _labels_of(cell: Any) -> Labels:
    given = [cell] if is_one_value(cell) or isinstance(cell, dict) else cell
    return tuple(dict.fromkeys(filter(None, map(as_label, given))))


_cached_labels = functools.lru_cache(maxsize=4096)(_labels_of)
