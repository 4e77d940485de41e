"""Which recorded rows are left out together, and what the model is made from in their place."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError
from memhead.heads.growing.memory.layout import WIDE
from memhead.model.ask.questions import question_of
from memhead.model.mend.relearning import as_learned
from memhead.model.state import State
from memhead.record.catalog import Catalog, Mask, Places, split_by
from memhead.record.descriptions import are_descriptions

FOLDS = 5
_CUTS = np.linspace(0.5, 1, FOLDS + 1)[:-1]
"""Going forward, each fold starts after such a share of the rows."""
_FIRST_CUT = 0.25
_LEAST_SEEN = 0.75
"""Going forward needs this share of the tested rows to have labels of the older half."""


class Fold(NamedTuple):
    tested: Mask
    taught: Mask
    is_forward: bool


def folds_of(state: State, catalog: Catalog, every_row: bool) -> list[Fold]:
    """A description is no fair test, and is always taught. Nor is a row that was tuned on."""
    rows = catalog.live & ~are_descriptions(catalog)
    has_time = state.taught_vectorizer().schema.time and rows.any()
    forward = _forward(catalog, rows, every_row) if has_time else []
    tests = forward or _dealt(state, catalog, rows)
    is_fair = rows if every_row else not_tuned_on(state, catalog, rows)
    return [
        Fold(own & is_fair, catalog.live & ~own & ~hidden, bool(forward))
        for own, hidden in tests
        if (own & is_fair).any()
    ]


def not_tuned_on(state: State, catalog: Catalog, rows: Mask) -> Mask:
    """Those of the rows that `adapt` held out, or that came later. Of any other model, all."""
    found, head = rows.copy(), state.growing
    if not (head and head.tuned_on and rows.any()):
        return found
    for group in catalog.groups(rows):
        vectors = as_learned(group.rows.vectors, head, state.taught_vectorizer().schema)
        found[group.places] = ~head.tuned_on.among(vectors.values, head.layout)
    if not found.any():
        raise MemheadError(
            "The encoder was tuned on every recorded row, or on one that looks the same to it, "
            "so none shows how new rows are answered. Give labelled rows that were held out, or "
            "teach some different rows first."
        )
    return found


def _forward(catalog: Catalog, rows: Mask, every_row: bool) -> list[tuple[Mask, Mask]]:
    """Return each fold's rows and the later ones, or none where time cannot order the rows.

    Rows that come label by label say nothing of their future.
    """
    times, places = _times(catalog, rows), np.flatnonzero(rows)
    by_time = places[np.lexsort((catalog.orders[places], times[places]))]
    ranked = np.sort(times[places])
    cuts = np.unique(ranked[(_CUTS * len(ranked)).astype(int)])
    if not len(cuts := cuts[cuts > ranked[0]]):
        return []
    spans = list(itertools.pairwise([*cuts, np.inf]))
    tests = [((times >= start) & (times < end), times >= end) for start, end in spans]
    classes = np.zeros(len(rows), np.intp)
    classes[places] = np.unique(catalog.label_list(places), return_inverse=True)[1]
    is_seen = np.isin(classes[times >= cuts[0]], classes[times < cuts[0]])
    n_turns = np.count_nonzero(np.diff(classes[by_time]))
    if is_seen.mean() < _LEAST_SEEN or (classes.any() and n_turns <= 2 * classes.max()):
        return []
    if every_row:  # The oldest rows have no past, so they are judged by those just after them.
        first = max(ranked[int(_FIRST_CUT * len(ranked))], ranked[ranked > ranked[0]][0])
        is_early, is_next = times < first, (times >= first) & (times < cuts[0])
        tests += [
            (is_early, times >= max(cuts[0], np.nextafter(first, np.inf))),
            (is_next, times >= cuts[0]),
        ]
    return tests


def _times(catalog: Catalog, rows: Mask) -> NDArray[np.float64]:
    """A row with no time is as new as any that was learned before it."""
    times, places = catalog.row_times(rows), np.flatnonzero(rows)
    by_order = places[np.argsort(catalog.orders[places])]
    so_far = np.fmax.accumulate(np.append(-np.inf, times[by_order]))[1:]
    times[by_order] = np.where(np.isnan(times[by_order]), so_far, times[by_order])
    return times


def held_out(state: State, catalog: Catalog, rows: Mask, share: float) -> Mask:
    """About this share of the rows, as a fair test: the newest, or else whole groups of copies."""
    places = np.flatnonzero(rows)
    if state.taught_vectorizer().schema.time and _forward(catalog, rows, False):
        times = _times(catalog, rows)
        newest = places[np.argsort(-times[places], kind="stable")[: round(share * len(places))]]
        return rows & np.isin(catalog.digests, catalog.digests[newest])
    groups, found = _groups(state, catalog, rows), np.zeros_like(rows)
    count = max(round(share * (n_groups := groups.max() + 1)), 1)
    found[places] = np.isin(groups, ((np.arange(count) + 0.5) * n_groups / count).astype(int))
    return rows & np.isin(catalog.digests, catalog.digests[found])


def _dealt(state: State, catalog: Catalog, rows: Mask) -> list[tuple[Mask, Mask]]:
    folds = np.full(len(rows), -1)
    if rows.any():
        folds[rows] = _groups(state, catalog, rows) % FOLDS
    return [(folds == it, np.zeros_like(rows)) for it in range(FOLDS)]


def _groups(state: State, catalog: Catalog, rows: Mask) -> Places:
    """Number the groups of near-copies among the rows: class by class, and then by their hashes."""
    from memhead.heads.growing.copies import near_copies  # SciPy is slow to import.

    live, head = np.flatnonzero(rows), state.mendable_copy("be scored")
    _, firsts, inputs = np.unique(catalog.digests[live], return_index=True, return_inverse=True)
    are_cells = head.layout.dense(head.n_features or 0) < WIDE
    copies = near_copies(_points(state, catalog, rows)[live[firsts]], are_cells)[inputs]
    classes = np.unique(catalog.label_list(live), return_inverse=True)[1]
    found, numbers, count = np.empty(len(live), np.intp), np.full(copies.max() + 1, -1), 0
    for own in split_by(classes):
        if len(np.unique(copies[own])) == 1:  # The class is just tight.
            ranks = np.unique(inputs[own], return_inverse=True)[1]
            found[own], count = ranks + count, count + ranks.max() + 1
        else:
            new = np.unique(copies[own][numbers[copies[own]] < 0])
            numbers[new], count = np.arange(len(new)) + count, count + len(new)
            found[own] = numbers[copies[own]]
    return found


def _points(state: State, catalog: Catalog, rows: Mask) -> NDArray[np.float32]:
    from memhead.heads.growing.copies import narrowed

    head, schema = state.mendable_copy("be scored"), state.taught_vectorizer().schema
    parts: list[tuple[Places, NDArray[np.float32]]] = []
    for group in catalog.groups(rows):
        question = question_of(state, as_learned(group.rows.vectors, head, schema))
        parts.append((group.places, narrowed(question.answerer.as_they_are(question.vectors))))
    points = np.zeros((len(rows), parts[0][1].shape[1]), np.float32)
    for places, own in parts:
        points[places] = own
    return points
