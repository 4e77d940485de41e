"""Running sources through a model that stays as it is: to predict, to evaluate and to embed."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.encoders.base import Encoded
from memhead.errors import MemheadError
from memhead.model.columns import Reading
from memhead.model.evaluation import Scoreboard
from memhead.model.features import Batch, Features
from memhead.model.lesson import Labeller, Progress, label_problems
from memhead.model.predictions import Predictions, from_answer
from memhead.model.state import State
from memhead.model.workers import Job, Workers
from memhead.readers.base import Source

_MOST_WARNINGS = 10
_MOST_PROBABILITIES = 1 << 23
_MOST_CALIBRATION_ROWS = 50_000
_log = logging.getLogger("memhead")


@dataclass(frozen=True)
class Pass:
    """One reading of some sources."""

    features: Features
    sources: Sequence[Source]
    reading: Reading
    progress: Progress | None
    workers: Workers

    def encoded(self, *, needs_labels: bool = False) -> Iterator[tuple[Batch, Encoded]]:
        """Encode every row, sound or not. Vectors come from programs, so a bad one is an error."""
        streams = [
            self.features.batches(source, self.reading, needs_labels=needs_labels)
            for source in self.sources
        ]
        jobs = (Job(batch, range(len(batch))) for stream in streams for batch in stream)
        for (batch, *_), encoded in self.workers.encode(self.features, jobs):
            encoded.problems |= batch.chunk.problems
            if batch.source.kind == "vectors":
                _refuse(batch, encoded.problems)
            yield batch, encoded
            if self.progress:
                self.progress(batch.source.name, len(batch), batch.chunk.done)

    def predictions(self, state: State, top: int) -> Iterator[Predictions]:
        n_rows, unread = 0, _Unread()
        for batch, encoded in self.encoded():
            unread.add(batch, encoded.problems)
            ids, images = self._ids_and_images(batch)
            ids = ids or [str(n_rows + row + 1) for row in range(len(batch))]
            n_rows += len(batch)
            for part, predictions in _answers(state, encoded, top):
                yield replace(predictions, ids=ids[part], _images=images[part])
        unread.finish()

    def evaluation(self, state: State, labeller: Labeller) -> dict[str, Any]:
        scores, unread = Scoreboard(), _Unread()
        for batch, encoded in self.encoded(needs_labels=labeller.needs_column):
            truths = labeller.labels(batch)
            _refuse(batch, label_problems(batch, truths))
            unread.add(batch, encoded.problems)
            for part, predictions in _answers(state, encoded, 1):
                scores.add(truths[part], predictions)
        labeller.finish()
        unread.finish()
        if not scores.n_rows:
            raise MemheadError("There are no rows to evaluate. Give one or more.")
        report = scores.report()
        if strangers := sorted(report["labels"].keys() - state.head.labels):
            _log.warning(
                "The model lacks %d of these labels, such as %r. Their rows count as wrong.",
                len(strangers),
                strangers[0],
            )
        return report

    def held_out(self, state: State, labeller: Labeller) -> tuple[NDArray[Any], list[str]]:
        """The whole rows with a label that the model has, thinned evenly if there are many."""
        known = state.head.label_rows
        kept: list[tuple[NDArray[Any], str]] = []
        n_usable, n_others, stride = 0, 0, 1
        for batch, encoded in self.encoded(needs_labels=labeller.needs_column):
            labels = labeller.labels(batch)
            _refuse(batch, encoded.problems | label_problems(batch, labels))
            for vector, label in zip(state.filled(encoded.vectors), labels, strict=True):
                n_others += label not in known
                if label in known:
                    if n_usable % stride == 0:
                        kept.append((vector.copy(), label))
                    n_usable += 1
            if len(kept) > _MOST_CALIBRATION_ROWS:
                kept, stride = kept[::2], 2 * stride
        labeller.finish()
        if not kept:
            raise MemheadError(
                "No row has a label that the model knows. Give held-out rows that do."
            )
        if n_others:
            _log.warning("Left out %d rows whose labels the model does not have.", n_others)
        return np.array([vector for vector, _ in kept]), [label for _, label in kept]

    def embeddings(self) -> Iterator[tuple[NDArray[Any], list[str] | None]]:
        for batch, encoded in self.encoded():
            _refuse(batch, encoded.problems)
            yield encoded.vectors, batch.texts(batch.binding.label)

    def _ids_and_images(self, batch: Batch) -> tuple[list[str] | None, list[Path | None]]:
        ids = batch.texts(batch.binding.id)
        names = self.features.layout.named("image")
        if not names or batch.source.kind == "vectors":
            return ids, [None] * len(batch)
        found = (batch.image(names[0], row) for row in range(len(batch)))
        images = [image if isinstance(image, Path) else None for image in found]
        if ids is None and any(images):
            ids = [str(cell or "") for cell in batch.cells(names[0])]
        return ids, images


def _answers(state: State, encoded: Encoded, top: int) -> Iterator[tuple[slice, Predictions]]:
    """Answer a few rows at a time, since each has a probability for every label."""
    names = state.head.labels
    size = max(1, _MOST_PROBABILITIES // len(names))
    for start in range(0, len(encoded.vectors), size):
        part = slice(start, start + size)
        unread = [row - start for row in encoded.problems if start <= row < start + size]
        answer = state.head.predict(state.filled(encoded.vectors[part]))
        yield part, from_answer(answer, names, top, unread)


def _refuse(batch: Batch, problems: dict[int, str]) -> None:
    if problems:
        row = min(problems)
        raise MemheadError(f"{batch.where(row)}: {problems[row]}. Mend it, or take it out.")


class _Unread:
    """Tells of the first rows that could not be read, and counts the rest."""

    def __init__(self) -> None:
        self._count = 0

    def add(self, batch: Batch, problems: dict[int, str]) -> None:
        for row in sorted(problems)[: max(0, _MOST_WARNINGS - self._count)]:
            _log.warning("%s: %s. It is answered as unknown.", batch.where(row), problems[row])
        self._count += len(problems)

    def finish(self) -> None:
        if self._count > _MOST_WARNINGS:
            _log.warning("In all, %d rows could not be read, and are unknown.", self._count)
