"""Adding a lesson's rows to the record, as they are learned."""

from __future__ import annotations

import logging
import math
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.data.batches import Batch
from memhead.data.dates import as_written_date
from memhead.data.readers.base import column_key
from memhead.data.schema import Schema
from memhead.errors import MemheadError, choices_hint, counted
from memhead.heads.vectors import Vectors
from memhead.model.feed.workers import WORKERS
from memhead.model.history.bases import base_of, without_labels
from memhead.model.history.far_numbers import far_numbers_of
from memhead.model.history.recorded import record_of
from memhead.model.state import State
from memhead.model.teach.known_rows import file_keys
from memhead.record import rows as codec
from memhead.record.catalog import packed, split_by
from memhead.record.digests import digests_of, picture_file
from memhead.record.manifest import MODES
from memhead.record.record import Record
from memhead.record.rows import Rows
from memhead.storage.blocks import UNSAVED, Block

_PICTURES_A_BATCH = 8
_KEPT = {
    "vectors": "each row's id, label and vector. It keeps no text or photo as such, but a "
    "table's cells can be read from the vector",
    "inputs": "each row's id, label and vector, and its text, its photo or all its cells",
}
_log = logging.getLogger("memhead")


class Recorder:
    """For one lesson. The mode that is `asked` holds for later lessons too."""

    def __init__(self, state: State, asked: str | None, corrects: bool, *, is_logged: bool) -> None:
        if asked not in (None, *MODES):
            raise MemheadError(f"`record` cannot be {asked!r}. {choices_hint(str(asked), MODES)}")
        if corrects or asked not in (None, "none"):
            state.mendable_copy("keep a record of its rows")
        found, self._state, self.corrects = record_of(state), state, corrects
        self._has_place = bool(found or is_logged) and bool(state.growing)
        self._record = self.before = found or Record()
        self._lasting = asked or self._record.manifest.mode
        usual = self._has_place and not WORKERS.get().are_remote
        self.mode = asked or ((self._lasting or "vectors") if usual else "none")
        if self.mode != "none":
            self._record, self._lasting = self._record.with_layer(), self.mode
        elif corrects:
            raise MemheadError(
                "A correction replaces rows in the record, and this lesson keeps none. "
                "Add `record='vectors'`."
            )
        self.time = datetime.now(UTC).isoformat(timespec="microseconds")
        self._old_rows = state.classes

    @property
    def next_order(self) -> int:
        """That of the next row, or 0 if rows are not recorded."""
        return 0 if self.mode == "none" else self._record.manifest.next_order

    def add(
        self,
        batch: Batch,
        vectors: Vectors,
        own: NDArray[Any],
        schema: Schema,
        more: dict[str, list[Any]],
    ) -> None:
        """`vectors` are what the head learns, and `own` are those without an inner layer.

        `more` has further columns, with None where a row has no value.
        """
        if self.mode == "none" or not len(batch):
            return
        labelling, before = self._state.labelling, self._record.manifest
        labels = labelling.classes(batch.labels or ())
        manifest = before.with_labels(*dict.fromkeys(labels))
        for label in (set(labels) - before.owners.keys()) & self._old_rows.keys():
            self._record.put([base_of(self._state, label, manifest.owners[label])])
        orders = manifest.next_order + np.arange(len(batch), dtype=np.uint64)
        columns = _names(batch, schema) | derived_columns(batch, schema)
        columns |= {name: cells for name, cells in more.items() if any(cells)}
        if labelling.separator:
            columns[codec.LABELS] = list(batch.labels or ())
        if self.mode == "inputs" and batch.vectors is None:
            columns |= cells_of(batch, schema)
        digests = digests_of(batch, schema, own)
        tags = codec.combined(np.column_stack([orders, digests]))
        if ids := columns.get(codec.ID):
            tags = np.where([bool(it) for it in ids], codec.tags_of(ids), tags)
        rows = Rows(np.column_stack([orders, tags, digests]), vectors, columns)
        owners = np.array([manifest.owners[label] for label in labels])
        pictures = schema.of("image") if self.mode == "inputs" and batch.vectors is None else []
        step = _PICTURES_A_BATCH if pictures else len(batch)
        by_id = np.array([bool(self.corrects and batch.has_id_column and it) for it in batch.ids])
        kinds = np.where(by_id, "replacements", "corrections" if self.corrects else "rows")
        for first in range(0, len(batch), step):
            like = Block(0, "", 0, int(orders[first]), UNSAVED, self.time, batch.source, b"")
            for places in (
                it + first for it in split_by((2 * owners + by_id)[first : first + step])
            ):
                part = rows.take(places)
                for column in pictures:
                    images = batch.columns[column.name]
                    part.columns[codec.PICTURE + column.name] = [
                        picture_file(images[it]) for it in places
                    ]
                own_like = like._replace(owner=int(owners[places[0]]), kind=str(kinds[places[0]]))
                self._record.put([packed(part, own_like)])
        kept = [name for name in columns if name.startswith(codec.CELL)]
        kept += [codec.PICTURE + column.name for column in pictures]
        manifest = replace(
            manifest,
            next_order=manifest.next_order + len(batch),
            n_rows=manifest.n_rows + len(batch),
            columns=tuple(dict.fromkeys([*manifest.columns, *kept])),
        )
        self._record = replace(self._record, manifest=manifest)

    def note_fields(self, columns: list[str], schema: Schema) -> None:
        """The schema sorts its columns, so that no answer depends on their order in a file."""
        fields = tuple(it for it in columns if it in schema.kinds)
        if len(fields) == len(schema.columns) > 1 and not self._record.manifest.fields:
            self._record = self._record.noting(fields=fields)

    def finish(self, labels: list[str]) -> Record | None:
        """Return the record after a lesson that taught these labels."""
        if self.mode == "none":
            if not self._has_place:
                return None
            self._record, changes = without_labels(self._record, set(labels))
            unreached = sorted({*self._record.manifest.unreached, *changes, UNSAVED})
            self._record = self._record.noting(unreached=tuple(unreached))
        return self._record.noting(mode=self._lasting)

    def announce(self, schema: Schema) -> None:
        """Say what is kept from now on, or what can no longer be mended."""
        before = self.before.manifest
        if is_new_mode := self.mode not in ("none", before.mode):
            _log.info(
                "So that rows can be mended later, the model's log (a folder beside it) keeps "
                "%s. `record` chooses what is kept: none, vectors or inputs.",
                _KEPT[self.mode],
            )
        if schema.lettered and (is_new_mode or self._state.vectorizer is None):
            _log.info(
                "The model and its log keep the letters of %s: short runs of characters, which "
                "show much of a text to anyone who has the files. `letters='off'` leaves them "
                "out of a new model.",
                ", ".join(repr(it.name) for it in schema.lettered).replace("'input'", "the texts"),
            )
        if (lost := before.n_rows - self._record.manifest.n_rows) > 0:
            _log.warning(
                "This lesson is not recorded, so %s of its labels can no longer be mended. To "
                "prevent that, undo the lesson, and learn it with `record='vectors'`.",
                counted(lost, "recorded row"),
            )


