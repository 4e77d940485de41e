"""What every reader gives: named columns, in chunks."""

from __future__ import annotations

import contextlib
import itertools
import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias

from memhead.data.cells import as_text
from memhead.data.readers.chunk import Chunk as Chunk
from memhead.data.readers.pieces import ChangedPiece, Piece
from memhead.errors import MemheadError

MOST_CELL_CHARACTERS = 10_000_000
MOST_LINE_CHARACTERS = 50_000_000
MOST_COLUMNS = 20_000

_CHUNK_CELLS = 1 << 18
_CHUNK_CHARACTERS = 1 << 25

Record: TypeAlias = tuple[int, Sequence[Any], str | None]
"""A row's place in its file, its cells, and what is wrong with it, if anything."""


class Hints(NamedTuple):
    """What the model and the caller know, which helps to read a file."""

    names: Collection[str] = ()
    """Column names that a header is likely to have."""
    encoding: str | None = None
    keep_empty: bool = False
    """Whether a CSV file's rows of empty cells are kept, as they are to be answered."""
    text_names: Collection[str] = ()
    """If a .txt file may be bare lines of text, the further names that would be its header."""
    takes_items: bool = False
    """Whether Python values are passed on unread, to the user's own encoder."""
    inputs: Collection[str] = ()
    """The columns that the model has learned from."""

    def asks_for(self, column: object) -> bool:
        return column_key(column) in {"id", *map(column_key, self.names)}


@dataclass
class Source:
    """Rows from one file, folder or Python object. They can be read more than once.

    A table has the user's columns. The other kinds have `input` and perhaps `label` and `id`,
    where an input is a vector, an image, an item of a Python list, or a text. The texts of
    "lines" are the lines of a file, or whole files.
    """

    name: str
    kind: Literal["table", "vectors", "images", "items", "lines"]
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
    inner: int = 0
    """The width of the inner layer that comes with its vectors, as the column `inner`."""
    letters: int = 0
    """How many texts' letters come with each vector, as the column `letters`."""
    unusable: dict[str, str] = field(default_factory=dict)
    """The refusal for each column that cannot be read, should it be used."""
    sample: dict[str, Sequence[Any]] | None = None
    """A table's first rows, once they have been read."""
    no_labels_because: str | None = None
    """The cause and the cure, where a source that seems to have labels has none."""
    pieces: Callable[[], Iterator[Piece]] | None = None
    """The same chunks, for other processes to read. None for rows that are in this one's memory."""
    header: Sequence[Any] = ()
    """Each column's name as the file spells it, where the reader has that."""
    index: Collection[str] = ()
    """The columns that were a pandas index."""
    partition: Mapping[str, str | None] | None = None
    """For one part of a table, the columns that the names of its folders give."""

    def where(self, place: object) -> str:
        """Name a row for a message."""
        return str(place) if self.place == "file" else f"{self.name}, {self.place} {place}"

    def has(self, column: object) -> bool:
        return column_key(column) in map(column_key, self.columns)

    def with_columns(
        self, header: Sequence[Any], cells_of: Callable[[Chunk], Iterable[Sequence[Any]]]
    ) -> Source:
        """Add columns to a table. `cells_of` gives them for each chunk, in the header's order."""
        if not header:
            return self
        columns = column_names([*self.columns, *header], self.name)
        change, pieces = partial(_widened, columns[len(self.columns) :], cells_of), self.pieces
        return replace(
            self,
            columns=columns,
            header=[*(self.header or self.columns), *header],
            chunks=lambda size: map(change, self.chunks(size)),
            pieces=(lambda: (ChangedPiece(it, change) for it in pieces())) if pieces else None,
        )


def _widened(
    names: list[str], cells_of: Callable[[Chunk], Iterable[Sequence[Any]]], chunk: Chunk
) -> Chunk:
    return replace(chunk, columns=chunk.columns | dict(zip(names, cells_of(chunk), strict=True)))


def column_key(name: object) -> str:
    """Columns are matched by name, whatever its case and spacing."""
    return _key_of(str(name))


@lru_cache(4096)  # A call about one row of a table asks for hundreds.
def _key_of(name: str) -> str:
    plain = unicodedata.normalize("NFKC", name).replace("\ufeff", "").replace("_", " ")
    return " ".join(plain.split()).casefold()


def column_names(header: Sequence[Any], source: str, numbers: Iterable[int] = ()) -> list[str]:
    """Return a header's names in lower case, without spaces.

    A column with no name, or with one that came before, gets its number too.
    """
    if len(header) > MOST_COLUMNS:
        raise MemheadError(
            f"{source} has too many columns: the limit is {MOST_COLUMNS:,}. "
            "Give wider vectors as an .npz file."
        )
    names: dict[str, str] = {}
    for number, cell in zip(numbers or itertools.count(1), header, strict=False):
        name = "" if cell is None else "_".join(as_text(str(cell)).replace("\ufeff", "").split())
        name = name.casefold() or f"unnamed:_{number}"
        while column_key(name) in names:
            if name == "label":
                raise MemheadError(f"{source} has two columns named {name!r}. Rename one of them.")
            name = f"{name}:{number}"
        names[column_key(name)] = name
    return list(names.values())


def repeats_of(columns: Sequence[str]) -> dict[str, list[str]]:
    """Group the columns by the name that the header gives them."""
    groups: dict[str, list[str]] = {}
    for name in columns:
        first = re.sub(r":\d+$", "", name)
        groups.setdefault(first if first in groups else name, []).append(name)
    return groups


def check_cells(cells: Sequence[Any], source: str, line: int) -> None:
    if len(cells) > 50 * MOST_COLUMNS:  # With fewer, it is a bad row that can be skipped.
        raise MemheadError(f"{source}, line {line}, is far past {MOST_COLUMNS:,} cells. Mend it.")
    if any(type(cell) is str and len(cell) > MOST_CELL_CHARACTERS for cell in cells):
        raise MemheadError(
            f"{source}, line {line}: a cell is over the limit of {MOST_CELL_CHARACTERS:,} "
            "characters. Shorten it, or close its quote."
        )


def is_blank(cells: Iterable[Any]) -> bool:
    """Whether a row holds nothing."""
    for cell in cells:
        if cell is not None and (not isinstance(cell, str) or cell.strip()):
            return False
    return True


def chunk_rows(most: int, width: int) -> int:
    """How many rows of this many cells a chunk takes."""
    return max(1, min(most, _CHUNK_CELLS // max(1, width)))


def within_budget(records: Iterator[Record], most: int) -> list[Record]:
    """Take up to `most` rows, or fewer if their cells are very long."""
    rows, characters = [], 0
    for row in itertools.islice(records, most):
        rows.append(row)
        characters += sum(len(cell) for cell in row[1] if type(cell) is str)
        if characters > _CHUNK_CHARACTERS:
            break
    return rows


def chunk_records(records: Iterator[Record], columns: list[str], size: int) -> Iterator[Chunk]:
    """Turn rows, each as wide as `columns`, into chunks whose size in memory is bounded."""
    while batch := within_budget(records, chunk_rows(size, len(columns))):
        places, cells, problems = zip(*batch, strict=True)
        yield Chunk(
            dict(zip(columns, zip(*cells, strict=True), strict=True)),
            places,
            {row: problem for row, problem in enumerate(problems) if problem},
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
