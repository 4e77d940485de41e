"""`learn`: teach a copy of the head the rows that are sound and new, and keep it if it passes."""

from __future__ import annotations

import contextlib
import itertools
import logging
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.data.batches import Batch
from memhead.data.labels import SEPARATOR
from memhead.data.readers.base import Source
from memhead.errors import MemheadError
from memhead.heads.base import Head
from memhead.heads.multi_label import MultiLabelHead
from memhead.model.categories import Categories, note_categories
from memhead.model.correcting import corrected
from memhead.model.evaluating import evaluate
from memhead.model.inputs import MOST_BAD_ROWS_LISTED, Data, Inputs, opened
from memhead.model.known_rows import KnownRows
from memhead.model.label_options import with_options
from memhead.model.lesson import Lesson
from memhead.model.lesson_notes import Conflicts, warn_of_lesson
from memhead.model.missing import Totals, warn_of_empty_columns
from memhead.model.recording import Recorder
from memhead.model.state import Mendable, State
from memhead.model.weighting import warn_of_strangers
from memhead.model.workers import WORKERS, Part
from memhead.storage.log import Log

_log = logging.getLogger("memhead")


@dataclass(frozen=True)
class Policy:
    """The options of `Model.learn`."""

    align: bool
    again: bool
    check: Any
    margin: float
    dry_run: bool
    record: str | None
    correct: bool
    multi_label: bool
    label_separator: str | None
    none_label: Any
    baseline: State | None = None
    """What `check` compares with, if not the model itself."""


