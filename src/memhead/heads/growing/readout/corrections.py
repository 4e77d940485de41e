"""How far a correction carries. The export runs `votes`.

A correction votes for its label, against a fixed weight for all other evidence, so no number of
older rows can outvote it. It votes only as far as the rows around it had one label. Where they had
several, it is just one more row. So it is where newer rows have gone on with the old label.

Its vote is strong on near-copies, and falls off within the usual distance between rows. If it lies
in an island of rows, such as one merchant's, it also has a weak vote all over the island, so that a
few corrections move that.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.distances import as_queries
from memhead.heads.growing.arrays import along_rows, gather, smallest
from memhead.heads.growing.decision.evidence import OTHER_EVIDENCE
from memhead.heads.growing.memory.examples import Examples, Mask, Places, as_matrix
from memhead.heads.growing.readout import local
from memhead.heads.growing.readout.keys import Keys, Points
from memhead.heads.growing.views.time import lags_of
from memhead.heads.growing.views.view import View, weighted

_NEAR_VOTE, _ISLAND_VOTE = 1.5 * OTHER_EVIDENCE, 0.6 * OTHER_EVIDENCE
_NEAR, _FARTHEST_NEAR = 0.8, 0.12
"""The near vote falls to 1/e at this share of the spacing, or at this squared distance."""
_SEA, _MOST_AT_SEA = 1.25, 0.05
"""Between an island's edge and so many times that lie at most so many rows for each of its own."""
_WIDEST_ISLAND, _LEAST_ROWS = 0.8, 3
_MOST_DISSENT, _STRAYS = 0.15, 1
"""Rows have one label while no more than this share of them, and so many more, have others."""
_VOTERS = 9
"""The label that a correction overturns is the commonest of so many nearest others."""
_SAME_TIME = 5e-6
"""Half a second, in days."""
_OTHER_TIME = 1e4
"""A correction of another time is taken to be so much farther."""
_AT_ONCE = 128


class Asked(NamedTuple):
    """Some rows, for which corrections may vote."""

    points: Sequence[Floats]
    distances: Sequence[Floats] | None
    """To all keys, unless those have an index."""
    times: Floats | None
    """As a column. A dated row is a correction's own only at its time."""


def votes(
    views: Sequence[View], keys: Keys, rows: Asked, spacing: float, n_labels: int
) -> tuple[Floats, Floats] | None:
    """Return each row's votes for each label, and as a column their sum. None if there are none.

    A correction of the very row counts 1, and then those of other rows do not count.
    """
    if not len(places := _standing(keys)):
        return None
    apart = _apart(views, keys, rows, places)
    nearest, own = _own(views, keys, rows, places, apart, spacing)
    n_own = own.sum(axis=1, keepdims=True)
    carried = _carried(keys, places, apart, spacing) * (n_own <= 0).astype(own.dtype)
    marks = as_matrix(keys.truth[places], n_labels).astype(own.dtype)
    by_label = keys.by_label(own, nearest, n_labels) + carried @ marks
    return by_label, n_own + carried.sum(axis=1, keepdims=True)


def are_opposed(
    views: Sequence[View], keys: Keys, rows: Asked, spacing: float, marks: Floats
) -> Mask:
    """Whether corrections that carry to each row speak against its labels, which are `marks`."""
    if not len(places := _standing(keys)):
        return np.zeros(len(marks), bool)
    carried = _carried(keys, places, _apart(views, keys, rows, places), spacing)
    by_label = carried @ as_matrix(keys.truth[places], marks.shape[1])
    against: Floats = np.abs(by_label - carried.sum(axis=1, keepdims=True) * marks).max(axis=1)
    return against > OTHER_EVIDENCE / 2


def _standing(keys: Keys) -> Places:
    return np.flatnonzero(keys.corrects & (keys.weights > 0))


def _apart(views: Sequence[View], keys: Keys, rows: Asked, places: Places) -> Floats:
    """Return the squared distances to the keys at these places."""
    if rows.distances is not None:
        return weighted(views, [np.take(it, places, axis=1) for it in rows.distances])
    pairs = zip(rows.points, keys.targets, strict=True)
    return weighted(views, [as_queries(it) @ targets[places].T for it, targets in pairs])


def _own(
    views: Sequence[View], keys: Keys, rows: Asked, places: Places, apart: Floats, spacing: float
) -> tuple[Places, Floats]:
    """Return each row's nearest corrections, with 1 for those of the very row.

    They need not be among its nearest keys, which may all be as near, or fresher.
    """
    if rows.times is not None:
        # A row with no time is asked as of the newest key. A correction with none suits any.
        times = np.where(np.isnan(rows.times), np.fmax.reduce(keys.times), rows.times)
        is_other = np.abs(keys.times[places] - times) > _SAME_TIME
        apart = apart + _OTHER_TIME * is_other.astype(apart.dtype)
    chosen = smallest(apart, min(local.NEIGHBOURS, len(places)))
    nearest, lengths = gather(chosen, places), []
    for point, targets, spreads in zip(rows.points, keys.targets, keys.spreads, strict=True):
        gaps = local.gaps_to(nearest, point, targets)
        lengths.append(np.vecdot(gaps, gaps) + gather(nearest, spreads))
    is_own = local.are_same(views, lengths, spacing) & (along_rows(apart, chosen) < _OTHER_TIME / 2)
    return nearest, is_own.astype(apart.dtype)


