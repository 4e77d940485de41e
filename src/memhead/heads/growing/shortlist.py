"""The read-out of a head with very many classes, in which each row weighs only a few of them.

One product scores every class by its nearest prototype. All later steps have a column for each
class on the row's shortlist. The export runs `Screen.scores` and `Shortlist.evidence` on tensors.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.aligned import Alignment
from memhead.heads.growing.confidence import Curve, levels_of
from memhead.heads.growing.pairs import PairMeasurer
from memhead.heads.growing.prototypes import Prototypes, prototypes_of
from memhead.heads.growing.readout import KEYS_AT_ONCE, Evidence, Readout, novelties
from memhead.heads.growing.repeats import KeyIndex

TAUGHT_RANK, NONE_RANK = 1e18, 1e37
"""In place of their scores, these put such classes first. The first counts for each vote."""
_STRIPS = 16


class Screen(NamedTuple):
    """A score is −½ the squared distance, but for a term of the row's, or once aligned a cosine."""

    whitening: Floats | None
    targets: Floats
    """A row for each prototype."""
    owners: NDArray[np.intp]

    @classmethod
    def of(cls, prototypes: Prototypes, whitening: Floats | None) -> Screen:
        points = prototypes.points
        screen = cls(
            whitening, np.empty((len(points), points.shape[1] + 1), points.dtype), prototypes.owners
        )
        for start in range(0, len(points), KEYS_AT_ONCE):
            screen.targets[start : start + KEYS_AT_ONCE] = screen.queries(
                points[start : start + KEYS_AT_ONCE]
            )
        if whitening is None:
            screen.targets[:, -1] = np.vecdot(points, points) / -2
        return screen

    def queries(self, points: Floats) -> Floats:
        """The added 1 keeps rows apart that differ only in length, as a table's do."""
        points = points if self.whitening is None else points @ self.whitening
        squares = np.vecdot(points, points)[:, None]
        lifted = np.concatenate([points, np.ones_like(squares)], axis=1)
        return lifted if self.whitening is None else lifted / np.sqrt(squares + 1)

    def scores(self, points: Floats) -> Floats:
        """Return (rows, prototypes)."""
        return self.queries(points) @ self.targets.T

    def by_class(self, scores: Floats) -> Floats:
        """Return each class's best, in the place of `scores`."""
        n_classes = int(self.owners.max()) + 1
        several, starts = np.unique(self.owners[n_classes:], return_index=True)
        if len(several):
            best = np.maximum.reduceat(scores[:, n_classes:], starts, axis=1)
            scores[:, several] = np.maximum(scores[:, several], best)
        return scores[:, :n_classes]


class Listed(NamedTuple):
    """Each row's shortlist, the best first."""

    columns: NDArray[np.intp]
    scores: Floats
    energies: Floats
    """Only of the first few, to which the row attends."""
    votes: Floats


class Shortlist:
    """It answers in place of a read-out's own steps."""

    def __init__(self, plain: Readout, screen: Screen, fitted: Alignment | None = None) -> None:
        self.screen, self.blend = screen, fitted.blend if fitted else None
        self._measurer, self._index = PairMeasurer(plain), KeyIndex(plain)

    @property
    def is_aligned(self) -> bool:
        return self.blend is not None

    @property
    def values_a_row(self) -> int:
        return len(self.screen.targets)

    def weigh(self, readout: Readout, points: Floats) -> tuple[NDArray[np.intp], Evidence]:
        scores = self.screen.by_class(self.screen.scores(points))
        rows, taught, votes = self._index.matches(points)
        columns = ranked(readout, scores, rows, taught, TAUGHT_RANK * votes)
        measured = self._measurer.measure(points, columns[:, : readout.constants.attended])
        listed = Listed(columns, np.take_along_axis(scores, columns, axis=1), *measured)
        return columns, self.evidence(readout, listed, np.take)

    def evidence(self, readout: Readout, listed: Listed, take: Callable[..., Any]) -> Evidence:
        """`take` is `np.take`, or its like for tensors."""
        columns, scores, narrow = listed.columns, listed.scores, readout.narrowed()
        energies, votes = with_unattended(readout, listed)
        lowest = energies.min(axis=1, keepdims=True)
        levels = levels_of(lowest, readout.usual_offset, readout.constants)
        if self.blend:
            by_class = novelties(narrow, energies, scores, self.blend.claim)
            bias, by_energy, by_score = (
                take(it, columns) for it in self.blend.weights[:3].astype(readout.dtype)
            )
            energies = energies * by_energy - scores * by_score - bias
        else:
            by_class = novelties(narrow, energies)
        if readout.prior_energies is not None:
            energies = energies + take(readout.prior_energies, columns)
        novelty = by_class.min(axis=1, keepdims=True) - readout.unknown_energy
        return Evidence(energies, votes, levels, novelty)


def with_shortlist(plain: Readout, fitted: Alignment | None) -> Readout:
    """`fitted` has a whitening and a blend."""
    if not fitted:
        return replace(plain, shortlist=Shortlist(plain, Screen.of(prototypes_of(plain), None)))
    assert fitted.blend
    assert fitted.whitening is not None
    screen = Screen.of(prototypes_of(plain), fitted.whitening.astype(plain.dtype, copy=False))
    return replace(
        plain,
        shortlist=Shortlist(plain, screen, fitted),
        curve=Curve(fitted.blend.log_sharpness, 1.0, 0.0),
        unknown_energy=fitted.blend.limit,
    )


def with_unattended(readout: Readout, listed: Listed) -> tuple[Floats, Floats]:
    """Return the energies and votes of all columns. The others come last, by their scores."""
    others = np.arange(readout.constants.attended, readout.constants.shortlist)
    scores = np.take(listed.scores, others, axis=1)
    behind = np.log(scores.max(axis=1, keepdims=True) - scores + 1)
    last = listed.energies.max(axis=1, keepdims=True) + behind
    parts = ((listed.energies, last), (listed.votes, 0 * behind))
    energies, votes = (np.concatenate(both, axis=1) for both in parts)
    return energies, votes


def ranked(
    readout: Readout, scores: Floats, rows: NDArray[np.intp], classes: NDArray[np.intp], rank: Any
) -> NDArray[np.intp]:
    """Return each row's shortlist. These classes of these rows are ranked as if by that score."""
    nones = [] if readout.none is None else [readout.none]
    own, of_none = scores[rows, classes], scores[:, nones]
    scores[rows, classes], scores[:, nones] = rank, NONE_RANK
    columns = _largest(scores, readout.constants.shortlist)
    scores[rows, classes], scores[:, nones] = own, of_none
    return columns


def _largest(values: Floats, count: int) -> NDArray[np.intp]:
    """Return the places of each row's largest values, in order.

    The row is first cut into strips that are laid on each other. The largest values lie in the
    columns that have the largest maxima, or past the last whole strip.
    """
    n_rows, size = values.shape
    width = max(size // _STRIPS, count)
    starts = np.arange(size // width) * width
    whole = len(starts) * width
    maxima = values[:, :whole].reshape(n_rows, -1, width).max(axis=1)
    best = np.argpartition(maxima, -count, axis=1)[:, -count:]
    rest = np.broadcast_to(np.arange(whole, size), (n_rows, size - whole))
    places = np.hstack([(best[:, None] + starts[:, None]).reshape(n_rows, -1), rest])
    rows = np.arange(n_rows)[:, None]
    places = places[rows, np.argpartition(values[rows, places], -count, axis=1)[:, -count:]]
    found: NDArray[np.intp] = places[rows, np.lexsort((places, -values[rows, places]))]
    return found
