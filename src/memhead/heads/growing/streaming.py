"""A growing head for a stream in which each row is predicted and then learned.

The head prepares every class anew after a change, which costs milliseconds. Here new rows wait as
keys of their own, go to the head in batches, and a row is measured against its nearest keys alone.
"""

from __future__ import annotations

import math

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.confidence import default_curve, levels_of
from memhead.heads.growing.kriging import small_class_factor
from memhead.heads.growing.local_kriging import measure_row
from memhead.heads.growing_extras import GrowingHead

ATTENDED = 4
NEIGHBOURS = 12

_MOST_WAITING_FOR_A_CLASS = 64
_FLOAT32 = np.dtype(np.float32)


class StreamingHead:
    """Classes are numbered from 0, in their order of arrival. Rows must have been checked."""

    def __init__(self, head: GrowingHead) -> None:
        self._head = head
        self._waiting: list[tuple[Floats, int]] = []
        self._rows: list[int] = []
        self._n_keys = self._room = 0

    def learn(self, row: Floats, number: int) -> None:
        self._waiting.append((row, number))
        self._rows += [0] * (number == len(self._rows))
        self._rows[number] += 1
        if self._n_keys == self._room or self._rows[number] == 1:
            self._catch_up()
            return
        key, constants = self._n_keys, self._readout.constants
        self._keys[:, key], self._owners[key] = self._readout.scaling.rows(row, _FLOAT32), number
        self._allowances[number] = math.log(small_class_factor(self._rows[number], constants))
        self._n_keys += 1

    def probabilities(self, row: Floats) -> Floats:
        readout = self._readout
        energies = measure_row(
            readout.scaling.rows(row, _FLOAT32),
            self._keys,
            self._owners,
            self._doubts,
            self._n_keys,
            self._allowances,
            ATTENDED,
            NEIGHBOURS,
            readout.constants.reach,
        )[None]
        odds = self._curve.odds(energies - energies.min(), levels_of(energies, readout))[0]
        shares: Floats = odds / odds.sum()
        return shares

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
        sizes = [len(units.counts) for units in classes]
        # The scale is refreshed whenever the rows have grown by an eighth, or sooner.
        spare = min(sum(self._rows) // 8, _MOST_WAITING_FOR_A_CLASS * len(classes))
        self._n_keys, self._room = sum(sizes), sum(sizes) + spare
        keys = np.concatenate([readout.scaling.keys(units, readout.dtype) for units in classes])
        self._keys = np.zeros((keys.shape[1], self._room), np.float32)
        self._keys[:, : len(keys)] = keys.T
        self._owners = np.repeat([*range(len(classes)), 0], [*sizes, spare]).astype(np.uint32)
        counts = np.concatenate([*(units.counts for units in classes), np.ones(spare)])
        self._doubts = constants.noise / counts**constants.noise_decay
        self._allowances = np.log([small_class_factor(rows, constants) for rows in self._rows])
        self._curve = default_curve(readout)
