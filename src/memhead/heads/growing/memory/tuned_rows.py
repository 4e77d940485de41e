"""Knowing again the rows that an encoder was tuned on, whatever becomes of their classes.

Such a row lies nearer to its class than a new one does, so it is no test, even when left out.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.memory.examples import Examples, Mask
from memhead.heads.growing.memory.layout import Layout

_TOLERANCE = 3e-3
"""A class stores its rows as offsets in float16, which moves a print by a tenth of this."""
_DIRECTIONS = np.sqrt([2, 3, 5, 7])


@dataclass(frozen=True, eq=False)
class TunedRows:
    """A row's print is its vector along a few fixed directions, and then its cells likewise."""

    prints: Floats = field(default_factory=lambda: np.empty((0, 2 * len(_DIRECTIONS)), np.float32))

    def __len__(self) -> int:
        return len(self.prints)

    def adding(self, vectors: Floats, layout: Layout) -> TunedRows:
        prints = np.vstack([self.prints, _prints_of(vectors, layout)], dtype=np.float32)
        return TunedRows(np.unique(prints, axis=0))

    def among(self, vectors: Floats, layout: Layout) -> Mask:
        """Which of these vectors, with NaN for a missing number, are of such rows."""
        return self._has(_prints_of(vectors, layout)) if self else np.zeros(len(vectors), bool)

    def marked(self, examples: Examples, layout: Layout, *, is_blurred: bool = False) -> Examples:
        """Where the cells are no longer as they were taught, the vector alone decides."""
        if not self:
            return examples
        own = slice(layout.inner, None)
        prints: Floats = _projected(examples.dense[:, own]) + _projected(examples.origin[None, own])
        if not (is_blurred and examples.dense.size):
            prints = _with_cells(prints, examples.cells)
        return replace(examples, is_tuned_on=self._has(prints))

    def _has(self, prints: Floats) -> Mask:
        from scipy.spatial import KDTree  # Slow to import, and not needed to predict.

        known = KDTree(self.prints[:, : prints.shape[1]])
        return np.asarray(np.isfinite(known.query(prints, distance_upper_bound=_TOLERANCE)[0]))


def _prints_of(vectors: Floats, layout: Layout) -> Floats:
    """An inner layer is left out, since a head may lose that."""
    dense = vectors[:, layout.inner : layout.dense(vectors.shape[1])]
    return _with_cells(_projected(dense), layout.cells(vectors))


def _with_cells(prints: Floats, cells: Floats) -> Floats:
    """The same text beside other cells is another row. The sine bounds a cell of any size."""
    return np.column_stack([prints, _projected(np.sin(cells + 1))])


def _projected(values: Floats) -> Floats:
    """The directions are stored nowhere, so they come from a formula and from no generator."""
    angles = np.arange(1, values.shape[1] + 1)[:, None] ** 2 * _DIRECTIONS
    found: Floats = np.nan_to_num(values) @ np.sin(angles)
    return found
