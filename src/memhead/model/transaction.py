"""The one way to change a model's file: lock, load, change, save, log."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from memhead.encoders import Choice
from memhead.errors import MemheadError
from memhead.model.bundling import with_bundled_encoders
from memhead.model.history.recorded import record_of, warn_if_left_behind, warn_of_missing_log
from memhead.model.history.restoring import warn_of_gaps
from memhead.model.state import State
from memhead.record import other_logs
from memhead.record.manifest import Manifest
from memhead.record.record import Record
from memhead.storage import bundles, container, files, places, upkeep
from memhead.storage.access import limits_of
from memhead.storage.blocks import RecordChange, stale_error
from memhead.storage.learned import Relabel
from memhead.storage.log import Change, Log, open_log
from memhead.storage.migrations import FORMAT
from memhead.storage.notes import NOTE

_log = logging.getLogger("memhead")


class GoneError(MemheadError):
    """The model's file has been moved or deleted."""


def gone_error(path: Path) -> GoneError:
    return GoneError(
        f"The model's file, {path}, is gone, and no new one is made in its place. Put it back. If "
        "it was renamed, rename its log to match, and use the new name."
    )


def load(path: Path, encoder: Choice | None = None) -> State:
    """Read a model. That needs no transaction, since a file is only ever replaced whole."""
    path = bundles.model_file(path)
    stored = container.read(path, FORMAT)
    try:
        state = State.unpack(stored.format, stored.arrays, stored.meta, encoder)
    except (KeyError, TypeError, ValueError, IndexError) as error:
        raise MemheadError(
            f"{path} does not hold a model that this memhead can read ({error!r}). "
            "Upgrade memhead, or learn the model again."
        ) from error
    if stored.format < FORMAT and state.growing and state.growing.aligned:
        note = "%s is from an earlier release, so its first answer waits for a new alignment. "
        _log.info(f"{note}The first change or `Model.align` saves that.", path)
    upkeep.catch_up(path)
    return _stored_at(with_bundled_encoders(state, path), path, stored.checksum)


def is_current(state: State, path: Path) -> bool:
    """Whether the file is as it was when this model last read or wrote it."""
    version = state.provenance.versions.get(str(path.resolve()))
    return version is not None and version[0] == container.stated_checksum(path, FORMAT)


def is_newest(state: State, path: Path) -> bool:
    """Whether the log beside the file ends with the version that this model was loaded as."""
    place = places.find_place(path, state.provenance.versions[str(path.resolve())][0])
    return bool(place and place.is_current)


@contextlib.contextmanager
def transaction(path: Path, *, logged: bool = True) -> Iterator[Transaction]:
    """Keep other writers waiting. Without `logged`, a log is kept up but none is started."""
    bundles.refuse_change(path)
    if logged:  # A file that is no model gets no lock file beside it.
        container.stated_checksum(path, FORMAT)
    with files.lock(path), contextlib.ExitStack() as stack:
        upkeep.finish(path)
        upkeep.restrict_logs(path, limits_of(path))
        yield Transaction(path, stack, logged)


def save(state: State, path: Path, overwrite: bool = False) -> State:
    with transaction(path, logged=False) as change:
        if state.provenance.actions and state.provenance.home == str(path.resolve()):
            warn_if_left_behind(state)
        return change.commit(state, overwrite=overwrite, recreates=True)


