"""Which of a lesson's files, ids and images the log has already, and noting the others there."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from memhead.data.batches import Batch, Stream
from memhead.data.readers.base import Source
from memhead.data.schema import Schema
from memhead.model.feed.inputs import Data
from memhead.model.feed.screening import unlabelled
from memhead.model.feed.workers import WORKERS
from memhead.model.parts.labelling import Labelling
from memhead.record.catalog import Catalog, Places
from memhead.record.digests import digests_of
from memhead.record.erased import Erased
from memhead.record.keys import MOVED_FROM, ROW, id_key, row_keys
from memhead.record.manifest import ALL_ROWS
from memhead.record.record import Record
from memhead.record.rows import Hashes, combined, tags_of
from memhead.storage.learned import Learned

_WHOLE_FILE = ""
_MOST_WARNINGS = 5
_log = logging.getLogger("memhead")


class Keys(NamedTuple):
    """All that the log needs of a batch."""

    labels: set[str]
    rows: Sequence[tuple[int, str, tuple[str, ...]]] = ()
    """The rows that something tells from all others: each one's index, key and labels."""
    place_prefix: str = ""
    places: Sequence[Any] = ()
    ids: Sequence[str] = ()
    """From the id column, if there is one."""


def keys_of(schema: Schema, labelling: Labelling, batch: Batch) -> Keys:
    """A row is known by its id. If the user has not named that column, its input must match too."""
    seen = {label for own in set(batch.labels or ()) for label in own}
    ids = batch.ids if batch.has_id_column else ()
    if files := file_keys(batch, schema):
        keys = files
    elif ids and schema.id:
        keys = [it and id_key(it) for it in ids]
    elif ids and not schema.of("item"):
        pairs = zip(ids, row_keys(tags_of(ids), digests_of(batch, schema)), strict=True)
        keys = [row_id and key for row_id, key in pairs]
    else:
        return Keys(seen)
    bad, mark = unlabelled(batch, labelling), (ALL_ROWS,) * bool(labelling.separator)
    rows = enumerate(batch.labels or ())
    keyed = [(row, keys[row], mark + own) for row, own in rows if keys[row] and row not in bad]
    return Keys(seen, keyed, batch.place_prefix, batch.places, ids)


class ErasedRows:
    """Finds the rows that were erased, unless they have been learned again since."""

    def __init__(self, record: Record) -> None:
        self._record, self._marks, self.count = record, Erased(record), 0

    def __bool__(self) -> bool:
        return bool(self._marks)

    def among(self, batch: Keys) -> set[int]:
        marks, ids = self._marks, batch.ids
        keyed = batch.rows if marks and ids else ()
        rows = [row for row, key, _ in keyed if key in marks or id_key(ids[row]) in marks]
        tags = tags_of(ids[row] for row in rows).tolist()
        erased = {row for row, tag in zip(rows, tags, strict=True) if not self._has(tag)}
        self.count += len(erased)
        return erased

    def _has(self, tag: int) -> bool:
        at = self._tags.searchsorted(np.uint64(tag))
        return bool(at < len(self._tags) and self._tags[at] == tag)

    @cached_property
    def _tags(self) -> Hashes:
        return np.sort(Catalog(self._record).tags)


