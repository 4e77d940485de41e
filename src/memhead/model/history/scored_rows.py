"""The scores that the record keeps with its rows."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from memhead.data.labels import Labels
from memhead.model.parts.scores import WIDTH, Scores, is_lopsided
from memhead.model.state import State
from memhead.record import rows as codec
from memhead.record.catalog import Catalog, Group, Mask, Places
from memhead.record.record import Record
from memhead.record.rows import Rows
from memhead.storage.blocks import Block


class ScoredLesson(NamedTuple):
    blocks: list[Block]
    n_rows: int
    scores: Scores
    """Those that count."""
    truths: list[Labels]


def scores_in(
    catalog: Catalog, group: Group, wanted: Sequence[bool]
) -> tuple[Scores, list[Labels]]:
    """Return those of the wanted rows that have one, and their labels."""
    cells = group.rows.columns.get(codec.SCORE, ())
    rows = [row for row, it in enumerate(cells) if it and wanted[row]]
    keys = np.zeros((len(rows), 3), np.uint64)
    keys[:, 1] = catalog.orders[group.places[rows]]
    values = np.array([cells[it] for it in rows], np.float32).reshape(-1, WIDTH)
    return Scores(values, keys), list(map(catalog.labels_of(group).__getitem__, rows))


def scored_lessons(catalog: Catalog, old_names: Mapping[str, str]) -> Iterator[ScoredLesson]:
    """Give the lessons newest first. A row that was corrected since is judged by the correction."""
    by_time, claimed = defaultdict(list), defaultdict(list)
    for at, block in enumerate(catalog.blocks):
        by_time[block.time].append(at)
    for group in catalog.groups(catalog.corrects):
        owners = group.rows.columns.get(codec.TESTED_IN, ())
        for time in set(filter(None, owners)):
            claimed[time].append(scores_in(catalog, group, [it == time for it in owners]))
    for number, (time, blocks) in reversed(list(enumerate(by_time.items(), 1))):
        is_own = np.isin(catalog.block_of, blocks)
        groups = catalog.groups(is_own & ~catalog.corrects)
        parts = [scores_in(catalog, it, [True] * len(it.places)) for it in groups] + claimed[time]
        scores = Scores.joined([it for it, _ in parts])
        scores.lessons[:], is_fair = number, scores.fair_rows()
        scores = judged_anew(scores, catalog, ~catalog.live, old_names)[is_fair]
        truths = [*itertools.compress((it for _, own in parts for it in own), is_fair)]
        yield ScoredLesson([catalog.blocks[it] for it in blocks], int(is_own.sum()), scores, truths)


def newest_recorded(state: State, record: Record, n_rows: int) -> Scores:
    """Those of the newest fair lessons that have so many between them, if there are that many."""
    parts, n_read = list[Scores](), 0
    for lesson in scored_lessons(Catalog(record), state.old_names):
        if not is_lopsided(lesson.truths, state.head.label_rows):
            parts.insert(0, lesson.scores)
            if (n_read := n_read + len(lesson.scores)) >= n_rows:
                break
    return Scores.joined(parts)


def judged_anew(
    scores: Scores, catalog: Catalog, changed: Mask, old_names: Mapping[str, str]
) -> Scores:
    """Judge the scores of the changed rows by their labels now, or by those that replace them."""
    places = np.flatnonzero(changed & np.isin(catalog.orders, scores.orders))
    if not len(places):
        return scores
    heirs = np.array([_heir(catalog, it) for it in places.tolist()])
    labels: dict[int, Labels] = {}
    for group in catalog.groups(np.isin(np.arange(len(changed)), heirs)):
        labels.update(zip(group.places.tolist(), catalog.labels_of(group), strict=True))
    by_order = dict(zip(catalog.orders[places].tolist(), heirs.tolist(), strict=True))
    rows = np.flatnonzero(np.isin(scores.orders, catalog.orders[places]))
    truths = [labels[by_order[it]] for it in scores.orders[rows].tolist()]
    values = scores.values.copy()
    values[rows] = scores[rows].judged_by(truths, old_names).values
    return Scores(values, scores.keys)


def judge_rows(
    rows: Rows, chosen: Places, truths: Sequence[Labels], old_names: Mapping[str, str]
) -> None:
    """Judge the scores of some of these rows by their new labels, in place."""
    cells = rows.columns.get(codec.SCORE) or [None] * len(rows.keys)
    for row, truth in zip(chosen.tolist(), truths, strict=True):
        if cells[row]:
            judged = Scores(np.array([cells[row]]), rows.keys[:1]).judged_by([truth], old_names)
            cells[row] = judged.values[0].tolist()


def _heir(catalog: Catalog, place: int) -> int:
    """The row itself, or the newest correction that has taken its place."""
    if catalog.live[place]:
        return place
    is_same = (catalog.tags == catalog.tags[place]) | (catalog.digests == catalog.digests[place])
    heirs = np.flatnonzero(is_same & catalog.corrects)
    return int(heirs[catalog.orders[heirs].argmax()])
