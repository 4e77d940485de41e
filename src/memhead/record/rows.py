"""Recorded rows in memory, and as the bytes of a block."""

from __future__ import annotations

import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from memhead.heads.base import Arrays
from memhead.heads.letters import packed, unpacked
from memhead.heads.vectors import Vectors
from memhead.storage.blocks import keys_of

ID, MARK, CATEGORY, CELL, PICTURE = "id", "mark", "category:", "cell:", "picture:"
"""The columns of `Rows`: an id that was given, an image's key in the log, and three prefixes."""
FAR = "far:"
"""Before a column's name, the far-off number that the row had there, and that stands for none."""
LABELS = "labels"
"""One more, where a row may have several. Any other row's label is its class."""
STAMP, TIME = "stamp", "time"
"""What the head was told of the order of corrections, and the row's own time in seconds."""
SCORE = "score"
"""How the row was answered before it was learned, as a list of numbers."""
TESTED_IN = "tested in"
"""For a correction, the time of the ordinary lesson in which its score counts."""

Hashes = NDArray[np.uint64]

_MADE_ID = re.compile(r"r([0-9a-f]{16})")


class Rows(NamedTuple):
    keys: Hashes
    """Shape (rows, 3): the row's place in the record's order, its tag, and its input's digest."""
    vectors: Vectors
    """As the encoder gave them, with NaN for a missing number."""
    columns: dict[str, list[Any]]
    """None where a row has no such value."""

    @property
    def ids(self) -> list[str]:
        given = self.columns.get(ID) or [None] * len(self.keys)
        return [
            it or f"r{tag:016x}" for it, tag in zip(given, self.keys[:, 1].tolist(), strict=True)
        ]

    @property
    def times(self) -> NDArray[np.float64]:
        """In seconds, with NaN for a row that has no time of its own."""
        return np.array(self.columns.get(TIME) or [None] * len(self.keys), float)

    def are_before(self, moment: str, lesson_times: Any) -> NDArray[np.bool_]:
        """By each row's own time, or else by that of its lesson. `moment` is in UTC."""
        by_own = self.times < datetime.fromisoformat(moment).timestamp()
        return np.where(np.isnan(self.times), np.less(lesson_times, moment), by_own)

    def named(self, prefix: str) -> dict[str, list[Any]]:
        own = self.columns.items()
        return {name.removeprefix(prefix): it for name, it in own if name.startswith(prefix)}

    def inputs(self, row: int) -> dict[str, Any]:
        """The row's kept cells."""
        return {name: it[row] for name, it in self.named(CELL).items() if it[row] is not None}

    def take(self, rows: NDArray[np.intp]) -> Rows:
        places = rows.tolist()
        columns = {name: [cells[row] for row in places] for name, cells in self.columns.items()}
        return Rows(self.keys[rows], self.vectors[rows], columns)

    def pack(self) -> tuple[bytes, bytes]:
        """Return the content, and apart from it the pictures, which are seldom needed."""
        pictures = {name: it for name, it in self.columns.items() if name.startswith(PICTURE)}
        others = {name: it for name, it in self.columns.items() if name not in pictures}
        sizes = {name: [len(it or b"") for it in own] for name, own in pictures.items()}
        arrays: Arrays = {"vectors": self.vectors.values}
        if self.vectors.letters.size:
            arrays["letters"], arrays["letter_sizes"] = packed(self.vectors.letters)
        content = pack(arrays, {"columns": others, "pictures": sizes})
        return content, b"".join(it or b"" for own in pictures.values() for it in own)

    @classmethod
    def unpack(cls, keys: bytes, content: bytes, pictures: bytes | None) -> Rows:
        (arrays, meta), end = unpack(content), 0
        for name, sizes in meta["pictures"].items() if pictures else ():
            ends = list(itertools.accumulate(sizes, initial=end))
            meta["columns"][name] = [pictures[a:b] or None for a, b in itertools.pairwise(ends)]  # type: ignore[index]
            end = ends[-1]
        letters = (
            unpacked(arrays["letters"], arrays["letter_sizes"]) if "letters" in arrays else None
        )
        return cls(keys_of(keys), Vectors.of(arrays["vectors"], letters), meta["columns"])


def joined(parts: Sequence[Rows]) -> Rows:
    columns = {
        name: [it for part in parts for it in part.columns.get(name) or [None] * len(part.keys)]
        for name in dict.fromkeys(name for part in parts for name in part.columns)
    }
    vectors = Vectors.joined([part.vectors for part in parts])
    return Rows(np.concatenate([part.keys for part in parts]), vectors, columns)


def pack(arrays: Arrays, meta: Any) -> bytes:
    text = json.dumps(meta, ensure_ascii=False).encode(errors="surrogatepass")
    whole = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    return safetensors.numpy.save(whole | {"meta": np.frombuffer(text, np.uint8)})


def unpack(content: bytes) -> tuple[Arrays, Any]:
    arrays = safetensors.numpy.load(content)
    return arrays, json.loads(arrays.pop("meta").tobytes().decode(errors="surrogatepass"))


def plain_id(row_id: str) -> str:
    """pandas writes 7.0 for 7 once a column has a gap."""
    return row_id[:-2] if row_id.endswith(".0") and row_id[:-2].isdecimal() else row_id


def is_made_id(row_id: str) -> bool:
    """Whether the record made it, for a row that came with none."""
    return bool(_MADE_ID.fullmatch(row_id))


def tags_of(ids: Iterable[str]) -> Hashes:
    """Ids are compared by these. One that the record made is its own tag, in hexadecimal."""
    made = ((_MADE_ID.fullmatch(it), it) for it in ids)
    tags = (int(found[1], 16) if found else digest_of(plain_id(it)) for found, it in made)
    return np.fromiter(tags, np.uint64)


def digest_of(value: str | bytes) -> int:
    raw = value.encode(errors="surrogatepass") if isinstance(value, str) else value
    return int.from_bytes(hashlib.blake2b(raw, digest_size=8).digest())


def combined(columns: Hashes) -> Hashes:
    """Hash each row of 64-bit numbers, with SplitMix64's mixing of each and its column."""
    mixed = columns + np.arange(1, columns.shape[1] + 1, dtype=np.uint64) * 0x9E3779B97F4A7C15
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        mixed ^= mixed >> shift
        mixed *= np.uint64(factor)
    return np.add.reduce(mixed, axis=1)  # type: ignore[no-any-return]
