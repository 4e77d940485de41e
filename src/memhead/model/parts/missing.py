"""Filling in missing numbers. A class's gaps are filled from that class's own rows alone."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from memhead.data.schema import Schema
from memhead.data.tables import number_features

Totals: TypeAlias = dict[str, NDArray[np.float64]]
"""For each label, the count and the sum of the values seen in each column: shape (2, columns)."""

_log = logging.getLogger("memhead")


class Restatement(NamedTuple):
    """The values that all earlier rows of a label are to have in some features."""

    label: str
    features: list[int]
    values: NDArray[np.float64]


def fill_lesson(
    totals: Totals, vectors: NDArray[Any], labels: Sequence[str], schema: Schema
) -> list[Restatement]:
    """Put its class's mean so far in each gap. `totals` and `vectors` are changed in place."""
    restatements: list[Restatement] = []
    numbers = number_features(schema, vectors.shape[1])
    if numbers.start == numbers.stop:
        return restatements
    rows_of = defaultdict(list)
    for row, label in enumerate(labels):
        rows_of[label].append(row)
    for label, places in rows_of.items():
        values = vectors.take(rows := np.array(places), axis=0)[:, numbers]
        present = ~np.isnan(values)
        is_known, is_whole = label in totals, bool(present.all())
        before = totals.get(label, np.zeros((2, values.shape[1])))
        # Summed in order from the old totals, so that where chunks end changes no bit.
        sums = np.vstack([before[1], values if is_whole else np.where(present, values, 0)])
        np.cumsum(sums, axis=0, out=sums)
        totals[label] = np.array([before[0] + np.count_nonzero(present, axis=0), sums[-1]])
        first = np.nan_to_num(values[present.argmax(axis=0), np.arange(values.shape[1])])
        # Until a class has a value in a column, its rows hold 0 there, which may be far from any
        # real value. So its first value also stands for all its earlier rows.
        late = np.flatnonzero((before[0] == 0) & (totals[label][0] > 0))
        if is_known and len(late):
            restatements.append(Restatement(label, (numbers.start + late).tolist(), first[late]))
        if not is_whole:
            counts = np.cumsum(np.vstack([before[0], present]), axis=0)
            means = np.where(counts[:-1] > 0, sums[:-1] / np.maximum(counts[:-1], 1), first)
            vectors[rows, numbers] = np.where(present, values, means)
    return restatements


def warn_of_empty_columns(totals: Totals, labels: Iterable[str], schema: Schema) -> None:
    """Tell of a label that has had no value at all in a column of numbers."""
    columns = [it for it in schema.of("number", "date") for _ in range(it.n_features)]
    for label in labels if columns else ():
        if not totals[label][0].all():
            column = columns[int(totals[label][0].argmin())].name
            _log.warning(
                "The label %r has no value yet in the column %r. In rows that have a value "
                "there, only the other columns can point to that label. Teach it some rows that "
                "have one.",
                label,
                column,
            )
            return


def fill_queries(totals: Totals, vectors: NDArray[Any], schema: Schema) -> NDArray[Any]:
    """For the memory head, put the mean of all classes in each gap."""
    numbers = number_features(schema, vectors.shape[1])
    gaps = np.isnan(vectors[:, numbers])
    if not gaps.any():
        return vectors
    counts, sums = np.sum([totals[label] for label in sorted(totals)], axis=0)
    filled = vectors.copy()
    filled[:, numbers] = np.where(gaps, sums / np.maximum(counts, 1), vectors[:, numbers])
    return filled
