"""The one-row path, for a stream in which each row is predicted and then learned.

A new read-out after each change would cost milliseconds. Here new rows wait as keys of their own
beside the last read-out's, go to the head in batches, and a row is measured against its nearest
keys alone.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.confidence import levels_of
from memhead.heads.growing.head import GrowingHead
from memhead.heads.growing.local_kriging import measure_row, scale_row

_MOST_WAITING_FOR_A_CLASS = 64


class StreamingHead:
    """Classes are numbered from 0, in their order of arrival. Rows must have been checked."""

    def __init__(self, head: GrowingHead, waiting: Iterable[tuple[Floats, int]] = ()) -> None:
        self.head, head.threads = head, 1
        head.keep_no_members()
        self.waiting: list[tuple[Floats, int]] = []
        self._sizes = np.empty(0, np.intp)
        if head.labels:
            self._catch_up()
        for row, number in waiting:
            self.learn(row, number)

    def learn(self, row: Floats, number: int) -> None:
        self.waiting.append((row, number))
        is_due = number == len(self._sizes) or len(self.waiting) > self._most_waiting
        if is_due or self._sizes[number] == self._keys.shape[2]:
            self._catch_up()
            return
        self._keys[number, :, self._sizes[number]] = self._scaled(row)
        self._sizes[number] += 1

    def energies(self, row: Floats) -> Floats:
        """Return each class's energy. The lowest is the best guess."""
        return measure_row(self._scaled(row), self._keys, self._sizes, *self._terms)

    def probabilities(self, row: Floats) -> Floats:
        readout, energies = self._readout, self.energies(row)
        lowest = energies.min(keepdims=True)
        levels = levels_of(lowest, readout.usual_offset, readout.constants)
        odds = readout.curve.odds(energies - lowest, levels, readout.constants)
        shares: Floats = odds / odds.sum()
        return shares

    def widen(self, n_features: int) -> None:
        """Add features, which were zero in all past rows."""
        if len(self._sizes):
            self._catch_up()
            self.head.widen(n_features)
            self._catch_up()

    def _scaled(self, row: Floats) -> Floats:
        scale_row(point := np.empty(len(row), np.float32), row, *self._scale)
        return point

    def _catch_up(self) -> None:
        """Teach the head the rows that wait, and lay out its new read-out with room for more."""
        if self.waiting:
            rows, numbers = zip(*self.waiting, strict=True)
            self.head.learn(np.array(rows), numbers)
            self.waiting = []
        self._readout = readout = self.head.plain_readout(np.float32)
        constants, scaling, places = (
            readout.constants,
            readout.scaling,
            np.argsort(self.head.labels),
        )
        self._sizes = np.diff(readout.starts)[places]
        # The scale is refreshed whenever the rows have grown by an eighth, or sooner.
        self._most_waiting = int(readout.counts.sum()) // 8
        room = self._sizes.max() + min(self._most_waiting, _MOST_WAITING_FOR_A_CLASS)
        self._keys = np.zeros((len(places), len(scaling.centre), room), np.float32)
        noise = np.full((len(places), room), constants.noise)
        for number, (place, size) in enumerate(zip(places, self._sizes, strict=True)):
            self._keys[number, :, :size] = readout.keys(place).T
            noise[number, :size] = readout.noise[readout.units(place)]
        slopes, offsets = (it[places].astype(float) for it in (readout.slopes, readout.offsets))
        limits = (*constants.one_row_attended, constants.reach, constants.least_error)
        # Numba takes longer to pass an array that is read-only.
        self._scale = (scaling.centre.copy(), scaling.factors.copy(), constants.farthest)
        self._terms = (noise, slopes, offsets, *limits)
