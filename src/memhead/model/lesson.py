"""Teaching a head from sources: which rows are bad, which are known, and what was learned."""

from __future__ import annotations

import hashlib
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError
from memhead.model.columns import Reading
from memhead.model.features import Batch, Features
from memhead.model.gaps import fill_lesson, warn_of_empty_columns
from memhead.model.journal import Journal
from memhead.model.labels import warn_of_lookalikes
from memhead.model.state import State
from memhead.model.workers import Job, Part, Workers
from memhead.readers.base import Source

Progress: TypeAlias = Callable[[str, int, float | None], None]
"""Takes a source's name, the rows just done, and the share of the source done, if known."""

_MOST_BAD_ROWS_LISTED = 1000
_WHOLE_FILE = ""
_log = logging.getLogger("memhead")


@dataclass
class Lesson:
    """What one call of `Model.learn` did."""

    labels: dict[str, int] = field(default_factory=dict)
    """The rows learned for each label."""
    new_labels: list[str] = field(default_factory=list)
    n_known: int = 0
    """Rows skipped because they had been learned before."""
    n_bad: int = 0
    bad_rows: list[str] = field(default_factory=list)
    """The place and the fault of the first 1,000 rows that `skip_bad` skipped."""
    n_cut: int = 0
    """Texts that were cut to the encoder's length."""
    before: dict[str, Any] | None = None
    """The evaluation on the `check` rows before the lesson, if the model had any labels."""
    after: dict[str, Any] | None = None
    worse: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The recall before and after, of each label whose recall on the `check` rows fell."""
    passed: bool = True
    """False if the check failed. The model is then as it was."""

    @property
    def rows(self) -> int:
        return sum(self.labels.values())

    def judge(self, margin: float) -> None:
        """Compare the two evaluations."""
        if self.before and self.after:
            for label, scores in self.before["labels"].items():
                recall = self.after["labels"].get(label, scores)["recall"]
                if recall < scores["recall"]:
                    self.worse[label] = (scores["recall"], recall)
            self.passed = self.before["accuracy"] - self.after["accuracy"] <= margin + 1e-12


class Labeller:
    """Gives each row today's name of its label, from the source or from the caller's list."""

    def __init__(self, state: State, given: list[str] | None) -> None:
        self.needs_column, self.given = given is None, given
        self._old_names, self._used = state.old_names, 0
        self._redirected: set[str] = set()

    def labels(self, batch: Batch) -> list[str]:
        labels = batch.texts(batch.binding.label) if self.given is None else None
        if labels is None:
            assert self.given is not None
            labels = self.given[self._used : self._used + len(batch)]
            self._used += len(batch)
            if len(labels) < len(batch):
                raise MemheadError(
                    f"There are more rows than the {len(self.given)} labels. Give one for each."
                )
        for old in sorted(self._old_names.keys() & set(labels) - self._redirected):
            self._redirected.add(old)
            _log.warning("Rows labelled %r go to its new name, %r.", old, self._old_names[old])
        return (
            [self._old_names.get(label, label) for label in labels] if self._old_names else labels
        )

    def finish(self) -> None:
        if self.given is not None and self._used != len(self.given):
            raise MemheadError(
                f"There are {self._used} rows but {len(self.given)} labels. Give one for each row."
            )


def label_problems(batch: Batch, labels: list[str]) -> dict[int, str]:
    """The rows that could not be parsed or have no label."""
    why = (
        "it is in no label's subfolder"
        if batch.source.kind == "images"
        else "its label is blank, or is a list"
    )
    return {row: why for row, label in enumerate(labels) if not label} | batch.chunk.problems


@dataclass
class Teacher:
    """Runs one lesson on `state`, which must be a copy, since a bad row ends it midway."""

    state: State
    features: Features
    labeller: Labeller
    reading: Reading
    journal: Journal | None
    skip_bad: bool
    again: bool
    progress: Progress | None
    workers: Workers
    lesson: Lesson = field(default_factory=Lesson)
    _n_relabelled: int = 0

    def teach(self, sources: Sequence[Source]) -> Lesson:
        head, counts = self.state.head, Counter[str]()
        known = set(head.labels)
        # All sources are checked first, so that a missing column does not wait for a long file.
        streams = [self._batches(source) for source in sources]
        jobs = (job for pair in zip(sources, streams, strict=True) for job in self._jobs(*pair))
        self.workers.teach(head, self._parts(jobs, counts))
        self.labeller.finish()
        if self.lesson.n_bad and not counts and not self.lesson.n_known:
            raise MemheadError(f"Every row is bad. The first is {self.lesson.bad_rows[0]}.")
        self.lesson.labels = dict(sorted(counts.items()))
        self.lesson.new_labels = sorted(counts.keys() - known)
        if self.lesson.new_labels:
            warn_of_lookalikes(head.labels, counts.keys() - known)
        warn_of_empty_columns(self.state.totals, counts, self.features.layout.named("number"))
        if self._n_relabelled > 1:
            _log.warning("In all, %d known rows came with a new label.", self._n_relabelled)
        return self.lesson

    def _batches(self, source: Source) -> Iterator[Batch]:
        is_unmarked = source.kind == "vectors" and source.file and source.encoder is None
        if is_unmarked and self.features.encoders:
            raise MemheadError(
                f"The model has an encoder, and nothing shows that the vectors of "
                f"{source.name} came from it. Give the texts or images, or use memhead embed."
            )
        return self.features.batches(source, self.reading, needs_labels=self.labeller.needs_column)

    def _jobs(self, source: Source, batches: Iterator[Batch]) -> Iterator[Job]:
        """Give the rows that are new and seem sound, and record them in the log."""
        file_key = self._file_key(source)
        had = set(self.journal.labels_of(file_key) if self.journal and file_key else ())
        if not self.again and _WHOLE_FILE in had and None not in had:
            _log.warning("%s was learned before, so it is skipped. --again forces it.", source.name)
            return
        seen = {_WHOLE_FILE}
        for batch in batches:
            labels = self.labeller.labels(batch)
            seen.update(labels)
            rows = self._sound(batch, range(len(batch)), label_problems(batch, labels))
            keys = self._row_keys(batch)
            if not self.again and (had or keys):
                n_sound = len(rows)
                rows = [row for row in rows if labels[row] not in had]
                rows = self._unlearned(batch, rows, keys, labels) if keys else rows
                self.lesson.n_known += n_sound - len(rows)
            if self.journal and keys:
                self.journal.record((keys[row], labels[row]) for row in rows if keys[row])
            if rows:
                yield Job(batch, rows, labels, keys)
            elif self.progress:
                self.progress(source.name, len(batch), batch.chunk.done)
        if self.journal and file_key:
            self.journal.record((file_key, label) for label in sorted(seen))

    def _encoded(self, jobs: Iterator[Job]) -> Iterator[tuple[NDArray[Any], list[str]]]:
        """Give the vectors and labels of the rows that prove sound."""
        for (batch, rows, labels, keys), encoded in self.workers.encode(self.features, jobs):
            self.lesson.n_cut += encoded.n_cut
            problems = {rows[i]: why for i, why in encoded.problems.items()}
            sound = self._sound(batch, rows, problems)
            if self.journal and keys:
                self.journal.retract((keys[row], labels[row]) for row in problems)
            bad = list(encoded.problems)
            vectors = np.delete(encoded.vectors, bad, axis=0) if bad else encoded.vectors
            yield vectors, [labels[row] for row in sound]
            if self.progress:
                self.progress(batch.source.name, len(batch), batch.chunk.done)

    def _parts(self, jobs: Iterator[Job], counts: Counter[str]) -> Iterator[Part]:
        batch_size = getattr(self.state.head.settings, "batch_size", 1)
        for vectors, labels in _whole_batches(self._encoded(jobs), batch_size):
            counts.update(labels)
            numbers = self.features.number_features(vectors.shape[1])
            yield Part(vectors, labels, fill_lesson(self.state.totals, vectors, labels, numbers))

    def _sound(self, batch: Batch, rows: Sequence[int], problems: dict[int, str]) -> Sequence[int]:
        for row in sorted(problems):
            fault = f"{batch.where(row)}: {problems[row]}"
            if not self.skip_bad:
                raise MemheadError(f"{fault}. Mend it, or use --skip-bad. Nothing was learned.")
            self.lesson.n_bad += 1
            if len(self.lesson.bad_rows) < _MOST_BAD_ROWS_LISTED:
                self.lesson.bad_rows.append(fault)
        return [row for row in rows if row not in problems] if problems else rows

    def _unlearned(
        self, batch: Batch, rows: Sequence[int], keys: list[str], labels: list[str]
    ) -> list[int]:
        assert self.journal is not None
        fresh, learned = [], {}
        for row in rows:
            if key := keys[row]:
                if key not in learned:
                    learned[key] = [label for label in self.journal.labels_of(key) if label]
                # A ticket's label may change back. A photo may lie in two folders for good.
                if labels[row] in (learned[key][-1:] if key.startswith("id:") else learned[key]):
                    continue
                if learned[key]:
                    self._n_relabelled += 1
                    if self._n_relabelled <= 5:
                        _log.warning(
                            "%s was learned as %r, and is now learned as %r too. The old label "
                            "keeps its trace of it.",
                            batch.where(row),
                            learned[key][-1],
                            labels[row],
                        )
                learned[key].append(labels[row])
            fresh.append(row)
        return fresh

    def _row_keys(self, batch: Batch) -> list[str] | None:
        """What tells each row from all others, or "" where nothing does."""
        if self.journal is None:
            return None
        layout = self.features.layout
        if batch.binding.id and (self.reading.id or layout.id):
            # pandas writes 7.0 for 7 once a column has a gap.
            ids = (re.sub(r"^(\d+)\.0$", r"\1", it) for it in batch.texts(batch.binding.id) or ())
            return [row_id and f"id:{row_id}" for row_id in ids]
        if len(layout.columns) == 1 and layout.named("image") and batch.source.kind != "vectors":
            return [_image_key(batch.image(layout.columns[0][0], r)) for r in range(len(batch))]
        return None

    def _file_key(self, source: Source) -> str | None:
        # A table of image paths may stay the same while its images come and go.
        has_images = source.kind == "table" and self.features.layout.named("image")
        if not (self.journal and source.file and self.labeller.needs_column) or has_images:
            return None
        other_label = self.reading.label not in (None, self.features.layout.label)
        return f"file:{_digest(source.file)}" + f":{self.reading.label}" * other_label


def _image_key(image: Any) -> str:
    """An image is known by its name and content, so it may move to another folder."""
    if isinstance(image, Path) and image.is_file():
        return f"image:{_digest(image, image.name.encode(errors='replace'))}"
    return ""


def _digest(path: Path, start: bytes = b"") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(start)).hexdigest()[:32]


def _whole_batches(
    parts: Iterator[tuple[NDArray[Any], list[str]]], size: int
) -> Iterator[tuple[NDArray[Any], list[str]]]:
    """Recut parts to multiples of `size`, so that only the lesson's last batch is short."""
    spare_vectors, spare_labels = np.empty((0, 0)), list[str]()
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