class KnownRows:
    """With `again`, rows are noted but none counts as known."""

    def __init__(
        self,
        log: Learned,
        record: Record,
        schema: Schema,
        data: Data,
        again: bool,
        labelling: Labelling,
    ) -> None:
        self._log, self.schema, self._data, self._again = log, schema, data, again
        self._record, self._file_keys = record, dict[Path | None, str]()
        self._files_with_ids = set[str]()
        self._n_relabelled, self._takes_several = 0, bool(labelling.separator)

    def new_files(self, streams: Sequence[Stream]) -> Iterator[Stream]:
        """Leave out each file that was learned whole, or that comes twice."""
        files = [it.source.file if self._is_known_whole(it.source) else None for it in streams]
        digests = WORKERS.get().at_files([(it, partial(_digest, it)) for it in files if it])
        label, taken = self._data.reading.label, set[str]()
        suffix = f":{label}" * (label not in (None, self.schema.label))
        for stream, file in zip(streams, files, strict=True):
            key = self._file_keys[stream.source.file] = (
                f"file:{next(digests)}{suffix}{self._partition(stream)}" if file else ""
            )
            if stream.binding.id and not self.schema.of("item"):
                self._files_with_ids.add(key)
            had = self._labels_of_file(key)
            if (_WHOLE_FILE in had or key in taken) and None not in had:
                note = (
                    "%s was learned before, so it is skipped. To learn it anyway, use `again=True`."
                )
                _log.warning(note, stream.source.name)
                continue
            if key and not self._again:
                taken.add(key)
            yield stream

    def known_labels(self, source: Source) -> set[str | None]:
        """The labels whose rows in this file have been learned."""
        # With several labels a row, one that was forgotten also needs the rows that lack it.
        return set() if self._takes_several else self._labels_of_file(self._file_keys[source.file])

    def record_file(self, source: Source, labels: Iterable[str]) -> None:
        if key := self._file_keys[source.file]:
            self._log.record((key, label) for label in sorted({_WHOLE_FILE, *labels}))

    def record_new(self, batch: Keys, known_labels: set[str | None], erased: set[int]) -> set[int]:
        """Return the rows that are known. The others are noted at once, so that a repeat is too."""
        pairs, known = [], set()
        learned: dict[str, list[str]] = {}
        for row, key, labels in batch.rows:
            if row in erased or known_labels.issuperset(labels):
                continue
            if not self._again:
                if key not in learned:
                    learned[key] = [*filter(None, self._log.labels_of(key)), *self._recorded(key)]
                # A ticket's label may change back. A photo may lie in two folders for good.
                is_last = key.startswith("id:") and not self._takes_several
                earlier = learned[key][-len(labels) :] if is_last else learned[key]
                if set(labels) <= set(earlier) or (earlier and self._were_mended(key, labels)):
                    known.add(row)
                    continue
                if earlier and not self._takes_several:
                    place = f"{batch.place_prefix}{batch.places[row]}"
                    self._warn_of_new_label(place, earlier[-1], labels[0])
                learned[key] += labels
            pairs += [(key, label) for label in labels]
        self._log.record(pairs)
        return known

    def retract(self, batch: Keys, bad: Collection[int]) -> None:
        self._log.retract([(key, it) for row, key, own in batch.rows if row in bad for it in own])

    def finish(self) -> None:
        if self._n_relabelled > 1:
            _log.warning("In all, %d known rows came with a new label.", self._n_relabelled)

    def _recorded(self, key: str) -> list[str]:
        """The labels of such rows in the record, which follows a relabel, a merge and a rebuild."""
        if self._takes_several or not key.startswith(ROW):
            return []
        (catalog, keys, order), own = self._index, np.uint64(int(key.removeprefix(ROW), 16))
        return catalog.label_list(order[keys.searchsorted(own) : keys.searchsorted(own, "right")])

    @cached_property
    def _index(self) -> tuple[Catalog, Hashes, Places]:
        catalog = Catalog(self._record)
        keys = combined(np.column_stack([catalog.tags, catalog.digests]))
        return catalog, np.sort(keys), np.argsort(keys)

    def _were_mended(self, key: str, labels: tuple[str, ...]) -> bool:
        return set(labels) <= set(self._log.labels_of(MOVED_FROM + key))

    def _warn_of_new_label(self, place: str, old: str, new: str) -> None:
        self._n_relabelled += 1
        if self._n_relabelled <= _MOST_WARNINGS:
            note = "%s was learned as %r, and is now learned as %r too."
            _log.warning(
                f"{note} To replace the old label, learn the row with `correct=True`.",
                place,
                old,
                new,
            )

    def _labels_of_file(self, key: str) -> set[str | None]:
        if not key or self._again:
            return set()
        return set(self._log.labels_of(key, may_overlap=key in self._files_with_ids))

    def _partition(self, stream: Stream) -> str:
        """Equal files hold other rows if their folders give other inputs or labels."""
        binding, values = stream.binding, stream.source.partition or {}
        used = {binding.label, binding.id, *(it for own in binding.inputs.values() for it in own)}
        return "".join(f"/{name}={values[name]}" for name in sorted(values) if name in used)

    def _is_known_whole(self, source: Source) -> bool:
        # A table of image paths may stay the same while its images come and go.
        has_images = source.kind == "table" and self.schema.of("image")
        return self._data.labels is None and not has_images


def file_keys(batch: Batch, schema: Schema) -> list[str]:
    """For rows that are images with no ids of their own, or texts that are whole files."""
    if list(schema.kinds.values()) == ["image"] and batch.vectors is None:
        images = batch.columns[schema.columns[0].name]
        return [] if batch.has_id_column and schema.id else list(map(image_key, images))
    is_file = len(batch) and isinstance(batch.places[0], Path)
    return list(map(image_key, batch.places)) if is_file else []


def image_key(image: Any) -> str:
    """An image is known by its name and content, so it may move to another folder."""
    if isinstance(image, Path) and image.is_file():
        return f"image:{_digest(image, image.name.encode(errors='replace'))}"
    return ""


def _digest(path: Path, start: bytes = b"") -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hashlib.sha256(start)).hexdigest()[:32]
