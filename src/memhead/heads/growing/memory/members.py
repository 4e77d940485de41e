"""The newest rows of each unit, which the read-out takes for its examples.

A mean of rows lies between a table's whole numbers and categories, and nearer to everything than
a real row does. A fit to means learns that in place of the classes. The newest few of a union are
among the newest few of its parts, so it does not matter where a lesson was cut into pieces.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.codes import CODE_WIDTH, codes_of
from memhead.heads.growing.big_arrays import LazyRows
from memhead.heads.growing.memory.examples import (
    MOST_CORRECTIONS,
    Examples,
    Places,
    by_class,
    ids_of,
)
from memhead.heads.growing.memory.layout import Layout
from memhead.heads.growing.memory.units import ClassUnits, Members
from memhead.heads.letters import no_letters

_MOST_TRUSTED_ROWS = 4
"""A mean of many rows counts as no more observations than this."""
_FEW_ROWS = 64
"""Whole weights on fewer rows are a table of counts, and so just repeats. Any other row is left out
with all its weight, or it would answer for itself."""


def members_of(units: ClassUnits, dense: int) -> Members:
    """Where no rows were kept, each key stands in for its unit's."""
    if units.members is not None:
        return units.members
    owners = np.arange(len(units.counts), dtype=np.int32)
    vectors = units.keys[units.counts > 1, :dense].astype(np.float32, copy=False)
    return Members.plain(owners, vectors, np.empty((len(owners), 0)), no_letters(len(owners)))


def n_members(units: ClassUnits) -> int:
    return len(units.counts if units.members is None else units.members.owners)


def examples_of(
    classes: Sequence[ClassUnits],
    layout: Layout,
    quota: int | None,
    scale: float = 1.0,
    is_lazy: bool = False,
) -> Examples:
    """Return up to `quota` members of each class. Their weights are multiplied by `scale`."""
    dense = layout.dense(len(classes[0].origin))
    origin, variances = classes[0].origin[:dense], None
    sizes = [min(n_members(units), quota or n_members(units)) for units in classes]
    offsets, parts, n_units = [], [], 0
    for index, (units, size) in enumerate(zip(classes, sizes, strict=True)):
        members = unfolded(units, dense)
        weights, is_mean = shares(units, members), stand_ins(units, members)
        # A row older than a mean was kept for being unusual, and is no fair sample.
        is_fair = np.arange(len(weights)) > np.flatnonzero(is_mean).max(initial=-1)
        if size < len(weights):
            kept = _telling(members, size)
            members, is_mean, is_fair = (
                Members._make(it[kept] for it in members),
                is_mean[kept],
                is_fair[kept],
            )
            weights = weights[kept] * (units.rows / weights[kept].sum())
        are_keys = size == units.rows and np.array_equal(members.owners, np.arange(size))
        offsets.append(units.keys[:, :dense] if are_keys else members.vectors)
        if is_mean.any():
            variances = np.zeros((len(classes), dense)) if variances is None else variances
            variances[index] = unit_variance(units)[:dense]
        counts = np.where(is_mean, units.counts[members.owners], 1)
        ids = ids_of(members.vectors, members.cells, letters=members.letters)
        ids += ids_of(units.origin[None, :dense])
        given = scale * members.weights.astype(float)
        copies, weights = np.minimum(counts, _MOST_TRUSTED_ROWS) * given, weights * given
        places = members.owners.astype(np.intp) + n_units
        own = ids, places, copies, weights, members.corrects, is_fair, 1 - 1 / counts
        parts.append(
            (members.cells, members.letters, np.full(size, index), *own, members.stamps, given)
        )
        n_units += len(units.counts)
    fields: Any = [*map(np.concatenate, zip(*parts, strict=True))]
    given = fields.pop()
    are_counts = (given == 1).all() or (len(given) < _FEW_ROWS and not (given % 1).any())
    others: Any = {
        "variances": variances,
        "importance": None if are_counts else given,
        "stamps": fields.pop(),
        "times": layout.times(fields[0]),
    }
    vectors: Any = _from_first_origin(classes, offsets)
    return replace(Examples(origin, vectors if is_lazy else vectors[:], *fields), **others)