def derived_columns(batch: Batch, schema: Schema) -> dict[str, list[Any]]:
    """Those that depend on how the model reads its columns."""
    found = {codec.CATEGORY + it.name: batch.columns[it.name] for it in schema.of("category")}
    if schema.time:
        found[codec.TIME] = batch.columns[schema.time].tolist()
    return found | far_numbers_of(batch, schema)


def _names(batch: Batch, schema: Schema) -> dict[str, list[Any]]:
    """A row that has only its number in this lesson gets an id from the record."""
    names: dict[str, list[Any]] = {}
    if len(batch) and isinstance(batch.ids[0], str):
        names[codec.ID] = list(batch.ids)
    if marks := file_keys(batch, schema):
        names[codec.MARK] = marks
    return names


def cells_of(batch: Batch, schema: Schema) -> dict[str, list[Any]]:
    """All of a row's cells but its label and id, in a form that reads the same in any file."""
    raw = {column_key(name): (name, list(cells)) for name, cells in batch.echo}
    cells: dict[str, list[Any]] = {}
    has_repeats = len(raw) < len(batch.echo)
    for column in schema.columns:
        typed = batch.columns[column.name]
        _, written = raw.pop(column_key(column.name), ("", None))
        if column.kind == "number":
            cells[column.name] = list(map(_number, typed.tolist(), written or [""] * len(typed)))
        elif column.kind == "date":
            cells[column.name] = list(map(as_written_date, typed.tolist()))
        elif column.kind in ("text", "category", "code"):
            is_plain = column.kind != "text" and not has_repeats
            cells[column.name] = written if written and is_plain else typed
    for name in ("label", "id", schema.label, schema.id):
        raw.pop(column_key(name), None)
    return {codec.CELL + name: it for name, it in (cells | dict(raw.values())).items()}


def _number(value: float, written: str) -> float | str:
    """What a dot or a comma meant depends on the file, so such a cell is kept as its value."""
    if math.isnan(value):
        return ""
    return written if written and not {".", ","} & set(written) else value