def learn(state: State, data: Data, policy: Policy, log: Log | None) -> tuple[State, Lesson]:
    """Return the new state, or the old one if the lesson is dropped."""
    if not 0 <= policy.margin <= 1:
        raise MemheadError(f"`margin` is a share of rows, from 0 to 1, not {policy.margin}.")
    before = state
    state = with_options(state, policy.multi_label, policy.label_separator, policy.none_label)
    recorder = Recorder(state, policy.record, policy.correct, is_logged=log is not None)
    freed = state.record.freed if state.record else ()
    noting = log.lesson(state.provenance.relabels, freed) if log else contextlib.nullcontext(None)
    with (
        opened(state, replace(data, echo=recorder.mode == "inputs")) as inputs,
        noting as drop_notes,
    ):
        vectorizer = inputs.vectorizer
        if state.vectorizer is None:
            _log.info("Reading %s.", vectorizer.describe())
        if data.reading.id and vectorizer.schema.id is None:
            vectorizer = replace(vectorizer, schema=replace(vectorizer.schema, id=data.reading.id))
        again = policy.again or policy.correct
        known = KnownRows(log, vectorizer.schema, data, again, state.labelling) if log else None
        taught, lesson = _Teaching(inputs, known, recorder).run(state)
        provenance = state.provenance.after("learn", *(source.name for source in inputs.sources))
        taught = replace(
            taught, vectorizer=vectorizer, provenance=provenance, alignment_due=policy.align
        )
        if lesson.rows:
            classes = list(taught.classes if state.labelling.separator else lesson.labels)
            taught = replace(taught, record=recorder.finish(classes))
        if lesson.rows and policy.correct:
            taught, lesson.n_replaced = corrected(taught, lesson.rows, bool(vectorizer.schema.id))
        if policy.check is not None and lesson.rows:
            check = Data(policy.check, None, replace(data.reading, id=None), data.progress)
            before, taught = before.aligned_if_due(), taught.aligned_if_due()
            lesson.before = evaluate(policy.baseline or before, check) if before.labels else None
            lesson.after = evaluate(taught, check)
            lesson.judge(policy.margin)
        if lesson.rows and lesson.passed and not policy.dry_run:
            recorder.announce()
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
    known: KnownRows | None
    recorder: Recorder
    lesson: Lesson = field(default_factory=Lesson)
    counts: Counter[str] = field(default_factory=Counter)
    conflicts: Conflicts = field(default_factory=Conflicts)
    categories: Categories = field(default_factory=dict)
    uses_inner: bool = False

    def run(self, state: State) -> tuple[State, Lesson]:
        head, totals, lesson = self._fitting(state.head), dict(state.totals), self.lesson
        self.categories |= state.categories
        # All sources are checked first, so that a missing column does not wait for a long file.
        streams = [(source, self._open(source)) for source in self.inputs.sources]
        batches = (batch for stream in streams for batch in self._new_rows(*stream))
        size = getattr(head.settings, "batch_size", 1)
        WORKERS.get().teach(head, self._parts(_whole_batches(self._encoded(batches), size), totals))
        self.inputs.reader.finish()
        if lesson.n_bad and not lesson.rows and not lesson.n_known:
            raise MemheadError(f"Every row is bad. The first is {lesson.bad_rows[0]}.")
        lesson.labels = dict(sorted(self.counts.items()))
        labelling, schema = state.labelling, self.inputs.vectorizer.schema
        new = self.counts.keys() - state.head.label_rows - {labelling.none_label}
        lesson.new_labels = sorted(new)
        self.conflicts.warn()
        warn_of_lesson(lesson, sorted(head.label_rows), schema.label, labelling)
        warn_of_empty_columns(totals, () if labelling.separator else self.counts, schema)
        if self.known:
            self.known.finish()
        warn_of_strangers(taught := replace(state, head=head, totals=totals))
        return replace(taught, categories=self.categories), lesson

    def _fitting(self, head: Head) -> Head:
        """Return a copy of the head for these rows. It keeps an inner layer if all rows have it."""
        if not isinstance(head := head.copy(), Mendable):
            return head
        vectorizer, sources = self.inputs.vectorizer, self.inputs.sources
        inner = min(map(vectorizer.inner_width, sources), default=0)
        if not head.n_features:
            head.layout = vectorizer.layout(inner)
        elif head.layout.inner > inner:
            _log.warning(
                "These vectors lack the encoder's inner layer, so with them the model goes on "
                "without it. To keep it, teach the texts, or a new file from `Model.embed_to`."
            )
            head = head.without_inner()
        self.uses_inner = head.layout.inner > 0
        if isinstance(head, MultiLabelHead):
            head.begin_lesson()
        return head

    def _open(self, source: Source) -> Iterator[Batch]:
        is_unmarked = source.kind == "vectors" and source.file and source.encoder is None
        if is_unmarked and self.inputs.vectorizer.encoders:
            raise MemheadError(
                f"The model has an encoder, and nothing shows that the vectors of "
                f"{source.name} came from it. Give the texts or images, or use `Model.embed_to`."
            )
        return self.inputs.batches(source, labelled=True)

    def _new_rows(self, source: Source, batches: Iterator[Batch]) -> Iterator[Batch]:
        for whole in self.known.of_new_file(source, batches) if self.known else batches:
            sound = whole.without(self._skipped(whole, self.inputs.unlabelled(whole)))
            batch = self.known.record_new(sound) if self.known else sound
            self.lesson.n_known += len(sound) - len(batch)
            self.inputs.report(whole, len(whole) - len(batch))
            if len(batch):
                yield batch

    def _encoded(self, batches: Iterator[Batch]) -> Iterator[tuple[NDArray[Any], list[Any]]]:
        """Give the vectors and labels of the rows that prove sound."""
        for batch, encoded in self.inputs.encode(batches):
            self.lesson.n_cut += encoded.n_cut
            self.lesson.n_unreadable += len(encoded.unreadable)
            bad = self._skipped(batch, encoded.problems)
            if self.known and bad:
                self.known.retract(batch.without(range(len(batch)) - bad.keys()))
            sound, kept = batch.without(bad), encoded.without(bad)
            vectors, schema, labelling = (
                kept.vectors,
                self.inputs.vectorizer.schema,
                self.inputs.labelling,
            )
            labels = list(sound.labels or ())
            classes = labelling.classes(labels)
            if not (self.recorder.corrects or labelling.separator):
                self.conflicts.add(sound, vectors)
            note_categories(self.categories, classes, sound.columns, schema)
            self.counts.update(itertools.chain.from_iterable(labels))
            self.lesson.rows += len(labels)
            if self.uses_inner and kept.inner is not None:
                vectors = np.hstack([kept.inner, vectors])
            self.recorder.add(sound, vectors, kept.vectors, schema)
            yield vectors, labels if labelling.separator else classes

    def _parts(
        self, rows: Iterator[tuple[NDArray[Any], list[Any]]], totals: Totals
    ) -> Iterator[Part]:
        for vectors, labels in rows:
            yield Part.of(vectors, labels, totals, self.inputs.vectorizer.schema)

    def _skipped(self, batch: Batch, problems: dict[int, str]) -> dict[int, str]:
        for row in sorted(problems):
            fault = f"{batch.where(row)}: {problems[row]}"
            if not self.inputs.data.skip_bad:
                cure = "Mend it, or use `skip_bad=True`"
                labels = itertools.chain.from_iterable(batch.labels or ())
                if not self.inputs.labelling.separator and any(SEPARATOR in it for it in labels):
                    cure += ". Some labels look joined: if so, use `multi_label=True` instead"
                raise MemheadError(f"{fault}. {cure}. Nothing was learned.")
            self.lesson.n_bad += 1
            if len(self.lesson.bad_rows) < MOST_BAD_ROWS_LISTED:
                self.lesson.bad_rows.append(fault)
        return problems


def _whole_batches(
    parts: Iterator[tuple[NDArray[Any], list[Any]]], size: int
) -> Iterator[tuple[NDArray[Any], list[Any]]]:
    """Recut parts to multiples of `size`, so that only the lesson's last batch is short."""
    spare_vectors, spare_labels = np.empty((0, 0)), list[Any]()
    for vectors, labels in parts:
        if spare_labels and spare_vectors.shape[1] == vectors.shape[1]:
            vectors, labels = np.vstack([spare_vectors, vectors]), spare_labels + labels
        elif spare_labels:  # The head will refuse the second width.
            yield spare_vectors, spare_labels
        stop = len(labels) - len(labels) % size
        if stop:
            yield vectors[:stop], labels[:stop]
        spare_vectors, spare_labels = vectors[stop:], labels[stop:]
    if spare_labels:
        yield spare_vectors, spare_labels
