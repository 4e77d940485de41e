"""Where a state's record is. It is read from the log only when a verb needs it."""

from __future__ import annotations

import contextlib
import logging
from pathlib import Path
from typing import Any

from memhead.errors import MemheadError
from memhead.model.history.restoring import record_at
from memhead.model.state import State
from memhead.record.catalog import Catalog
from memhead.record.manifest import Manifest
from memhead.record.record import Record
from memhead.storage.blocks import Saved, StaleError, stale_error
from memhead.storage.bundles import is_bundle
from memhead.storage.container import version_at
from memhead.storage.migrations import FORMAT
from memhead.storage.places import find_place, has_log, left_behind, log_folder

UNRECORDED = (
    "Rows are not recorded if they are learned with `record='none'`, which is the default of a "
    "Model in memory, or by a release that kept no record."
)
WAY_OUT = (
    "If the model was moved without its log, bring that along. Otherwise, learn a new model from "
    "the data, with `record='vectors'`."
)
_log = logging.getLogger("memhead")


def record_of(state: State) -> Record | None:
    """None if the model has no log. One whose file has moved on since gets an empty record."""
    try:
        return current_record(state)
    except StaleError:
        return Record(Manifest(mode="none"))


def catalog_of(state: State, action: str) -> Catalog:
    """For a verb that needs recorded rows."""
    state.taught_vectorizer()
    state.mendable_copy(action)
    record = current_record(state)
    if not (record and record.manifest.n_rows):
        if (home := state.provenance.home) and is_bundle(Path(home).parent):
            raise MemheadError(
                f"The model cannot {action}: a bundle has no record of its rows. Use the model "
                "that it was made from."
            )
        raise MemheadError(
            f"The model cannot {action}: none of its rows is in a record. {UNRECORDED} {WAY_OUT}"
        )
    catalog = Catalog(record)
    if record.saved and catalog.live.sum() != record.manifest.n_rows:
        raise stale_error(record.saved.folder)
    return catalog


def n_unrecorded(state: State, record: Record) -> int:
    return state.n_rows - record.manifest.n_rows


def warn_of_unrecorded(state: State, record: Record, fate: str) -> None:
    if count := n_unrecorded(state, record):
        _log.warning("The record lacks %d of the model's rows. Such rows %s.", count, fate)


def warn_of_missing_log(path: Path, left: Path | None) -> None:
    where = f"{left.name} seems to be its log" if left else "If it had one where it came from"
    _log.warning(
        "%s has no log beside it, so the rows that it has are in no record, and cannot be listed "
        "or mended. %s: undo any change made since, and move that folder to %s in place of any "
        "new one.",
        path,
        where,
        log_folder(path).name,
    )


def warn_if_left_behind(state: State) -> None:
    """For a model that may never have had a log, so there is a note only if one is found."""
    if state.provenance.home:
        path, checksum = _home_of(state)
        if not has_log(path) and (left := left_behind(path, checksum)):
            _log.warning(
                "%s has no log beside it, so its rows are in no record. %s seems to be its log, "
                "and fits it as it was loaded. Move that folder to %s before you change or merge "
                "the model.",
                path,
                left.name,
                log_folder(path).name,
            )


def describe_record(state: State) -> dict[str, Any]:
    """What lessons keep, and how many of the model's rows the record holds."""
    manifest = Manifest()
    with contextlib.suppress(MemheadError, OSError):  # The model itself needs no log.
        try:
            manifest = (current_record(state) or Record()).manifest
        except StaleError:  # Its rows are out of reach, but how many there were is known.
            place = find_place(*_home_of(state))
            manifest = Manifest.from_json(place and Saved(place.folder, place.seq).manifest())
    return {"keeps": manifest.mode, "rows": manifest.n_rows}


def current_record(state: State) -> Record | None:
    """Like `record_of`, but it raises where a later fix has cleared the model's version away."""
    if state.record or not (state.provenance.home and state.growing):
        return state.record
    path, checksum = _home_of(state)
    place = find_place(path, checksum)
    if not (place or has_log(path)):
        return None
    saved = place and Saved(place.folder, place.seq)
    manifest, is_whole = (saved.manifest(), saved.is_whole()) if saved else (None, False)
    if not (place and place.is_current and manifest and is_whole):
        if version_at(path, FORMAT) == checksum:
            record = record_at(state, saved) if saved else Record()
            # A change that was under way looks like a backup, whose rows then go as they are read.
            is_settled = find_place(path, checksum) == place
            is_settled = is_settled and version_at(path, FORMAT) == checksum
            return record if is_settled else current_record(state)
        if not (place and is_whole and (manifest or place.is_current)):
            raise stale_error(log_folder(path))
    return Record(Manifest.from_json(manifest), saved)


def _home_of(state: State) -> tuple[Path, str]:
    """The model's file, and the checksum that it had when the model last read or wrote it."""
    home = state.provenance.home
    assert home
    return Path(home), state.provenance.versions[home][0]
