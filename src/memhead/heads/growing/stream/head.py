"""A head for a stream in which each row is predicted and then learned.

A new fit costs as much as a thousand answers. So new rows wait as keys of their own beside the last
fit's, and go to the head in batches, which are larger while nothing changes. A row's time is its
place in the stream. The fit follows from the head's memory alone, so a pickle need not hold it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.head import GrowingHead
from memhead.heads.growing.memory.layout import Layout
from memhead.heads.growing.memory.units import Notes
from memhead.heads.growing.stream.fitting import fitted_keys
from memhead.heads.growing.stream.keys import StreamKeys
from memhead.heads.growing.stream.schedule import Watch, longest_wait, shortest_wait, usual_wait

_NONE_ASKED = b"", 0


class _Period(NamedTuple):
    """What holds from one batch to the next."""

    keys: StreamKeys
    scale: float
    """What the weights are multiplied by."""
    usual_wait: int
    shortest_wait: int


class StreamingHead:
    """Classes are numbered from 0, in their order of arrival. Rows must have been checked.

    `waiting` has each row's vector and class, and may have its weight. `watch` is as in `Watch`.
    """

    def __init__(
        self, head: GrowingHead, waiting: Sequence[Sequence[Any]] = (), watch: Sequence[Any] = ()
    ) -> None:
        self.head, self.settings, head.threads = head, head.settings, 1
        if not head.n_features:
            head.layout = Layout()  # All features are dense ones, so that more can be added.
        self.waiting = [_as_new(*it) for it in waiting]
        self.watch, self._width = Watch(*watch), head.n_features
        self._period: _Period | None = None
        self._asked = _NONE_ASKED
        """The last row that was answered, and its guess, which `learn` then need not make again."""
        if not head.n_features:
            self._teach()

    def learn(self, row: Floats, number: int, weight: float) -> None:
        """A row may be wider than the last. Its new features were zero in all past rows."""
        if len(row) != self._width:
            self._teach()
            self.head.memory = self.head.classes.widened(len(row))
            self.waiting.append((row, number, weight))
            self._teach()
            return
        keys, scale, usual, shortest = self._period or self._begin_period()
        asked, guess = self._asked
        is_wrong = (guess if asked == row.tobytes() else keys.guess(row)) != number
        has_changed = self.watch.add(is_wrong, number == len(keys.classes))
        self.waiting.append((row, number, weight))
        self._asked = _NONE_ASKED
        if len(self.waiting) >= usual or (has_changed and len(self.waiting) >= shortest):
            self._teach()
        else:
            keys.append(row, number, weight * scale)

    def guess(self, row: Floats) -> int:
        """Return the class with the greatest probability."""
        guess = (self._period or self._begin_period()).keys.guess(row)
        self._asked = row.tobytes(), guess
        return guess

    def probabilities(self, row: Floats) -> Floats:
        """With one class, there is no other that it could be."""
        shares, guess = (self._period or self._begin_period()).keys.probabilities(row)
        self._asked = row.tobytes(), guess
        return shares

    def _begin_period(self) -> _Period:
        memory = self.head.classes
        members, shortest = memory.members(), shortest_wait(memory.n_units)
        room = max(longest_wait(len(members)), len(self.waiting))
        keys, is_steady = fitted_keys(members, self.head.fitted_labels(), room)
        keys.renumber(np.array(memory.labels))
        usual = usual_wait(len(members), shortest, keys.fit.drift, is_steady)
        period = _Period(keys, float(memory.scale), usual, shortest)
        for row, number, weight in self.waiting:
            keys.append(row, number, weight * period.scale)
        self._period = period
        return period

    def _teach(self) -> None:
        if self.waiting:
            rows, numbers, weights = map(np.array, zip(*self.waiting, strict=True))
            stamps = self.head.memory.n_rows + np.arange(len(rows), dtype=float)
            notes = Notes(weights=None if (weights == 1).all() else weights, stamps=stamps)
            self.head.memory = self.head.classes.learned(rows, numbers.tolist(), notes, 1)
        self.waiting, self._period, self._asked = [], None, _NONE_ASKED
        self._width, self.watch.since_alarm = self.head.n_features, 0


def _as_new(row: Floats, number: int, weight: float = 1.0) -> tuple[Floats, int, float]:
    """A new row is read-only. Any other kind would have the kernels compiled a second time."""
    return np.frombuffer(np.asarray(row, float).tobytes()), number, weight
