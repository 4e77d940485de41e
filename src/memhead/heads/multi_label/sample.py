"""The rows that a multi-label head keeps, and what each says about each label.

A row is kept if its priority, which no label affects, is among the lowest of all rows or of one of
its labels' rows, or if it is among the newest. So the rows that one label keeps do not depend on
the other labels, and forgetting and joining are exact.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats

HAS, LACKS, EARLIER_ROW, EARLIER_LESSON = 1, 0, -1, -2
"""A row's mark for a label. The last two came before the label's first row, so nobody may have
looked for it in them. Of two labels that are joined, the greater mark holds."""

ROWS_A_UNIT = 40
"""The sample of all rows has this many for each of `max_units`."""
_LABEL_SHARE, _NEWEST_SHARE = 80, 10
"""One label's own sample, and the newest rows, are so many times fewer."""

Marks: TypeAlias = NDArray[np.int8]


class Sample(NamedTuple):
    vectors: Floats
    """With NaN for a missing number."""
    marks: Marks
    priorities: Floats
    ages: NDArray[np.int64]
    """How many rows have come since."""

    @classmethod
    def of(cls, vectors: Floats, marks: Marks, n_before: int) -> Sample:
        """Multiples of the golden ratio spread the lowest priorities evenly over the rows."""
        places = np.arange(len(vectors))
        return cls(vectors, marks, (n_before + places) * (5**0.5 - 1) / 2 % 1, places[::-1])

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
        return needs

    def thinned(self, size: int) -> Sample:
        return self if len(self.ages) <= size else self.take(self.needs() < size)
