"""`learn`: teach a copy of the head the rows that are sound and new, and keep it if it passes."""

from __future__ import annotations

import contextlib
import itertools
import logging
import math
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from memhead.data.batches import Batch, Stream
from memhead.data.readers.base import Source
from memhead.data.schema import Schema
from memhead.errors import MemheadError
from memhead.heads.base import Head
from memhead.model.feed.encoder_choice import MOST_TEXTS, advise
from memhead.model.feed.inputs import KEEPING, LACKING, Data, Inputs, opened
from memhead.model.feed.lesson_notes import Conflicts, warn_of_lesson
from memhead.model.feed.screening import Faults, Preparing
from memhead.model.feed.training import Training
from memhead.model.feed.workers import Held, Job, Tally
from memhead.model.inspect.calibrating import with_target_renewed
from memhead.model.inspect.evaluating import evaluate
from memhead.model.lesson import Lesson, judge
from memhead.model.mend.label_options import with_found_separator, with_options
from memhead.model.mend.weighting import warn_of_strangers
from memhead.model.parts.missing import warn_of_empty_columns
from memhead.model.parts.scores import ALL_SCORED
from memhead.model.state import State
from memhead.model.teach.correcting import corrected
from memhead.model.teach.known_rows import ErasedRows, Keys, KnownRows, keys_of
from memhead.model.teach.rebuilding import keeps_all_inputs
from memhead.model.teach.recording import Recorder
from memhead.model.teach.testing import Tester
from memhead.record import rows as codec
from memhead.record.record import Record
from memhead.storage.learned import Learned

_MOST_SENT_VALUES = 2**16
_log = logging.getLogger("memhead")


@dataclass(frozen=True)
class Policy:
    """The options of `Model.learn`."""

    align: bool
    again: bool = False
    check: Any = None
    margin: float = 0.0
    dry_run: bool = False
    record: str | None = None
    correct: bool = False
    multi_label: bool = False
    label_separator: str | None = None
    none_label: Any = None
    baseline: State | None = None
    """What `check` compares with, if not the model itself."""
    skips_known: bool = True
    warns: bool = True
    """False for rows that the user did not give as a lesson."""
    tests: bool = True
    """Whether the model that answers the rows first is the one that the user has."""


def learn(state: State, data: Data, policy: Policy, log: Learned | None) -> tuple[State, Lesson]:
    """Return the new state, or the old one if the lesson is dropped."""
    if not 0 <= policy.margin <= 1:
        raise MemheadError(f"`margin` is a share of rows, from 0 to 1, not {policy.margin}.")
    before = state
    state = with_target_renewed(state)
    state = with_options(state, policy.multi_label, policy.label_separator, policy.none_label)
    recorder = Recorder(state, policy.record, policy.correct, is_logged=log is not None)
    freed = state.record.freed if state.record else ()
    noting = log.lesson(state.provenance.relabels, freed) if log else contextlib.nullcontext(None)
    with (
        opened(state, replace(data, echo=recorder.mode == "inputs", is_lesson=True)) as inputs,
        noting as drop_notes,
    ):
        vectorizer = inputs.vectorizer
        if state.vectorizer is None:
            _log.info("Reading %s.", vectorizer.describe())
        if policy.multi_label and policy.label_separator is None and not before.labelling.separator:
            state = with_found_separator(state, inputs)
        if data.reading.id and vectorizer.schema.id is None:
            vectorizer = replace(vectorizer, schema=replace(vectorizer.schema, id=data.reading.id))
        again = policy.again or policy.correct or not policy.skips_known
        schema, record = vectorizer.schema, recorder.before
        known = KnownRows(log, record, schema, data, again, state.labelling) if log else None
        erased = ErasedRows(Record() if policy.again else record)
        tester = Tester(
            state,
            record,
            tests=policy.warns and policy.tests and not policy.again,
            corrects=policy.correct,
            aligns=policy.align,
            is_kept=recorder.mode != "none" or log is not None,
        )
        teaching = _Teaching(inputs, schema, known, erased, recorder, tester, policy.warns)
        taught, lesson = teaching.run(state)
        taught, lesson.tested = tester.finish(taught)
        provenance = state.provenance.after("learn", *(source.name for source in inputs.sources))
        taught = replace(
            taught, vectorizer=vectorizer, provenance=provenance, alignment_due=policy.align
        ).with_letters_of_head()
        if lesson.rows:
            classes = list(taught.classes if state.labelling.separator else lesson.labels)
            recorder.note_fields(inputs.sources[0].columns, vectorizer.schema)
            after = recorder.finish(classes)
            if after and tester.corrected and lesson.tested and recorder.mode != "none":
                after = tester.corrected.noted_in(after, recorder.time)
            taught = replace(taught, record=after)
            advise(taught, teaching.some_texts, lesson.n_unreadable, keeps_all_inputs)
        if lesson.rows and policy.correct:
            taught, lesson.n_replaced = corrected(taught, lesson.rows, bool(vectorizer.schema.id))
        if policy.check is not None and lesson.rows:
            check = Data(policy.check, None, replace(data.reading, id=None), data.progress)
            before, taught = before.aligned_if_due(), taught.aligned_if_due()
            lesson.before = evaluate(policy.baseline or before, check) if before.labels else None
            lesson.after = evaluate(taught, check)
            judge(lesson, policy.margin)
        if lesson.rows and lesson.passed and not policy.dry_run:
            recorder.announce(taught.taught_vectorizer().schema)
            return taught, lesson
        if drop_notes:
            drop_notes()
        is_new_none = state.labels.keys() < before.labels.keys()
        if is_new_none and not (lesson.rows or policy.dry_run):  # Its rows were learned before.
            provenance = state.provenance.after("none label", str(state.labelling.none_label))
            return replace(state, provenance=provenance, alignment_due=policy.align), lesson
        return before, lesson


