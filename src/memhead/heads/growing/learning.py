"""Teaching rows to classes, and joining two states of one class. This imports Numba."""

from __future__ import annotations

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing import ward
from memhead.heads.growing.settings import GrowingSettings, LearningConstants
from memhead.heads.growing.units import ClassUnits

_VALUES_AT_ONCE = 2**19
"""A class's rows are copied in pieces of this many numbers, so that memory stays flat."""
_VALUES_FOR_A_THREAD = 2**15
"""A lesson that is smaller than this ends before threads would pay for themselves."""

ClassRows = tuple[ClassUnits | None, NDArray[np.intp]]
"""What a class knows so far, and the positions of its new rows."""


@dataclass(frozen=True)
class Learner:
    """Makes the next state of a class, for vectors of one width."""

    settings: GrowingSettings
    constants: LearningConstants
    width: int

    def budgets(self, rows: NDArray[np.int64]) -> NDArray[np.int64]:
        """Return the most units that a class may hold after each of these numbers of rows."""
        steps = np.maximum(np.sqrt(rows), rows / self.constants.rows_for_growth)
        grown = np.maximum(self.settings.growth * steps, self._free_units)
        return np.clip(grown, self.protected + 1, self.settings.max_units).astype(np.int64)

    @property
    def protected(self) -> int:
        """How many of a class's newest rows may not merge."""
        wanted = max(self.constants.least_protected, self._free_units // 6)
        return min(wanted, self.settings.max_units // 4)

    @property
    def _free_units(self) -> int:
        return min(self.constants.free_values // self.width, self.settings.max_units)

    def learn(
        self, vectors: Floats, lessons: list[ClassRows], threads: int | None
    ) -> list[ClassUnits]:
        """Return the new state of each class. Classes share nothing, so they run in parallel."""

        def learn_share(share: list[ClassRows]) -> list[ClassUnits]:
            return [self._learn_class(units, vectors, positions) for units, positions in share]

        threads = min(threads or _usable_cores(), len(lessons))
        if threads == 1 or vectors.size < _VALUES_FOR_A_THREAD:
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
        return self._advance(pooled, np.empty((0, self.width)))

    def _learn_class(
        self, units: ClassUnits | None, vectors: Floats, positions: NDArray[np.intp]
    ) -> ClassUnits:
        if units is None:
            units = ClassUnits(
                rows=0,
                origin=vectors[positions[0]].astype(np.float64),
                moments=np.zeros((3, self.width)),
                metric=np.zeros(self.width, np.float32),
                keys=np.zeros((0, self.width), np.float32),
                counts=np.zeros(0, np.int64),
            )
        step = max(_VALUES_AT_ONCE // self.width, 1)
        for start in range(0, len(positions), step):
            units = self._advance(units, vectors[positions[start : start + step]] - units.origin)
        return units

    def _advance(self, units: ClassUnits, offsets: NDArray[np.float64]) -> ClassUnits:
        """Admit rows, given as offsets from the origin. With no rows, merge down to the budget."""
        rows = units.rows + len(offsets)
        budgets = self.budgets(np.arange(min(units.rows + 1, rows), rows + 1))
        held = len(units.counts)
        slots = min(held + len(offsets), max(held, int(budgets[-1])) + 1)
        keys = np.zeros((slots, self.width), np.float32)
        counts = np.zeros(slots, np.int64)
        stamps = np.full(slots, -1, np.int64)
        keys[:held], counts[:held], stamps[:held] = units.keys, units.counts, np.arange(held)
        moments, metric = units.moments.copy(), units.metric.copy()
        ward.learn_rows(
            offsets,
            units.rows,
            budgets,
            self.protected,
            self.constants.metric_period,
            moments,
            metric,
            keys,
            counts,
            stamps,
            np.full((slots, slots), np.inf),
            np.full((3, slots), np.inf),
        )
        by_age = np.argsort(stamps)[np.count_nonzero(stamps < 0) :]
        return ClassUnits(rows, units.origin, moments, metric, keys[by_age], counts[by_age])


def _contents(units: ClassUnits) -> tuple[int, list[bytes]]:
    return units.rows, [array.tobytes() for array in units[1:]]


def _usable_cores() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1
