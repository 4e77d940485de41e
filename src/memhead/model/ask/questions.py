"""From encoded rows to what the head is asked."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any, NamedTuple

from numpy.typing import NDArray

from memhead.data.batches import Batch
from memhead.encoders.base import Encoded
from memhead.heads.base import Head
from memhead.heads.growing import GrowingHead
from memhead.heads.growing.answerer import Answerer
from memhead.heads.vectors import Vectors
from memhead.model.feed.inputs import KEEPING, LACKING
from memhead.model.parts.categories import mark_new, whole_lists
from memhead.model.parts.missing import fill_queries
from memhead.model.state import State

_log = logging.getLogger("memhead")


class Question(NamedTuple):
    head: Head
    vectors: Vectors
    """For the growing head, with NaN for a missing number."""

    @property
    def growing(self) -> GrowingHead:
        assert isinstance(self.head, GrowingHead)
        return self.head

    @property
    def answerer(self) -> Answerer:
        return self.growing.answerer()

    def of_rows(self, rows: slice | NDArray[Any]) -> Question:
        return Question(self.head, self.vectors[rows])


def question_of(state: State, vectors: Vectors) -> Question:
    """`vectors` have all the head's features, with NaN for a missing number."""
    if head := state.growing:
        return Question(head.expecting_fit() if state.needs_fit else head, vectors)
    schema = state.taught_vectorizer().schema
    return Question(state.head, Vectors.of(fill_queries(state.totals, vectors.values, schema)))


class Asker:
    """Asks one model about the batches of one call."""

    def __init__(self, state: State, warns: bool = True) -> None:
        self._state, self._schema = state, state.taught_vectorizer().schema
        self._known, self._has_warned = whole_lists(state.categories), not warns

    def question(self, batch: Batch, encoded: Encoded) -> Question:
        state, head = self._state, self._state.growing
        if self._known:
            mark_new(encoded.vectors, batch, self._schema, self._known)
        if not head:
            return question_of(state, encoded.for_head(0, 0))
        if (limited := head.limited_to(*encoded.extras)) is not head and not self._has_warned:
            self._has_warned = True
            _log.warning(
                LACKING
                + "so the model answers without it, which takes a while to prepare. "
                + KEEPING
            )
        vectors = encoded.for_head(limited.layout.inner, limited.layout.letters)
        return question_of(replace(state, head=limited), vectors)
