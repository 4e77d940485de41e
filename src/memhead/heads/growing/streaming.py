"""A growing head for a stream in which each row is predicted and then learned.

The head prepares every class anew after a change, which costs milliseconds. Here new rows wait as
keys of their own, go to the head in batches, and a row is measured against its nearest keys alone.
"""

from __future__ import annotations

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.confidence import default_curve, levels_of
from memhead.heads.growing.head import GrowingHead
from memhead.heads.growing.kriging import small_class_factor, small_class_stretch
from memhead.heads.growing.local_kriging import measure_row, scale_row
from memhead.heads.growing.scaling import FARTHEST

ATTENDED = 4
NEIGHBOURS = 12

_MOST_WAITING_FOR_A_CLASS = 64


class StreamingHead:
    """Classes are numbered from 0, in their order of arrival. Rows must have been checked."""

    def __init__(self, head: GrowingHead) -> None:
        self._head = head
        self._waiting: list[tuple[Floats, int]] = []
        self._rows: list[int] = []
        self._most_waiting = 0

    def learn(self, row: Floats, number: int) -> None:
        self._waiting.append((row, number))
        self._rows += [0] * (number == len(self._rows))
        self._rows[number] += 1
        is_due = self._rows[number] == 1 or len(self._waiting) > self._most_waiting
        if is_due or self._sizes[number] == self._keys.shape[2]:
            self._catch_up()
            return
        self._keys[number, :, self._sizes[number]] = self._scaled(row)
        self._sizes[number] += 1

    def energies(self, row: Floats) -> Floats:
        """Return each class's energy. The lowest is the best guess."""
        point, reach = self._scaled(row), self._readout.constants.reach
        return measure_row(
            point,
            self._keys,
            self._sizes,
            self._doubts,
            self._stretches,
            self._allowances,
            ATTENDED,
            NEIGHBOURS,
            reach,
        )

    def probabilities(self, row: Floats) -> Floats:
        energies = self.energies(row)[None]
        odds = self._curve.odds(energies - energies.min(), levels_of(energies, self._readout))[0]
        shares: Floats = odds / odds.sum()
        return shares

    def _scaled(self, row: Floats) -> Floats:
        point, scaling = np.empty(len(row), np.float32), self._readout.scaling
        scale_row(point, row, scaling.centre, scaling.factors, FARTHEST)
        return point

    def widen(self, n_features: int) -> None:
        """Add features, which were zero in all past rows."""
        if self._rows:
            self._catch_up()
            self._head.widen(n_features)
            self._catch_up()

    def _catch_up(self) -> None:
        """Teach the head the rows that wait, and lay out its keys at their new scale."""
        if self._waiting:
            rows, numbers = zip(*self._waiting, strict=True)
            self._head.learn(np.array(rows), numbers)
            self._waiting = []
        self._readout = readout = self._head.answering()[0].readout
        classes, constants = readout.classes, readout.constants
        self._sizes = np.array([len(units.counts) for units in classes])
        # The scale is refreshed whenever the rows have grown by an eighth, or sooner.
        self._most_waiting = sum(self._rows) // 8
        room = self._sizes.max() + min(self._most_waiting, _MOST_WAITING_FOR_A_CLASS)
        self._keys = np.zeros((len(classes), len(readout.scaling.centre), room), np.float32)
        self._doubts = np.full((len(classes), room), constants.noise)
        for keys, doubts, units in zip(self._keys, self._doubts, classes, strict=True):
            keys[:, : len(units.counts)] = readout.scaling.keys(units, readout.dtype).T
            doubts[: len(units.counts)] /= units.counts**constants.noise_decay
        self._allowances = np.log([small_class_factor(rows, constants) for rows in self._rows])
        self._stretches = np.array([small_class_stretch(rows, constants) for rows in self._rows])
        self._curve = default_curve(readout)
