"""Answering a lesson's rows before they are learned, which is a true test on new rows."""

from __future__ import annotations

import logging
from dataclasses import replace

import numpy as np

from memhead.data.batches import Batch
from memhead.encoders.base import Encoded
from memhead.model.ask.questions import Asker
from memhead.model.history.scored_rows import newest_recorded
from memhead.model.inspect.scoring import scored
from memhead.model.parts.scores import ALL_SCORED, Scores, has_fallen, is_sampled, may_have_fallen
from memhead.model.state import State
from memhead.record.digests import digests_of
from memhead.record.record import Record

_WORTH_A_FIT = 0.1
"""A lesson whose scores are not kept waits for a fit only if it adds this share of the rows."""
_log = logging.getLogger("memhead")


class Tester:
    """For one lesson. `state` is the model as it would have answered."""

    def __init__(self, state: State, *, corrects: bool, aligns: bool, records: bool) -> None:
        self._state, self._aligns, self._records = state, aligns, records
        self._parts, self._n_rows = list[Scores](), 0
        self._asker = Asker(state, warns=False) if state.labels and state.growing else None
        self._asker = None if corrects else self._asker

    @property
    def is_needed(self) -> bool:
        """Whether the model's confidence rests on the scores."""
        return self._asker is not None and self._state.evidence is not None

    def add(self, batch: Batch, encoded: Encoded, first_order: int) -> list[list[float] | None]:
        """Return each row's score for the record. `first_order` is 0 if the rows go into none."""
        kept: list[list[float] | None] = [None] * len(batch)
        places, self._n_rows = self._n_rows + np.arange(len(batch)), self._n_rows + len(batch)
        if not (self._asker and (self._parts or self._is_worthwhile(batch))):
            return kept
        state, rows = self._state, np.flatnonzero(is_sampled(places, places[-1]))
        own = replace(encoded, vectors=encoded.vectors.copy())  # Asking marks new categories.
        question, truths = self._asker.question(batch, own), batch.labels or ()
        unreadable = np.isin(rows, list(encoded.unreadable))
        part = scored(
            state,
            question.of_rows(rows),
            [truths[it] for it in rows.tolist()],
            places[rows],
            unreadable,
        )
        part.orders[:] = (first_order + rows) * bool(first_order)
        if self.is_needed:
            part.digests[:] = digests_of(batch, state.taught_vectorizer().schema, encoded.vectors)[
                rows
            ]
        self._parts.append(part)
        for row, values in zip(rows.tolist(), part.values.tolist(), strict=True):
            kept[row] = [float(f"{it:.6g}") if it % 1 else it for it in values]
        return kept

    def finish(self, record: Record) -> tuple[Scores, bool]:
        """Return the scores that count, and whether they fall short of those in `record`."""
        scores = Scores.joined(self._parts)
        scores = scores[scores.fair_rows()]
        if not may_have_fallen(scores):
            return scores, False
        earlier = self._state.evidence or newest_recorded(record, ALL_SCORED // 4)
        if is_fall := has_fallen(scores, earlier):
            known = scores[scores.flag("has_known_label")]
            _log.warning(
                "Before it learned them, the model was right on %.0f%% of these rows, where its "
                "confidence promised %.0f%%. That is a clear fall. Either many of the labels are "
                "wrong, or the data has changed. `Model.audit` lists doubtful labels, and "
                "`Model.undo` takes the lesson back.",
                100 * known.is_correct.mean(),
                100 * known.field("confidence").mean(),
            )
        return scores, is_fall

    def _is_worthwhile(self, batch: Batch) -> bool:
        """A run of lessons is to align once, unless their scores are needed or kept."""
        state, labels = self._state, {it for own in batch.labels or () for it in own}
        head = state.mendable_copy("be tested")
        if head.has_fit_at_hand or self.is_needed:
            return True
        if labels and labels.isdisjoint(head.label_rows):
            return False
        if not self._aligns:
            return self._records and not state.needs_fit
        return self._records or len(batch) >= _WORTH_A_FIT * state.n_rows
