"""A head for a stream in which each row is predicted and then learned.

A new fit costs as much as a thousand answers. So new rows wait as keys of their own beside the last
fit's, and go to the head in batches, which are larger while all goes as before. A row's time is its
place in the stream. The fit follows from the head's memory alone, so a pickle need not hold it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.head import GrowingHead
from memhead.heads.growing.memory.layout import Layout
from memhead.heads.growing.memory.members import n_members
from memhead.heads.growing.memory.units import Notes
from memhead.heads.growing.stream.fitting import fitted_keys
from memhead.heads.growing.stream.keys import StreamKeys
from memhead.heads.growing.stream.watch import Watch

_GROWTH, _LONG_WAIT = 3, 4096
"""So many times the memory's rows may wait, up to the second number."""
_WAITING_SHARE, _SHORT_WAIT = 0.25, 32
"""After a change, this share of the memory's units waits, and at least the second number."""


class StreamingHead:
    """Classes are numbered from 0, in their order of arrival. Rows must have been checked.

    `waiting` holds each row's vector, class and weight. `watch` is the state of a `Watch`.
    """

    def __init__(
        self, head: GrowingHead, waiting: Sequence[Sequence[Any]] = (), watch: Sequence[Any] = ()
    ) -> None:
        self.head, self.settings, head.threads = head, head.settings, 1
        if not head.n_features:
            head.layout = Layout()  # All features are dense ones, so that more can be added.
        self.waiting = [(_frozen(row), number, (*rest, 1.0)[0]) for row, number, *rest in waiting]
        self.watch = Watch(*watch)
        self._keys: StreamKeys | None = None
        self._asked = b"", 0
        """The last row that was answered, and its guess."""
        if not head.n_features:
            self._teach()

    def learn(self, row: Floats, number: int, weight: float) -> None:
        if not (self._keys or self.head.n_features):
            self.waiting.append((row, number, weight))
            return self._teach()
        keys, (asked, guess) = self._keys or self._fitted(), self._asked
        if number == len(keys.classes):
            self.watch.has_changed = True
        else:
            self.watch.add((guess if asked == row.tobytes() else self.guess(row)) != number)
        self.waiting.append((row, number, weight))
        self._asked = b"", 0
        if not keys.room or (self.watch.has_changed and len(self.waiting) > self._short_wait):
            return self._teach()
        keys.append(row, number, weight * self._scale)

    def guess(self, row: Floats) -> int:
        """Return the class with the greatest probability."""
        guess = (self._keys or self._fitted()).guess(row)
        self._asked = row.tobytes(), guess
        return guess

    def probabilities(self, row: Floats) -> Floats:
        """With one class, there is no other that it could be."""
        keys = self._keys or self._fitted()
        self._asked = row.tobytes(), keys.guess(row, shares := np.empty(len(keys.classes)))
        return shares

    def widen(self, n_features: int) -> None:
        """Add features, which were zero in all past rows."""
        self._teach()
        self.head.memory = self.head.classes.widened(n_features)

    def _fitted(self) -> StreamKeys:
        memory, labels = self.head.classes, self.head.fitted_labels()
        members = memory.members()
        self._scale = memory.scale
        self._short_wait = max(_WAITING_SHARE * memory.n_units, _SHORT_WAIT)
        room = max(min(_GROWTH * len(members), max(_LONG_WAIT, len(members) // 4)) - 1, len(self.waiting))
        keys = fitted_keys(members, labels, room)
        keys.renumber(np.array(memory.labels))
        for row, number, weight in self.waiting:
            keys.append(row, number, weight * self._scale)
        self._keys = keys
        return keys

    def _teach(self) -> None:
        if self.waiting:
            rows, numbers, weights = map(np.array, zip(*self.waiting, strict=True))
            stamps = self.head.memory.n_rows + np.arange(len(rows), dtype=float)
            notes = Notes(weights=None if (weights == 1).all() else weights, stamps=stamps)
            self.head.memory = self.head.classes.learned(rows, numbers.tolist(), notes, 1)
        self.waiting, self._keys, self._asked = [], None, (b"", 0)
        self.watch.has_changed = False


def _frozen(row: Floats) -> Floats:
    """As new rows are, or the kernels would be compiled a second time."""
    return np.frombuffer(np.asarray(row, float).tobytes())
