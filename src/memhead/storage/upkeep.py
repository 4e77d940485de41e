"""Bringing a log in step with its model. Every step may safely be done twice."""

from __future__ import annotations

import contextlib
import logging
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

from memhead.errors import MemheadError, counted
from memhead.storage import access, blocks, container, files, learned, manifests, notes
from memhead.storage.access import Limit
from memhead.storage.database import FILE, Database, writing
from memhead.storage.migrations import FORMAT
from memhead.storage.places import (
    UNFINISHED,
    Place,
    has_log,
    log_folder,
    logs_set_aside,
    set_aside,
)

MOST_UNDOS = 5
MOST_UNDO_BYTES = 1 << 30

IN_FORCE = """
SELECT seq, entry FROM changes WHERE listed AND undoes IS NULL AND seq <= ?1
AND seq NOT IN (SELECT undoes FROM changes WHERE undoes IS NOT NULL AND seq <= ?1)
ORDER BY seq DESC LIMIT ?2
"""
"""The last changes that undo could take back, up to a change."""
_LAST = "SELECT seq, before, after, undoes FROM changes ORDER BY seq DESC LIMIT 1"
_LAST_FINAL = """
SELECT coalesce(max(seq), 0) FROM
(SELECT seq FROM relabels WHERE new IS NULL UNION SELECT seq FROM changes WHERE is_final)
"""
_COPIES = "before-*.memhead"
_log = logging.getLogger("memhead")


def copy_before(folder: Path, seq: int) -> Path:
    return folder / f"before-{seq}.memhead"


def keep_copy(file: Path, copy: Path, limits: Sequence[Limit]) -> None:
    copy.unlink(missing_ok=True)
    try:
        os.link(file, copy)  # A save replaces a file, and never edits it.
    except OSError:
        access.create(copy, limits)
        shutil.copyfile(file, copy)
    with contextlib.suppress(OSError):
        access.restrict(copy, limits)


def drop_copies(folder: Path, kept: Sequence[int] = ()) -> None:
    for copy in set(folder.glob(_COPIES)) - {copy_before(folder, seq) for seq in kept}:
        copy.unlink()


def catch_up(model: Path) -> None:
    """For a reader, as far as it may: follow a chmod, and finish what a kill has left undone."""
    restrict_logs(model, access.limits_of(model), warns=False)
    if (log_folder(model) / UNFINISHED).exists():
        with contextlib.suppress(OSError, MemheadError), files.lock(model, waits=False):
            finish(model)


def finish(model: Path) -> None:
    """Complete the log's last change, or take it out if it never reached the model."""
    if _partial(model).exists():
        shutil.rmtree(_partial(model))
    if (log_folder(model) / UNFINISHED).exists():
        current = container.version_at(model, FORMAT)
        # With no file, a first change may yet have made one, which has been moved since.
        may_be_away = current is None and not files.partial_of(model).exists()
        end_change(
            model, lambda _, before, after: may_be_away or before != current or after == current
        )


def end_change(model: Path, has_landed: Callable[[int, str | None, str], bool]) -> None:
    """`has_landed` is given the last change's number, and the checksums before and after it."""
    folder = log_folder(model)
    with writing(folder) as database:
        for seq, before, after, _ in database.run(_LAST):
            if not has_landed(seq, before, after):
                take_out(database, seq, keeps_erased=False)
        tidy(database, folder)
        is_empty = not database.run(_LAST)
    (folder / UNFINISHED).unlink(missing_ok=True)
    if is_empty:
        (folder / FILE).unlink()
        with contextlib.suppress(OSError):  # The user has put something there.
            folder.rmdir()


def take_out(database: Database, first: int, *, keeps_erased: bool) -> None:
    """Remove the changes from `first` on."""
    with database.atomically():
        database.run("DELETE FROM changes WHERE seq >= ?", first)
        learned.take_out(database, first, keeps_erased=keeps_erased)
        blocks.take_out(database, first)


