"""The rows that a head with several labels a row keeps, and what each says about each label.

A row is kept if its priority, which no label affects, is among the lowest of all rows or of one of
its labels' rows, or if it is among the newest. So the rows that one label keeps do not depend on
the other labels, and forgetting and joining are exact.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.memory.examples import MOST_CORRECTIONS, Examples, ids_of
from memhead.heads.growing.memory.layout import Layout
from memhead.heads.growing.memory.units import Notes
from memhead.heads.letters import Letters
from memhead.heads.vectors import Vectors

HAS, LACKS, EARLIER_ROW, EARLIER_LESSON = 1, 0, -1, -2
"""A row's mark for a label. The last two came before the label's first row, so nobody may have
looked for it in them. Of two labels that are joined, the greater mark holds."""

ROWS_A_UNIT = 40
"""The sample of all rows has this many for each of `max_units`."""
_LABEL_SHARE, _NEWEST_SHARE = 80, 10
"""One label's own sample, and the newest rows, are so many times fewer."""
_MOST_EXAMPLES = 10240
_MOST_JOINED = 4
"""A row that comes so few times, as a photo does in several folders, gets all its labels."""

Marks: TypeAlias = NDArray[np.int8]


class Sample(NamedTuple):
    vectors: Floats
    """With NaN for a missing number."""
    marks: Marks
    priorities: Floats
    ages: NDArray[np.int64]
    """How many rows have come since."""
    corrects: NDArray[np.bool_]
    weights: NDArray[np.float32]
    letters: Letters

    @classmethod
    def of(cls, rows: Vectors, marks: Marks, n_before: int, notes: Notes) -> Sample:
        """Multiples of the golden ratio spread the lowest priorities evenly over the rows."""
        places = np.arange(len(rows))
        priorities = (n_before + places) * (5**0.5 - 1) / 2 % 1
        flags, weights, _ = notes.of_rows(places)
        return cls(rows.values, marks, priorities, places[::-1], flags, weights, rows.letters)

    def take(self, rows: NDArray[Any]) -> Sample:
        return Sample._make(it[rows] for it in self)

    def joined(self, other: Sample) -> Sample:
        return Sample._make(np.concatenate([self[at], other[at]]) for at in range(len(self)))

    def ranks(self) -> NDArray[np.intp]:
        """How many rows have a lower priority."""
        return np.searchsorted(np.sort(self.priorities), self.priorities)

    def needs(self) -> NDArray[np.intp]:
        """A row is kept when the sample of all rows may be larger than this."""
        needs = np.minimum(self.ranks(), self.ages * _NEWEST_SHARE)
        for column in self.marks.T:
            own = self.priorities[rows := np.flatnonzero(column == HAS)]
            needs[rows] = np.minimum(needs[rows], np.searchsorted(np.sort(own), own) * _LABEL_SHARE)
        corrections = np.flatnonzero(self.corrects)
        ages = self.ages[corrections]
        needs[corrections[np.searchsorted(np.sort(ages), ages) < MOST_CORRECTIONS]] = 0
        return needs

    def thinned(self, size: int) -> Sample:
        return self if len(self.ages) <= size else self.take(self.needs() < size)

    def as_examples(self, layout: Layout) -> Examples:
        size, dense = len(self.ages), self.vectors[:, : layout.dense(self.vectors.shape[1])]
        if (is_gap := np.isnan(dense)).any():  # Very many numbers are taken for dense features.
            dense = np.where(
                is_gap, np.nansum(dense, axis=0) / np.maximum((~is_gap).sum(axis=0), 1), dense
            )
        origin, ones = dense[self.priorities.argmin()], np.ones(size)
        return Examples(
            origin=origin.astype(np.float64),
            dense=(dense - origin).astype(np.float32, copy=False),
            cells=(cells := layout.cells(self.vectors)),
            letters=self.letters,
            truth=(self.marks == HAS).astype(np.float32),
            ids=ids_of(self.vectors, letters=self.letters),
            units=np.arange(size),
            copies=ones,
            weights=ones,
            corrects=self.corrects,
            is_fair=ones > 0,
            spreads=0 * ones,
            marks=self.marks,
            ages=self.ages,
            times=layout.times(cells),
        )

    def distinct(self, layout: Layout) -> Examples:
        """Return each vector once, with the highest priority first, so that any end is a sample.

        The result does not depend on the sample's order, which a merge leaves open.
        """
        needs = self.needs()
        limit = np.sort(needs)[_MOST_EXAMPLES] if len(needs) > _MOST_EXAMPLES else np.inf
        places = np.flatnonzero(needs < max(limit, 1))
        ids = ids_of(self.vectors, letters=self.letters)[places]
        order = np.argsort(ids, kind="stable")
        places, starts = places[order], np.unique(ids[order], return_index=True)[1]
        copies = np.diff(starts, append=len(places))

        def reduced(how: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
            found: NDArray[Any] = how.reduceat(values[places], starts)
            return found

        corrects = reduced(np.maximum, self.corrects)
        counts = np.zeros(len(needs), np.float32)  # A correction overrules the row's other copies.
        counts[places] = self.corrects[places] == corrects.repeat(copies)
        ayes, votes = (reduced(np.add, (self.marks >= it) * counts[:, None]) for it in (HAS, LACKS))
        truth = np.where(votes <= _MOST_JOINED, ayes > 0, ayes / np.maximum(votes, 1))
        rows = Sample(
            self.vectors[places[starts]],
            reduced(np.maximum, self.marks),
            reduced(np.minimum, self.priorities),
            reduced(np.minimum, self.ages),
            corrects,
            reduced(np.add, self.weights / min(self.weights.mean(), 1)),
            self.letters[places[starts]],
        )
        order = np.argsort(-rows.priorities, kind="stable")
        return replace(
            rows.take(order).as_examples(layout),
            truth=truth[order],
            units=places[starts][order],
            copies=rows.weights[order].astype(float),
            weights=rows.weights[order].astype(float),
            importance=None if (self.weights == 1).all() else rows.weights[order] / copies[order],
            is_fair=reduced(np.minimum, self.ranks())[order] < max(limit, 1),
        )
