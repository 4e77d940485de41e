"""The examples as keys: points in each view, with what the read-out needs of each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.distances import as_queries, as_targets
from memhead.heads.growing.arrays import gather, product, sum_by_class
from memhead.heads.growing.big_arrays import LazyRows
from memhead.heads.growing.memory.examples import (
    MOST_EXAMPLES,
    Examples,
    Mask,
    Places,
    Truth,
    by_class,
)
from memhead.heads.growing.readout.index import Index, make_index
from memhead.heads.growing.readout.postings import KeyLetters
from memhead.heads.growing.views.dense import DenseView
from memhead.heads.growing.views.letters import LettersView
from memhead.heads.growing.views.time import lags_of
from memhead.heads.growing.views.view import View, in_parts
from memhead.heads.letters import Sparse

_VALUES_AT_ONCE = 2**18


class Points(NamedTuple):
    """Some rows, as they are compared with keys."""

    by_view: list[Floats]
    letters: Sparse | None

    @classmethod
    def of(cls, views: Sequence[View], parts: Sequence[Any]) -> Points:
        points = [view.points(part) for view, part in zip(views, parts, strict=True)]
        return cls(points, _sparse_among(parts))

    @classmethod
    def of_examples(cls, views: Sequence[View], examples: Examples) -> Points:
        parts = [view.part_of(examples) for view in views]
        points = [in_parts(view.points, part) for view, part in zip(views, parts, strict=True)]
        return cls(points, _sparse_among(parts))

    def take(self, rows: slice) -> Points:
        letters = None if self.letters is None else self.letters[rows]
        return Points([it[rows] for it in self.by_view], letters)


class Keys(NamedTuple):
    """The centres of the regression come first."""

    targets: tuple[Floats, ...]
    """For each view, from `as_targets`, with the spreads added. Lazy if the examples are."""
    spreads: tuple[Floats, ...]
    truth: Truth
    ids: NDArray[np.uint64]
    copies: Floats
    weights: Floats
    corrects: Mask
    reaches: Floats
    """Shape (keys, 2): how far a correction's two votes carry, as squared distances."""
    lags: Floats
    """How many rows are newer."""
    times: Floats
    means: tuple[Floats, ...] = ()
    """For each view, the mean of each class, from `as_targets`. Sets of labels have none."""
    finder: Index | None = None
    letters: KeyLetters | None = None
    centres: Any = None
    """Beside an index, the `Keys` of the regression, to all of which a row is still compared."""

    @property
    def size(self) -> int:
        return len(self.truth)

    def distances(self, views: Sequence[View], points: Points, first: int = 0) -> list[Floats]:
        """Return the squared distances in each view, to the keys from the `first` on."""
        found = []
        for view, own, targets in zip(views, points.by_view, self.targets, strict=True):
            if isinstance(view, LettersView) and self.letters and points.letters is not None:
                found.append(view.distances(self.letters.products(points.letters, first)))
            else:
                found.append(product(as_queries(own), targets[first:].T))
        return found

    def as_points(self, rows: slice) -> Points:
        """For keys from `bare_keys`."""
        letters = self.letters.rows[rows] if self.letters else None
        return Points([it[rows, :-2] for it in self.targets], letters)

    def by_label(self, values: Floats, places: Places, n_labels: int) -> Floats:
        """Add up values of the shape (rows, neighbours) by the labels of the keys at `places`."""
        truth = gather(places, self.truth)
        if self.truth.ndim == 1:
            found: Floats = sum_by_class(values, truth, n_labels)
        else:
            found = (values[:, None] @ truth.astype(values.dtype, copy=False)).sum(axis=1)
        return found

    def class_means(self, classes: Sequence[Places]) -> tuple[Floats, ...]:
        shares = [self.weights[own] / self.weights[own].sum() for own in classes]
        pairs = list(zip(shares, classes, strict=True))
        return tuple(
            as_targets(np.array([share.astype(it.dtype) @ it[own, :-2] for share, own in pairs]))
            for it in self.targets
        )


def bare_keys(views: Sequence[View], examples: Examples, order: Places | None = None) -> Keys:
    """Return the keys of the examples in this order, with no means or index."""
    order = np.arange(len(examples)) if order is None else order
    spreads = tuple(view.spreads(examples)[order] for view in views)
    made = [_targets(view, examples, order, it) for view, it in zip(views, spreads, strict=True)]
    targets, letters = tuple(it[0] for it in made), _sparse_among([it[1] for it in made])
    fields = (examples.truth, examples.ids, examples.copies, examples.weights, examples.corrects)
    times = np.full(len(examples), np.nan) if examples.times is None else examples.times
    kept, zeros = None if letters is None else KeyLetters(letters), np.zeros((len(order), 3), "f4")
    return Keys._make(
        [
            targets,
            spreads,
            *(it[order] for it in fields),
            zeros[:, :2],
            zeros[:, 2],
            times[order],
            (),
            None,
            kept,
            None,
        ]
    )


def make_keys(views: Sequence[View], examples: Examples, order: Places, n_centres: int = 0) -> Keys:
    keys = bare_keys(views, examples, order)._replace(lags=lags_of(examples)[order])
    if keys.letters:
        keys = keys._replace(
            letters=keys.letters.laid_out() if keys.size <= MOST_EXAMPLES else None
        )
    if keys.truth.ndim == 2:
        return keys
    means = keys.class_means(by_class(keys.truth, np.argsort(keys.truth, kind="stable")))
    if keys.size <= MOST_EXAMPLES:
        return keys._replace(means=means)
    index = make_index(keys.targets, keys.truth, keys.corrects)
    centres = bare_keys(views, examples, order[:n_centres]) if n_centres else None
    return keys._replace(means=means, finder=index, centres=centres)


def _targets(
    view: View, examples: Examples, order: Places, spreads: Floats
) -> tuple[Any, Sparse | None]:
    """In pieces, which keeps the peak of memory low and the work in the processor's cache."""
    dense: Any = examples.dense
    if isinstance(view, DenseView) and isinstance(dense, LazyRows) and len(order) == len(dense):
        return _lazy_targets(view, dense.only(order), examples.origin, spreads), None
    step, parts = max(_VALUES_AT_ONCE // view.values_a_row, 1), []
    targets = np.empty((len(order), view.width + 2), view.dtype)
    for start in range(0, max(len(order), 1), step):
        part: Any = view.part_of(examples.take(order[start : start + step]))
        targets[start : start + step] = as_targets(view.points(part))
        parts += [part] * isinstance(part, Sparse)
    targets[:, -1] += spreads
    return targets, Sparse.joined(parts) if parts else None


def _lazy_targets(view: DenseView, dense: LazyRows, origin: Floats, spreads: Floats) -> LazyRows:
    """With an index a row looks at few keys, so a second copy of them all does not pay."""
    shift = (origin - view.centre).astype(view.dtype)

    def make(places: Places) -> Floats:
        targets = as_targets(view.points(dense.make(places) + shift))
        targets[:, -1] += spreads[places]
        return targets

    return LazyRows(make, (len(dense), view.width + 2), view.dtype)


def _sparse_among(parts: Sequence[Any]) -> Sparse | None:
    return next((it for it in parts if isinstance(it, Sparse)), None)
