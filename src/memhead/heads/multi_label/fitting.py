"""From a sample of rows to one kernel ridge regression for all labels, and its probabilities."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special

from memhead.heads.base import Floats
from memhead.heads.growing.column_fitting import fit_columns
from memhead.heads.growing.columns import GAP
from memhead.heads.growing.distances import as_queries, as_targets
from memhead.heads.growing.layout import Layout
from memhead.heads.growing.readout import KEYS_AT_ONCE
from memhead.heads.growing.regression import Kernel
from memhead.heads.growing.ridge import MOST_TRUSTED_ROWS, solve
from memhead.heads.growing.searching import choose_for_dense, choose_for_table, usual_distance
from memhead.heads.multi_label.distance import standardising
from memhead.heads.multi_label.late import Targets, targets_of
from memhead.heads.multi_label.readout import Expert, Fit, Space
from memhead.heads.multi_label.sample import HAS, LACKS, Marks, Sample

_MOST_ROWS, _MOST_HELD, _MOST_SEARCHED, _MOST_SEARCHED_LABELS = 10240, 2048, 1536, 128
_MOST_JOINED = 4
"""A row that comes so few times, as a photo does in several folders, gets all its labels."""
_DENSE_RADIUS, _TABLE_RADIUS = 1e-4, 1e-9
_USUAL_SHARE = 0.05
_CURVE = np.array([2.5, -0.22, 0.42, 0.045])
"""The log slope and the midpoint at the usual share, each with its change per log share."""
_CURVE_DEVIATIONS = np.array([0.3, 0.1, 0.05, 0.02])


class _Rows(NamedTuple):
    """Each distinct vector once, with the highest priority first, so that any end is a sample."""

    places: NDArray[np.intp]
    copies: NDArray[np.intp]
    votes: Floats
    marks: Marks
    by_time: NDArray[np.intp]
    n_fair: int
    """So many of the last are a sample of all rows, whatever their labels."""


def fit(sample: Sample, layout: Layout) -> Fit:
    rows = _distinct(sample)
    vectors, (ayes, votes) = sample.vectors[rows.places], rows.votes
    ayes[:] = np.where((votes <= _MOST_JOINED) & (ayes > 0), votes, ayes)
    values = ayes / np.maximum(votes, 1)
    n_held, (searched, labels) = min(rows.n_fair, _MOST_HELD), _searched(rows.marks)
    known = values[np.ix_(searched, labels)]
    experts, opinions, targets = [], [], None
    for space, kernel, ridge in _choices(layout, vectors, searched, known):
        points = _in_parts(space, layout, vectors)
        matrix = _kernel_matrix(points, kernel)
        noise = (ridge / np.minimum(rows.copies, MOST_TRUSTED_ROWS)).astype(np.float32)
        targets, usual = (
            targets_of(matrix, noise, values, rows.marks, rows.by_time),
            float(matrix[-64:].mean()),
        )
        weights, scores = solve(matrix, noise, targets.values, n_held)
        bias = usual * weights.sum(axis=0, dtype=np.float64)
        radius = (_TABLE_RADIUS if space.columns else _DENSE_RADIUS) * usual_distance(points)
        experts.append(Expert(space, kernel, usual, np.ascontiguousarray(weights), bias, radius))
        opinions.append(scores)
    assert targets
    votes[(votes == 0) & targets.is_whole] = 1
    blend = _blend(opinions, values[-n_held:], rows.marks[-n_held:] >= LACKS)
    experts = [
        it._replace(weights=it.weights * shares, bias=it.bias * shares)
        for it, shares in zip(experts, blend, strict=True)
    ]
    scores, whole = np.sum(blend[:, None] * opinions, axis=0), targets.is_whole
    curves = _curves(scores[:, whole], values[-n_held:, whole], targets)
    return Fit(rows.places, tuple(experts), rows.votes, *curves)


def _distinct(sample: Sample) -> _Rows:
    """The result does not depend on the sample's order, which a merge leaves open."""
    needs = sample.needs()
    limit = np.partition(needs, _MOST_ROWS)[_MOST_ROWS] if len(needs) > _MOST_ROWS else np.inf
    places = np.flatnonzero(needs < max(limit, 1))
    vectors, marks, priorities, ages = sample.take(places)
    as_bytes = np.add(vectors, 0.0, order="C").view(f"V{vectors.itemsize * vectors.shape[1]}")
    _, firsts, owners, copies = np.unique(as_bytes.ravel(), True, True, True)
    grouped, starts = np.argsort(owners), np.cumsum(copies) - copies
    lowest = np.minimum.reduceat(priorities[grouped], starts)
    order = np.argsort(-lowest, kind="stable")
    adding = sparse.csr_array((np.ones(len(owners), np.float32), (owners, np.arange(len(owners)))))
    votes = np.array([adding @ (marks >= it).astype(np.float32) for it in (HAS, LACKS)])
    best = np.maximum.reduceat(marks[grouped], starts)
    n_fair = int(np.sum(sample.ranks()[places[firsts]] < max(limit, 1)))
    by_time = np.argsort(-np.minimum.reduceat(ages[grouped], starts)[order], kind="stable")
    own = places[firsts][order], copies[order], votes[:, order], best[order]
    return _Rows(*own, by_time, max(n_fair, 1))


