"""What a lesson changes in a model, as its rows come. Parts of it can go to other processes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from memhead.data.schema import Schema
from memhead.data.tables import number_features
from memhead.heads.base import Head
from memhead.heads.growing import GrowingHead
from memhead.heads.vectors import Vectors
from memhead.model.parts.categories import Categories, note_categories
from memhead.model.parts.labelling import Labelling
from memhead.model.parts.missing import Restatement, Totals, fill_lesson


class Examples(NamedTuple):
    """Rows that are sound and new."""

    vectors: Vectors
    labels: list[Any]
    """Each row's label, or its labels."""
    categories: dict[str, list[str]]
    """The cells of each column of categories."""

    def take(self, rows: NDArray[np.intp]) -> Examples:
        places = rows.tolist()
        cells = {name: [own[it] for it in places] for name, own in self.categories.items()}
        return Examples(self.vectors[rows], [self.labels[it] for it in places], cells)

    @classmethod
    def joined(cls, parts: Sequence[Examples]) -> Examples:
        names = parts[0].categories
        return cls(
            Vectors.joined([part.vectors for part in parts]),
            [label for part in parts for label in part.labels],
            {name: [cell for part in parts for cell in part.categories[name]] for name in names},
        )


class Part(NamedTuple):
    """Rows for the head, with what must be restated of earlier rows before they are learned."""

    vectors: Vectors
    labels: list[Any]
    """Each row's label, or its labels."""
    gaps: NDArray[np.bool_]
    """Where a number was missing, and has been filled in."""
    restatements: list[Restatement]

    @classmethod
    def of(cls, vectors: Vectors, labels: list[Any], totals: Totals, schema: Schema) -> Self:
        """Fill in the gaps of rows that have a class. `totals` and `vectors` change in place."""
        gaps = np.isnan(vectors.values[:, number_features(schema, vectors.width)])
        if labels and isinstance(labels[0], tuple):
            return cls(vectors, labels, gaps, [])
        return cls(vectors, labels, gaps, fill_lesson(totals, vectors.values, labels, schema))


@dataclass
class Training:
    """It changes in place."""

    head: Head
    totals: Totals
    categories: Categories
    schema: Schema
    labelling: Labelling
    corrects: bool = False
    stamp: float | None = None
    _spare: Examples | None = None
    """Rows that wait to fill a batch of the head's."""

    @property
    def is_divisible(self) -> bool:
        """Whether all that is kept of a label depends on that label's rows alone."""
        return isinstance(self.head, GrowingHead) and not self.labelling.separator

    def only(self, labels: Collection[str]) -> Training:
        """Return what it has of these labels, to learn them apart from the rest, on one core."""
        assert isinstance(self.head, GrowingHead)
        head = self.head.only(labels)
        head.threads = 1
        totals = {label: self.totals[label] for label in labels if label in self.totals}
        names = {label: self.categories[label] for label in labels if label in self.categories}
        return replace(self, head=head, totals=totals, categories=names)

    def adopt(self, part: Training) -> None:
        """Take over the labels of one that `only` gave, or all of a copy that is not divisible."""
        if isinstance(self.head, GrowingHead) and isinstance(part.head, GrowingHead):
            self.head.adopt(part.head)
        else:
            self.head, self._spare = part.head, part._spare
        self.totals |= part.totals
        self.categories |= part.categories

    def learn(self, batches: Iterable[Examples]) -> None:
        """Learn each batch while the next is read, on the cores that reading leaves idle."""
        with ThreadPoolExecutor(1) as pool:
            learning = pool.submit(lambda: None)
            for part in self._parts(batches):
                learning.result()
                learning = pool.submit(learn_part, self.head, part, self.corrects, self.stamp)
            learning.result()

    def finish(self) -> None:
        if self._spare:
            learn_part(self.head, self._part(self._spare), self.corrects, self.stamp)
            self._spare = None

    def _parts(self, batches: Iterable[Examples]) -> Iterator[Part]:
        """Recut batches to multiples of the head's, so that only the lesson's last is short."""
        size = getattr(self.head.settings, "batch_size", 1)
        for batch in batches:
            classes = self.labelling.classes(batch.labels) if self.labelling.separator else None
            note_categories(self.categories, classes or batch.labels, batch.categories, self.schema)
            if (spare := self._spare) and spare.vectors.width == batch.vectors.width:
                batch = Examples.joined([spare, batch])
            elif spare:  # The head will refuse the second width.
                yield self._part(spare)
            vectors, labels, _ = batch
            stop = len(labels) - len(labels) % size
            self._spare = Examples(vectors[stop:], labels[stop:], {}) if labels[stop:] else None
            if stop:
                yield self._part(Examples(vectors[:stop], labels[:stop], {}))

    def _part(self, batch: Examples) -> Part:
        return Part.of(batch.vectors, batch.labels, self.totals, self.schema)


def learn_part(head: Head, part: Part, corrects: bool, stamp: float | None) -> None:
    if isinstance(head, GrowingHead):
        for restatement in part.restatements:
            head.memory = head.classes.restated(*restatement)
        head.learn(part.vectors, part.labels, part.gaps, corrects, stamp=stamp)
    else:
        head.learn(part.vectors.values, part.labels)
