"""The note that a change may carry in the log, for whoever made it. The history leaves it out.

Its `detail` may name rows and labels, so an erase or a forget deletes that from every note. If the
detail says `keeps: N`, the blocks which the change drops stay in the log for the next N changes.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

from memhead.storage.database import Database, read_only

NOTE = "note"
"""Its key in the change's entry."""


class Noted(NamedTuple):
    number: int
    entry: dict[str, Any]
    note: dict[str, Any]
    undoes: int | None
    takes_back: int | None


def without_note(text: str) -> dict[str, Any]:
    return {key: value for key, value in json.loads(text).items() if key != NOTE}


def read_noted(folder: Path, last: int) -> list[Noted]:
    """The listed changes up to the `last`, oldest first."""
    query = "SELECT seq, entry, undoes, takes_back FROM changes WHERE listed AND seq <= ?"
    rows = ((seq, json.loads(text), *rest) for seq, text, *rest in read_only(folder, query, last))
    return [Noted(seq, entry, entry.pop(NOTE, {}), *rest) for seq, entry, *rest in rows]


def read_origin(folder: Path) -> str | None:
    """What tells this log's model from another: the version that it found, or else its making."""
    making = "after || json_extract(entry, '$.time') || coalesce(json_extract(entry, ?), '')"
    query = f"SELECT coalesce(before, {making}) FROM changes ORDER BY seq LIMIT 1"
    found = read_only(folder, query, f"$.{NOTE}.key")
    return found[0][0] if found else None


def keeping_changes(database: Database, now: int) -> list[int]:
    query = (
        "SELECT seq FROM changes WHERE instr(entry, 'keeps') AND json_extract(entry, ?) >= ? - seq"
    )
    return [seq for (seq,) in database.run(query, f"$.{NOTE}.detail.keeps", now)]


def drop_details(database: Database) -> None:
    wiping = "UPDATE changes SET entry = json_remove(entry, ?) WHERE instr(entry, 'detail')"
    database.run(wiping, f"$.{NOTE}.detail")
