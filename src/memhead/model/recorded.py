"""Where a state's record is. It is read from the log only when a verb needs it."""

from __future__ import annotations

import contextlib
import logging
from pathlib import Path
from typing import Any

from memhead.errors import MemheadError
from memhead.model.record.catalog import Catalog
from memhead.model.record.manifest import Manifest
from memhead.model.record.record import Record
from memhead.model.state import Mendable, State
from memhead.storage.blocks import StaleError, saved_record, stale_error
from memhead.storage.container import stated_checksum
from memhead.storage.log import has_log, log_folder
from memhead.storage.migrations import FORMAT

UNRECORDED = (
    "from before the record, or learned with `record='none'`, outside Model.edit, or into a log "
    "that is gone"
)
_log = logging.getLogger("memhead")


def way_out(state: State, forgetting: str) -> str:
    """How to be rid of unrecorded rows. With several labels a row, forgetting leaves the rows."""
    return "learn a new model from the data" if state.labelling.separator else forgetting


def record_of(state: State) -> Record | None:
    """None if the model has no log. One whose file has moved on since gets an empty record."""
    try:
        return _current(state)
    except StaleError:
        return Record(Manifest(mode="none"))


def catalog_of(state: State, action: str) -> Catalog:
    """For a verb that needs recorded rows."""
    state.taught_vectorizer()
    state.mendable_copy(action)
    record = _current(state)
    if not (record and record.manifest.n_rows):
        cure = way_out(state, "use forget to remove a whole label")
        raise MemheadError(
            f"The model cannot {action}: none of its rows is in a record. They are {UNRECORDED}. "
            f"Learn them again with `record='vectors'`, or {cure}."
        )
    catalog = Catalog(record)
    if record.saved and catalog.live.sum() != record.manifest.n_rows:
        raise stale_error(record.saved.folder)
    return catalog


def n_unrecorded(state: State, record: Record) -> int:
    return state.n_rows - record.manifest.n_rows


def warn_of_unrecorded(state: State, record: Record, fate: str) -> None:
    if count := n_unrecorded(state, record):
        _log.warning(f"%d of the model's rows are not in the record, so they {fate}.", count)


def describe_record(state: State) -> dict[str, Any]:
    """What lessons keep, and how many of the model's rows the record holds."""
    manifest = Manifest()
    with contextlib.suppress(MemheadError, OSError):  # The model itself needs no log.
        manifest = (record_of(state) or Record()).manifest
    return {"keeps": manifest.mode, "rows": manifest.n_rows}


def _current(state: State) -> Record | None:
    home = state.provenance.home
    if state.record or not (home and has_log(Path(home))):
        return state.record
    if not isinstance(state.head, Mendable):
        return None
    folder, checksum = log_folder(Path(home)), state.provenance.versions[home][0]
    manifest = saved.manifest() if (saved := saved_record(folder, checksum)) else None
    if manifest is None and stated_checksum(Path(home), FORMAT) != checksum:
        raise stale_error(folder)  # An erase or a forget has cleared its version away.
    return Record(Manifest.from_json(manifest), saved)
