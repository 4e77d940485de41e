"""Writing a model's file while keeping its log in step."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path

from memhead import store
from memhead.errors import MemheadError
from memhead.model.journal import Changes, Journal, log_folder, open_journal
from memhead.model.state import State


@dataclass(frozen=True)
class Origin:
    """The file that a model was last read from or written to, and what it then held."""

    path: Path
    checksum: str
    rows: int
    labels: int

    @classmethod
    def of(cls, path: Path, checksum: str, state: State) -> Origin:
        rows = state.head.label_rows
        return cls(path.resolve(), checksum, sum(rows.values()), len(rows))


def commit(path: Path, state: State, origin: Origin | None, journal: Journal) -> Origin:
    """Save `state` as the next change in the log, if it is a change."""
    stored = state.pack()
    now = Origin.of(path, stored.checksum, state)
    if now != origin:
        rows, labels = (origin.rows, origin.labels) if origin else (0, 0)
        counts = {"rows": now.rows, "rows_added": now.rows - rows}
        journal.commit(stored, counts | {"labels": now.labels, "labels_added": now.labels - labels})
    return now


def save(path: Path, state: State, origin: Origin | None, changes: Changes) -> Origin:
    """Save outside `Model.edit`, where `origin` is what this file last held.

    A log is kept up, but none is started.
    """
    with store.lock(path):
        is_own_file = origin is not None and path.exists()
        if origin and is_own_file and store.stated_checksum(path) != origin.checksum:
            raise MemheadError(
                f"{path} has changed since this model was loaded, and saving would lose that "
                "change. Save under another name, or make changes inside Model.edit(path)."
            )
        has_log = (log_folder(path) / "log.sqlite").exists()
        if has_log and is_own_file:
            with open_journal(path, changes) as journal:
                return commit(path, state, origin, journal)
        stored = state.pack()
        store.write(path, stored)
        if has_log:  # It was another model's.
            shutil.rmtree(log_folder(path))
        return Origin.of(path, stored.checksum, state)
