"""What one class knows. It depends on that class's own rows, in their order, and nothing else."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats, widened
from memhead.heads.letters import Letters


class Notes(NamedTuple):
    """What comes with a lesson's rows, beside their vectors and labels."""

    gaps: NDArray[np.bool_] | None = None
    """The layout's numbers that were missing, and have been filled in."""
    corrects: bool = False
    weights: Floats | None = None
    stamps: Floats | None = None

    def of_rows(self, rows: NDArray[np.intp]) -> tuple[Any, Any, Any]:
        """As `Members` has them."""
        return (
            np.full(len(rows), self.corrects),
            (np.ones(len(rows)) if self.weights is None else self.weights[rows]).astype("f4"),
            np.full(len(rows), np.nan) if self.stamps is None else self.stamps[rows].astype(float),
        )


class Members(NamedTuple):
    """The newest rows of each unit of a class, oldest first."""

    owners: NDArray[np.integer]
    """The unit of each."""
    vectors: NDArray[np.float32]
    """The dense features, as offsets, of those in merged units. Any other is its unit's key."""
    cells: Floats
    """Shape (members, columns), from `Layout.cells`."""
    corrects: NDArray[np.bool_]
    """Whether each was taught as a correction."""
    weights: NDArray[np.float32]
    """How many rows each counts as."""
    stamps: NDArray[np.float64]
    """When each came, as far as the caller tells that across classes. Else NaN."""
    letters: Letters

    @classmethod
    def plain(cls, owners: Any, vectors: Any, cells: Floats, letters: Letters) -> Members:
        ones = np.ones(len(owners), np.float32)
        return cls(owners, vectors, cells, ones < 0, ones, np.full(len(ones), np.nan), letters)

    @property
    def fields(self) -> tuple[NDArray[Any], ...]:
        """All as arrays of one type. Left to itself, mypy may join their types to `object`."""
        return self

    def joined(self, later: Members) -> Members:
        return Members(*map(np.concatenate, zip(self.fields, later.fields, strict=True)))


class ClassUnits(NamedTuple):
    """The units and moments of one class. Heads share these, so no array is ever changed."""

    rows: int
    origin: NDArray[np.float64]
    """The first row. Keys and the mean are offsets from it, so float32 suits offset columns."""
    moments: NDArray[np.float64]
    """Shape (3, features): `mean`, `scatter` and `local_variance`."""
    metric: NDArray[np.float32]
    """What each feature is multiplied by when this class compares its own keys."""
    keys: Floats
    """Shape (units, features), oldest first: the mean of each unit's rows.

    They are float32, but stay float16 if they were loaded as that.
    """
    counts: NDArray[np.int64]
    """How many rows each unit stands for."""
    members: Members | None = None
    """None in a class that was learned without them."""

    @property
    def mean(self) -> NDArray[np.float64]:
        return self.origin + self.moments[0, :]

    @property
    def scatter(self) -> NDArray[np.float64]:
        """Each feature's sum of squared deviations from the mean."""
        return self.moments[1, :]

    @property
    def local_variance(self) -> NDArray[np.float64]:
        """Each feature's mean squared gap between a new row and the key nearest to it."""
        return self.moments[2, :]

    def widened(self, n_features: int) -> ClassUnits:
        """Return the class with more dense features, which were zero in all its rows."""
        origin, moments, metric, keys = (widened(array, n_features) for array in self[1:5])
        members = self.members
        members = members and members._replace(vectors=widened(members.vectors, n_features))
        return ClassUnits(self.rows, origin, moments, metric, keys, self.counts, members)

    def without_first(self, n_features: int) -> ClassUnits:
        """Return the class without its first features, which must be dense."""
        rest: Any = (array[..., n_features:].copy() for array in self[1:5])
        origin, moments, metric, keys = rest
        members = self.members
        members = members and members._replace(vectors=members.vectors[:, n_features:].copy())
        return ClassUnits(self.rows, origin, moments, metric, keys, self.counts, members)