def _carried(keys: Keys, places: Places, apart: Floats, spacing: float) -> Floats:
    """Return the vote of each correction, from its squared distance."""
    apart, (agreed, island) = np.maximum(apart, 0.0), keys.reaches[places].T.astype(apart.dtype)
    near = np.exp(-np.minimum(apart * (1 / min(_NEAR * spacing, _FARTHEST_NEAR)), 60.0))
    strongest = np.maximum(
        _NEAR_VOTE * near * _within(apart, agreed), _ISLAND_VOTE * _within(apart, island)
    )
    found: Floats = strongest * np.minimum(keys.copies[places], 3).astype(apart.dtype)
    return found


def _within(distances: Any, ends: Floats) -> Any:
    """1, fading to 0 just before each end."""
    return np.clip(((ends - distances) / np.maximum(ends, 1e-9)) * (1 / (1 - _SEA**-0.5)), 0.0, 1.0)


def with_reaches(views: Sequence[View], keys: Keys, examples: Examples, order: Places) -> Keys:
    """Find the reaches of the corrections among the last keys, which are these examples."""
    first = keys.size - len(order)
    if not len(places := first + np.flatnonzero(keys.corrects[first:])):
        return keys
    reaches, (turns, times) = keys.reaches.copy(), np.full((2, keys.size), -np.inf)
    turns[first:], times[first:] = (it[order] for it in _turns_and_times(examples))
    truth = keys.truth if keys.truth.ndim == 1 else _numbered(keys.truth >= 0.5)
    for some in np.array_split(places, -(-len(places) // _AT_ONCE)):
        points = Points.of_examples(views, examples.take(order[some - first]))
        for place, own in zip(some, weighted(views, keys.distances(views, points)), strict=True):
            rows = np.flatnonzero((own < _SEA * _WIDEST_ISLAND) & (keys.weights > 0))
            rows = rows[np.argsort(own[rows], kind="stable")]
            is_alike = truth[rows] == truth[place]
            # Rows of its label that came later may have followed it, and say nothing of before.
            is_heard = ~(is_alike & (keys.corrects[rows] | (turns[rows] > turns[place])))
            old = truth[rows][~is_alike][:_VOTERS]
            dissents = is_heard & (truth[rows] != np.bincount(old, minlength=1).argmax())
            # Keys that were there before the examples can be newer only by their dates.
            is_newer = (times[rows] > times[place]) | (keys.times[rows] > keys.times[place])
            objections = ~is_alike & is_newer
            kinds = (is_heard, dissents, objections.astype(int) - ~is_heard)
            counts = (np.cumsum(keys.weights[rows] * it) for it in kinds)
            reaches[place] = _reaches(own[rows].clip(0), *counts)
    return keys._replace(reaches=reaches)


def _turns_and_times(examples: Examples) -> tuple[Any, Any]:
    """Two orders: that of the rows of one label, and that of all rows as far as it is known."""
    turns = np.arange(len(examples)) if examples.ages is None else -examples.ages
    if examples.times is not None:
        return turns, -lags_of(examples)
    if examples.stamps is None:
        return turns, turns
    # A row has the number of the last lesson of corrections, and so came after that.
    return turns, np.nan_to_num(examples.stamps) - examples.corrects / 2


def _numbered(marks: Mask) -> Places:
    return np.unique(np.packbits(marks, axis=1), axis=0, return_inverse=True)[1].ravel()


def _reaches(
    distances: Floats, n_rows: Floats, n_dissents: Floats, n_against: Floats
) -> tuple[float, float]:
    """Return how far rows agree, and the far side of the sea around the nearest island, or 0.

    The counts are of all rows up to each of the distances, which rise. `n_against` is of the newer
    rows with other labels, less those with the correction's.
    """
    n_agreed = int(np.append(n_dissents > _MOST_DISSENT * n_rows + _STRAYS, True).argmax())
    shores = _SEA * distances
    at_sea = n_rows[np.searchsorted(distances, shores, "right") - 1] - n_rows
    is_edge = (at_sea <= _MOST_AT_SEA * n_rows) & (n_rows >= _LEAST_ROWS)
    is_edge = np.append((is_edge & (distances <= _WIDEST_ISLAND))[:n_agreed], False)
    start = int(is_edge.argmax())
    island = shores[start + is_edge[start:].argmin() - 1] if is_edge.any() else 0.0
    if (n_against[:n_agreed][distances[:n_agreed] <= max(island, _FARTHEST_NEAR)] > 0).any():
        return 0.0, 0.0
    n_agreed = min(n_agreed, int(np.append(n_against > 0, True).argmax()))
    return np.append(distances, _SEA * _WIDEST_ISLAND)[n_agreed], island