def _searched(marks: Marks) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return some rows, and the commonest of the labels that are marked in most of those."""
    is_marked = marks >= LACKS
    rows = np.flatnonzero(is_marked[:, is_marked.sum(axis=0).argmax()])[-_MOST_SEARCHED:]
    labels = np.flatnonzero(is_marked[rows].mean(axis=0) >= 0.7)
    sizes = np.count_nonzero(marks[np.ix_(rows, labels)] == HAS, axis=0)
    return rows, np.sort(labels[np.argsort(-sizes, kind="stable")[:_MOST_SEARCHED_LABELS]])


def _choices(
    layout: Layout, vectors: Floats, searched: NDArray[np.intp], truth: Floats
) -> Iterator[tuple[Space, Kernel, float]]:
    """Give a space with its kernel and ridge: for the dense features, and for the cells."""
    width, columns = vectors.shape[1], None
    if layout.columns:
        columns = fit_columns(np.nan_to_num(layout.cells(vectors), nan=GAP), layout.numbers)
        columns = columns if len(columns.ramp_columns) + len(columns.flag_columns) else None
    if size := layout.dense(width) or (0 if columns else width):
        plain = standardising(vectors, layout)
        centre, factors = plain.centre[:size], plain.metric[:size].astype(np.float32)
        points = Space(centre, factors, None).points(layout, vectors[searched], width)
        metric, kernel, ridge = choose_for_dense(points, truth, layout.inner)
        yield Space(centre, factors * metric, None), kernel, ridge
    if columns:
        points = _in_parts(Space(np.zeros(1), np.ones(1), columns), layout, vectors[searched])
        centre = points.mean(axis=0)
        metric, kernel, ridge = choose_for_table((points - centre).astype(np.float32), truth)
        yield Space(centre, metric, columns), kernel, ridge


def _in_parts(space: Space, layout: Layout, vectors: Floats) -> Floats:
    parts = np.array_split(vectors, -(-vectors.size // 2**16) if space.columns else 1)
    return np.concatenate([space.points(layout, it, vectors.shape[1]) for it in parts])


def _kernel_matrix(points: Floats, kernel: Kernel) -> Floats:
    queries, targets = as_queries(points), as_targets(points)
    targets[:, -1] += kernel.added
    matrix = np.empty((len(points), len(points)), np.float32)
    for start in range(0, len(points), KEYS_AT_ONCE):
        block = slice(start, start + KEYS_AT_ONCE)
        matrix[block, start:] = values = kernel.between(queries[block], targets[start:])
        matrix[start:, block] = values.T
    return matrix


def _blend(opinions: list[Floats], truth: Floats, is_marked: NDArray[np.bool_]) -> Floats:
    """Return each expert's share in each label, by least squares on rows that were left out.

    One label may hang on a text, and another on a number. One row's worth pulls towards a half.
    """
    if len(opinions) == 1:
        return np.ones((1, truth.shape[1]), np.float32)
    gaps = (opinions[0] - opinions[1]) * is_marked
    shares = (np.sum(gaps * (truth - opinions[1]), axis=0) + 0.5) / (np.sum(gaps**2, axis=0) + 1)
    return np.array([shares, 1 - shares], np.float32).clip(0, 1)


def _curves(scores: Floats, truth: Floats, targets: Targets) -> tuple[Floats, Floats, float]:
    """Return each label's slope and midpoint, and the threshold. A rare label scores lower."""
    rarities = np.log(np.maximum(targets.shares, 1e-4) / _USUAL_SHARE)
    own = rarities[targets.is_whole]

    def curves(steps: Floats, at: Floats) -> tuple[Floats, Floats]:
        log_slope, by_rarity, midpoint, shift = _CURVE + steps * _CURVE_DEVIATIONS
        return np.exp(log_slope + by_rarity * at), midpoint + shift * at

    def loss(steps: Floats) -> tuple[float, Floats]:
        slopes, midpoints = curves(steps, own)
        log_odds = slopes * (scores - midpoints)
        errors = special.expit(log_odds) - truth
        pulls = (errors * log_odds).sum(axis=0), -errors.sum(axis=0) * slopes
        gradient = np.array([(it.sum(), it @ own) for it in pulls]).ravel() * _CURVE_DEVIATIONS
        total = np.sum(np.logaddexp(0, log_odds) - truth * log_odds) + steps @ steps / 2
        return float(total), gradient + steps

    steps = optimize.minimize(
        loss, np.zeros(4), jac=True, method="L-BFGS-B", bounds=[(-6, 6)] * 4
    ).x
    slopes, midpoints = curves(steps, own)
    # F1 is highest with a threshold of half that F1 (Lipton, Elkan and Narayanaswamy, 2014).
    shares, threshold = special.expit(slopes * (scores - midpoints)), 0.5
    for _ in range(3):
        given = shares >= threshold
        threshold = max((np.sum(given * truth) + 5) / (given.sum() + truth.sum() + 10), 0.25)
    slopes, midpoints = (it.astype(np.float32) for it in curves(steps, rarities))
    return slopes, midpoints, float(threshold)
