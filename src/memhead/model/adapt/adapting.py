"""`adapt`: the same rows and history on a tuned encoder, if held-out rows show a gain."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from memhead.data.schema import Reading
from memhead.errors import import_extra
from memhead.heads.base import Floats
from memhead.heads.growing import GrowingHead
from memhead.model.adapt.clock import Clock
from memhead.model.adapt.estimate import estimate, timed_estimate
from memhead.model.adapt.split import Split, split
from memhead.model.adapt.task import marks_of, task_of, tuned_kind
from memhead.model.adapt.unrecorded import recorded_anew, recorded_as_before
from memhead.model.adapt.verdict import verdict
from memhead.model.feed.inputs import Data, Progress, opened
from memhead.model.history.recorded import n_unrecorded, record_of
from memhead.model.inspect.calibrating import with_target_renewed
from memhead.model.parts.provenance import Provenance
from memhead.model.parts.vectorizer import Vectorizer
from memhead.model.state import State
from memhead.model.teach.rebuilding import encoded_rows, remade, whole_catalog
from memhead.record.record import Record
from memhead.storage.container import version_at
from memhead.storage.migrations import FORMAT

_log = logging.getLogger("memhead")


def adapt(
    state: State,
    data: Data | None,
    minutes: float | None,
    checkpoint: Path | None,
    progress: Progress | None,
) -> State:
    """It always starts from the encoder's own weights, so no earlier tuning leaves a trace."""
    clock = Clock(minutes, progress)
    kind = tuned_kind(state)
    state.mendable_copy("be adapted")
    import_extra("torch", "torch")
    start = clock.elapsed
    state.taught_vectorizer().encoders[kind].load()
    clock.after_tuning = clock.elapsed - start  # The tuned encoder has to be loaded too.
    record = record_of(state) or Record()
    if data and n_unrecorded(state, record):
        with opened(state, data) as inputs:  # A pipe can be opened only once.
            data = replace(data, rows=inputs.sources)
            blank = _blank(state, state.taught_vectorizer())
            whole = recorded_anew(state, record, blank, replace(data, progress=clock.encoded))
            new = recorded_as_before(_adapted(whole, data, clock, checkpoint), state, record)
    else:
        new = _adapted(state, data, clock, checkpoint)
    _warn_of_later_changes(state)
    return new


def _adapted(state: State, data: Data | None, clock: Clock, checkpoint: Path | None) -> State:
    kind, was = tuned_kind(state), state.taught_vectorizer()
    catalog = whole_catalog(state, "be adapted without data")
    from memhead.nn._tuner import Run, Tuner  # PyTorch is an extra.

    plain = was.with_tuning(kind, None)
    tuner = Tuner(plain.encoders[kind])
    most_rows = tuner.twin.most_rows // len(plain.schema.of(kind))  # type: ignore[arg-type]
    rows = split(state, catalog, data, most_rows, partial(marks_of, state, tuner.twin))
    frozen = _remade(state, plain, rows, clock) if was.tuned_encoder else state
    task = task_of(frozen, rows, tuner.twin)
    frozen = _knowing(frozen, (vectors for vectors, _ in rows.recorded(frozen, rows.is_tuned_on)))
    before = timed_estimate(frozen, rows, clock)
    note = "Tuning on %s rows, with %s held out."
    _log.info(note, f"{len(task.rows):,}", f"{before['rows']:,}")
    limits = state.provenance.limits_for(str(checkpoint))
    tuning = tuner.tune(task, Run(clock.deadline(), clock.minutes, checkpoint, limits, clock.tuned))
    tuned = plain.with_tuning(kind, tuning)
    tuner.check(tuned.encoders[kind])
    new = _remade(state, tuned, rows, clock)
    strangers = (tuned.encode(batch) for batch in rows.strangers)
    new = _knowing(new, (vectors for vectors, _ in rows.recorded(new, rows.is_tuned_on)))
    new = _knowing(new, (it.for_head(*it.extras).values for it in strangers))
    notes = verdict(before, estimate(new, clock), len(task.rows), was)
    encoder = tuned.encoders[kind]  # No other model has it yet.
    encoder.identity = replace(encoder.identity, tuning=replace(tuning, notes=notes))
    return with_target_renewed(new).aligned_if_due()


def _warn_of_later_changes(state: State) -> None:
    """In the minutes that adapting takes, a server may well teach the model's file."""
    if home := state.provenance.home:
        loaded, *_ = state.provenance.versions[home]
        if version_at(Path(home), FORMAT) not in (None, loaded):
            _log.warning(
                "%s has changed since it was loaded, and the adapted model lacks those changes. "
                "`Model.history` lists them. Make them on the new model too, or adapt again.",
                home,
            )


def _blank(state: State, vectorizer: Vectorizer) -> State:
    old = state.mendable_copy("be adapted")
    head = GrowingHead(old.settings, takes_sets=old.memory.takes_sets)
    head.priors = old.priors
    return State(head, vectorizer, provenance=Provenance().after("adapt"))


def _remade(state: State, vectorizer: Vectorizer, rows: Split, clock: Clock) -> State:
    blank = _blank(state, vectorizer)
    assert blank.growing
    blank.growing.layout = vectorizer.layout(*vectorizer.extras(rows.source))
    fresh = encoded_rows(vectorizer, rows.source, Reading(), clock.encoded)
    return remade(state, rows.catalog, blank, fresh)


def _knowing(state: State, tuned_on: Iterable[Floats]) -> State:
    """Return the model, told that its encoder is tuned on these rows too."""
    old = state.mendable_copy("be adapted")
    head = old.with_memory(old.memory)
    for vectors in tuned_on:
        head.tuned_on = head.tuned_on.adding(vectors, head.layout)
    return replace(state, head=head, alignment_due=True)
