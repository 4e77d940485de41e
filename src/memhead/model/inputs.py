"""The first part of every verb that takes data: from the caller's rows to encoded batches."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np

from memhead.data.batches import Batch, BatchReader
from memhead.data.detection import TEXT_NAMES
from memhead.data.labels import Labels, given_labels
from memhead.data.readers import open_sources
from memhead.data.readers.base import Hints, Source
from memhead.data.schema import Reading
from memhead.data.settling import settle
from memhead.encoders.base import Encoded
from memhead.errors import MemheadError
from memhead.model.state import State
from memhead.model.vectorizer import Vectorizer
from memhead.model.workers import WORKERS

Progress: TypeAlias = Callable[[str, int, float | None], None]
"""Takes a source's name, the rows just done, and the share of the source done, if known."""

MOST_BAD_ROWS_LISTED = 1000

_log = logging.getLogger("memhead")


@dataclass(frozen=True)
class Data:
    """What a caller hands to a verb."""

    rows: Any
    labels: list[Labels] | None
    reading: Reading
    progress: Progress | None
    echo: bool = False
    skip_bad: bool = False

    @classmethod
    def of(
        cls,
        rows: Any,
        labels: Any,
        reading: Mapping[str, Any],
        progress: Progress | None = None,
        **options: bool,
    ) -> Self:
        given = None if labels is None else given_labels(labels)
        return cls(rows, given, Reading(**reading), progress, **options)


class Inputs:
    """Data that is open for one reading by one model. A new model's schema is settled here."""

    def __init__(self, state: State, data: Data, sources: list[Source]) -> None:
        self.data, self.sources, options = data, sources, state.options
        self.vectorizer = state.vectorizer or Vectorizer.create(
            settle(sources[0], data.reading, data.labels),
            options.encoder,
            options.encoder_settings,
            sources[0].encoder,
        )
        self.labelling, schema = state.labelling, self.vectorizer.schema
        separator = self.labelling.separator
        self.reader = BatchReader(schema, data.reading, data.labels, data.echo, separator)
        self._n_skipped = 0
        self._old_names, self._redirected = state.old_names, set[str]()

    def batches(self, source: Source, *, labelled: bool) -> Iterator[Batch]:
        """Check at once that a source fits. Labels that are needed get today's names."""
        size = self.vectorizer.batch_rows(source)
        batches = self.reader.open(source, size, needs_labels=labelled)
        renames = self._old_names or (self.labelling.separator and self.labelling.none_label)
        return map(self._renamed, batches) if labelled and renames else batches

    def unlabelled(self, batch: Batch) -> dict[int, str]:
        return batch.unlabelled(takes_several=bool(self.labelling.separator))

    def encode(self, batches: Iterable[Batch]) -> Iterator[tuple[Batch, Encoded]]:
        for batch, encoded in WORKERS.get().encode(self.vectorizer, batches):
            yield batch, encoded
            self.report(batch, len(batch))

    def every_row(self, *, labelled: bool = False) -> Iterator[tuple[Batch, Encoded]]:
        """Encode all rows, sound or not. Vectors come from programs, so a bad one is an error."""
        streams = [self.batches(source, labelled=labelled) for source in self.sources]
        for batch, encoded in self.encode(batch for stream in streams for batch in stream):
            bad = self.unlabelled(batch) if labelled else {}
            if self.data.skip_bad:
                yield self._without(batch, encoded, encoded.problems | bad)
            else:
                refuse(batch, (encoded.problems if batch.vectors is not None else {}) | bad)
                yield batch, encoded
        self.reader.finish()
        if self._n_skipped:
            _log.warning("Bad rows skipped: %d.", self._n_skipped)

    def _without(
        self, batch: Batch, encoded: Encoded, bad: dict[int, str]
    ) -> tuple[Batch, Encoded]:
        for row in sorted(bad)[: max(0, MOST_BAD_ROWS_LISTED - self._n_skipped)]:
            _log.info("Skipped %s: %s.", batch.where(row), bad[row])
        self._n_skipped += len(bad)
        kept = np.delete(np.arange(len(batch)), list(bad))
        unreadable = np.flatnonzero(np.isin(kept, list(encoded.unreadable))).tolist()
        return batch.without(bad), replace(encoded.without(bad), unreadable=unreadable)

    def report(self, batch: Batch, n_rows: int) -> None:
        if self.data.progress and n_rows:
            self.data.progress(batch.source, n_rows, batch.done)

    def _renamed(self, batch: Batch) -> Batch:
        names, labels = self._old_names, batch.labels or ()
        for old in sorted({it for own in labels for it in own if it in names} - self._redirected):
            self._redirected.add(old)
            _log.warning("Rows labelled %r go to its new name, %r.", old, names[old])
        return replace(batch, labels=[self.labelling.today(own, names) for own in labels])


@contextlib.contextmanager
def opened(state: State, data: Data, *, keep_empty: bool = False) -> Iterator[Inputs]:
    vectorizer, columns = state.vectorizer, {**state.options.columns, **data.reading.columns}
    data = replace(data, reading=replace(data.reading, columns=columns))
    schema = vectorizer.schema if vectorizer else None
    is_text = schema is not None and set(schema.kinds.values()) == {"text"}
    takes_lines = is_text and not (data.reading.text or data.reading.id)
    hints = Hints(
        names=data.reading.expected_names(schema),
        encoding=data.reading.encoding,
        keep_empty=keep_empty,
        text_names=(*TEXT_NAMES, "id") if takes_lines else (),
        takes_items="any" in vectorizer.encoders if vectorizer else callable(state.options.encoder),
    )
    with open_sources(data.rows, hints) as sources:
        yield Inputs(state, data, sources)


def refuse(batch: Batch, problems: Mapping[int, str]) -> None:
    if problems:
        row = min(problems)
        raise MemheadError(f"{batch.where(row)}: {problems[row]}. Mend it, or take it out.")