def tidy(database: Database, folder: Path) -> None:
    """Delete what the last change has undone, forgotten or erased, and what undo cannot reach."""
    now, _, _, undoes = (database.run(_LAST) or [(0, None, None, None)])[0]
    ((final,),) = database.run(_LAST_FINAL)
    undoable = _prune_copies(database, folder, now, final)  # It frees room that the rest may need.
    with database.atomically():
        for table in ("relabels", "learned") if undoes else ():
            database.run(f"DELETE FROM {table} WHERE seq = ?", undoes)
        if now and final == now:
            notes.drop_details(database)
        kept = [now, *(seq - 1 for seq in undoable)]
        blocks.purge(database, kept, notes.keeping_changes(database, now))
        if now and final == now:
            relabels = database.run("SELECT seq, old, new FROM relabels ORDER BY rowid")

            def today(name: str, seq: int) -> str | None:
                return learned.renamed(name, (it[1:] for it in relabels if it[0] > seq))

            manifests.drop_names(database, now, today)
            is_forget = any(seq == now and new is None for seq, _, new in relabels)
            # A label that was forgotten undoably has just lost its way back.
            if is_forget or any(new == learned.UNDOABLY_FORGOTTEN for *_, new in relabels):
                learned.purge_forgotten(database)
            learned.purge_taken_back(database, now)


def forget(database: Database, folder: Path, labels: Sequence[str], manifest: str) -> None:
    """Clear a log of these labels' names and keys, as if its last change had forgotten them."""
    ((last, *_),) = database.run(_LAST)
    database.run_each("INSERT INTO relabels VALUES (?, ?, NULL)", ((last, it) for it in labels))
    manifests.write(database, last, manifest)
    tidy(database, folder)


def make_current(
    model: Path, place: Place | None, found: blocks.RecordChange | None, limits: Sequence[Limit]
) -> None:
    """Give the model a log of its own that ends at this place. No other log loses anything.

    `found` makes the record at that place whole.
    """
    own, other = log_folder(model), "the history and the record of another model"
    if place is None:
        if has_log(model):
            set_aside(model, other)
        _start(own, limits)
    elif not place.is_current:
        ready = _copy_up_to(model, place, limits) if place.n_later else place.folder
        if found:
            with writing(ready) as database, database.atomically():
                blocks.write(database, place.seq, found)
        if place.folder == own:
            later = counted(place.n_later, "change")
            set_aside(model, f"a newer version of this model, with {later} that it lacks")
        elif has_log(model):
            set_aside(model, other)
        if place.folder != own:
            _log.warning("%s has its history and record back, from %s.", model, place.folder.name)
        ready.rename(own)


def restrict_logs(model: Path, limits: Sequence[Limit], *, warns: bool = True) -> None:
    """Close the model's logs to all who may not open the model."""
    for folder in (log_folder(model), *logs_set_aside(model)):
        try:
            for path in (folder, *folder.iterdir()) if (folder / FILE).exists() else ():
                access.restrict(path, limits)
        except OSError as error:
            note = (
                "%s is open to more people than its model, and could not be closed: %s. Check "
                "its owner and permissions."
            )
            _log.log(logging.WARNING if warns else logging.DEBUG, note, folder, error.strerror)


def _start(folder: Path, limits: Sequence[Limit]) -> None:
    if folder.is_file():
        raise MemheadError(f"{folder} is in the way of the model's log. Rename that file.")
    folder.mkdir(exist_ok=True)
    access.create(folder / FILE, limits)  # SQLite gives its journal the same permissions.
    with contextlib.suppress(OSError):
        access.restrict(folder, limits)


def _partial(model: Path) -> Path:
    folder = log_folder(model)
    return folder.with_name(f".{folder.name}.partial")


def _copy_up_to(model: Path, place: Place, limits: Sequence[Limit]) -> Path:
    _start(folder := _partial(model), limits)
    try:
        for file in place.folder.glob(f"{FILE}*"):
            shutil.copyfile(file, folder / file.name)
        with writing(folder) as database:
            take_out(database, place.seq + 1, keeps_erased=True)
        for seq in range(1, place.seq + 1):
            if (copy := copy_before(place.folder, seq)).exists():
                keep_copy(copy, folder / copy.name, limits)
    except BaseException:
        shutil.rmtree(folder)
        raise
    return folder


def _prune_copies(database: Database, folder: Path, now: int, final: int) -> list[int]:
    """Keep the newest copies within the bounds, and none from before a forget or an erase.

    Return the changes that can still be undone.
    """
    kept: list[int] = []
    size = 0
    for seq, _ in database.run(IN_FORCE, now, MOST_UNDOS):
        copy = copy_before(folder, seq)
        size += copy.stat().st_size if copy.exists() else 0
        if seq > final and (size <= MOST_UNDO_BYTES or not kept):
            kept.append(seq)
    drop_copies(folder, kept)
    return kept