def _from_first_origin(classes: Sequence[ClassUnits], offsets: Sequence[Floats]) -> Any:
    """Return all classes' offsets, end to end, as offsets from the origin of the first."""
    starts, width = np.cumsum([0, *map(len, offsets)]), offsets[0].shape[1]
    if not width:
        return np.empty((starts[-1], 0), np.float32)

    def make(places: Places) -> Floats:
        rows, truth = (
            np.empty((len(places), width), np.float32),
            starts.searchsorted(places, "right"),
        )
        for own in by_class(truth, np.argsort(truth, kind="stable")):
            at = truth[own[0]] - 1
            shift = (classes[at].origin[:width] - classes[0].origin[:width]).astype(np.float32)
            rows[own] = offsets[at][places[own] - starts[at]] + shift
        return rows

    return LazyRows(make, (int(starts[-1]), width), np.float32)


def _telling(members: Members, count: int) -> Places:
    """The corrections, then the newest member of each unit, then the next newest, and so on."""
    ranks = np.where(members.corrects, 0, _ranks(members.owners))
    return np.sort(np.lexsort((-np.arange(len(ranks)), ranks))[:count])


def _ranks(owners: NDArray[np.integer]) -> Places:
    """1 for the newest member of its unit, 2 for the next, and so on."""
    order, ranks = np.argsort(owners, kind="stable"), np.empty(len(owners), np.intp)
    ranks[order] = np.cumsum(np.bincount(owners))[owners[order]] - np.arange(len(order))
    return ranks


def unfolded(units: ClassUnits, dense: int) -> Members:
    """Return the members with a vector for each, and not only for those of merged units."""
    members = members_of(units, dense)
    vectors = units.keys[members.owners, :dense].astype(np.float32, copy=False)
    vectors[units.counts[members.owners] > 1] = members.vectors
    return members._replace(vectors=vectors)


def shares(units: ClassUnits, members: Members) -> Floats:
    """Return how many rows each member stands for."""
    found: Floats = (units.counts / np.bincount(members.owners))[members.owners]
    return found


def total_weight(units: ClassUnits) -> float:
    members = members_of(units, 0)
    return float(shares(units, members) @ members.weights)


def stand_ins(units: ClassUnits, members: Members) -> NDArray[np.bool_]:
    """Which members are keys, and no rows: those that are alone in a merged unit."""
    is_alone: NDArray[np.bool_] = (np.bincount(members.owners) == 1) & (units.counts > 1)
    return np.take(is_alone, members.owners)


def unit_variance(units: ClassUnits) -> Floats:
    """Each feature's variance within units: the part of the scatter that is not between keys."""
    between = units.counts @ np.square(units.keys - units.moments[0])
    found: Floats = (units.scatter - between).clip(0) / max(units.rows - len(units.counts), 1)
    return found


def without_fractions(units: ClassUnits, layout: Layout) -> ClassUnits:
    """Return the class as if its categories' codes had been those of formats 1 and 2."""
    if not (layout.categories and (members := units.members)):
        return units
    numbers, own = members.cells[:, layout.numbers :], slice(-CODE_WIDTH * layout.categories, None)
    moves = (codes_of(np.floor(numbers)) - codes_of(numbers)).reshape(len(numbers), -1)
    by_unit = np.zeros((len(units.counts), moves.shape[1]))
    np.add.at(by_unit, members.owners, moves / np.bincount(members.owners)[members.owners, None])
    keys, moments, cells = units.keys.astype(np.float32), units.moments.copy(), members.cells.copy()
    keys[:, own] += by_unit
    moments[0, own] += units.counts @ by_unit / units.rows
    cells[:, layout.numbers :] = np.floor(numbers)
    return units._replace(keys=keys, moments=moments, members=members._replace(cells=cells))


def with_letters(units: ClassUnits, n_columns: int) -> ClassUnits:
    if not (members := units.members):
        return units
    return units._replace(members=members._replace(letters=members.letters[:, :n_columns].copy()))


def newest(members: Members, counts: NDArray[np.int64], most: int) -> Members:
    """Keep the newest `most` of each unit's unfolded members and the corrections, and fold them."""
    n_newer = np.cumsum(members.corrects[::-1])[::-1]
    is_kept = members.corrects & (n_newer <= MOST_CORRECTIONS)
    kept = np.flatnonzero(is_kept | (_ranks(members.owners) <= most))
    owners = members.owners[kept].astype(np.int32)
    vectors = members.vectors[kept[counts[owners] > 1]]
    return Members._make([owners, vectors, *(it[kept] for it in members[2:])])
