"""Answers for the recorded rows, each from a model that was made again without it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from memhead.errors import MemheadError
from memhead.heads.base import Answer, Floats
from memhead.heads.growing import GrowingHead
from memhead.model.inputs import Progress
from memhead.model.questions import question_of
from memhead.model.record.catalog import Catalog, Places, split_by
from memhead.model.relearning import as_learned, relearned
from memhead.model.state import State

FOLDS = 5


class LeftOut(NamedTuple):
    places: Places
    head: GrowingHead
    """It lacks a label whose only row is left out."""
    vectors: Floats
    answer: Answer


def left_out(state: State, catalog: Catalog, progress: Progress | None) -> Iterator[LeftOut]:
    """Leave out each fifth of every label's rows in turn. Rows that the record lacks stay in."""
    schema, folds, n_done = state.taught_vectorizer().schema, _folds(catalog), 0
    labels = set(catalog.record.manifest.owners)
    for fold in np.unique(folds[catalog.live]).tolist():
        rest = relearned(state, catalog, labels, catalog.live & (folds != fold))
        head = rest.growing_copy("be scored")
        if not head.labels:
            raise MemheadError("The model has too few different rows to leave any out. Teach more.")
        if getattr(state.head, "aligned", False):
            head.align()
        for rows, places in catalog.groups(catalog.live & (folds == fold)):
            vectors = as_learned(rows.vectors, head.n_features, schema)
            question = question_of(replace(rest, head=head), vectors)
            yield LeftOut(places, head, question.vectors, question.answer(slice(None)))
            n_done += len(places)
            if progress:
                progress("the record", len(places), n_done / catalog.record.manifest.n_rows)


def _folds(catalog: Catalog) -> np.ndarray:
    """Deal out each label's inputs in the order of their hashes. Repeats go together."""
    folds, n_dealt, live = np.zeros(len(catalog.live), np.intp), 0, np.flatnonzero(catalog.live)
    classes = np.unique(catalog.label_list(live), return_inverse=True)[1]
    for own in (live[it] for it in split_by(classes)):
        ranks = np.unique(catalog.digests[own], return_inverse=True)[1]
        folds[own], n_dealt = (ranks + n_dealt) % FOLDS, n_dealt + ranks.max() + 1
    return folds
