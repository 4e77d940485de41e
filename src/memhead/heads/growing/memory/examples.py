"""A memory's rows in the one form that the read-out takes."""

from __future__ import annotations

import functools
import zlib
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.big_arrays import LazyRows
from memhead.heads.letters import Letters, no_letters

Truth: TypeAlias = NDArray[Any]
"""Each row's class, or with several labels a row a matrix of 0 to 1 with a column for each."""
Places: TypeAlias = NDArray[np.intp]
Mask: TypeAlias = NDArray[np.bool_]

MOST_EXAMPLES = 32768
"""A read-out takes so many at the usual `max_units`, and among more it needs an index."""
MOST_CORRECTIONS = 2048
"""A class keeps so many of its newest corrections, however many rows follow."""
_ROWS_A_PASS = 20
"""A file has far more rows than it gets passes. A few rows that come equally often do recur."""
_SHARED = ("origin", "variances")


@dataclass(frozen=True)
class Examples:
    """With one label a row they come class by class, oldest first."""

    origin: NDArray[np.float64]
    dense: Floats
    """The dense features, as offsets from the origin, so that float32 keeps their digits.

    Those of very many classes are `LazyRows`, which are read from the memory's own arrays.
    """
    cells: Floats
    """From `Layout.cells`, with NaN in a gap."""
    letters: Letters
    truth: Truth
    ids: NDArray[np.uint64]
    """Equal for equal rows of one class."""
    units: Places
    """The part of the memory that each comes from."""
    copies: Floats
    """How many observations each counts as."""
    weights: Floats
    """How many rows each stands for."""
    corrects: Mask
    is_fair: Mask
    """Whether it is a fair sample of its label's rows, and so may be left out as a test."""
    spreads: Floats
    """Zero for a row. The rows of a mean vary about it by this times their class's `variances`."""
    variances: Floats | None = None
    marks: NDArray[np.int8] | None = None
    """With several labels a row: what it says of each, as in `Sample`."""
    ages: NDArray[np.int64] | None = None
    times: Floats | None = None
    """In any unit, with NaN for a row that has none."""
    stamps: Floats | None = None
    """With one label a row, as in `Members`."""
    importance: Floats | None = None
    """What each of its rows counts for, where weights are not just repeats."""
    is_tuned_on: Mask | None = None
    """Whether the encoder was tuned on it. Left out, such a row still looks easier than it is."""
    goes_whole: Mask | None = None
    """Whether it is a repeat that is left out with all its copies, to stand for a new row."""

    @classmethod
    def of_rows(cls, vectors: Floats, truth: Truth, weights: Floats) -> Self:
        """Take vectors that have only dense features, oldest first."""
        ones, origin = np.ones(len(truth)), np.zeros(vectors.shape[1])
        counted = (np.arange(len(truth)), weights, weights, ones < 0, ones > 0, 0 * ones)
        return cls(
            origin,
            vectors,
            vectors[:, :0],
            no_letters(len(truth)),
            truth,
            ids_of(vectors),
            *counted,
            times=np.arange(len(truth), dtype=float),
        )

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def tested_copies(self) -> Floats:
        """How many of its copies go when it is left out."""
        all_go = (self.spreads > 0) | (self.truth.ndim == 2)
        all_go = all_go if self.goes_whole is None else all_go | self.goes_whole
        return np.where(all_go, self.copies, self._importance)

    @property
    def tested_weights(self) -> Floats:
        """How many rows it stands for as a test. Only a repeat's first copy was a new row."""
        if self.goes_whole is None:
            return self.weights
        return np.where(
            self.goes_whole, self.weights * self._importance / self.copies, self.weights
        )

    @property
    def tests(self) -> Floats:
        """For how many rows it is left out."""
        return self.copies / self.tested_copies

    @property
    def n_kept(self) -> float:
        """How many rows they are, with each repeat counted. A mean is no more than one."""
        return float(replace(self, goes_whole=None).tests.sum())

    @property
    def can_test(self) -> Mask:
        """Whether leaving it out shows how a new row would be answered."""
        return np.ones(len(self), bool) if self.is_tuned_on is None else ~self.is_tuned_on

    @property
    def test_weights(self) -> Floats:
        """What it counts for in a loss."""
        weights: Floats = self.tests * self._importance * self.can_test
        return weights

    @property
    def _importance(self) -> Any:
        return 1.0 if self.importance is None else self.importance

    def take(self, rows: NDArray[Any] | slice) -> Self:
        own = {k: it for k, it in vars(self).items() if k not in _SHARED and it is not None}
        return replace(self, **{name: it[rows] for name, it in own.items()})

    def _only(self, rows: Places) -> Self:
        """Like `take`, for most of the rows, which stay lazy if they are."""
        dense: Any = self.dense
        dense = dense.only(rows) if isinstance(dense, LazyRows) else dense[rows]
        return replace(replace(self, dense=self.cells[:, :0]).take(rows), dense=dense)

    def distinct(self) -> Self:
        """Make one example of the repeats within a class, in the place of the newest."""
        ids = with_class(self.ids, self.truth)[::-1]
        _, newest, kinds = np.unique(ids, return_index=True, return_inverse=True)
        if len(newest) == len(self):
            return self.with_whole_repeats()
        order = np.argsort(-newest)
        copies, weights, corrects = (
            np.bincount(kinds[::-1], it)[order].astype(float)
            for it in (self.copies, self.weights, self.corrects)
        )
        kept = self._only(len(self) - 1 - newest[order])
        # The rows that a repeat stands for are most likely more of its copies.
        copies = np.where(copies > kept.copies, np.maximum(copies, weights.round()), copies)
        if self.importance is not None:
            kept = replace(kept, importance=copies / np.bincount(kinds)[order])
        kept = replace(kept, copies=copies, weights=weights, corrects=corrects > 0)
        return kept.with_whole_repeats()

    def with_whole_repeats(self) -> Self:
        """Choose the repeats that go whole.

        Repeats may show that rows recur, or only that files overlapped. A fit to repeats whose
        other copies stay would be sure of every row, and one to the rest would not trust a row
        that recurs. Two copies are taken for overlap, and so are as many as most examples have,
        since rows that recur do so unevenly. Of the other repeats, every other one goes whole.
        Cells that have more copies and another label too do recur, and gone whole would mislead.
        """
        if not (is_repeat := (tests := self.tests.round()) > 1).any():
            return self
        _, inputs, n_labels = np.unique(self.ids, return_inverse=True, return_counts=True)
        own = self.take(rows := np.flatnonzero(is_repeat & (n_labels[inputs] == 1)))
        # They go by their place along a fixed direction, so the order of the rows changes nothing.
        values = np.nan_to_num(np.hstack([own.dense, own.cells]))
        order = np.lexsort((own.ids, values @ golden(values.shape[1] + 1)[1:], own.truth))
        ranks = np.arange(len(rows)) - own.truth[order].searchsorted(own.truth[order])
        goes_whole, is_usual = tests == 2, tests == (usual := np.median(tests))
        goes_whole[rows[order]] |= ranks % 2 == 1
        if is_usual.mean() > 0.5 and len(self) >= _ROWS_A_PASS * usual:
            goes_whole[rows] |= is_usual[rows]
        return replace(self, goes_whole=goes_whole)


