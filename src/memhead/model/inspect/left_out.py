"""Answers for the recorded rows, each from a model that was made again without it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from memhead.data.labels import Labels
from memhead.errors import MemheadError
from memhead.model.ask.guesses import Guesses, guess
from memhead.model.ask.questions import Question
from memhead.model.feed.inputs import Progress
from memhead.model.inspect.folds import Fold, folds_of
from memhead.model.mend.relearning import as_learned, relearned
from memhead.model.parts.labelling import Labelling
from memhead.model.state import State
from memhead.record.catalog import Catalog, Places


class LeftOut(NamedTuple):
    places: Places
    truths: list[Labels]
    question: Question
    """Its head lacks a label whose only row is left out."""
    unmarked: list[set[str]]
    """For each row, the labels of several that came only in a later lesson."""
    is_forward: bool
    """Whether the folds go forward in time."""

    def guesses(self, labelling: Labelling) -> Guesses:
        return guess(self.question, labelling).without(self.unmarked)


def left_out(
    state: State, catalog: Catalog, progress: Progress | None, every_row: bool = False
) -> Iterator[LeftOut]:
    """Go through the folds. With a time, the older half is tested only if `every_row` is to be."""
    state.check_can_answer()
    yield from left_out_by(folds_of(state, catalog, every_row), state, catalog, progress)


def left_out_by(
    folds: list[Fold], state: State, catalog: Catalog, progress: Progress | None
) -> Iterator[LeftOut]:
    schema, n_done = state.taught_vectorizer().schema, 0
    classes, late = set(catalog.record.manifest.owners), _late_labels(state, catalog)
    if not (n_tested := sum(int(it.tested.sum()) for it in folds)):
        raise MemheadError(
            "The record has only descriptions, which say nothing of how real rows are answered. "
            "Give labelled rows, or teach some first."
        )
    for fold in folds:
        rest = relearned(state, catalog, classes, fold.taught)
        head = rest.mendable_copy("be scored")
        if not rest.labels:
            raise MemheadError("The model has too few different rows to leave any out. Teach more.")
        if state.head.aligned or state.needs_fit:
            head.align()
        for group in catalog.groups(fold.tested):
            vectors, places = as_learned(group.rows.vectors, head, schema), group.places
            question = Question(head, vectors)
            unmarked = list(map(late, catalog.times(places)))
            yield LeftOut(places, catalog.labels_of(group), question, unmarked, fold.is_forward)
            n_done += len(places)
            if progress:
                progress("the record", len(places), n_done / n_tested)


def _late_labels(state: State, catalog: Catalog) -> Callable[[str], set[str]]:
    """Return a function from a lesson's time to the labels that the record has only after it."""
    firsts = {
        label: min(catalog.times(np.flatnonzero(catalog.having(label))), default="")
        for label in (state.labels if state.labelling.separator else ())
    }
    return functools.cache(lambda time: {label for label in firsts if firsts[label] > time})
