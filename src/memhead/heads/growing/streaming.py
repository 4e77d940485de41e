"""The one-row path, for a stream in which each row is predicted and then learned.

A new read-out after each change would cost milliseconds. Here new rows wait as keys of their own
beside the last read-out's, go to the head in batches, and a row is measured against its nearest
keys alone.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.confidence import levels_of
from memhead.heads.growing.head import GrowingHead
from memhead.heads.growing.local_kriging import KEY_LANES, lay_keys, lay_row, measure_row

_WAITING_SHARE = 0.25
"""The scale is refreshed whenever the rows have grown by this share. A third costs 0.3 points."""
_LEAST_ROOM = 64
"""So many rows of a class may wait, or as many as it has units. So many new classes may, too."""
_CONTEST = 1.5
"""See `measure_row`. On ten data sets, a class past this would have won 0 to 0.2% of the rows."""
_NO_ENERGIES = np.empty(0)


class StreamingHead:
    """Classes are numbered from 0, in their order of arrival. Rows must have been checked.

    `rows` is each class's size, for its energy. Without it, the rows that wait are not counted.
    """

    def __init__(
        self,
        head: GrowingHead,
        waiting: Sequence[tuple[Floats, int]] = (),
        rows: Sequence[int] | None = None,
    ) -> None:
        self.head, head.threads = head, 1
        head.keep_no_members()
        self.waiting = list(waiting)
        self.rows = np.empty(0, np.int64)
        self._most_waiting = 0
        if head.labels:
            self._lay_out()
        if rows is not None:
            self.rows = np.array(rows, np.int64)

    def learn(self, row: Floats, number: int) -> None:
        self.waiting.append((row, number))
        if len(self.waiting) > self._most_waiting or not self._has_room(number):
            self._teach()
            self._lay_out()
        else:
            self._add_key(row, number)
            self.rows[number] += 1

    def best(self, row: Floats) -> int:
        """Return the class of the highest probability, in less time than that takes."""
        return measure_row(row, _NO_ENERGIES, self.rows, *self._for_measuring)

    def probabilities(self, row: Floats) -> Floats:
        readout, energies = self._readout, np.empty(len(self.rows))
        lowest = energies[measure_row(row, energies, self.rows, *self._for_measuring)]
        levels = levels_of(lowest, readout.usual_offset, readout.constants)
        odds = readout.curve.odds(energies - lowest, levels, readout.constants)
        shares: Floats = odds / odds.sum()
        return shares

    def widen(self, n_features: int) -> None:
        """Add features, which were zero in all past rows."""
        if len(self.rows):
            self._teach()
            self.head.widen(n_features)
            self._lay_out()

    def _has_room(self, number: int) -> bool:
        is_new = number == len(self._room)
        return self._used < len(self._owners) and (is_new or self._room[number] > 0)

    def _add_key(self, row: Floats, number: int) -> None:
        if number == len(self._room):
            self.rows = np.append(self.rows, 0)
            self._room.append(_LEAST_ROOM)
            self._next_slots.append(0)
        slot = self._next_slots[number]
        if not slot % KEY_LANES:
            slot, self._owners[self._used] = self._used * KEY_LANES, number
            self._used += 1
        lay_row(row, slot, *self._for_laying)
        self._next_slots[number] = slot + 1
        self._room[number] -= 1

    def _teach(self) -> None:
        if self.waiting:
            rows, numbers = zip(*self.waiting, strict=True)
            self.head.learn(np.array(rows), numbers)
            self.waiting = []

    def _lay_out(self) -> None:
        """Put the head's keys and the rows that wait into blocks, with room for more."""
        self._readout = readout = self.head.plain_readout(np.float32)
        constants, scaling = readout.constants, readout.scaling
        places = np.argsort(self.head.labels)
        sizes, self.rows = np.diff(readout.starts)[places], readout.rows[places].astype(np.int64)
        self._room: list[int] = np.maximum(sizes, _LEAST_ROOM).tolist()
        self._most_waiting = min(int(_WAITING_SHARE * self.rows.sum()), sum(self._room))
        # Each class may open a block for a single row.
        coming = max(self._most_waiting, len(self.waiting))
        spare = min(coming, len(sizes) + _LEAST_ROOM + coming // KEY_LANES)
        spans = -(-sizes // KEY_LANES)
        firsts, self._used = KEY_LANES * (spans.cumsum() - spans), int(spans.sum())
        self._owners = np.append(np.arange(len(sizes)).repeat(spans), np.full(spare, -1))
        self._next_slots: list[int] = (firsts + sizes).tolist()
        blocks = np.full((len(self._owners), len(scaling.centre) + 1, KEY_LANES), np.inf, "f4")
        for place, first in zip(places.tolist(), firsts.tolist(), strict=True):
            keys = np.ascontiguousarray(readout.keys(place), np.float32)
            lay_keys(blocks, first, keys, readout.noise[readout.units(place)])

        scale = np.array([scaling.centre, scaling.factors])
        self._for_laying = (blocks, scale, constants.farthest, constants.noise)
        self._for_measuring = (
            *(blocks, self._owners, scale, constants.farthest, *constants.one_row_attended),
            *(constants.reach, constants.least_error),
            *(constants.slope_rows, constants.small_class_rows, _CONTEST),
        )
        for row, number in self.waiting:
            self._add_key(row, number)
