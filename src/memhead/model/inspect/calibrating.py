"""`align` and `calibrate`: the fits of the read-out, which leave the units as they are."""

from __future__ import annotations

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from numbers import Real

import numpy as np

from memhead.data.labels import Labels
from memhead.errors import MemheadError, counted
from memhead.heads.growing.decision.calibration import ALL_TAUGHT, CONTEST_WIDTH
from memhead.model.ask.questions import Asker
from memhead.model.feed.inputs import KEEPING, LACKING, Data, Inputs, Progress, opened
from memhead.model.feed.screening import refuse
from memhead.model.history.evidence import MOST_ROWS, is_fair_for_confidence, renewed
from memhead.model.history.recorded import catalog_of, record_of, warn_of_unrecorded
from memhead.model.history.scored_rows import newest_recorded
from memhead.model.inspect.left_out import left_out
from memhead.model.inspect.scoring import scored
from memhead.model.parts.findings import tell_findings
from memhead.model.parts.precision import Target, rows_wanted
from memhead.model.parts.scores import Scores
from memhead.model.state import State
from memhead.record.digests import digests_of
from memhead.record.record import Record

_log = logging.getLogger("memhead")


def align(state: State) -> State:
    state.taught_vectorizer()
    head = state.head.copy()
    if is_new := head.align():
        tell_findings(head)
    after = with_target_renewed(aligned := state.with_aligned(head if is_new else state.head))
    is_changed = is_new or after.target != aligned.target
    return replace(after, provenance=state.provenance.after("align")) if is_changed else after


def with_target_renewed(state: State) -> State:
    """A target that has lapsed with its scores is set again from the record, if there is one."""
    if not (target := state.target) or not target.is_due:
        return state
    state = replace(state, target=replace(target, is_due=False))
    try:
        return _calibrated(fitted := state.with_fit(), _left_out(fitted, None))
    except MemheadError:
        _log.warning("%s", target.reason)
        return state


def calibrate(
    state: State, data: Data | None, keep: float, precision: float | None, progress: Progress | None
) -> State:
    """A target that is not given again is set again. One that is given must be met."""
    if not 0 < keep < 1:
        raise MemheadError(f"`keep` is a share between 0 and 1, such as 0.95, not {keep}.")
    if precision is not None and not (isinstance(precision, Real) and 0 <= precision < 1):
        raise MemheadError(
            f"`precision` is a share below 1, such as 0.97, or 0 for no target, not {precision!r}."
        )
    state.check_can_answer()
    state.mendable_copy("be calibrated")
    if precision == 0 and (data is None or state.labelling.separator):
        noted = replace(state, target=None, provenance=state.provenance.after("calibrate"))
        return noted if state.target else state
    if state.labelling.separator and not (precision or state.target):
        raise MemheadError(
            "A model with several labels a row calibrates itself. For a target, give `precision`."
        )
    if precision is not None:
        state = replace(state, target=Target(float(precision)) if precision else None)
    if data is None:
        scores, sources = _past_scores(state) or _left_out(state, progress), ["the record"]
    else:
        state, scores, sources = _given(state, data)
    state = _calibrated(replace(state, keep=float(keep)), scores)
    if precision and state.target and state.target.reason:
        raise MemheadError(f"{state.target.reason} Nothing was changed.")
    return replace(state, provenance=state.provenance.after("calibrate", *sources))


def _calibrated(state: State, scores: Scores) -> State:
    if not scores.flag("is_new").any():
        raise MemheadError(ALL_TAUGHT)
    if state.labelling.separator:
        return renewed(state, scores)
    if not (n_rows := np.count_nonzero(is_fair_for_confidence(scores))):
        raise MemheadError("No row has a label that the model knows. Give held-out rows that do.")
    if n_rows * (1 - state.keep) < 2:
        _log.warning(
            "With only %s, the threshold for unknown is rough. Calibrate on more rows.",
            counted(n_rows, "row"),
        )
    return renewed(state, scores)


