"""The one way to change a model's file: lock, load, change, save, log."""

from __future__ import annotations

import contextlib
import shutil
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from memhead.encoders import Choice
from memhead.errors import MemheadError
from memhead.model.state import State
from memhead.storage import container, files
from memhead.storage.log import Log, has_log, log_folder, open_log
from memhead.storage.migrations import FORMAT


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

    def commit(self, state: State) -> State:
        """Save the model, and return it with a note of that."""
        path, provenance, file = self._path, state.provenance, str(self._path.resolve())
        is_update = file in provenance.versions and path.exists()
        if is_update and not is_current(state, path):
            raise MemheadError(
                f"{path} has changed since this model was loaded, and saving would lose that "
                "change. Save under another name, or make changes inside Model.edit(path)."
            )
        if self.log is None and is_update and has_log(path):
            self.log = self._stack.enter_context(open_log(path))
        state = state.aligned_if_due()
        stored = container.pack(FORMAT, *state.pack())
        if self.log is None:
            container.write(path, stored)
            if has_log(path):
                with files.after_saving(path, "the log of the model that it replaced is left"):
                    shutil.rmtree(log_folder(path))
        elif not is_update or stored.checksum != provenance.versions[file][0]:
            entry = provenance.entry(file, state.head.label_rows)
            self.log.commit(stored, entry, provenance.relabels)
        return _stored_at(state, path, stored.checksum)


def save(state: State, path: Path) -> State:
    with transaction(path, logged=False) as change:
        return change.commit(state)


def _stored_at(state: State, path: Path, checksum: str) -> State:
    noted = state.provenance.after_storing(str(path.resolve()), checksum, state.head.label_rows)
    return replace(state, provenance=noted)