def ids_of(*parts: Floats, letters: Letters | None = None) -> NDArray[np.uint64]:
    """Hash each row's bytes, as a sum of their words with random factors."""
    words = np.hstack([np.ascontiguousarray(it + 0).view(np.uint32) for it in parts])
    if letters is not None and letters.size:
        sums = np.fromiter(map(zlib.crc32, letters.flat), np.uint32, letters.size)
        words = np.hstack([words, sums.reshape(letters.shape)])
    ids: NDArray[np.uint64] = words @ _factors(words.shape[1])
    return ids


@functools.lru_cache(8)
def _factors(count: int) -> NDArray[np.uint64]:
    return np.random.default_rng(count).integers(2**64, size=count, dtype=np.uint64)


def with_class(ids: NDArray[np.uint64], truth: Truth) -> NDArray[np.uint64]:
    return ids + truth.astype(np.uint64) * _factors(1) if truth.ndim == 1 else ids


def as_matrix(truth: Truth, n_labels: int) -> Floats:
    return (truth[:, None] == np.arange(n_labels) if truth.ndim == 1 else truth).astype(np.float32)


def by_class(truth: Places, rows: Places) -> list[Places]:
    """Split rows that come class by class."""
    return np.split(rows, np.flatnonzero(np.diff(truth[rows])) + 1)


def largest_quota(sizes: NDArray[np.integer], total: int) -> int:
    """Return the most that each may have, or 1, if all together are to have at most `total`."""
    ordered = np.sort(sizes)
    before = np.cumsum(ordered) - ordered
    return max(int(((total - before) // np.arange(len(sizes), 0, -1)).max()), 1)


def evenly(size: int, most: int) -> Places:
    """Return up to `most` of `size` places, spread from the oldest to the newest."""
    return np.linspace(size - 1, 0, min(size, most)).round().astype(np.intp)[::-1]


def sample(truth: Truth, rows: Places, most: int, most_classes: int | None = None) -> Places:
    """Return up to `most` of these rows, with the same quota for each class.

    Of many classes it may take the largest alone, so that each has enough rows to say anything.
    Rows with several labels come in an order in which any end is a sample.
    """
    if truth.ndim == 2 or not len(rows):
        return rows[-most:]
    groups = by_class(truth, rows)
    sizes = np.array([len(group) for group in groups])
    largest = np.sort(np.argsort(-sizes, kind="stable")[:most_classes])
    quota = largest_quota(sizes[largest], most)
    chosen = np.concatenate([groups[at][evenly(sizes[at], quota)] for at in largest])
    return chosen[evenly(len(chosen), most)]


def golden(count: int) -> Floats:
    """Fixed numbers from 0 to 1, of which any run is spread evenly."""
    return _golden(int(count).bit_length())[:count]


@functools.cache
def _golden(n_bits: int) -> Floats:
    numbers = np.arange(2**n_bits) * ((5**0.5 - 1) / 2) % 1
    numbers.flags.writeable = False
    return numbers
