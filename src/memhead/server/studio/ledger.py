"""Rows by their ids: the labels and the cells that one version of the model has for them."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from memhead.data.dates import as_written_date
from memhead.data.labels import Labels
from memhead.data.schema import Schema
from memhead.data.tables import number_features
from memhead.model.feed.inputs import Data, opened
from memhead.model.history.recorded import current_record
from memhead.model.state import State
from memhead.record import rows as codec
from memhead.record.catalog import Catalog, Mask
from memhead.record.digests import digests_of
from memhead.record.manifest import ALL_ROWS
from memhead.record.record import Record
from memhead.storage.blocks import Saved, stale_error
from memhead.storage.learned import read_learned

_UNRECORDED = "unrecorded:"
"""Before an id, the key by which the log knows a row of which it keeps nothing else."""


class Ledger:
    def __init__(self, state: State) -> None:
        self._state, record = state, current_record(state) or Record()
        self.catalog = Catalog(record)
        if record.saved and self.catalog.live.sum() != record.manifest.n_rows:
            raise stale_error(record.saved.folder)

    def labels(self, ids: Collection[str]) -> dict[str, Labels]:
        """Of those that the record has. Where rows share an id, the last counts."""
        catalog, tags = self.catalog, codec.tags_of(ids)
        names = dict(zip(tags.tolist(), ids, strict=True))
        found = self._labelled(catalog.live & np.isin(catalog.tags, tags))
        return {names[tag]: labels for tag, labels in found}

    def unrecorded_labels(self, ids: Collection[str], log: Saved | None) -> dict[str, Labels]:
        """Of those that the page taught while the model kept no record."""
        if not log or self._state.n_rows == self.catalog.record.manifest.n_rows:
            return {}
        found: dict[str, Labels] = {}
        for key, label in read_learned(log, (), _UNRECORDED):
            row_id = key.removeprefix(_UNRECORDED)
            earlier = found.get(row_id, ()) if self._state.labelling.separator else ()
            found[row_id] = () if label == ALL_ROWS else tuple(sorted({*earlier, label}))
        return {it: found[it] for it in ids if it in found}

    def ids(self, rows: Mask) -> list[str]:
        groups = self.catalog.groups(self.catalog.live & rows)
        return [row_id for group in groups for row_id in group.rows.ids]

    def alike(self, rows: list[Any]) -> dict[str, Any]:
        """The hashes of these rows' `inputs`, and by those the `examples` that have them."""
        schema, catalog = self._state.taught_vectorizer().schema, self.catalog
        data = Data.of(rows, None, {"opens_files": False})
        with opened(self._state, data, keep_empty=True) as inputs:
            batches = map(inputs.reader.read, inputs.streams(labelled=False))
            digests = [digests_of(batch, schema) for own in batches for batch in own]
        wanted, examples = np.concatenate([np.empty(0, np.uint64), *digests]), defaultdict(list)
        for group in catalog.groups(catalog.live & np.isin(catalog.digests, wanted)):
            own = catalog.digests[group.places].tolist(), group.rows.ids, catalog.labels_of(group)
            for digest, row_id, labels in zip(*own, strict=True):
                examples[f"{digest:x}"].append({"id": row_id, "labels": labels})
        return {"inputs": [f"{it:x}" for it in wanted.tolist()], "examples": examples}

    def _labelled(self, rows: Mask) -> Iterator[tuple[int, Labels]]:
        catalog = self.catalog
        if self._state.labelling.separator:
            for group in catalog.groups(rows):
                tags = catalog.tags[group.places].tolist()
                yield from zip(tags, catalog.labels_of(group), strict=True)
        else:  # A row's label is its class, so no block has to be read.
            places = np.flatnonzero(rows)
            places = places[np.argsort(catalog.orders[places])]
            labels = ((it,) for it in catalog.label_list(places))
            yield from zip(catalog.tags[places].tolist(), labels, strict=True)


def unrecorded_keys(state: State, row_id: str, labels: Labels) -> list[tuple[str, str]]:
    """With several labels a row, a mark comes first, since the row may have none."""
    mark = (ALL_ROWS,) if state.labelling.separator else ()
    return [(_UNRECORDED + row_id, label) for label in (*mark, *labels)]


def cells_of(catalog: Catalog, ids: Collection[str], schema: Schema) -> dict[str, dict[str, Any]]:
    """Each row's kept cells, or else those of a table that its vector shows."""
    tags, found = codec.tags_of(ids), {}
    names = dict(zip(tags.tolist(), ids, strict=True))
    for rows, places in catalog.groups(np.isin(catalog.tags, tags)):
        for row, tag in enumerate(catalog.tags[places].tolist()):
            found[names[tag]] = rows.inputs(row) or _cells_in_vector(rows, row, schema)
    return found


def _cells_in_vector(rows: codec.Rows, row: int, schema: Schema) -> dict[str, Any]:
    cells = {name: own[row] for name, own in rows.named(codec.CATEGORY).items()}
    values = rows.vectors.values[row, number_features(schema, rows.vectors.width)].tolist()
    for column in schema.of("number", "date"):
        own, values = values[: column.n_features], values[column.n_features :]
        if column.kind == "date":  # Its first feature is the hour, and its last the day.
            seconds = 3600 * (24 * own[-1] + own[0])
            cells[column.name] = as_written_date(round(seconds, 0))
        elif column.is_yes_no and own[0] in (0, 1):
            cells[column.name] = "yes" if own[0] else "no"
        elif not math.isnan(own[0]):
            cells[column.name] = f"{own[0]:.15g}"
    return {name: cell for name, cell in cells.items() if cell}
