"""A head for a stream in which each row is predicted and then learned.

A new read-out after each row would take a tenth of a second. So new rows wait as keys of their own
beside the last read-out's, and go to the head in batches. A row's time is its place in the stream.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.answerer import Answerer
from memhead.heads.growing.head import GrowingHead
from memhead.heads.growing.memory.examples import Examples
from memhead.heads.growing.memory.layout import Layout
from memhead.heads.growing.memory.units import Notes
from memhead.heads.growing.readout.update import with_keys
from memhead.heads.vectors import Vectors

_WAITING_SHARE = 0.25
"""The read-out is made again whenever the rows that wait are this share of the head's units."""


class _Row(NamedTuple):
    vector: Floats
    number: int
    weight: float = 1.0


class StreamingHead:
    """Classes are numbered from 0, in their order of arrival. Rows must have been checked."""

    def __init__(self, head: GrowingHead, waiting: Sequence[Sequence[Any]] = ()) -> None:
        self.head, head.threads = head, 1
        if not head.n_features:
            head.layout = Layout()  # All features are dense ones, so that more can be added.
        self.waiting, self._n_keyed = [_Row(*it) for it in waiting], 0
        self._answerer: Answerer | None = None
        if any(it.number not in head.label_rows for it in self.waiting):
            self._teach()

    def learn(self, row: Floats, number: int, weight: float) -> None:
        self.waiting.append(_Row(row, number, weight))
        memory = self.head.memory
        if number not in memory.label_rows or len(self.waiting) > _WAITING_SHARE * memory.n_units:
            self._teach()

    def probabilities(self, row: Floats) -> Floats:
        """With one class, there is no other that it could be."""
        answerer, places = self._answerer or self._fitted(), np.argsort(self.head.labels)
        if new := self.waiting[self._n_keyed :]:
            rows, numbers, weights = map(np.array, zip(*new, strict=True))
            examples = Examples.of_rows(rows, places[numbers], weights * self.head.classes.scale)
            added = np.bincount(examples.truth, examples.weights, len(places))
            readout = answerer.readout._replace(rows=answerer.readout.rows + added)
            answerer = answerer._replace(
                readout=with_keys(readout, examples, added > 0, added.sum()),
                labels=answerer.labels._replace(rows=readout.rows),
            )
        self._answerer, self._n_keyed = answerer, len(self.waiting)
        shares: Floats = answerer.answer(Vectors.of(row[None])).probabilities[0, places]
        shares /= shares.sum()
        return shares

    def widen(self, n_features: int) -> None:
        """Add features, which were zero in all past rows."""
        self._teach()
        self.head.memory = self.head.classes.widened(n_features)

    def _fitted(self) -> Answerer:
        """Repeats have their own times, so they are taken as one only if time does not count."""
        from memhead.heads.growing.readout.align import fit_plainly  # SciPy is slow to import.

        memory, labels = self.head.memory, self.head.fitted_labels()
        members = memory.members()
        readout = fit_plainly(replace(members, times=members.stamps), memory.layout, labels)
        if readout.fit.drift or len(members.distinct()) == len(members):
            return Answerer(readout, labels, memory, {})
        return self.head.answerer()

    def _teach(self) -> None:
        if self.waiting:
            rows, numbers, weights = map(np.array, zip(*self.waiting, strict=True))
            stamps = self.head.memory.n_rows + np.arange(len(rows), dtype=float)
            notes = Notes(weights=None if (weights == 1).all() else weights, stamps=stamps)
            self.head.memory = self.head.classes.learned(rows, numbers.tolist(), notes, 1)
        self.waiting, self._n_keyed, self._answerer = [], 0, None