def _past_scores(state: State) -> Scores | None:
    """Those of true tests, unless they are few beside the rows that could be left out."""
    record = record_of(state) or Record()
    n_wanted = rows_wanted(state.target.precision if state.target else 0)
    if (scores := state.evidence) is None:  # Other priors may have been set since any lesson.
        is_usual = state.mendable_copy("be calibrated").priors == "auto"
        scores = newest_recorded(state, record if is_usual else Record(), n_wanted)
    return scores if len(scores) >= min(record.manifest.n_rows, n_wanted) / 2 else None


def _left_out(state: State, progress: Progress | None) -> Scores:
    catalog = catalog_of(state, "be calibrated without data")
    warn_of_unrecorded(state, catalog.record, "are not used")
    step, parts = -(-catalog.record.manifest.n_rows // MOST_ROWS), []
    twins = defaultdict[int, Counter[Labels]](Counter)
    for found in left_out(state, catalog, progress):
        some = slice(None, None, step)
        places, truths, question = (
            found.places[some],
            found.truths[some],
            found.question.of_rows(some),
        )
        unmarked, blank = found.unmarked[some], np.zeros(len(places), bool)
        parts.append(scored(state, question, truths, blank, blank, unmarked))
        parts[-1].orders[:] = catalog.orders[places]
        pairs = zip(catalog.digests[places].tolist(), truths, parts[-1].flag("is_new"), strict=True)
        for digest, truth, is_new in pairs:
            twins[digest][truth] += bool(is_new)
    return Scores.joined([*parts, _repeats(state, twins.values())])


def _repeats(state: State, twins: Iterable[Counter[Labels]]) -> Scores:
    """Repeats are left out together, so each is also judged by the labels of its twins."""
    none = {(), (state.labelling.none_label,)}
    are_right = [
        usual == truth
        for own in twins
        for truth in (own.elements() if own.total() > 1 else ())
        if (usual := (own - Counter([truth])).most_common(1)[0][0]) not in none
    ]
    contests = np.full((len(are_right), CONTEST_WIDTH), np.nan)
    return Scores.of(contests, is_right=are_right, confidence=1.0)


def _given(state: State, data: Data) -> tuple[State, Scores, list[str]]:
    head = state.mendable_copy("be calibrated")
    with opened(state, data) as inputs:
        if (limited := head.limited_to(*inputs.extras)) is not head:
            state = replace(state, head=limited).with_letters_of_head()
            _log.warning(LACKING + "so from now on, the model does without it. " + KEEPING)
        scores = _held_out(state, inputs)
    if n_strangers := np.count_nonzero(~scores.flag("has_known_label")):
        _log.warning(
            "Left out %s the model does not have. A precision target counts such rows as wrong.",
            counted(n_strangers, "row whose label", "rows whose labels"),
        )
    return state, scores, [it.name for it in inputs.sources]


def _held_out(state: State, inputs: Inputs) -> Scores:
    """The rows' scores, thinned evenly if there are many."""
    parts, asker, n_rows, stride = list[Scores](), Asker(state), 0, 1
    for batch, encoded in inputs.every_row(labelled=True):
        refuse(batch, encoded.problems)
        rows = np.flatnonzero((n_rows + np.arange(len(batch))) % stride == 0)
        n_rows += len(batch)
        if len(rows):
            digests = digests_of(batch, inputs.vectorizer.schema, encoded.vectors)[rows]
            question, truths = asker.question(batch, encoded).of_rows(rows), batch.labels or ()
            unreadable = np.isin(rows, list(encoded.unreadable))
            parts.append(
                scored(state, question, [truths[it] for it in rows.tolist()], rows, unreadable)
            )
            parts[-1].digests[:] = digests
        if sum(map(len, parts)) > MOST_ROWS:
            parts, stride = [Scores.joined(parts)[::2]], 2 * stride
    if not parts:
        raise MemheadError("There are no rows to calibrate on. Give some that were held out.")
    return Scores.joined(parts)
