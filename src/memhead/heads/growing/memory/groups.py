"""Cutting rows into groups of neighbours, and keeping only each group's mean."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.growing.memory.examples import Examples, Places, by_class, golden, with_class
from memhead.heads.growing.memory.layout import Layout
from memhead.heads.growing.memory.members import members_of, shares
from memhead.heads.growing.memory.sample import HAS, LACKS, Sample
from memhead.heads.growing.memory.units import ClassUnits, Members
from memhead.heads.letters import PLACES, Letters, Sparse, as_cells, as_sparse, no_letters

_MOST_IN_A_POOL = 1024
"""Grouping takes time in step with the square of this."""


def different_rows(members: Examples) -> Floats:
    """Count each unit's rows, less its share of repeats: a mean of repeats is the row itself."""
    n_members = np.bincount(members.units)
    firsts = np.unique(with_class(members.ids, members.truth), return_index=True)[1]
    distinct = np.bincount(members.units[firsts], minlength=len(n_members))
    # Members that repeat each other say nothing of how many kinds the unit's other rows are.
    rows = np.bincount(members.units, members.weights).round()
    return np.where(distinct == n_members, rows, distinct)


def pools(members: Examples, sizes: Floats, least: int) -> list[Places]:
    """Return sets of members that may share a group: a class, or rows of one rarest label."""
    truth, rows = members.truth, np.arange(len(members))
    if truth.ndim == 1:
        return by_class(truth, rows)
    rarest = np.where(truth > 0, truth.sum(axis=0), np.inf).argmin(axis=1)
    rarest[~truth.any(axis=1)] = truth.shape[1]
    found: list[Places] = []
    for own in by_class(rarest, np.argsort(rarest, kind="stable")):
        for part in np.array_split(own, -(-len(own) // _MOST_IN_A_POOL)):
            if found and min(sizes[found[-1]].sum(), sizes[part].sum()) < least:
                part = np.append(found.pop(), part)
            found.append(part)
    return found


def groups_of(points: Floats, sizes: Floats, least: int) -> Places:
    """Return each point's group, whose sizes add up to `least` or more.

    The point farthest from the mean takes its nearest, and so on, as in microaggregation.
    """
    groups, left = np.zeros(len(points), np.intp), np.arange(len(points))
    while True:
        own = points[left]
        farthest = own[np.square(own - own.mean(axis=0)).sum(axis=1).argmax()]
        order = left[np.argsort(np.square(own - farthest).sum(axis=1), kind="stable")]
        taken, left = np.split(order, [int(np.searchsorted(np.cumsum(sizes[order]), least)) + 1])
        if sizes[left].sum() < least:
            return groups
        groups[taken] = groups.max() + 1


def means_of(values: Floats, groups: Places, weights: Any = None) -> Floats:
    sums = np.zeros((groups.max() + 1, values.shape[1]))
    np.add.at(sums, groups, values if weights is None else values * weights[:, None])
    return sums / np.bincount(groups, weights)[:, None]


def summarised(units: ClassUnits, groups: Places, layout: Layout) -> ClassUnits:
    """Return a class with a unit for each group.

    Its origin is its mean in place of its first row. All is rounded as it is cheapest to store.
    """
    origin, moments = units.mean, units.moments * [[0], [1], [1]]
    keys: Any = means_of(units.keys, groups, units.counts) + (units.origin - origin)
    if not layout.columns and np.abs(units.origin).max() <= 1:  # An encoder's vectors.
        origin, moments = (it.astype(np.float32).astype(np.float64) for it in (origin, moments))
        keys = keys.astype(np.float16) + np.float16(0)
    keys, counts = keys.astype(np.float32), np.bincount(groups, units.counts).astype(np.int64)
    spans = np.ptp(keys, axis=0)
    metric = np.divide(1, spans, out=np.zeros_like(spans), where=spans > 1e-20)
    summary = ClassUnits(units.rows, origin, moments, metric, keys, counts)
    if not (layout.columns or layout.letters):
        return summary
    members = members_of(units, dense := layout.dense(len(origin)))
    cells = _typical(members.cells, groups[members.owners], shares(units, members), layout)
    owners = np.arange(len(cells), dtype=np.int32)
    letters = typical_letters(members.letters, groups[members.owners], len(cells))
    vectors = keys[:, :dense].copy()
    return summary._replace(members=Members.plain(owners, vectors, cells, letters))


def summarised_sample(rows: Sample, groups: Places, layout: Layout) -> Sample:
    """Return a row for each group, with the labels that most of its rows have."""
    vectors = means_of(rows.vectors[:, : layout.dense(rows.vectors.shape[1])], groups)
    if layout.columns:
        cells = _typical(layout.cells(rows.vectors), groups, np.ones(len(groups)), layout)
        vectors = np.hstack([vectors, layout.features(cells)])
    marks = np.full((len(vectors), rows.marks.shape[1]), rows.marks.min(), np.int8)
    np.maximum.at(marks, groups, np.minimum(rows.marks, LACKS))
    marks[means_of((rows.marks == HAS).astype(float), groups) >= 0.5] = HAS
    ages = means_of(rows.ages[:, None].astype(float), groups)[:, 0].astype(np.int64)
    vectors, letters = (
        vectors.astype(rows.vectors.dtype),
        typical_letters(rows.letters, groups, len(ages)),
    )
    return Sample(
        vectors, marks, golden(len(ages)), ages, ages < 0, np.ones(len(ages), "f4"), letters
    )


def typical_letters(letters: Letters, groups: Places, n_groups: int) -> Letters:
    """Return the mean of each group's letters, less what only one of several rows has."""
    found, sizes = no_letters(n_groups, letters.shape[1]), np.bincount(groups, minlength=n_groups)
    for column, own in zip(found.T, map(as_sparse, letters.T), strict=True):
        keys, kinds = np.unique(groups[own.rows] * PLACES + own.places, return_inverse=True)
        rows = keys // PLACES
        means = Sparse(rows, keys % PLACES, np.bincount(kinds, own.values) / sizes[rows], n_groups)
        column[:] = as_cells(means.where(np.bincount(kinds) >= np.minimum(sizes[rows], 2)))
    return found


def _typical(cells: Floats, groups: Places, weights: Floats, layout: Layout) -> Floats:
    """Each number's mean, or a gap if most have none, and each column's commonest category."""
    numbers, found = cells[:, : layout.numbers], np.empty((groups.max() + 1, cells.shape[1]))
    present = means_of((~np.isnan(numbers)).astype(float), groups, weights)
    means = means_of(np.nan_to_num(numbers), groups, weights) / np.maximum(present, 0.5)
    found[:, : layout.numbers] = np.where(present > 0.5, means, np.nan)
    order: NDArray[np.intp] = np.argsort(groups, kind="stable")
    for group, own in enumerate(by_class(groups, order) if layout.categories else ()):
        for column in range(layout.numbers, layout.columns):
            values, kinds = np.unique(cells[own, column], return_inverse=True)
            found[group, column] = values[np.bincount(kinds, weights[own]).argmax()]
    return found
