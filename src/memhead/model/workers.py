"""Where the two costly steps run: encoding rows, and teaching them to the head."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from memhead.encoders.base import Encoded
from memhead.heads.base import Head
from memhead.heads.growing import GrowingHead
from memhead.model.features import Batch, Features
from memhead.model.gaps import Restatement


class Job(NamedTuple):
    """Some rows of a batch to encode, with their labels and keys if they are to be learned."""

    batch: Batch
    rows: Sequence[int]
    labels: Sequence[str] = ()
    keys: Sequence[str] | None = None


class Part(NamedTuple):
    """Rows for the head, with what must be restated of earlier rows before they are learned."""

    vectors: NDArray[Any]
    labels: list[str]
    restatements: list[Restatement]


class Workers:
    """Does the work in this process. `memhead.cluster` does it on Ray."""

    def encode(self, features: Features, jobs: Iterable[Job]) -> Iterator[tuple[Job, Encoded]]:
        """Encode jobs in order. This may read ahead of what it has given back."""
        return ((job, features.encode(job.batch, job.rows)) for job in jobs)

    def teach(self, head: Head, parts: Iterable[Part]) -> None:
        for vectors, labels, restatements in parts:
            if isinstance(head, GrowingHead):
                for restatement in restatements:
                    head.restate(*restatement)
            head.learn(vectors, labels)
