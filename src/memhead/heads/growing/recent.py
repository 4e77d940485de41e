"""The rows that a head has learned since it was aligned, while they are few enough to take in."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from memhead.heads.base import Floats, Label
from memhead.heads.growing.readout import Readout
from memhead.heads.growing.units import ClassUnits
from memhead.heads.growing.updating import updated

_LEAST_UNITS = 2000
"""A smaller head is aligned anew in about a second, and a few rows may change its blend."""
_SHARE, _MOST_ROWS = 0.03, 256


class Base(NamedTuple):
    readout: Callable[[], Readout]
    labels: list[Label]


@dataclass(eq=False)
class Recent:
    """It belongs to one set of classes. Two threads may both make its read-out."""

    base: Base
    room: int
    """How many more rows it can take."""
    vectors: tuple[Floats, ...] = ()
    labels: tuple[Label, ...] = ()
    _made: Base | None = field(default=None, init=False)

    @classmethod
    def of(cls, base: Base, n_units: int) -> Recent | None:
        return (
            cls(base, min(int(_SHARE * n_units), _MOST_ROWS)) if n_units >= _LEAST_UNITS else None
        )

    def after(self, vectors: Floats, labels: Sequence[Label]) -> Recent | None:
        if (room := self.room - len(labels)) < 0:
            return None
        if made := self._made:
            return Recent(made, room, (vectors.copy(),), (*labels,))
        return Recent(self.base, room, (*self.vectors, vectors.copy()), (*self.labels, *labels))

    def readout(self, classes: dict[Label, ClassUnits]) -> Readout:
        if self._made is None:
            rows = np.vstack(self.vectors), self.labels
            made = updated(self.base.readout(), self.base.labels, classes, *rows)
            self._made = Base(lambda: made, [*classes])
        return self._made.readout()
