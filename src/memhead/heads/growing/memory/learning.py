"""Teaching rows to classes, and joining two states of one class. This imports Numba."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.memory import ward
from memhead.heads.growing.memory.layout import WIDE, Layout
from memhead.heads.growing.memory.members import newest, unfolded
from memhead.heads.growing.memory.units import ClassUnits, Members, Notes
from memhead.heads.growing.settings import GrowingSettings
from memhead.heads.letters import packed
from memhead.heads.vectors import Vectors

# Stored classes go on learning by these, and are mended by them, so none may change.
_FREE_VALUES = 4096
"""A class need not merge until its keys hold this many numbers: narrow keys are cheap."""
_ROWS_FOR_GROWTH = 7.0
"""A large class may hold `growth` units for each so many rows, up to the ceiling."""
_LEAST_PROTECTED = 12
"""A class's newest rows stay units of their own: this many, or more if keys are narrow."""
METRIC_PERIOD = 128
"""The rows between two measurements of a class's feature ranges."""
_TABLE_MEMBERS, _DENSE_MEMBERS = 32, 8
"""How many of its newest rows a unit keeps."""

_VALUES_AT_ONCE = 2**19
"""A class's rows are copied in pieces of this many numbers, so that memory stays flat."""
_VALUES_FOR_A_THREAD = 2**15
"""A lesson that is smaller than this ends before threads would pay for themselves."""

_NO_NOTES = Notes()

ClassRows = tuple[ClassUnits | None, NDArray[np.intp]]
"""What a class knows so far, and the positions of its new rows."""


