"""From encoded rows to what the head is asked."""

from __future__ import annotations

import logging
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.data.batches import Batch
from memhead.data.tables import number_features
from memhead.encoders.base import Encoded
from memhead.heads.base import Answer, Claims, Floats, Head
from memhead.heads.growing import GrowingHead
from memhead.heads.multi_label import MultiLabelHead
from memhead.model.categories import mark_new, whole_lists
from memhead.model.missing import fill_queries
from memhead.model.state import Mendable, State

_log = logging.getLogger("memhead")


class Question(NamedTuple):
    head: Head
    vectors: NDArray[Any]
    gaps: NDArray[np.bool_]
    """Where a number was missing, and has been guessed."""

    def of_rows(self, rows: slice | NDArray[Any]) -> Question:
        return Question(self.head, self.vectors[rows], self.gaps[rows])

    def answer(self) -> Answer:
        if isinstance(self.head, GrowingHead):
            return self.head.predict(self.vectors, self.gaps)
        return self.head.predict(self.vectors)

    def energies(self) -> Floats:
        """Return each label's energy, with no votes. The lowest is the best."""
        if isinstance(self.head, MultiLabelHead):
            return self.head.energies(self.vectors)
        assert isinstance(self.head, GrowingHead)
        return self.head.energies(self.vectors, self.gaps)

    def is_taught(self) -> NDArray[np.bool_]:
        if isinstance(self.head, MultiLabelHead):
            return self.head.is_taught(self.vectors)
        return self.claims().is_taught

    def claims(self) -> Claims:
        if isinstance(self.head, MultiLabelHead):
            return self.head.claims(self.vectors)
        assert isinstance(self.head, GrowingHead)
        return self.head.claims(self.vectors, self.gaps)


def question_of(state: State, vectors: NDArray[Any]) -> Question:
    """`vectors` have all the head's features, with NaN for a missing number."""
    assert state.vectorizer
    head, schema = state.head, state.vectorizer.schema
    gaps = np.isnan(vectors[:, number_features(schema, vectors.shape[1])])
    if isinstance(head, MultiLabelHead):  # It takes a gap as it is.
        return Question(head, vectors, gaps)
    return Question(head, fill_queries(head, state.totals, vectors, schema), gaps)


class Asker:
    """Asks one model about the batches of one call."""

    def __init__(self, state: State) -> None:
        self._state, self._schema = state, state.taught_vectorizer().schema
        self._known, self._has_warned = whole_lists(state.categories), False

    def question(self, batch: Batch, encoded: Encoded) -> Question:
        state, head, vectors = self._state, self._state.head, encoded.vectors
        if self._known:
            mark_new(vectors, batch, self._schema, self._known)
        if isinstance(head, Mendable) and head.layout.inner:
            if encoded.inner is None:
                head = self._without_inner(head)
            else:
                vectors = np.hstack([encoded.inner, vectors])
        return question_of(replace(state, head=head), vectors)

    def _without_inner(self, head: Mendable) -> Mendable:
        if not self._has_warned:
            self._has_warned = True
            _log.warning(
                "These vectors lack the encoder's inner layer, so the model answers without it, "
                "after a wait. To use it, give the texts, or a new file from `Model.embed_to`."
            )
        return head.for_own_vectors()