class Transaction:
    """A locked file. Nothing changes before `commit`, and an error there means no change."""

    def __init__(self, path: Path, stack: contextlib.ExitStack, logged: bool) -> None:
        self._path, self._stack = path, stack
        self._found = container.version_at(path, FORMAT)
        self.log: Log | None = self._open_log(self._found) if logged else None
        self.loaded: State | None = None
        self.skips_known = self.has_fair_rows = True
        self.note: dict[str, Any] = {}
        """For the log to keep with the change: see `storage.notes`."""

    def load(self, encoder: Choice | None = None) -> State:
        self.loaded = load(self._path, encoder)
        if self._found and self.log and not self.log.place and self.loaded.n_rows:
            warn_of_missing_log(self._path, places.left_behind(self._path, self._found))
        return self.loaded

    def commit(self, state: State, *, overwrite: bool = False, recreates: bool = False) -> State:
        """Save the model, and return it with a note of that.

        With `recreates`, a file that is gone since the model was loaded from it is written anew.
        """
        path, provenance, file = self._path, state.provenance, str(self._path.resolve())
        origin = provenance.versions[file][0] if file in provenance.versions else None
        if origin and self._found is None and not recreates:
            raise gone_error(path)
        state = state.aligned_if_due()
        stored = container.pack(FORMAT, *state.pack())
        record = state.record if provenance.home in (None, file) else None
        if not overwrite:
            self._refuse_a_loss(origin, None if record else stored.checksum)
        if state.record and state.record.manifest.n_rows and not record:
            note = "The record of examples stays with %s, so the rows of %s cannot be mended."
            _log.warning(note, provenance.home, path)
        limits = provenance.limits_for(file)
        is_logged = self.log or record or (origin and places.has_log(path))
        if is_logged and (record or stored.checksum != origin):
            entry = provenance.entry(file, state.n_rows, len(state.labels))
            # A model that has another home leaves its record there, and this log's is void.
            kept = record or (None if provenance.home == file else Record())
            change = Change(stored, self._noted(entry), limits, provenance.relabels)
            self._log_change(self.log or self._open_log(origin), state, kept, change)
        elif not is_logged or stored.checksum != self._found:
            container.write(path, stored, limits, self._check_file)
            with files.after_saving(path, "the log of the model that it replaced is left"):
                if places.has_log(path) and not places.find_place(path, stored.checksum):
                    places.set_aside(path, "the record of the model that this one replaces")
        state = replace(state, record=None) if record else state
        return _stored_at(state, path, stored.checksum)

    def undo(self) -> dict[str, Any]:
        """Take back the last change that is still in force, and return its entry."""
        assert self.log
        change, entry = self.log.undoing()
        self.log.commit(change._replace(entry=self._noted(change.entry)))
        return entry

    def _noted(self, entry: dict[str, Any]) -> dict[str, Any]:
        return entry | {NOTE: self.note} if self.note else entry

    def _open_log(self, origin: str | None) -> Log:
        return self._stack.enter_context(open_log(self._path, origin, self._check_file))

    def _check_file(self) -> None:
        """The lock keeps memhead out, but not a person who moves or restores the file."""
        if (now := container.version_at(self._path, FORMAT)) != self._found:
            raise gone_error(self._path) if now is None else _changed_error(self._path)

    def _refuse_a_loss(self, origin: str | None, plain_copy: str | None) -> None:
        """`plain_copy` is the checksum of what is saved, if it brings no record."""
        path, cure = self._path, "Save under another name, or give overwrite=True."
        if self._found in (None, origin) or (self._found == plain_copy and not origin):
            return
        if origin:
            raise _changed_error(path)
        if not self._found and path.stat().st_size:
            raise MemheadError(f"{path} is no model that can be read, and would be lost. {cure}")
        if places.find_place(path, self._found):
            raise MemheadError(
                f"{path} holds another model, which has a log, and would be lost. {cure}"
            )

    def _log_change(self, log: Log, state: State, record: Record | None, change: Change) -> None:
        found = self._record_found(log, state)
        if found:
            change = change._replace(found=found.change(log.next_change - 1))
        if record:
            if found:  # The record has found those same rows for itself.
                record = replace(record, dropped=record.dropped | found.unsaved_ids())
            change = change._replace(record=self._record_change(log, record, change.relabels))
        forgotten = {old for old, new in change.relabels if new is None}
        erasing = partial(other_logs.erase, self._path, record or Record(), forgotten)
        log.commit(change._replace(before_saving=erasing))
        if found:
            warn_of_gaps(self._path, found)

    def _record_found(self, log: Log, state: State) -> Record | None:
        """For a model that is not its log's newest, the record from before this change."""
        if log.place is None or log.place.is_current:
            return None
        if state.record is None:
            return record_of(state)
        return record_of(self.loaded or load(self._path)) if is_current(state, self._path) else None

    def _record_change(self, log: Log, record: Record, relabels: Sequence[Relabel]) -> RecordChange:
        if record.saved and Manifest.from_json(log.manifest()).stamp != record.manifest.stamp:
            raise stale_error(record.saved.folder)
        labels: dict[int | str, str] = {0: "", **record.manifest.labels()}  # type: ignore[dict-item]
        labels |= {owner: owner for _, owner in record.learned if isinstance(owner, str)}
        with log.learned.lesson(relabels, ()):
            log.learned.record((key, labels[it]) for key, it in record.learned if it in labels)
        return record.change(log.next_change)


def _changed_error(path: Path) -> MemheadError:
    return MemheadError(
        f"{path} has changed since this model was loaded, and saving would lose that "
        "change. Save under another name, or make changes inside Model.edit(path)."
    )


def _stored_at(state: State, path: Path, checksum: str) -> State:
    sizes = state.n_rows, len(state.labels)
    noted = state.provenance.after_storing(str(path.resolve()), checksum, *sizes)
    return replace(state, provenance=noted)