@dataclass(frozen=True)
class Learner:
    """Makes the next state of a class, for vectors of one width."""

    settings: GrowingSettings
    width: int
    layout: Layout

    def budgets(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the most units that a class may hold after each of these numbers of rows."""
        steps = np.maximum(np.sqrt(rows), rows / _ROWS_FOR_GROWTH)
        grown = np.maximum(self.settings.growth * steps, max(self._free_units, self.protected + 1))
        return np.minimum(grown, self.settings.max_units).astype(np.int64)

    @property
    def protected(self) -> int:
        """How many of a class's newest rows may not merge."""
        wanted = max(_LEAST_PROTECTED, self._free_units // 6)
        return min(wanted, self.settings.max_units // 4)

    @property
    def _free_units(self) -> int:
        return min(_FREE_VALUES // self.width, self.settings.max_units)

    def learn(
        self,
        vectors: Vectors,
        lessons: list[ClassRows],
        threads: int | None,
        notes: Notes = _NO_NOTES,
    ) -> list[ClassUnits]:
        """Return the new state of each class. Classes share nothing, so they run in parallel."""

        def learn_share(share: list[ClassRows]) -> list[ClassUnits]:
            return [self._learn_class(units, vectors, notes, at) for units, at in share]

        threads = min(threads or usable_cores(), len(lessons))
        if threads == 1 or vectors.values.size < _VALUES_FOR_A_THREAD:
            return learn_share(lessons)
        size = -(-len(lessons) // (8 * threads))
        shares = [lessons[start : start + size] for start in range(0, len(lessons), size)]
        with ThreadPoolExecutor(threads) as pool:
            return [units for share in pool.map(learn_share, shares) for units in share]

    def join(self, first: ClassUnits, second: ClassUnits) -> ClassUnits:
        """Return one class with the rows of both. The order of the two does not matter."""
        first, second = sorted((first, second), key=_contents)
        rows = first.rows + second.rows
        share = second.rows / rows
        shift = second.origin - first.origin
        gap = second.moments[0] + shift - first.moments[0]
        moments = np.stack(
            [
                first.moments[0] + share * gap,
                first.scatter + second.scatter + first.rows * share * gap**2,
                (1 - share) * first.local_variance + share * second.local_variance,
            ]
        )
        # The two are interleaved by age, so that the newest rows of both stay protected.
        places = np.concatenate([np.arange(-len(units.counts), 0) for units in (first, second)])
        order = np.argsort(places, kind="stable")
        keys = np.concatenate([first.keys, (second.keys + shift).astype(np.float32)])[order]
        counts = np.concatenate([first.counts, second.counts])[order]
        metric = np.empty_like(first.metric)
        ward.measure_ranges(keys, np.arange(len(keys), dtype=np.int64), metric)
        pooled = ClassUnits(rows, first.origin, moments, metric, keys, counts)
        mine, theirs = (unfolded(units, self._dense) for units in (first, second))
        owners = np.argsort(order)[np.append(mine.owners, theirs.owners + len(first.counts))]
        vectors = np.vstack([mine.vectors, (theirs.vectors + shift[: self._dense]).astype("f4")])
        ages = np.argsort(
            np.append(*(np.arange(-len(it.owners), 0) for it in (mine, theirs))), kind="stable"
        )
        both = mine.joined(theirs)._replace(owners=owners, vectors=vectors)
        members = Members(*(field[ages] for field in both.fields))
        return self._advance(pooled, members, np.empty((0, self.width)))

    @property
    def _dense(self) -> int:
        return self.layout.dense(self.width)

    def _learn_class(
        self,
        units: ClassUnits | None,
        vectors: Vectors,
        notes: Notes,
        positions: NDArray[np.intp],
    ) -> ClassUnits:
        if units is None:
            units = ClassUnits(
                rows=0,
                origin=vectors.values[positions[0]].astype(np.float64),
                moments=np.zeros((3, self.width)),
                metric=np.zeros(self.width, np.float32),
                keys=np.zeros((0, self.width), np.float32),
                counts=np.zeros(0, np.int64),
            )
        step = max(_VALUES_AT_ONCE // self.width, 1)
        for start in range(0, len(positions), step):
            part = positions[start : start + step]
            offsets = self._offsets(rows := vectors.values[part], units.origin)
            members = Members(
                np.arange(len(part), dtype=np.int32) + len(units.counts),
                offsets[:, : self._dense].astype(np.float32),
                self.layout.cells(rows, None if notes.gaps is None else notes.gaps[part]),
                *notes.of_rows(part),
                vectors.letters[part],
            )
            if units.rows:
                members = unfolded(units, self._dense).joined(members)
            units = self._advance(units, members, offsets)
        return units

    def _offsets(self, rows: Floats, origin: NDArray[np.float64]) -> NDArray[np.float64]:
        """An encoder's vectors are rounded to float16, which halves the file and costs nothing.

        They are told by their length, since other wide rows may need every digit.
        """
        offsets: NDArray[np.float64] = rows - origin
        if (dense := self._dense) >= WIDE and abs(np.linalg.norm(origin[:dense]) - 1.25) < 0.75:
            is_near = np.abs(offsets[:, :dense]).max(axis=1) < 1
            offsets[is_near, :dense] = offsets[is_near, :dense].astype(np.float16)
            offsets += 0.0  # −0 and 0 must not differ in a file.
        return offsets

    def _advance(
        self, units: ClassUnits, members: Members, offsets: NDArray[np.float64]
    ) -> ClassUnits:
        """Admit rows, given as offsets from the origin. With no rows, merge down to the budget.

        `members` are unfolded, and include the new rows as units after those that are held.
        """
        rows = units.rows + len(offsets)
        budgets = self.budgets(np.arange(min(units.rows + 1, rows), rows + 1))
        held = len(units.counts)
        slots = min(held + len(offsets), max(held, int(budgets[-1])) + 1)
        keys = np.zeros((slots, self.width), np.float32)
        counts = np.zeros(slots, np.int64)
        stamps = np.full(slots, -1, np.int64)
        keys[:held], counts[:held], stamps[:held] = units.keys, units.counts, np.arange(held)
        moments, metric = units.moments.copy(), units.metric.copy()
        heirs = np.arange(held + len(offsets))
        may_merge = len(heirs) > budgets[0]  # Budgets never fall.
        ward.learn_rows(
            offsets,
            units.rows,
            budgets,
            self.protected,
            METRIC_PERIOD,
            moments,
            metric,
            keys,
            counts,
            stamps,
            heirs,
            np.full((slots, slots), np.inf) if may_merge else np.empty((0, 0)),
            np.full((3, slots), np.inf),
        )
        if may_merge:
            by_age = np.argsort(stamps)[np.count_nonzero(stamps < 0) :]
            keys, counts, stamps = keys[by_age], counts[by_age], stamps[by_age]
        learned = ClassUnits(rows, units.origin, moments, metric, keys, counts)
        while (heirs != (later := heirs[heirs])).any():
            heirs = later
        members = members._replace(owners=np.searchsorted(stamps, heirs[members.owners]))
        most = _DENSE_MEMBERS if self._dense else _TABLE_MEMBERS
        return learned._replace(members=newest(members, learned.counts, most))


def _contents(units: ClassUnits) -> tuple[int, list[bytes]]:
    members, units = units.members, units._replace(keys=units.keys.astype(np.float32))
    arrays: Any = (*units[1:-1], *((*members[:-1], *packed(members.letters)) if members else ()))
    return units.rows, [array.tobytes() for array in arrays]


def usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
