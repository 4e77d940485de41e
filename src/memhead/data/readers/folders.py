"""Image files, and folders of them with a subfolder for each label."""

from __future__ import annotations

import hashlib
import itertools
import logging
import os
import re
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from memhead.data.readers.base import Chunk, Source, chunk_columns
from memhead.data.readers.pieces import Piece, PlainPiece
from memhead.errors import MemheadError

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".tif", ".tiff", ".gif"),
    *(".bmp", ".dib", ".heic", ".heics", ".heif", ".heifs", ".hif", ".avif", ".avifs", ".jp2"),
    *(".j2c", ".j2k", ".jpc", ".jpf", ".jpx", ".pbm", ".pfm", ".pgm", ".pnm", ".ppm", ".tga"),
    *(".icb", ".vda", ".vst", ".bw", ".rgb", ".rgba", ".sgi", ".blp", ".cur", ".dcx", ".dds"),
    *(".fit", ".fits", ".flc", ".fli", ".ftc", ".ftu", ".gbr", ".icns", ".ico", ".im", ".msp"),
    *(".pcd", ".pcx", ".psd", ".pxr", ".qoi", ".ras", ".xbm", ".xpm"),
)
"""The endings of the formats that Pillow decodes by itself. It may not be installed."""
UNKNOWN_FOLDER = "_unknown"
"""Where sorting puts unknown images. It is no label, so it is passed over as a subfolder."""

_TABLE_SUFFIXES = (".parquet", ".csv", ".tsv", ".jsonl", ".ndjson")
_PIECE_IMAGES = 1024
"""A multiple of every size of chunk, so that pieces end where chunks would."""
_LITTER = {UNKNOWN_FOLDER, "__macosx", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin"}
_log = logging.getLogger("memhead")

# What some file system forbids or gives a meaning to, and the escape sign itself. A first
# underscore is escaped so that no label shares the folder of unknown photos.
_UNSAFE = re.compile(
    r'[\x00-\x1f\x7f%/\\:*?"<>|]|^[._]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).', re.I
)
_MOST_NAME_BYTES = 200

_SPLIT_WORD = re.compile(
    r"(train(ing|val)?|test(ing)?|val(id(ate|ation)?)?|dev|eval(uation)?|holdout|fold|split)"
    r"(set|data|images)?"
)
_FILLERS = {"set", "data", "dataset", "images", "imgs", "photos"}


def folder_name(label: str) -> str:
    """Percent-encode what would make a label more than one plain folder's name."""
    name = _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", label)
    if len(name.encode()) > _MOST_NAME_BYTES:
        start = name.encode()[: _MOST_NAME_BYTES - 9].decode(errors="ignore")
        name = f"{start}-{hashlib.sha256(label.encode()).hexdigest()[:8]}"
    return name


def _label_of(name: str) -> str:
    """Undo `folder_name`. A name that it would not have made, such as 50%acrylic, stays."""
    return label if folder_name(label := unquote(name)) == name else name


def is_image_name(name: object) -> bool:
    """Whether a path or a cell ends like an image file."""
    return str(name).strip().lower().endswith(IMAGE_SUFFIXES)


def open_folder(folder: Path) -> Source | list[Path]:
    """An image's label is the subfolder that it lies in, at any depth.

    For a folder that holds one table in several files, this returns the files.
    """
    files = list(_walk(folder))
    images = [path for path in files if is_image_name(path)]
    if not images:
        return _table_files(folder, files)
    if others := [path for path in files if not is_image_name(path)]:
        _log.warning(
            "Passed over %d files that are not images, such as %s.", len(others), others[0]
        )
    subfolders = [path.relative_to(folder).parts[:-1] for path in images]
    if split := _split_to_give(set(subfolders)):
        why = (
            "Its subfolders are the splits of a data set. Give one split, such as "
            f"{folder.joinpath(*split)}, or rename them if they are labels"
        )
        return _images(str(folder), {"input": images}, why)
    labels = [_label_of(parts[0]) if parts else "" for parts in subfolders]
    columns = {"input": images, "label": labels} if any(labels) else {"input": images}
    return _images(str(folder), columns)


def open_images(paths: Sequence[Path]) -> Source:
    """Images that were named one by one. They have no labels."""
    name = str(paths[0]) if len(paths) == 1 else "the images"
    return _images(name, {"input": paths})


def _images(name: str, columns: dict[str, Any], no_labels_because: str | None = None) -> Source:
    total = len(columns["input"])

    def pieces() -> Iterator[Piece]:
        for part in chunk_columns(columns, _PIECE_IMAGES):
            yield PlainPiece(partial(_chunks_of, part, total), len(part))

    chunks, why = partial(chunk_columns, columns), no_labels_because
    return Source(name, "images", list(columns), chunks, no_labels_because=why, pieces=pieces)


def _chunks_of(part: Chunk, total: int, size: int) -> Iterator[Chunk]:
    for chunk in chunk_columns(part.columns, size):
        chunk.places = part.places[chunk.places[0] - 1 : chunk.places[-1]]
        chunk.done = chunk.places[-1] / total
        yield chunk


def _table_files(folder: Path, files: list[Path]) -> list[Path]:
    """Spark and its kin write a table so, beside notes of their own that start with _."""
    named = [(it, it.relative_to(folder).with_suffix("").parts) for it in files]
    names = {it: parts for it, parts in named if not any(name.startswith("_") for name in parts)}
    tables = [it for it in names if it.suffix.lower() in _TABLE_SUFFIXES]
    if not tables:
        raise MemheadError(
            f"{folder} holds no images (.jpg, .png and the like). "
            "Put them in a subfolder for each label, or name a table file."
        )
    kinds = {(it.suffix.lower(), *_split_words(names[it])) for it in tables}
    if len(kinds) > 1:
        raise MemheadError(
            f"{folder} holds tables of several formats, or the splits of a data set. Name the "
            f"files that are meant, such as {tables[0]}."
        )
    if others := sorted(names.keys() - tables):
        _log.warning(
            "Passed over %d files that are not tables, such as %s.", len(others), others[0]
        )
    return tables


def _split_words(names: Sequence[str]) -> list[str]:
    return [word for name in names for word in _words(name) if _SPLIT_WORD.fullmatch(word)]


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\dA-Z_]*", name)]


