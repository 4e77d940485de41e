"""What the parts of a vector are: an encoder's features, then a table's numbers and categories."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError, counted
from memhead.heads.base import Floats
from memhead.heads.codes import CODE_WIDTH, codes_of, numbers_of
from memhead.heads.letters import Letters

WIDE = 128
"""An array of this many features or more is taken for an encoder's vectors, and not for a table."""

DATE_WIDTH = 5
"""A date is its hour, weekday, day of the month and month, and its count of days since 1970."""


@dataclass(frozen=True)
class Layout:
    """A vector is its dense features, its numbers, and a code for each of its categories."""

    inner: int = 0
    """How many of the first dense features are an encoder's inner layer."""
    numbers: int = 0
    categories: int = 0
    letters: int = 0
    """How many columns come with their letters."""
    texts: int = 0
    """How many of the first of those are texts."""
    parts: tuple[int, ...] = ()
    """The widths of the runs of dense features, if they are from more than one column."""
    dates: int = 0
    """How many dates the last of the numbers are."""
    time: int | None = None
    """Which of those is the row's time."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "parts", tuple(self.parts))

    @classmethod
    def of_array(cls, width: int) -> Self:
        return cls(numbers=width if width < WIDE else 0)

    @property
    def columns(self) -> int:
        return self.numbers + self.categories

    @property
    def is_dated(self) -> bool:
        return self.time is not None

    def times(self, cells: Floats) -> Floats | None:
        """Each row's time in days, or NaN. The export runs this too."""
        if self.time is None:
            return None
        hour = self.numbers - DATE_WIDTH * (self.dates - self.time)
        days, hours = (cells[:, at : at + 1] for at in (hour + DATE_WIDTH - 1, hour))
        found: Floats = (days + hours / 24).reshape(-1)
        return found

    def dense(self, width: int) -> int:
        return width - self.numbers - CODE_WIDTH * self.categories

    def dense_parts(self, n_dense: int) -> list[int]:
        known = list(self.parts) or [self.inner]
        return [it for it in (*known, n_dense - sum(known)) if it]

    def without_inner(self) -> Self:
        parts = np.array(self.parts, int)
        return replace(self, inner=0, parts=parts[np.cumsum(parts) > self.inner].tolist())

    def with_letters(self, n_columns: int) -> Self:
        return replace(self, letters=n_columns, texts=min(self.texts, n_columns))

    def check_letters(self, letters: Letters) -> None:
        if letters.shape[1] != self.letters:
            raise MemheadError(
                f"The model takes the letters of {counted(self.letters, 'column')}, but these "
                f"rows have those of {letters.shape[1]}. Make them as before, or start a new "
                "model."
            )

    def cells(self, vectors: Floats, gaps: NDArray[np.bool_] | None = None) -> Floats:
        """Return one float64 for each column: its number, NaN in a gap, or its category's."""
        cells = self.cells_of_width(vectors.astype(np.float64, copy=False), vectors.shape[1])
        if gaps is not None and gaps.shape[1] == self.numbers:
            cells[:, : self.numbers][gaps] = np.nan
        return cells

    def features(self, cells: Floats) -> Floats:
        """Undo `cells`, for the features after the dense ones."""
        codes = codes_of(cells[:, self.numbers :]).reshape(len(cells), -1)
        return np.hstack([cells[:, : self.numbers], codes])

    def cells_of_width(self, vectors: Any, width: int) -> Floats:
        """`cells`, in a form that the export runs too."""
        first = self.dense(width)
        codes = first + self.numbers + CODE_WIDTH * np.arange(self.categories)
        parts = [np.take(vectors, first + np.arange(self.numbers), axis=1)] * bool(self.numbers)
        if self.categories:
            parts.append(numbers_of(vectors, codes))
        return np.concatenate(parts, axis=1) if parts else np.empty((len(vectors), 0))
