"""A calibrated model's newest scores, from which its confidence and its limit are set."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from memhead.heads.growing.decision.calibration import fit_confidence, unknown_limit
from memhead.heads.growing.decision.confidence import Correction
from memhead.model.history.scored_rows import judged_anew
from memhead.model.parts.falls import start_of_fall, start_of_misses
from memhead.model.parts.precision import Outcomes, rows_wanted, set_target
from memhead.model.parts.scores import Scores
from memhead.model.state import State
from memhead.record.catalog import Catalog

MOST_ROWS = 50_000
_SPARE = 2
"""So many times the rows that count are kept, for when a lesson is taken back."""


def with_lesson(state: State, scores: Scores) -> State:
    """Rows that the model was calibrated on, and has now learned, count only once."""
    if (old := state.evidence) is None or not len(scores):
        return state
    old = old[~np.isin(old.digests, scores.digests) | (old.digests == 0)]
    old = old[~np.isin(old.orders, scores.orders) | (old.orders == 0)]
    keys = scores.keys * np.array([0, 1, 0], np.uint64)
    keys[:, 0] = old.lessons.max(initial=0) + 1
    return renewed(state, Scores.joined([old, Scores(scores.values, keys)]))


def with_record(state: State, catalog: Catalog, moved: np.ndarray | None = None) -> State:
    """Drop the scores of rows that have left the record, and judge those anew that have `moved`."""
    if (old := state.evidence) is None:
        return state
    is_erased = np.isin(old.digests, np.array([*catalog.record.gone_inputs], np.uint64))
    kept = old[(np.isin(old.orders, catalog.orders) | (old.orders == 0)) & ~is_erased]
    if moved is not None:
        kept = judged_anew(kept, catalog, np.isin(catalog.orders, moved), state.old_names)
    return state if np.array_equal(kept.values, old.values, True) else renewed(state, kept)


def renewed(state: State, evidence: Scores) -> State:
    """Set confidence, unknown and the target's limit from the newest of these scores."""
    n_wanted = rows_wanted(state.target.precision if state.target else 0)
    evidence = _newest(evidence, _SPARE * n_wanted)
    rows, head = _newest(evidence, n_wanted), state.mendable_copy("be calibrated")
    correction, target = head.correction or Correction(), state.target
    # What came before a clear fall says nothing of what is to come.
    start, has_fallen = start_of_fall(rows), False
    while True:
        rows, has_fallen = rows[start:], has_fallen or start > 0
        if not state.labelling.separator:
            fair = rows[is_fair_for_confidence(rows)]
            limit = unknown_limit(fair.contests, state.keep) if len(fair) else correction.limit
            correction = fit_confidence(fair.contests, fair.flag("is_right"), limit)
            head.correction = correction
        if not target:
            break
        outcomes = Outcomes(*rows.under(correction), rows.flag("is_right"), rows.flag("is_new"))
        target = set_target(target.precision, outcomes, has_fallen)
        is_alone = ~target.review(outcomes.confidence, outcomes.unknown)
        if not (start := start_of_misses(rows, is_alone, target.precision)):
            break
    return replace(state, head=head, evidence=evidence, target=target)


def is_fair_for_confidence(rows: Scores) -> np.ndarray:
    return rows.flag("is_new") & rows.flag("has_known_label") & ~rows.flag("is_none")


def _newest(scores: Scores, n_rows: int) -> Scores:
    """Whole lessons, since part of one may be no fair sample. Repeats of taught rows are extra."""
    counts = np.cumsum(scores.flag("is_new")[::-1])[:MOST_ROWS]
    first = len(scores) - min(int(np.searchsorted(counts, n_rows)) + 1, len(counts))
    return scores[scores.lessons >= scores.lessons[first]] if len(scores) else scores