def _split_to_give(subfolders: set[tuple[str, ...]]) -> tuple[str, ...] | None:
    """If images lie as in train/cat and test/cat, return the folder of the training labels."""
    inside: dict[str, set[tuple[str, ...]]] = defaultdict(set)
    for parts in filter(None, subfolders):
        inside[parts[0]].add(parts[1:])
    stems = {name: stem for name in sorted(inside) if (stem := _split_stem(name)) is not None}
    usual = statistics.mode(stems.values()) if stems else None
    labels = {n: {rest[0] for rest in inside[n] if rest} for n in stems if stems[n] == usual}
    repeat = any(one & other for one, other in itertools.combinations(labels.values(), 2))
    # "train" may be a label too, so one such name among others proves nothing.
    are_all = len(labels) == len(inside) and (len(labels) > 1 or usual == "")
    hold_labels = any(len(rests - {()}) > 1 for rests in inside.values())
    if (repeat and 2 * len(labels) >= len(inside)) or (are_all and hold_labels):
        name = max(labels, key=lambda it: (bool(labels[it]), "train" in it.lower()))
        # Archives often unpack as train/train/cat.
        levels = zip(*(rest[:-1] for rest in inside[name] if rest), strict=False)
        return name, *(it[0] for it in itertools.takewhile(lambda it: len(set(it)) == 1, levels))
    if len(inside) == 1:  # The splits may lie in a folder that only wraps them.
        [(name, rests)] = inside.items()
        return (name, *split) if (split := _split_to_give(rests)) else None
    return None


def _split_stem(name: str) -> str | None:
    """What a split's name says besides, as "seg" in seg_train. None if it is no split's name."""
    words = _words(name)
    others = [word for word in words if not _SPLIT_WORD.fullmatch(word)]
    return None if others == words else " ".join(it for it in others if it not in _FILLERS)


def _walk(folder: Path) -> Iterator[Path]:
    def fail(error: OSError) -> None:
        raise error

    for parent, subfolders, names in os.walk(folder, onerror=fail, followlinks=True):
        here = Path(parent)
        above = {path.resolve() for path in (here, *here.parents)}
        # A link to a folder above would never end.
        subfolders[:] = [n for n in _tidy(subfolders) if (here / n).resolve() not in above]
        yield from (here / name for name in _tidy(names))


def _tidy(names: list[str]) -> list[str]:
    """Sort names, with 2 before 10, and drop what systems and editors leave behind."""
    kept = (name for name in names if not name.startswith(".") and name.lower() not in _LITTER)
    return sorted(kept, key=lambda name: (re.sub(r"\d+", lambda n: n[0].zfill(20), name), name))
