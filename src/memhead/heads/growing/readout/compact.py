"""A memory of means alone, with a fit that was made to all the rows before those were dropped."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import linalg

from memhead.errors import MemheadError
from memhead.heads.base import Floats
from memhead.heads.growing.decision.evidence import Labels
from memhead.heads.growing.memory import groups as grouping
from memhead.heads.growing.memory.examples import Examples, Places, as_matrix, evenly, sample
from memhead.heads.growing.memory.tuned_rows import TunedRows
from memhead.heads.growing.readout import leave_one_out as left
from memhead.heads.growing.readout.align import (
    Experts,
    fit_experts,
    fit_plainly,
    plain_views,
    searched,
    with_decision,
)
from memhead.heads.growing.readout.kernel_ridge import as_stored, base_of, between, kernel_matrix
from memhead.heads.growing.readout.keys import Points, bare_keys
from memhead.heads.growing.readout.late import Targets
from memhead.heads.growing.readout.readout import Fit, Readout, fitted_scores, to_keys
from memhead.heads.growing.readout.update import Memory
from memhead.heads.growing.views.columns import with_borrowed_values

_MOST_CENTRES, _MOST_HELD, _HELD_STEP = 4096, 1024, 6
_RIDGE, _TREE_BYTES = 0.003, 3e6
_ROWS_AT_ONCE = 2048


def compact(
    memory: Memory, labels: Labels, least: int, other: float, tuned_on: TunedRows
) -> tuple[Memory, Fit, Floats]:
    """Also return the cells that it was made from, where a rarer category has become `other`."""
    sizes, whole, layout = (
        _checked_sizes(memory, least),
        memory.blurred(least, other),
        memory.layout,
    )
    rows, members = with_borrowed_values(whole.examples()), whole.members()
    rows = tuned_on.marked(rows, layout, is_blurred=True)
    step = max(round(_HELD_STEP * rows.can_test.mean()), 1)
    held = sample(rows.truth, np.flatnonzero(rows.is_fair & rows.can_test)[1::step], _MOST_HELD)
    can_fit = len(held) and (memory.takes_sets or len(labels.rows) > 1)
    experts = (
        fit_experts(searched(rows, layout, labels), rows, layout, labels, held, _TREE_BYTES)
        if can_fit
        else Experts(plain_views(rows, layout))
    )
    if experts.fit.drift:
        experts, held = _as_of_now(experts, rows, held, labels)
    if view := experts.fit.letters:  # The rows have lost their rare groups, so a new row must too.
        view = view._replace(rarities=np.append(view.rarities[:-1], np.float16(0)))
        experts = experts._replace(fit=experts.fit._replace(letters=view))
    groups = _groups(experts.fit, rows, members, labels, sizes, least)
    small = whole.summarised(groups)
    means = with_borrowed_values(small.examples())
    if not can_fit:
        return small, fit_plainly(means, layout, labels).fit, members.cells
    counts = np.bincount(groups[members.units], members.weights).astype(float)
    fewer = _without(means, rows.take(held), groups[rows.units[held]], counts, layout.numbers)
    others = rows.take(np.delete(np.arange(len(rows)), held))
    letters = grouping.typical_letters(others.letters, groups[others.units], len(counts))
    fewer = replace(fewer, letters=letters[fewer.units])
    # The decision is fitted to some rows, as a twin that was made without them answers them.
    twin = Readout.of(_refitted(experts, rows, held, fewer, labels), fewer, labels.rows)
    tested = left.hold(twin, rows, held, are_keys=False)
    fit = experts.fit if experts.fit.regression else left.with_local_kernels(twin, tested)
    scored = Experts(
        fit._replace(spacing=tested.spacing), scores_at(twin, tested.points), *experts[2:]
    )
    fit = with_decision(scored, twin, tested, labels)
    fit = fit._replace(lost_rows=memory.n_rows)
    return small, _refitted(experts._replace(fit=fit), rows, held[:0], means, labels), members.cells


def scores_at(readout: Readout, points: Points) -> Floats | float:
    if not readout.fit.regression:
        return 0.0
    parts = map(points.take, readout.chunks(len(points.by_view[0])))
    return np.vstack([fitted_scores(readout, it, to_keys(readout, it)) for it in parts])


def _as_of_now(
    experts: Experts, rows: Examples, held: Places, labels: Labels
) -> tuple[Experts, Places]:
    """Means have no time, so their regression is fitted to what each row would now be given.

    A row that newer ones have overruled is no test of that.
    """
    fit, targets, stands = experts.fit, experts.targets, np.ones(len(held), bool)
    if fit.regression:
        scores = scores_at(Readout.of(fit, rows, labels.rows), Points.of_examples(fit.views, rows))
        values, rates = np.asarray(scores), labels.rows / labels.n_rows
        targets = targets._replace(values=values) if targets else Targets(values, rates, rates >= 0)
        stands = np.abs(values[held] - as_matrix(rows.truth[held], len(rates))).max(axis=1) < 0.5
    trees = None if experts.trees is None else experts.trees[stands]
    return Experts(fit._replace(drift=None), 0.0, trees, targets), held[stands]


def _checked_sizes(memory: Memory, least: int) -> Floats:
    """Return the different rows of each unit, or refuse the labels that have too few."""
    members, labels = memory.members(), memory.labels
    sizes, firsts = grouping.different_rows(members), np.unique(members.units, True)[1]
    truth = members.truth[firsts]
    totals = np.bincount(truth, sizes) if truth.ndim == 1 else sizes @ truth
    if small := sorted(label for label, it in zip(labels, totals, strict=True) if it < least):
        names = ", ".join(map(repr, small[:20]))
        more = f" and {len(small) - 20} more" * (len(small) > 20)
        raise MemheadError(
            f"These labels have fewer than {least} different rows: {names}"
            f"{more}. Teach them more, or lower `min_rows`."
        )
    return sizes


def _groups(
    fit: Fit, rows: Examples, members: Examples, labels: Labels, sizes: Floats, least: int
) -> Places:
    """A mean can stand for rows in a regression if they are near, or have like residuals."""
    readout, groups = Readout.of(fit, rows, labels.rows), np.zeros(len(sizes), np.intp)
    for pool in grouping.pools(members, sizes[members.units], least):
        own = members.take(pool)
        parts = [*(placed := Points.of_examples(fit.views, own)).by_view]
        if fit.regression:
            marks = as_matrix(own.truth, len(labels.rows))
            parts += [marks - scores_at(readout, placed), *[marks] * (own.truth.ndim == 2)]
        units, places = np.unique(own.units, return_inverse=True)
        means = [grouping.means_of(it, places) for it in parts]
        points = np.hstack([it / (np.sqrt(it.var(axis=0).sum()) or 1) for it in means])
        groups[units] = grouping.groups_of(points, sizes[units], least) + groups.max() + 1
    return groups - 1


def _without(
    means: Examples, rows: Examples, groups: Places, counts: Floats, n_numbers: int
) -> Examples:
    """Return the means as they would be without these rows, which are in these groups."""
    is_in, order = np.isin(groups, means.units), np.argsort(means.units)
    places = order[np.searchsorted(means.units[order], groups[is_in])]
    n_others = np.maximum(counts - np.bincount(groups, minlength=len(counts)), 1)[
        groups[is_in], None
    ]
    dense, cells = np.array(means.dense), means.cells.copy()
    own = rows.dense[is_in] + (rows.origin - means.origin)
    np.add.at(dense, places, (means.dense[places] - own) / n_others)
    moves = np.nan_to_num((means.cells[places] - rows.cells[is_in]) / n_others)
    np.add.at(cells[:, :n_numbers], places, moves[:, :n_numbers])
    return replace(means, dense=dense, cells=cells)


def _refitted(
    experts: Experts, rows: Examples, left_out: Places, means: Examples, labels: Labels
) -> Fit:
    """Solve (AᵀA + ridge·K)·W = AᵀY, for the kernels A from rows to centres and K among them."""
    fit, targets = experts.fit, experts.targets
    if not fit.regression:
        return fit
    centres, used = evenly(len(means), _MOST_CENTRES), np.delete(np.arange(len(rows)), left_out)
    keys, own = bare_keys(fit.views, means, centres), bare_keys(fit.views, rows, used)
    matrix: Floats = _RIDGE * kernel_matrix(fit.views, keys).astype(np.float64)
    matrix[np.diag_indices_from(matrix)] = _RIDGE
    sums, base = np.zeros((keys.size, len(labels.rows))), base_of(rows, len(labels.rows))
    for start in range(0, own.size, _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        scales = np.sqrt(own.copies[part])[:, None]
        values = between(fit.views, own, part, keys) * scales
        marks = (
            targets.values[used[part]] if targets else as_matrix(own.truth[part], len(labels.rows))
        )
        matrix += values.T @ values
        sums += values.T @ ((marks - base) * scales)
    matrix[np.diag_indices_from(matrix)] *= 1 + 1e-12
    weights = linalg.solve(matrix, sums, assume_a="sym", overwrite_a=True, check_finite=False)
    return fit._replace(
        regression=as_stored(fit.views, means, keys, centres, weights.astype("f4"), base)
    )
