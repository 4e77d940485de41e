"""The letters of the keys, laid out so that a row's products with all of them are quick."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.arrays import gather, look_up, mixed_rows, sparse_product
from memhead.heads.letters import Sparse

_COMMON_SHARE, _MOST_COMMON = 0.05, 2048
"""A group that this share of the keys has is quicker in a dense product."""


class Postings(NamedTuple):
    """For each group of characters, the keys that have it. The export runs `products`."""

    places: NDArray[np.int32]
    """The groups, in order. Each array below has one more entry, for any other."""
    common_rows: NDArray[np.int32]
    common: Floats
    """Shape (common groups + 1, keys). The last row is zeros."""
    rare: Any
    """A SciPy matrix of the shape (groups + 1, keys), without the common ones."""

    @classmethod
    def of(cls, keys: Sparse) -> Postings:
        from scipy import sparse  # Slow to import, and only letters need it.

        # An array over all possible groups would cost each lesson of one row milliseconds.
        places = np.unique(keys.places[keys.values != 0])
        entries = keys.values, (look_up(keys.places, places).astype(np.int32), keys.rows)
        matrix = sparse.csr_array(entries, (len(places) + 1, len(keys)))
        matrix.eliminate_zeros()
        sizes = np.diff(matrix.indptr)
        common = np.flatnonzero(sizes > max(_COMMON_SHARE * len(keys), 16))
        common = common[np.argsort(-sizes[common], kind="stable")[:_MOST_COMMON]]
        rows = np.full(len(sizes), len(common), np.int32)
        rows[common] = np.arange(len(common))
        dense = matrix[np.append(common, len(places))].toarray()
        matrix.data[(rows < len(common)).repeat(sizes)] = 0
        matrix.eliminate_zeros()
        return cls(places.astype(np.int32), rows, dense, matrix)

    def products(self, rows: Sparse, first: int = 0) -> Floats:
        """Return (rows, keys), for the keys from the `first` on."""
        at = look_up(rows.places, self.places)
        common = gather(at, self.common_rows)
        rare = sparse_product(rows.values, rows.rows, at, rows.n_rows, self.rare)
        found: Floats = mixed_rows(
            rows.values, rows.rows, common, rows.n_rows, self.common[:, first:]
        )
        found += rare[:, first:]
        return found


@dataclass(frozen=True)
class KeyLetters:
    """Those of a read-out's first keys are `settled`, so that adding keys costs little."""

    rows: Sparse
    settled: Postings | None = None

    @functools.cached_property
    def _postings(self) -> Postings:
        return Postings.of(self.rows)

    def laid_out(self) -> KeyLetters:
        return KeyLetters(Sparse.joined([self.rows[:0]]), self._postings)

    def with_keys(self, rows: Sparse) -> KeyLetters:
        return KeyLetters(Sparse.joined([self.rows, rows]), self.settled)

    def products(self, rows: Sparse, first: int = 0) -> Floats:
        if not self.settled:
            return self._postings.products(rows, first)
        found = self.settled.products(rows, first)
        return np.hstack([found, self._postings.products(rows)]) if len(self.rows) else found
