"""Where the two costly steps run: encoding rows, and teaching them to the head."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any, NamedTuple

from numpy.typing import NDArray

from memhead.data.batches import Batch
from memhead.encoders.base import Encoded
from memhead.heads.base import Head
from memhead.heads.growing import GrowingHead
from memhead.model.missing import Restatement
from memhead.model.vectorizer import Vectorizer


class Part(NamedTuple):
    """Rows for the head, with what must be restated of earlier rows before they are learned."""

    vectors: NDArray[Any]
    labels: list[str]
    restatements: list[Restatement]


class Workers:
    """Does the work in this process. `memhead.cluster` does it on Ray."""

    def encode(
        self, vectorizer: Vectorizer, batches: Iterable[Batch]
    ) -> Iterator[tuple[Batch, Encoded]]:
        """Encode batches in order. This may read ahead of what it has given back."""
        return ((batch, vectorizer.encode(batch)) for batch in batches)

    def teach(self, head: Head, parts: Iterable[Part]) -> None:
        for vectors, labels, restatements in parts:
            if isinstance(head, GrowingHead):
                for restatement in restatements:
                    head.restate(*restatement)
            head.learn(vectors, labels)


WORKERS = ContextVar("workers", default=Workers())  # noqa: B039
"""The workers of whichever model is used in this context."""
