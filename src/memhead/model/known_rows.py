"""Which of a lesson's files, ids and images the log has already, and noting the others there."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memhead.data.batches import Batch
from memhead.data.readers.base import Source
from memhead.data.schema import Schema
from memhead.model.inputs import Data
from memhead.model.labelling import ALL_ROWS, Labelling
from memhead.model.record.rows import plain_id
from memhead.storage.log import Log

MOVED_FROM = "was:"
"""Before a key, it marks the labels that `relabel` has taken that row from."""
_WHOLE_FILE = ""
_MOST_WARNINGS = 5
_log = logging.getLogger("memhead")


class KnownRows:
    """With `again`, rows are noted but none counts as known."""

    def __init__(
        self, log: Log, schema: Schema, data: Data, again: bool, labelling: Labelling
    ) -> None:
        self._log, self._schema, self._data, self._again = log, schema, data, again
        self._labels_of_file: set[str | None] = set()
        self._n_relabelled, self._takes_several = 0, bool(labelling.separator)

    def of_new_file(self, source: Source, batches: Iterator[Batch]) -> Iterator[Batch]:
        """Give a source's batches, unless it is a file that was learned whole."""
        key = self._file_key(source)
        had = self._labels_of_file = set(
            self._log.labels_of(key) if key and not self._again else ()
        )
        if _WHOLE_FILE in had and None not in had:
            note = "%s was learned before, so it is skipped. `again=True` forces it."
            _log.warning(note, source.name)
            return
        seen = {_WHOLE_FILE}
        for batch in batches:
            seen.update(*set(batch.labels or ()))
            yield batch
        self._log.record((key, label) for label in sorted(seen) if key)

    def record_new(self, batch: Batch) -> Batch:
        """Return the rows that are new. They are noted at once, so that a repeat is known."""
        # With several labels a row, one that was forgotten also needs the rows that lack it.
        if (had := self._labels_of_file) and not self._takes_several:
            rows = enumerate(batch.labels or ())
            batch = batch.without({row for row, own in rows if had.issuperset(own)})
        pairs, known = [], set()
        learned: dict[str, list[str]] = {}
        for row, key, labels in self._keyed(batch):
            if not self._again:
                if key not in learned:
                    learned[key] = [label for label in self._log.labels_of(key) if label]
                # A ticket's label may change back. A photo may lie in two folders for good.
                is_last = key.startswith("id:") and not self._takes_several
                earlier = learned[key][-len(labels) :] if is_last else learned[key]
                if set(labels) <= set(earlier) or (earlier and self._were_mended(key, labels)):
                    known.add(row)
                    continue
                if earlier and not self._takes_several:
                    self._warn_of_new_label(batch.where(row), earlier[-1], labels[0])
                learned[key] += labels
            pairs += [(key, label) for label in labels]
        self._log.record(pairs)
        return batch.without(known)

    def retract(self, bad: Batch) -> None:
        self._log.retract([(key, it) for _, key, labels in self._keyed(bad) for it in labels])

    def finish(self) -> None:
        if self._n_relabelled > 1:
            _log.warning("In all, %d known rows came with a new label.", self._n_relabelled)

    def _were_mended(self, key: str, labels: tuple[str, ...]) -> bool:
        return set(labels) <= set(self._log.labels_of(MOVED_FROM + key))

    def _warn_of_new_label(self, place: str, old: str, new: str) -> None:
        self._n_relabelled += 1
        if self._n_relabelled <= _MOST_WARNINGS:
            note = "%s was learned as %r, and is now learned as %r too."
            _log.warning(
                f"{note} The old label keeps its trace of it, unless `correct=True`.",
                place,
                old,
                new,
            )

    def _keyed(self, batch: Batch) -> list[tuple[int, str, tuple[str, ...]]]:
        """The rows that something tells from all others: each one's index, key and labels."""
        if batch.has_id_column and self._schema.id:
            keys = [it and f"id:{plain_id(it)}" for it in batch.ids]
        elif list(self._schema.kinds.values()) == ["image"] and batch.vectors is None:
            keys = list(map(image_key, batch.columns[self._schema.columns[0].name]))
        else:
            return []
        rows, mark = enumerate(batch.labels or ()), (ALL_ROWS,) * self._takes_several
        return [(row, keys[row], mark + own) for row, own in rows if keys[row]]

    def _file_key(self, source: Source) -> str:
        # A table of image paths may stay the same while its images come and go.
        has_images = source.kind == "table" and self._schema.of("image")
        if not source.file or self._data.labels is not None or has_images:
            return ""
        label = self._data.reading.label
        return f"file:{_digest(source.file)}" + f":{label}" * (
            label not in (None, self._schema.label)
        )


def image_key(image: Any) -> str:
    """An image is known by its name and content, so it may move to another folder."""
    if isinstance(image, Path) and image.is_file():
        return f"image:{_digest(image, image.name.encode(errors='replace'))}"
    return ""


def _digest(path: Path, start: bytes = b"") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(start)).hexdigest()[:32]
