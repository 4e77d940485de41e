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
from memhead.model.inspect.untuned import not_tuned_on
from memhead.model.mend.relearning import as_learned, relearned
from memhead.model.parts.labelling import Labelling
from memhead.model.state import State
from memhead.record.catalog import Catalog, Mask, Places, split_by
from memhead.record.descriptions import are_descriptions

FOLDS = 5


class LeftOut(NamedTuple):
    places: Places
    truths: list[Labels]
    question: Question
    """Its head lacks a label whose only row is left out."""
    unmarked: list[set[str]]
    """For each row, the labels of several that came only in a later lesson."""

    def guesses(self, labelling: Labelling) -> Guesses:
        """A label that nobody looked for in a row cannot be held against the answer."""
        found = guess(self.question, labelling)
        pairs = zip(found.labels, self.unmarked, strict=True)
        found.labels[:] = [tuple(it for it in own if it not in late) for own, late in pairs]
        return found


def left_out(
    state: State,
    catalog: Catalog,
    progress: Progress | None,
    n_folds: int = FOLDS,
    *,
    with_tuned: bool = False,
) -> Iterator[LeftOut]:
    """Leave out each fifth of every class's rows in turn. Descriptions and bases stay in.

    So do the rows that the encoder was tuned on, but for `with_tuned`.
    """
    state.check_can_answer()
    rows = catalog.live if with_tuned else not_tuned_on(state, catalog)
    schema, folds, n_done = state.taught_vectorizer().schema, _folds(catalog, rows, n_folds), 0
    classes, late = set(catalog.record.manifest.owners), _late_labels(state, catalog)
    if not (is_tested := catalog.live & (folds >= 0)).any():
        raise MemheadError(
            "The record has only descriptions, which say nothing of how real rows are answered. "
            "Give labelled rows, or teach some first."
        )
    for fold in np.unique(folds[is_tested]).tolist():
        rest = relearned(state, catalog, classes, catalog.live & (folds != fold))
        head = rest.mendable_copy("be scored")
        if not rest.labels:
            raise MemheadError("The model has too few different rows to leave any out. Teach more.")
        if state.head.aligned or state.needs_fit:
            head.align()
        for group in catalog.groups(catalog.live & (folds == fold)):
            vectors, places = as_learned(group.rows.vectors, head, schema), group.places
            question = Question(head, vectors)
            unmarked = list(map(late, catalog.times(places)))
            yield LeftOut(places, catalog.labels_of(group), question, unmarked)
            n_done += len(places)
            if progress:
                progress("the record", len(places), n_done / int(is_tested.sum()))


def _late_labels(state: State, catalog: Catalog) -> Callable[[str], set[str]]:
    """Return a function from a lesson's time to the labels that the record has only after it."""
    firsts = {
        label: min(catalog.times(np.flatnonzero(catalog.having(label))), default="")
        for label in (state.labels if state.labelling.separator else ())
    }
    return functools.cache(lambda time: {label for label in firsts if firsts[label] > time})


def _folds(catalog: Catalog, rows: Mask, n_folds: int) -> np.ndarray:
    """Deal out each class's inputs in the order of their hashes. Repeats go together.

    A description is no fair test, and gets −1.
    """
    live = np.flatnonzero(rows & ~are_descriptions(catalog))
    folds, n_dealt = np.full(len(catalog.live), -1), 0
    classes = np.unique(catalog.label_list(live), return_inverse=True)[1]
    for own in (live[it] for it in split_by(classes) if len(it)):
        ranks = np.unique(catalog.digests[own], return_inverse=True)[1]
        folds[own], n_dealt = (ranks + n_dealt) % n_folds, n_dealt + ranks.max() + 1
    return folds
