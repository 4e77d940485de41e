"""Answering a lesson's rows before they are learned, which is a true test on new rows."""

from __future__ import annotations

import itertools
import logging
from dataclasses import replace
from typing import Any

import numpy as np

from memhead.data.batches import Batch
from memhead.data.labels import Labels
from memhead.encoders.base import Encoded
from memhead.heads.growing.decision.confidence import Correction
from memhead.model.ask.questions import Asker
from memhead.model.history.evidence import with_lesson
from memhead.model.history.scored_rows import newest_recorded
from memhead.model.inspect.scoring import scored
from memhead.model.parts.falls import has_fallen, may_have_fallen
from memhead.model.parts.scores import ALL_SCORED, Scores, is_lopsided, is_sampled
from memhead.model.state import State
from memhead.model.teach.corrected_rows import CorrectedRows
from memhead.record.digests import digests_of
from memhead.record.record import Record

_WORTH_A_FIT = 0.1
"""A lesson whose scores are not kept waits for a fit only if it adds this share of the rows."""
_MANY_ROWS = 20
"""In a smaller lesson, repeats may well come by chance."""
_log = logging.getLogger("memhead")


class Tester:
    """For one lesson. `state` is the model as it would have answered, and `record` its record.

    The scores of a lesson that `corrects` are only kept, for a later lesson to claim.
    """

    def __init__(
        self,
        state: State,
        record: Record,
        *,
        tests: bool,
        corrects: bool,
        aligns: bool,
        is_kept: bool,
    ) -> None:
        self._state, self._record, self._corrects = state, record, corrects
        self._aligns, self._is_kept = aligns, is_kept
        self._parts, self._truths, self._n_rows = list[Scores](), list[Labels](), 0
        self._n_claimed = 0
        head = state.growing if tests and state.labels else None
        self._asker = Asker(state, warns=False) if head else None
        has_corrections = head and not corrects and head.memory.has_corrections
        self.corrected = CorrectedRows(record) if has_corrections else None

    @property
    def can_test(self) -> bool:
        return self._asker is not None

    def give_up(self) -> None:
        """A test of only the first rows would be no fair sample."""
        self._asker, self._parts = None, []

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
        state, is_tested = self._state, is_sampled(places, places[-1])
        digests = np.zeros(len(batch), np.uint64)
        if self.is_needed or self.corrected:
            digests = digests_of(batch, state.taught_vectorizer().schema, encoded.vectors)
        if self.corrected:
            is_tested &= ~self.corrected.claim_inputs(digests)
            if len(self.corrected.scores) > self._n_claimed:
                self._n_claimed = len(self.corrected.scores)
                if (before := self.corrected.taken_from(state)).labels:
                    self._asker = Asker(before, warns=False)
        own = replace(encoded, vectors=encoded.vectors.copy())  # Asking marks new categories.
        question, rows = self._asker.question(batch, own), np.flatnonzero(is_tested)
        truths = list(itertools.compress(batch.labels or (), is_tested))
        unreadable = np.isin(rows, list(encoded.unreadable))
        part = scored(state, question.of_rows(rows), truths, places[rows], unreadable)
        part.orders[:], part.digests[:] = (first_order + rows) * bool(first_order), digests[rows]
        self._parts.append(part)
        self._truths += truths
        # A correction of a row that was learned before changes that row's own score.
        is_kept = part.flag("is_new") | (not self._corrects)
        for row, values in zip(rows[is_kept].tolist(), part.values[is_kept].tolist(), strict=True):
            kept[row] = [float(f"{it:.6g}") if it % 1 else it for it in values]
        return kept

    def finish(self, taught: State) -> tuple[State, dict[str, Any] | None]:
        """Return the model with its confidence and any limit set anew, and how the test went."""
        if self._corrects or not self._parts:
            return taught, None
        claimed = self.corrected or CorrectedRows(self._record)
        scores = Scores.joined([*self._parts, claimed.scores])
        if not len(scores := scores[scores.fair_rows()]):
            return taught, None
        state, is_fall = self._state, may_have_fallen(scores)
        is_unfair = is_lopsided(self._truths + claimed.truths, state.head.label_rows)
        if is_fall:
            earlier = state.evidence or newest_recorded(state, self._record, ALL_SCORED // 4)
            if is_fall := has_fallen(scores, earlier, state.n_rows):
                _warn(scores[scores.flag("has_known_label")], is_unfair)
        # A lesson of a few labels may be of easy ones, so it can only count against the model.
        taught = with_lesson(taught, scores) if is_fall or not is_unfair else taught
        if not taught.taught_vectorizer().schema.id:
            _note_repeats(scores)
        return taught, scores.summary() | {"has_fallen": is_fall}

    def _is_worthwhile(self, batch: Batch) -> bool:
        """A run of lessons is to align once, unless their scores are needed or kept."""
        state, labels = self._state, {it for own in batch.labels or () for it in own}
        head = state.mendable_copy("be tested")
        if head.has_fit_at_hand or self.is_needed:
            return True
        if labels and labels.isdisjoint(head.label_rows):
            return False
        if not self._aligns:
            return self._is_kept and not state.needs_fit
        return self._is_kept or len(batch) >= _WORTH_A_FIT * state.n_rows


def _note_repeats(scores: Scores) -> None:
    if (share := 1 - scores.flag("is_new").mean()) > 0.5 and len(scores) >= _MANY_ROWS:
        _log.info(
            "%.0f%% of these rows repeat rows that the model has, so they are an easy test, and "
            "they now count again. If your exports overlap, give their rows ids, with `id`.",
            100 * share,
        )


def _warn(scores: Scores, is_unfair: bool) -> None:
    causes = "Either many of the labels are wrong, or the data has changed"
    if is_unfair:
        causes += (
            ", or this lesson's few labels are just hard ones. If each file has one label, give "
            "them all in one lesson"
        )
    _log.warning(
        "Before it learned them, the model was right on %.0f%% of these rows, where its own "
        "confidence promised %.0f%%. That is a clear fall. %s. `Model.audit` lists doubtful "
        "labels, and `Model.undo` takes the lesson back.",
        100 * scores.is_correct.mean(),
        100 * scores.under(Correction())[0].mean(),
        causes,
    )
