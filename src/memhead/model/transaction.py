"""The one way to change a model's file: lock, load, change, save, log."""

from __future__ import annotations

import contextlib
import logging
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from memhead.encoders import Choice
from memhead.errors import MemheadError
from memhead.model.record.manifest import Manifest
from memhead.model.record.record import Record
from memhead.model.state import State
from memhead.storage import container, files
from memhead.storage.blocks import RecordChange, stale_error
from memhead.storage.log import Log, Relabel, has_log, log_folder, open_log
from memhead.storage.migrations import FORMAT

_log = logging.getLogger("memhead")


def load(path: Path, encoder: Choice | None = None) -> State:
    """Read a model. That needs no transaction, since a file is only ever replaced whole."""
    stored = container.read(path, FORMAT)
    try:
        state = State.unpack(stored.format, stored.arrays, stored.meta, encoder)
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise MemheadError(
            f"{path} does not hold a model that this memhead can read ({error!r}). "
            "Upgrade memhead, or learn the model again."
        ) from error
    return _stored_at(state, path, stored.checksum)


def is_current(state: State, path: Path) -> bool:
    """Whether the file is as it was when this model last read or wrote it."""
    version = state.provenance.versions.get(str(path.resolve()))
    return version is not None and version[0] == container.stated_checksum(path, FORMAT)


@contextlib.contextmanager
def transaction(path: Path, *, logged: bool = True) -> Iterator[Transaction]:
    """Keep other writers waiting. Without `logged`, a log is kept up but none is started."""
    if logged:  # A file that is no model gets no lock file beside it.
        container.stated_checksum(path, FORMAT)
    with files.lock(path), contextlib.ExitStack() as stack:
        yield Transaction(path, stack, logged)


class Transaction:
    """A locked file. Nothing changes before `commit`, and an error there means no change."""

    def __init__(self, path: Path, stack: contextlib.ExitStack, logged: bool) -> None:
        self._path, self._stack = path, stack
        self.log: Log | None = stack.enter_context(open_log(path)) if logged else None
        self.loaded: State | None = None

    def ready(self, state: State) -> State:
        """Prepare a state that was just loaded. An older log is locked, and has no record."""
        return replace(state, record=Record()) if self.log and self.log.is_older else state

    def commit(self, state: State) -> State:
        """Save the model, and return it with a note of that."""
        path, provenance, file = self._path, state.provenance, str(self._path.resolve())
        is_update = file in provenance.versions and path.exists()
        if is_update and not is_current(state, path):
            raise MemheadError(
                f"{path} has changed since this model was loaded, and saving would lose that "
                "change. Save under another name, or make changes inside Model.edit(path)."
            )
        state = state.aligned_if_due()
        record = state.record if provenance.home in (None, file) else None
        if state.record and state.record.manifest.n_rows and not record:
            note = "The record of examples stays with %s, so the rows of %s cannot be mended."
            _log.warning(note, provenance.home, path)
        if self.log is None and (record or (is_update and has_log(path))):
            if has_log(path) and not is_update:  # It is the log of the model that this replaces.
                shutil.rmtree(log_folder(path))
            self.log = self._stack.enter_context(open_log(path))
        stored = container.pack(FORMAT, *state.pack())
        if self.log is None:
            container.write(path, stored)
            if has_log(path):
                with files.after_saving(path, "the log of the model that it replaced is left"):
                    shutil.rmtree(log_folder(path))
        elif record or not is_update or stored.checksum != provenance.versions[file][0]:
            entry = provenance.entry(file, state.n_rows, len(state.labels))
            # A model that has another home leaves its record there, and this log's is void.
            kept = record or (None if provenance.home == file else Record())
            change = self._record_change(self.log, kept, provenance.relabels) if kept else None
            self.log.commit(stored, entry, provenance.relabels, change)
        state = replace(state, record=None) if record else state
        return _stored_at(state, path, stored.checksum)

    def _record_change(self, log: Log, record: Record, relabels: Sequence[Relabel]) -> RecordChange:
        if record.saved and Manifest.from_json(log.manifest()).stamp != record.manifest.stamp:
            raise stale_error(record.saved.folder)
        labels: dict[int | str, str] = {0: "", **record.manifest.labels()}  # type: ignore[dict-item]
        labels |= {owner: owner for _, owner in record.learned if isinstance(owner, str)}
        with log.lesson(relabels, ()):
            log.record((key, labels[owner]) for key, owner in record.learned if owner in labels)
        return record.change(log.next_change)


def save(state: State, path: Path) -> State:
    with transaction(path, logged=False) as change:
        return change.commit(state)


def _stored_at(state: State, path: Path, checksum: str) -> State:
    sizes = state.n_rows, len(state.labels)
    noted = state.provenance.after_storing(str(path.resolve()), checksum, *sizes)
    return replace(state, provenance=noted)
