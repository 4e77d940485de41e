"""What every reader gives: named columns, in chunks."""

from __future__ import annotations

import contextlib
import itertools
import logging
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias

from memhead.errors import MemheadError

MOST_CELL_CHARACTERS = 10_000_000
MOST_LINE_CHARACTERS = 50_000_000
MOST_COLUMNS = 20_000

_CHUNK_CELLS = 1 << 18
_CHUNK_CHARACTERS = 1 << 25
_log = logging.getLogger("memhead")

Record: TypeAlias = tuple[int, Sequence[Any], str | None]
"""A row's place in its file, its cells, and what is wrong with it, if anything."""


@dataclass
class Chunk:
    """Some consecutive rows, by column."""

    columns: dict[str, Any]
    places: Sequence[int]
    """Each row's line or row number, for messages."""
    problems: dict[int, str] = field(default_factory=dict)
    """What is wrong with a row, by its index in the chunk."""
    done: float | None = None
    """The share of the source that has been read, where that is known."""

    def __len__(self) -> int:
        return len(self.places)


@dataclass
class Source:
    """Rows from one file, folder or Python object. They can be read more than once.

    A table has the user's columns. The other kinds have `input` and perhaps `label` and `id`,
    where an input is a vector, an image, or an item of a Python list.
    """

    name: str
    kind: Literal["table", "vectors", "images", "items"]
    columns: list[str]
    chunks: Callable[[int], Iterator[Chunk]]
    """Takes the most rows that a chunk may have."""
    place: str = "row"
    """What `Chunk.places` counts."""
    file: Path | None = None
    folder: Path | None = None
    """Where relative image paths start."""
    usual_decimal: str | None = None
    """The decimal mark that goes with the file's separator."""
    encoder: str | None = None
    """The fingerprint of the encoder that made its vectors, where it says."""
    no_labels_because: str | None = None
    """The cause and the cure, where a source that seems to have labels has none."""

    def where(self, place: object) -> str:
        """Name a row for a message."""
        return f"{self.name}, {self.place} {place}"


def column_key(name: object) -> str:
    """Columns are matched by name, whatever its case and spacing."""
    plain = unicodedata.normalize("NFKC", str(name)).replace("\ufeff", "").replace("_", " ")
    return " ".join(plain.split()).casefold()


def column_names(header: Sequence[Any], source: str) -> list[str]:
    """Return a header's names in lower case, without spaces. A nameless column gets its number."""
    if len(header) > MOST_COLUMNS:
        raise MemheadError(
            f"{source} has {len(header):,} columns, and the limit is {MOST_COLUMNS:,}. "
            "Give wider vectors as an .npz file."
        )
    names: dict[str, str] = {}
    for number, cell in enumerate(header, 1):
        name = "" if cell is None else "_".join(str(cell).replace("\ufeff", "").split())
        name = name.casefold() or f"unnamed:_{number}"
        if column_key(name) in names:
            if name in ("label", "text"):
                raise MemheadError(f"{source} has two columns named {name!r}. Rename one of them.")
            _log.warning(
                "%s repeats the column %r, so one is called %s:%d.", source, name, name, number
            )
            name = f"{name}:{number}"
        names[column_key(name)] = name
    return list(names.values())


def is_blank(cells: Iterable[Any]) -> bool:
    """Whether a row holds nothing."""
    for cell in cells:
        if cell is not None and (not isinstance(cell, str) or cell.strip()):
            return False
    return True


def rank_header(rows: Sequence[Sequence[Any]], expected: Collection[str]) -> tuple[Any, int]:
    """Find the header among a table's first rows, below any title.

    Returns a score, by which two readings of a file can be compared, and the header's index.
    The header has the most `expected` names; failing that, it is the first row that is about as
    full as the rows below it.
    """
    keys = {column_key(name) for name in expected}
    filled = [sum(not is_blank([cell]) for cell in row) for row in rows]
    ends = [
        max((i for i, cell in enumerate(row) if not is_blank([cell])), default=0) for row in rows
    ]
    best: tuple[Any, int] = ((-1, False), 0)
    for index, row in enumerate(rows[:30]):
        if not filled[index]:
            continue
        below = [i for i in range(index + 1, len(rows)) if filled[i]]
        names = keys & {
            column_key(cell) for cell in row if isinstance(cell, str) and len(cell) < 200
        }
        if names == {"text"} and len(row) > 1 and best[0][1]:
            names = set()  # Below a likely header, this is a value, such as a ticket's channel.
        fitting = sum(len(rows[i]) == len(row) for i in below) / len(below) if below else 0
        is_full = 2 * filled[index] > max((filled[i] for i in below), default=0)
        reaches_end = sum(ends[i] > ends[index] for i in below) <= len(below) / 2
        score = (len(names), is_full and fitting >= 0.5 and reaches_end, is_full, len(row) > 1)
        if score > best[0]:
            best = score, index
    return best


def chunk_rows(most: int, width: int) -> int:
    """How many rows of this many cells a chunk takes."""
    return max(1, min(most, _CHUNK_CELLS // max(1, width)))


def chunk_records(
    records: Iterable[Record], columns: list[str], size: int, done: Callable[[], float | None]
) -> Iterator[Chunk]:
    """Turn rows, each as wide as `columns`, into chunks whose size in memory is bounded."""
    records = iter(records)
    size = chunk_rows(size, len(columns))
    while True:
        batch: list[Record] = []
        characters = 0
        # Reading a few rows at a time lets a run of very long cells end the chunk early.
        while len(batch) < size and characters < _CHUNK_CHARACTERS:
            rows = list(itertools.islice(records, min(32, size - len(batch))))
            if not rows:
                break
            batch += rows
            characters += len(rows) * sum(len(c) for c in rows[0][1] if isinstance(c, str))
        if not batch:
            return
        places, cells, problems = zip(*batch, strict=True)
        yield Chunk(
            dict(zip(columns, zip(*cells, strict=True), strict=True)),
            places,
            {row: problem for row, problem in enumerate(problems) if problem},
            done(),
        )


def chunk_columns(columns: dict[str, Any], size: int) -> Iterator[Chunk]:
    """Cut columns that are already in memory into chunks."""
    total = len(next(iter(columns.values()), ()))
    for start in range(0, total, size):
        stop = min(start + size, total)
        cells = {name: column[start:stop] for name, column in columns.items()}
        yield Chunk(cells, range(start + 1, stop + 1), done=stop / total)


def empty_error(name: str) -> MemheadError:
    """The refusal of a file with nothing in it."""
    return MemheadError(f"{name} is empty: it has no rows. Give data with one row or more.")


@contextlib.contextmanager
def refusing_damage(name: str, kind: str, errors: tuple[type[Exception], ...]) -> Iterator[None]:
    """Turn a library's `errors` about a broken file into one that the user can act on."""
    try:
        yield
    except MemheadError:
        raise
    except errors as error:
        raise MemheadError(
            f"{name} is cut short or is not a sound {kind} file ({error}). Save it again."
        ) from error
