"""The logs that were set aside. They may hold the same rows, so an erase reaches them too."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from memhead.errors import MemheadError, counted
from memhead.heads.vectors import Vectors
from memhead.record import rows as codec
from memhead.record.catalog import Mask, packed
from memhead.record.keys import keys_to_free
from memhead.record.manifest import Manifest
from memhead.record.record import Record
from memhead.record.rows import Hashes, Rows
from memhead.storage import blocks, learned, notes, upkeep
from memhead.storage.blocks import Block, Packed, Saved, keys_of
from memhead.storage.database import read_only, writing
from memhead.storage.places import log_folder, logs_set_aside

_NEWEST = 2**62
_log = logging.getLogger("memhead")


def tags_elsewhere(model: Path, record: Record) -> Hashes:
    """Those of the rows that only the model's other versions have, in any of its logs."""
    assert record.saved
    unreached = record.manifest.unreached  # Their rows have gone into a base.
    found = [it for it in record.saved.other_blocks() if it.change not in unreached]
    for folder in {log_folder(model), *logs_set_aside(model)} - {record.saved.folder}:
        with contextlib.suppress(MemheadError):
            found += _all_blocks(folder) if _are_kin(folder, record.saved.folder) else []
    return keys_of(b"".join(it.keys for it in found))[:, 1]


def erase(model: Path, record: Record, forgotten: Collection[str]) -> None:
    """Take what a change erases or forgets out of the logs that were set aside."""
    for folder in logs_set_aside(model) if record.is_final or forgotten else ():
        try:
            _erase_from(folder, record, forgotten, _are_kin(folder, log_folder(model)))
        except (MemheadError, OSError) as error:
            _log.warning("%s may still hold those rows. %s", folder, error)


def _are_kin(folder: Path, other: Path) -> bool:
    """Whether two logs are of versions of one model."""
    first = "SELECT after FROM changes ORDER BY seq LIMIT 1"
    return read_only(folder, first) == read_only(other, first)


def _all_blocks(folder: Path) -> list[Block]:
    saved = Saved(folder, _NEWEST)
    return list({it.id: it for it in (*saved.blocks(), *saved.other_blocks())}.values())


def _erase_from(folder: Path, record: Record, forgotten: Collection[str], is_kin: bool) -> None:
    saved = Saved(folder, _NEWEST)
    manifest, keys = Manifest.from_json(saved.manifest()), set[str]()
    labels = sorted(manifest.owners.keys() & forgotten) if is_kin else []
    cuts: list[tuple[Block, Packed | None]] = []
    for block, rows, gone in _erased_rows(saved, record, labels, is_kin):
        keys.update(keys_to_free(rows.take(np.flatnonzero(gone))))
        cuts.append(
            (block, None if gone.all() else packed(rows.take(np.flatnonzero(~gone)), block))
        )
    if not (cuts or is_kin):
        return
    upkeep.drop_copies(folder)
    marks = (key for key, _ in record.learned if key.startswith(learned.ERASED))
    with writing(folder) as database, database.atomically():
        notes.drop_details(database)
        for cut in cuts:
            blocks.cut(database, *cut)
        learned.erase(database, keys | (record.freed if is_kin else set()), marks)
        if labels:
            upkeep.forget(database, folder, labels, manifest.without(*labels).to_json())


def _erased_rows(
    saved: Saved, record: Record, labels: Collection[str], is_kin: bool
) -> Iterator[tuple[Block, Rows, Mask]]:
    """Another model's ids may mean other things, so there a row's input must match too."""
    owners, n_namesakes = Manifest.from_json(saved.manifest()).labels(), 0
    tags, inputs = (np.array([*it], np.uint64) for it in (record.gone_tags, record.gone_inputs))
    for block in _all_blocks(saved.folder):
        _, own_tags, own_inputs = keys_of(block.keys).T
        has_tag, has_input = np.isin(own_tags, tags), np.isin(own_inputs, inputs)
        has_limit = is_kin and bool(record.gone_before)
        is_forgotten = owners.get(block.owner) in labels
        if block.kind == "base":
            if is_forgotten:
                yield block, Rows(keys_of(b""), Vectors.of(np.empty(0)), {}), has_tag
        elif has_limit or is_forgotten or (has_tag | has_input).any():
            rows = Rows.unpack(block.keys, *saved.contents([block.id], True)[0][1:])
            is_old = has_limit and rows.are_before(record.gone_before, block.time)
            has_id = np.array([bool(it) for it in rows.columns.get(codec.ID) or [""]])
            gone = (has_tag & (has_input | is_kin)) | (has_input & ~has_id) | is_old | is_forgotten
            n_namesakes += int((has_tag & ~gone).sum())
            if gone.any():
                yield block, rows, gone
    if n_namesakes:
        note = "%s is another model's log, and keeps %s with the same id but another input."
        _log.warning(note, saved.folder, counted(n_namesakes, "row"))