@dataclass
class _Teaching:
    """A chain of generators, so that memory does not grow with the rows."""

    inputs: Inputs
    schema: Schema
    known: KnownRows | None
    erased: ErasedRows
    recorder: Recorder
    tester: Tester
    warns: bool
    lesson: Lesson = field(default_factory=Lesson)
    counts: Counter[str] = field(default_factory=Counter)
    conflicts: Conflicts = field(default_factory=Conflicts)
    bad: Faults = field(default_factory=Faults)
    some_texts: list[str] = field(default_factory=list)
    extras: tuple[int, int] = (0, 0)
    stamp: float | None = None
    started: deque[Keys] = field(default_factory=deque)
    """The batches that the workers have been given, and have not yet told of."""
    unsettled: set[str] = field(default_factory=set)
    """The keys of their rows."""

    def run(self, state: State) -> tuple[State, Lesson]:
        inputs, lesson = self.inputs, self.lesson
        labelling, schema, head = (
            state.labelling,
            inputs.vectorizer.schema,
            self._fitting(state),
        )
        training = Training(
            head,
            dict(state.totals),
            dict(state.categories),
            schema,
            labelling,
            self.recorder.corrects,
            self.stamp,
        )
        for source in inputs.sources:
            self._check_marked(source)
        inputs.workers.teach(training, self._examples(inputs.streams(labelled=True)))
        inputs.reader.finish()
        head, totals = training.head, training.totals
        lesson.n_bad, lesson.bad_rows = self.bad.count, self.bad.first
        if lesson.n_bad and not lesson.rows and not lesson.n_known:
            raise MemheadError(f"Every row is bad. The first is {lesson.bad_rows[0]}.")
        lesson.n_known, lesson.n_erased = lesson.n_known - self.erased.count, self.erased.count
        lesson.labels = dict(sorted(self.counts.items()))
        new = self.counts.keys() - state.head.label_rows - {labelling.none_label}
        lesson.new_labels = sorted(new)
        self.conflicts.warn()
        if self.warns:
            warn_of_lesson(lesson, sorted(head.label_rows), schema.label, labelling)
            warn_of_empty_columns(totals, () if labelling.separator else self.counts, schema)
        if self.known:
            self.known.finish()
        warn_of_strangers(taught := replace(state, head=head, totals=totals))
        return replace(taught, categories=training.categories), lesson

    def _fitting(self, state: State) -> Head:
        """Return a copy of the head for these rows. It keeps the extras that all rows have."""
        if not state.growing:
            return state.head.copy()
        head = state.growing.copy()
        extras = self.inputs.extras
        if not head.n_features:
            head.layout = self.inputs.vectorizer.layout(*extras)
        elif (limited := head.limited_to(*extras)) is not head:
            _log.warning(LACKING + "so from this lesson on, the model does without it. " + KEEPING)
            head.memory = limited.memory
        self.extras = head.layout.inner, head.layout.letters
        head.begin_lesson()
        self.stamp = head.next_stamp(self.recorder.corrects)
        return head

    def _check_marked(self, source: Source) -> None:
        is_unmarked = source.kind == "vectors" and source.file and source.encoder is None
        if is_unmarked and self.inputs.vectorizer.encoders:
            raise MemheadError(
                f"The model has an encoder, and nothing shows that the vectors of "
                f"{source.name} came from it. Give the texts or images, or use `Model.embed_to`."
            )

    def _examples(self, streams: list[Stream]) -> Iterator[tuple[Held, Tally]]:
        """Give the rows that prove sound and new."""
        inputs, lesson, vectorizer = self.inputs, self.lesson, self.inputs.vectorizer
        options = (inputs.data.skip_bad, self.extras, self.recorder.mode != "none")
        step = Preparing(vectorizer, inputs.labelling, *options, inputs.workers.are_remote)
        jobs = self._jobs(streams)
        for held, told in inputs.workers.map(step, jobs, vectorizer.encoders.values()):
            if self.known:
                keys = self.started.popleft()
                self.unsettled.difference_update(key for _, key, _ in keys.rows)
                if told.unencoded:
                    self.known.retract(keys, told.unencoded)
            self.bad.add(told.bad)
            self.counts.update(told.labels)
            lesson.rows += told.shape[0]
            lesson.n_known += told.n_known
            lesson.n_cut += told.n_cut
            lesson.n_unreadable += told.n_unreadable
            self.some_texts += told.some_texts[: MOST_TEXTS - len(self.some_texts)]
            if told.compared:
                self.conflicts.add(told.compared)
            if told.to_record:
                batch, vectors, encoded = told.to_record
                scores = self.tester.add(batch, encoded, self.recorder.next_order)
                more: Any = {codec.SCORE: scores, codec.STAMP: [self.stamp] * len(batch)}
                self.recorder.add(batch, vectors, encoded.vectors, vectorizer.schema, more)
            elif told.shape[0]:
                self.tester.give_up()
            if told.shape[0]:
                yield held, Tally(*told.shape, told.labels)
            inputs.report(*told.progress)

    def _jobs(self, streams: list[Stream]) -> Iterator[Job | None]:
        """Give each batch with what is known of it. The log sees them in order."""
        inputs, known = self.inputs, self.known
        look = partial(keys_of, self.schema, inputs.labelling) if known or self.erased else _no_keys
        if not known:
            for _, held, keys in inputs.read(streams, look, labelled=True):
                yield held, self.erased.among(keys), set(), self._n_compared(), self._most_sent()
            return
        batches = inputs.read(known.new_files(streams), look, labelled=True)
        for _, own in itertools.groupby(batches, lambda it: id(it[0])):
            seen, known_labels = set[str](), None
            for (source, *_), held, keys in own:
                if known_labels is None:
                    known_labels = known.known_labels(source)
                seen |= keys.labels
                # A repeat of a row is known only if the row turns out to be sound.
                while not self.unsettled.isdisjoint(key for _, key, _ in keys.rows):
                    yield None
                self.started.append(keys)
                self.unsettled.update(key for _, key, _ in keys.rows)
                erased = self.erased.among(keys)
                skipped = erased | known.record_new(keys, known_labels, erased)
                if self.tester.corrected and keys.ids:
                    self.tester.corrected.claim_ids([keys.ids[it] for it in skipped - erased])
                yield held, skipped, known_labels, self._n_compared(), self._most_sent()
            known.record_file(source, seen)

    def _most_sent(self) -> float:
        """Bringing a large lesson's rows here only for a test would undo the point of workers."""
        if self.tester.is_needed or not self.inputs.workers.are_remote:
            return math.inf
        return _MOST_SENT_VALUES * (self.tester.can_test and self.lesson.rows <= ALL_SCORED)

    def _n_compared(self) -> int:
        is_moot = self.recorder.corrects or self.inputs.labelling.separator
        return 0 if is_moot else self.conflicts.n_wanted


def _no_keys(_: Batch) -> Keys:
    return Keys(set())
