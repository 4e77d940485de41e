"""`examples`: the recorded rows, in the order in which they were learned."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from memhead.model.answer_columns import AnswerColumns
from memhead.model.history.recorded import catalog_of, current_record, record_of, warn_of_unrecorded
from memhead.model.mend.label_changes import existing
from memhead.model.state import State
from memhead.record import rows as codec
from memhead.record.catalog import Catalog, Mask

_log = logging.getLogger("memhead")


def examples(
    state: State, label: Any, change: int | None, search: str | None
) -> Iterator[dict[str, Any]]:
    """The arguments are checked at once, and the rows are read as they are asked for."""
    catalog = catalog_of(state, "list its examples")
    wanted = catalog.live.copy()
    if label is not None:
        wanted &= catalog.having(*existing(state, [label]))
    if change is not None:
        wanted &= catalog.of_change(change)
    warn_of_unrecorded(state, catalog.record, "are not listed")
    if search and not input_columns(state):
        _log.warning(
            "The record keeps no texts or cells, so only ids are searched. To search the rows "
            "themselves, learn them with `record='inputs'`."
        )
    words = (search or "").casefold()
    return (
        row
        for row in listed(state, catalog, wanted)
        if any(words in str(it).casefold() for it in (row["id"], *row["input"].values()))
    )


def listed(state: State, catalog: Catalog, wanted: Mask) -> Iterator[dict[str, Any]]:
    for group in catalog.groups(wanted):
        (rows, places), labels = group, catalog.labels_of(group)
        cells = rows.named(codec.CELL)
        for row, (row_id, at) in enumerate(zip(rows.ids, catalog.block_of[places], strict=True)):
            block = catalog.blocks[at]
            yield {
                "id": row_id,
                "label": state.labelling.text(labels[row]),
                "change": block.change or None,
                "source": block.source,
                "time": block.time,
                "input": {name: it[row] for name, it in cells.items() if it[row] is not None},
            }


def newest_ids(state: State, count: int) -> list[str]:
    """The ids of the lesson that was just learned, in its order. Empty if it has no record."""
    record = record_of(state)
    if not record or record.manifest.mode == "none":
        return []
    catalog = Catalog(record)
    is_new = catalog.orders >= record.manifest.next_order - count
    return [row_id for rows, _ in catalog.groups(is_new) for row_id in rows.ids]


def labels_by_id(state: State, ids: Sequence[str]) -> dict[str, tuple[str, ...]]:
    """Of those that the record has, and that no correction has replaced."""
    record = current_record(state)
    if not (record and record.manifest.n_rows):
        return {}
    catalog = catalog_of(state, "look up its examples")
    groups = catalog.groups(catalog.live & np.isin(catalog.tags, codec.tags_of(ids)))
    pairs = (zip(it.rows.ids, catalog.labels_of(it), strict=True) for it in groups)
    return dict(itertools.chain.from_iterable(pairs))


def picture(state: State, row_id: str) -> bytes:
    """The file of a row's picture. It is empty if the record keeps none."""
    catalog = catalog_of(state, "show its pictures")
    for rows, _ in catalog.groups(catalog.live & (catalog.tags == codec.tags_of([row_id])), True):
        for files in rows.named(codec.PICTURE).values():
            return files[0] or b""
    return b""


def input_columns(state: State) -> list[str]:
    """The names that an example's `input` may have."""
    names = record.manifest.columns if (record := record_of(state)) else ()
    return [name.removeprefix(codec.CELL) for name in names if name.startswith(codec.CELL)]


def answer_columns(state: State, top: int, explain: int) -> AnswerColumns:
    """The columns in which this model's answers are listed."""
    schema = state.taught_vectorizer().schema
    shows_inputs = bool(explain and input_columns(state))
    n_runners_up = min(top, len(state.labels)) - 1
    return AnswerColumns(n_runners_up, explain, shows_inputs, schema.kinds, schema.label)
