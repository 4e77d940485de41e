"""Where the two costly steps run: encoding rows, and teaching them to the head."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from memhead.data.batches import Batch
from memhead.data.schema import Schema
from memhead.data.tables import number_features
from memhead.encoders.base import Encoded
from memhead.heads.base import Head
from memhead.heads.growing import GrowingHead
from memhead.model.missing import Restatement, Totals, fill_lesson
from memhead.model.vectorizer import Vectorizer


class Part(NamedTuple):
    """Rows for the head, with what must be restated of earlier rows before they are learned."""

    vectors: NDArray[Any]
    labels: list[Any]
    """Each row's label, or its labels."""
    gaps: NDArray[np.bool_]
    """Where a number was missing, and has been filled in."""
    restatements: list[Restatement]

    @classmethod
    def of(cls, vectors: NDArray[Any], labels: list[Any], totals: Totals, schema: Schema) -> Self:
        """Fill in the gaps of rows that have a class. `totals` and `vectors` change in place."""
        gaps = np.isnan(vectors[:, number_features(schema, vectors.shape[1])])
        if labels and isinstance(labels[0], tuple):
            return cls(vectors, labels, gaps, [])
        return cls(vectors, labels, gaps, fill_lesson(totals, vectors, labels, schema))


class Workers:
    """Does the work in this process. `memhead.cluster` does it on Ray."""

    records_unasked = True

    def encode(
        self, vectorizer: Vectorizer, batches: Iterable[Batch]
    ) -> Iterator[tuple[Batch, Encoded]]:
        """Encode batches in order. This may read ahead of what it has given back."""
        return ((batch, vectorizer.encode(batch)) for batch in batches)

    def teach(self, head: Head, parts: Iterable[Part]) -> None:
        """Learn each part while the next is read, which keeps busy the cores that reading idles."""
        with ThreadPoolExecutor(1) as pool:
            learning = pool.submit(lambda: None)
            for part in parts:
                learning.result()
                learning = pool.submit(learn_part, head, part)
            learning.result()


def learn_part(head: Head, part: Part) -> None:
    if isinstance(head, GrowingHead):
        for restatement in part.restatements:
            head.restate(*restatement)
        head.learn(part.vectors, part.labels, part.gaps)
    else:
        head.learn(part.vectors, part.labels)


WORKERS = ContextVar("workers", default=Workers())  # noqa: B039
"""The workers of whichever model is used in this context."""
