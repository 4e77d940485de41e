"""MODEL.log/: a model's history, its record of examples, and the copies that undo needs.

A change is committed here first, with the model's checksum before and after it, and the model
is replaced second. If a kill comes between, whoever opens the model next compares it with that
change, and either finishes the change or drops it. Before `commit`, the log is only read.
"""

from __future__ import annotations

import contextlib
import json
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from memhead.errors import MemheadError
from memhead.storage import blocks, container, manifests, notes, upkeep
from memhead.storage.access import Limit, limits_of
from memhead.storage.database import Database, read_only, reading, writing
from memhead.storage.files import after_saving
from memhead.storage.learned import Learned, Relabel
from memhead.storage.migrations import FORMAT
from memhead.storage.places import UNFINISHED, Place, find_place, log_folder
from memhead.storage.upkeep import IN_FORCE, MOST_UNDOS, copy_before

_CHANGES = "SELECT seq, entry, undoes, takes_back, listed FROM changes WHERE seq <= ?"


class Change(NamedTuple):
    """What a save writes."""

    stored: container.Stored
    entry: dict[str, Any]
    """For the history. One with no action only completes the last change."""
    limits: Sequence[Limit] = ()
    relabels: Sequence[Relabel] = ()
    record: blocks.RecordChange | None = None
    found: blocks.RecordChange | None = None
    """For a model that is not the log's newest: what makes the record at its place whole."""
    before_saving: Callable[[], object] = lambda: None
    undoes: int | None = None


def read_history(model: Path) -> list[dict[str, Any]]:
    """List the changes that led to the model, oldest first."""
    current = container.stated_checksum(model, FORMAT) or container.read(model, FORMAT).checksum
    upkeep.catch_up(model)
    place = find_place(model, current)
    return _history(read_only(place.folder, _CHANGES, place.seq)) if place else []


def _history(rows: list[Any]) -> list[dict[str, Any]]:
    undone = {undoes for _, _, undoes, _, _ in rows}
    undone |= {taken for seq, _, _, taken, _ in rows if seq not in undone}
    return [
        {"change": seq, **notes.without_note(entry), "undone": seq in undone}
        for seq, entry, *_, listed in rows
        if listed
    ]


@contextlib.contextmanager
def open_log(model: Path, origin: str | None, check_file: Callable[[], object]) -> Iterator[Log]:
    """Open the log for one change, under the model's lock.

    `origin` is the checksum of the version that the change starts from. `check_file` raises if
    the model's file is no longer the one to replace.
    """
    place = find_place(model, origin)
    with contextlib.ExitStack() as stack:
        if place:
            database = stack.enter_context(reading(place.folder))
        else:
            database = stack.enter_context(contextlib.closing(Database(":memory:", model)))
            database.migrate()
        log = Log(model, origin, place, database, check_file)
        stack.callback(log.learned.close)
        yield log


class Log:
    """The log as of one version of the model, open for one change."""

    def __init__(
        self,
        model: Path,
        origin: str | None,
        place: Place | None,
        database: Database,
        check_file: Callable[[], object],
    ) -> None:
        self._model, self._origin, self.place = model, origin, place
        self._database, self._check_file = database, check_file
        self._last = place.seq if place else 0
        self.learned = Learned(database, self._last)

    @property
    def next_change(self) -> int:
        return self._last + 1

    def history(self) -> list[dict[str, Any]]:
        return _history(self._database.run(_CHANGES, self._last))

    def manifest(self) -> str | None:
        return manifests.manifest_at(self._database, self._last)

    def can_undo(self, change: int) -> bool:
        """Whether `undo` would take back just this change."""
        is_last = [seq for seq, _ in self._database.run(IN_FORCE, self._last, 1)] == [change]
        return bool(is_last and self.place and copy_before(self.place.folder, change).exists())

    def undoing(self) -> tuple[Change, dict[str, Any]]:
        """Return what takes back the last change that is still in force, and that one's entry."""
        last = self._database.run(IN_FORCE, self._last, 1)
        if not (last and self.place and self.can_undo(last[0][0])):
            raise MemheadError(
                f"There is nothing to undo for {self._model}. Undo reaches back {MOST_UNDOS} "
                "changes, but not past a forget or an erase, or to before the model was made. To "
                "take back one lesson of any age, give its number as `change`."
            )
        seq, entry = last[0][0], notes.without_note(last[0][1])
        undoing: dict[str, Any] = {"action": "undo", "source": f"change {seq}"}
        for count in ("rows", "labels"):
            added = entry[f"{count}_added"]
            undoing |= {count: entry[count] - added, f"{count}_added": -added}
        # The copy goes back in its own format, since the log knows it by its checksum.
        stored = container.read(copy_before(self.place.folder, seq), FORMAT)
        return Change(stored, undoing, undoes=seq), {"change": seq, **entry}

    def commit(self, change: Change) -> None:
        """Save the model as the next change. An error means that the model is as it was."""
        model, limits = self._model, (*limits_of(self._model), *change.limits)
        self._check_file()
        self._database.close()  # Windows cannot rename a folder with an open file.
        upkeep.make_current(model, self.place, change.found, limits)
        upkeep.restrict_logs(model, limits)
        try:
            self._write(change, limits)
            change.before_saving()
            container.write(model, change.stored, change.limits, self._check_file)
        except Exception:
            with contextlib.suppress(OSError, MemheadError):
                upkeep.end_change(model, lambda seq, *_: seq <= self._last)
            raise
        loss = "until it is next opened, its log keeps what was forgotten, erased or undone"
        with after_saving(model, loss):
            upkeep.end_change(model, lambda *_: True)

    def _write(self, change: Change, limits: Sequence[Limit]) -> None:
        folder, seq, record = log_folder(self._model), self.next_change, change.record
        is_listed = bool(change.entry["action"])
        text = json.dumps({"time": datetime.now(UTC).isoformat(timespec="seconds")} | change.entry)
        row = (seq, text, self._origin, change.stored.checksum, change.undoes, is_listed)
        more = (record.is_final, record.takes_back) if record else (False, None)
        with writing(folder) as database:
            if database.run("SELECT 1 FROM changes WHERE seq >= ?", seq):  # Alignments, unlisted.
                upkeep.take_out(database, seq, keeps_erased=True)
            upkeep.tidy(database, folder)  # An earlier release may have left that undone.
            (folder / UNFINISHED).touch(0o600)
            is_origin = self._origin and container.version_at(self._model, FORMAT) == self._origin
            if is_listed and is_origin and not change.undoes:
                upkeep.keep_copy(self._model.resolve(), copy_before(folder, seq), limits)
            with database.atomically():
                self.learned.write(database, change.relabels)
                database.run("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?, ?, ?)", *row, *more)
                if record:
                    blocks.write(database, seq, record)
                elif change.undoes:
                    blocks.restore(database, seq, change.undoes - 1)
