"""`Model`: the library's front door."""

from __future__ import annotations

import contextlib
import dataclasses
import logging
import os
import threading
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from memhead import store
from memhead.encoders import Choice
from memhead.errors import MemheadError
from memhead.model import labels as label_changes
from memhead.model import saving
from memhead.model.answering import Pass
from memhead.model.columns import Reading, expected_names
from memhead.model.journal import Changes, Journal, open_journal, read_history
from memhead.model.lesson import Labeller, Lesson, Progress, Teacher
from memhead.model.options import Wishes, check_unchanged
from memhead.model.predictions import Predictions, joined
from memhead.model.state import State, new_head
from memhead.model.workers import Workers
from memhead.readers import open_sources
from memhead.readers.base import Source
from memhead.readers.cells import as_label, as_text
from memhead.readers.npz import write_npz
from memhead.readers.objects import as_list

PathName: TypeAlias = str | os.PathLike[str]

_log = logging.getLogger("memhead")


class Model:
    """A frozen encoder and a head that keeps learning.

    `head` is "growing" or "memory". `encoder` is a Hugging Face name, a folder, an ONNX file, or
    a function from a list of inputs to their vectors; by default it suits the first lesson.
    `columns` gives table columns a kind: "text", "image", "number", "category" or "ignore". The
    others are detected. `settings` go to the head or the encoder.

    Wherever a method takes `data`, that is a list of texts, images, vectors or dicts, an array,
    a pandas or Polars frame, or one or more `pathlib.Path`s. Its `reading` options name a
    table's `label`, `id` and `text` columns and its `decimal` mark.

    A call that raises changes nothing. Any number of threads may use one model.
    """

    def __init__(
        self,
        head: str = "growing",
        encoder: Choice | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> None:
        made_head, encoder_options = new_head(head, settings)
        self._state = State(made_head)
        self._wishes = Wishes(encoder, encoder_options, dict(columns or {}))
        self._writing = threading.RLock()
        self._workers = Workers()
        self._changes = Changes()
        self._origin: saving.Origin | None = None
        self._copies: dict[Path, saving.Origin] = {}
        self._journal: Journal | None = None

    def __repr__(self) -> str:
        head = self._state.head
        rows = head.label_rows
        return f"<Model: {head.name} head, {len(rows)} labels, {sum(rows.values())} rows>"

    @classmethod
    def load(cls, path: PathName, encoder: Choice | None = None) -> Self:
        """Open a model file. `encoder` is its function, or the new place of its encoder's files."""
        stored = store.read(Path(path))
        model = cls(encoder=encoder)
        model._state = State.unpack(stored, Path(path), encoder)
        model._origin = saving.Origin.of(Path(path), stored.checksum, model._state)
        if encoder is not None:
            check_unchanged(model._state, None, model._wishes, {})
        return model

    def save(self, path: PathName) -> None:
        """Write the model to one file, in a step that a kill cannot leave half done."""
        with self._writing:
            if self._journal is not None:
                raise MemheadError("Model.edit saves the model when its block ends. Do not save.")
            target = Path(path).resolve()
            is_copy = self._origin is not None and self._origin.path != target
            origin = self._copies.get(target) if is_copy else self._origin
            saved = saving.save(Path(path), self._ready(), origin, self._changes)
            if is_copy:  # The changes are still news to the model's own file.
                self._copies[target] = saved
            else:
                self._origin, self._changes = saved, Changes()

    @classmethod
    @contextlib.contextmanager
    def edit(
        cls,
        path: PathName,
        head: str | None = None,
        encoder: Choice | None = None,
        *,
        columns: Mapping[str, str] | None = None,
        **settings: Any,
    ) -> Iterator[Self]:
        """Load or make a model, and save it if the block changes it and does not raise.

        Other writers wait until the block ends. The change enters the history and can be undone,
        and files, ids and images that were learned before are skipped.
        """
        path = Path(path)
        store.stated_checksum(path)  # A file that is no model gets no lock file beside it.
        with store.lock(path):
            if path.exists():
                model = cls.load(path, encoder)
                options = new_head(head or model._state.head.name, settings)[1]
                model._wishes = Wishes(encoder, options, dict(columns or {}))
                check_unchanged(model._state, head, model._wishes, settings)
            else:
                model = cls(head or "growing", encoder, columns=columns, **settings)
            with open_journal(path, model._changes) as journal:
                model._journal = journal
                try:
                    yield model
                finally:
                    model._journal = None
                if model._changes.actions:
                    model._origin = saving.commit(path, model._ready(), model._origin, journal)
                    model._changes = Changes()

    @staticmethod
    def history(path: PathName) -> list[dict[str, Any]]:
        """List the changes in a model file's log, oldest first."""
        return read_history(Path(path))

    @staticmethod
    def undo(path: PathName) -> dict[str, Any]:
        """Take back the last change to a model file, and return its entry in the history."""
        read_history(Path(path))  # It refuses what is no model.
        with store.lock(Path(path)), open_journal(Path(path), Changes()) as journal:
            return journal.undo()

    @property
    def labels(self) -> list[str]:
        """The labels learned so far, sorted."""
        return self._state.head.labels

    def info(self) -> dict[str, Any]:
        """Describe the model in JSON values."""
        return self._ready().describe()

    def learn(
        self,
        data: Any,
        labels: Iterable[Any] | None = None,
        *,
        align: bool = True,
        skip_bad: bool = False,
        again: bool = False,
        check: Any = None,
        margin: float = 0.01,
        dry_run: bool = False,
        progress: Progress | None = None,
        **reading: Any,
    ) -> Lesson:
        """Learn rows in order, with `labels` or with the labels that `data` holds.

        With `align`, the model aligns before it next answers or is saved. `again` also learns
        rows that the log knows. The lesson is dropped if accuracy on the labelled data `check`
        falls by more than `margin`, or if this is a `dry_run`.
        """
        if not 0 <= margin <= 1:
            raise MemheadError(f"The margin is a share of rows, from 0 to 1, not {margin}.")
        read = Reading(**reading)
        with self._writing, self._opened(data, read) as sources, self._attempt() as drop:
            state = self._state.copy()
            labeller = _labeller(state, labels)
            if state.features is None:
                state.features = self._wishes.features_for(sources[0], read, labeller.given)
                _log.info("Reading %s.", state.features.describe())
            if read.id and state.features.layout.id is None:
                state.features = state.features.with_id(read.id)
            teacher = Teacher(
                state,
                state.features,
                labeller,
                read,
                self._journal,
                skip_bad,
                again,
                progress,
                self._workers,
            )
            lesson = teacher.teach(sources)
            state.alignment_due = align
            if check is not None and lesson.rows:
                on_check = dataclasses.replace(read, id=None)
                if self.labels:
                    lesson.before = self._evaluate(self._ready(), check, None, on_check, progress)
                state = state.aligned_if_due()
                lesson.after = self._evaluate(state, check, None, on_check, progress)
                lesson.judge(margin)
            if lesson.rows and lesson.passed and not dry_run:
                self._state = state
                self._changes.add("learn", *(source.name for source in sources))
            else:
                drop()
            return lesson

    def predict(self, data: Any, *, top: int = 1, **reading: Any) -> Predictions:
        """Answer for every row, in order. `top` counts the best guess and its runners-up."""
        return joined(self.predict_chunks(data, top=top, **reading))

    def predict_chunks(
        self, data: Any, *, top: int = 1, progress: Progress | None = None, **reading: Any
    ) -> Iterator[Predictions]:
        """Like `predict`, a chunk at a time, so that memory does not grow with the data."""
        if top < 1:
            raise MemheadError(f"top must be at least 1, not {top}.")
        state = self._ready()
        with self._pass(state, data, Reading(**reading), progress, keep_empty=True) as rows:
            yield from rows.predictions(state, top)

    def evaluate(
        self,
        data: Any,
        labels: Iterable[Any] | None = None,
        *,
        progress: Progress | None = None,
        **reading: Any,
    ) -> dict[str, Any]:
        """Score the model on labelled rows, in JSON values."""
        return self._evaluate(self._ready(), data, labels, Reading(**reading), progress)

    def embed(self, data: Any, **reading: Any) -> NDArray[Any]:
        """Return the vectors that the head is given for `data`. A missing number is NaN."""
        with self._embedding(data, Reading(**reading), None) as rows:
            parts = [vectors for vectors, _ in rows.embeddings()]
        return np.concatenate(parts) if parts else np.empty((0, self._state.head.n_features or 0))

    def embed_to(
        self, out: PathName, data: Any, *, progress: Progress | None = None, **reading: Any
    ) -> tuple[int, int]:
        """Write the vectors and any labels to an .npz file, and return the shape of its `X`."""
        with self._embedding(data, Reading(**reading), progress) as rows:
            _log.info("Reading %s.", rows.features.describe())
            with store.replacing(Path(out)) as file:
                return write_npz(file, rows.embeddings(), rows.features.fingerprint)

    def align(self) -> None:
        """Fit the read-out across classes now, from the units alone, whatever the model's size."""
        with self._changing("align", align=False) as state:
            state.learned_features()
            state.growing_head("be aligned").align()

    def calibrate(
        self,
        data: Any,
        labels: Iterable[Any] | None = None,
        *,
        keep: float = 0.95,
        progress: Progress | None = None,
        **reading: Any,
    ) -> None:
        """Fit confidence to held-out rows, and set unknown so that it keeps the share `keep`."""
        if not 0 < keep < 1:
            raise MemheadError(f"keep is a share between 0 and 1, such as 0.95, not {keep}.")
        with self._changing("calibrate", align=False, settled=True) as state:
            head = state.growing_head("be calibrated")
            with self._pass(state, data, Reading(**reading), progress) as rows:
                vectors, truths = rows.held_out(state, _labeller(state, labels))
            if len(truths) * (1 - keep) < 2:
                _log.warning("%d rows are too few to keep that share well. Give more.", len(truths))
            head.calibrate(vectors, truths, keep)
            self._changes.sources += [source.name for source in rows.sources]

    def forget(self, *labels: str, align: bool = True) -> None:
        """Become the model that never saw these labels."""
        with self._changing("forget", align=align) as state:
            names = label_changes.existing(state, labels)
            label_changes.forget(state, names)
            self._changes.relabel(names, None)

    def rename(self, old: str, new: str) -> None:
        """Rename a label. Later rows with the old name go to the new one."""
        with self._changing("rename", align=False, settled=True) as state:
            names, new = label_changes.existing(state, [old]), as_text(new)
            if new in state.head.labels:
                raise MemheadError(f"The model has {new!r} already. To make them one, use join.")
            label_changes.relabel(state, names, new)
            self._changes.relabel(names, new)

    def join(self, *labels: str, into: str, align: bool = True) -> None:
        """Make several labels one. If `into` is a label already, it is one of them."""
        with self._changing("join", align=align) as state:
            new = as_text(into)
            names = label_changes.existing(state, [*labels, *[new] * (new in state.head.labels)])
            if len(names) < 2:
                raise MemheadError("Joining takes two labels or more. To rename one, use rename.")
            label_changes.relabel(state, names, new)
            self._changes.relabel(names, new)

    def merge(self, *others: Model, align: bool = True) -> None:
        """Add what other models know. They must have the same encoder, columns and settings."""
        with self._changing("merge", align=align) as state:
            for other in others:
                label_changes.merge(state, other._state)
            self._changes.sources += [str(it._origin.path) for it in others if it._origin]

    def _load_encoders(self, previous: Model | None = None) -> None:
        """For a server: load the encoders now, or take them from the model's last version."""
        if self._state.features:
            self._state.features.load_encoders(previous._state.features if previous else None)

    def _save_aligned(self) -> None:
        """For a server: align a loaded model and save it, as the end of its last change."""
        assert self._origin is not None
        self._state.alignment_due = self._changes.completes_last = True
        if self._state.head is not self._ready().head:
            self.save(self._origin.path)

    def _ready(self) -> State:
        """The state to answer from. Aligning waits until now, so a run of lessons aligns once."""
        state = self._state
        if not state.alignment_due:
            return state
        with self._writing:
            self._state = self._state.aligned_if_due()
            return self._state

    @contextlib.contextmanager
    def _changing(self, action: str, *, align: bool, settled: bool = False) -> Iterator[State]:
        with self._writing:
            state = (self._ready() if settled else self._state).copy()
            yield state
            state.alignment_due = align
            self._state = state
            self._changes.add(action)

    def _attempt(self) -> contextlib.AbstractContextManager[Any]:
        return self._journal.attempt() if self._journal else contextlib.nullcontext(lambda: None)

    def _opened(
        self, data: Any, reading: Reading, state: State | None = None, **options: bool
    ) -> contextlib.AbstractContextManager[list[Source]]:
        features = (state or self._state).features
        expected = expected_names(
            features.layout if features else None, reading, self._wishes.columns
        )
        as_items = features.takes_items if features else callable(self._wishes.encoder)
        return open_sources(data, expected, as_items=as_items, **options)

    @contextlib.contextmanager
    def _pass(
        self, state: State, data: Any, reading: Reading, progress: Progress | None, **options: bool
    ) -> Iterator[Pass]:
        features = state.learned_features()
        with self._opened(data, reading, state, **options) as sources:
            yield Pass(features, sources, reading, progress, self._workers)

    @contextlib.contextmanager
    def _embedding(self, data: Any, reading: Reading, progress: Progress | None) -> Iterator[Pass]:
        with self._opened(data, reading) as sources:
            features = self._state.features or self._wishes.features_for(sources[0], reading)
            yield Pass(features, sources, reading, progress, self._workers)

    def _evaluate(
        self,
        state: State,
        data: Any,
        labels: Iterable[Any] | None,
        reading: Reading,
        progress: Progress | None,
    ) -> dict[str, Any]:
        with self._pass(state, data, reading, progress) as rows:
            return rows.evaluation(state, _labeller(state, labels))


def _labeller(state: State, labels: Iterable[Any] | None) -> Labeller:
    given = None if labels is None else list(map(as_label, as_list(labels, "the labels")))
    return Labeller(state, given)
