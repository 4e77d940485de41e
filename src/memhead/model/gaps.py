"""Filling in missing numbers. A class's gaps are filled from that class's own rows alone."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Answer, Head

Totals: TypeAlias = dict[str, NDArray[np.float64]]
"""For each label, the count and the sum of the values seen in each column: shape (2, columns)."""


def fill_lesson(
    head: Head, totals: Totals, vectors: NDArray[Any], labels: Sequence[str], numbers: slice
) -> None:
    """Put its class's mean so far in each gap. `totals` and `vectors` are changed in place."""
    rows_of = defaultdict(list)
    for row, label in enumerate(labels):
        rows_of[label].append(row)
    for label, rows in rows_of.items():
        values = vectors[rows, numbers]
        present = ~np.isnan(values)
        before = totals.get(label, np.zeros((2, values.shape[1])))
        # Summed in order from the old totals, so that where chunks end changes no bit.
        counts = np.cumsum(np.vstack([before[0], present]), axis=0)
        sums = np.cumsum(np.vstack([before[1], np.where(present, values, 0)]), axis=0)
        totals[label] = np.array([counts[-1], sums[-1]])
        first = np.nan_to_num(values[present.argmax(axis=0), np.arange(values.shape[1])])
        if not present.all():
            means = np.where(counts[:-1] > 0, sums[:-1] / np.maximum(counts[:-1], 1), first)
            vectors[rows, numbers] = np.where(present, values, means)


def answer_with_gaps(head: Head, totals: Totals, vectors: NDArray[Any], numbers: slice) -> Answer:
    """Predict rows in which some numbers may be NaN."""
    gaps = np.isnan(vectors[:, numbers])
    if not gaps.any():
        return head.predict(vectors)
    counts, sums = np.stack([totals[label] for label in head.labels], axis=1)
    filled = vectors.copy()
    filled[:, numbers] = np.where(
        gaps, sums.sum(0) / np.maximum(counts.sum(0), 1), vectors[:, numbers]
    )
    return head.predict(filled)
