"""`adapt`: the same rows and history on a tuned encoder, if held-out rows show a gain."""

from __future__ import annotations

import logging
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from memhead.data.schema import Reading
from memhead.errors import MemheadError, import_extra
from memhead.heads.base import Floats
from memhead.heads.growing import GrowingHead
from memhead.model.adapt.clock import Clock
from memhead.model.adapt.estimate import estimate, timed_estimate
from memhead.model.adapt.split import Split, split
from memhead.model.adapt.task import task_of, tuned_kind
from memhead.model.adapt.verdict import verdict
from memhead.model.feed.inputs import Data, Progress, opened
from memhead.model.history.recorded import n_unrecorded, record_of
from memhead.model.inspect.calibrating import with_target_renewed
from memhead.model.mend.label_options import with_labelling
from memhead.model.parts.provenance import Provenance
from memhead.model.parts.vectorizer import Vectorizer
from memhead.model.state import State
from memhead.model.teach import learning
from memhead.model.teach.rebuilding import encoded_rows, remade, whole_catalog
from memhead.record.record import Record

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
    tuned_kind(state)
    state.mendable_copy("be adapted")
    import_extra("torch", "torch")
    if not (data and n_unrecorded(state, record_of(state) or Record())):
        return _adapted(state, data, clock, checkpoint)
    with opened(state, data) as inputs:  # A pipe can be opened only once.
        data = replace(data, rows=inputs.sources)
        return _adapted(_recorded_anew(state, data), data, clock, checkpoint)


def _adapted(state: State, data: Data | None, clock: Clock, checkpoint: Path | None) -> State:
    kind, was = tuned_kind(state), state.taught_vectorizer()
    catalog = whole_catalog(state, "be adapted without data")
    from memhead.nn._tuner import Run, Tuner  # PyTorch is an extra.

    plain = was.with_tuning(kind, None)
    tuner = Tuner(plain.encoders[kind])
    rows = split(state, catalog, data, tuner.twin.most_rows // len(plain.schema.of(kind)))  # type: ignore[arg-type]
    frozen = _remade(state, plain, rows, clock) if was.tuned_encoder else state
    task = task_of(frozen, rows, tuner.twin)
    frozen = _knowing(frozen, (vectors for vectors, _ in rows.recorded(frozen, rows.is_tuned_on)))
    before = timed_estimate(frozen, rows, clock)
    note = "Tuning on %s rows, with %s held out."
    _log.info(note, f"{len(task.rows):,}", f"{before['rows']:,}")
    limits = state.provenance.limits_for(str(checkpoint))
    tuning = tuner.tune(task, Run(clock.deadline(), checkpoint, limits, clock.tuned))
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


def _recorded_anew(state: State, data: Data) -> State:
    """For a model whose record lacks rows, the data must be those that it learned."""
    blank = with_labelling(_blank(state, state.taught_vectorizer()), state.labelling)
    blank = replace(blank, old_names=state.old_names)
    policy = learning.Policy(align=False, record="vectors", warns=False)
    taught, _ = learning.learn(blank, replace(data, skip_bad=True), policy, None)
    had, has = state.head.label_rows, taught.head.label_rows
    if odd := sorted(it for it in had | has if had.get(it) != has.get(it)):
        raise MemheadError(
            f"The model's rows are not all in a record, so it has to be made again from the data. "
            f"But that has {has.get(odd[0], 0):,} rows of {odd[0]!r}, and the model "
            f"{had.get(odd[0], 0):,}. Give just the rows that it learned, or learn a new model."
        )
    return replace(
        taught, target=state.target, provenance=taught.provenance.made_from(state.provenance)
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

    def report(_: str, n_rows: int, __: float | None) -> None:
        clock.report("Encoding", n_rows)

    fresh = encoded_rows(vectorizer, rows.source, Reading(), report)
    return remade(state, rows.catalog, blank, fresh)


def _knowing(state: State, tuned_on: Iterable[Floats]) -> State:
    """Return the model, told that its encoder is tuned on these rows too."""
    old = state.mendable_copy("be adapted")
    head = old.with_memory(old.memory)
    for vectors in tuned_on:
        head.tuned_on = head.tuned_on.adding(vectors, head.layout)
    return replace(state, head=head, alignment_due=True)
