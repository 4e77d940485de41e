"""What a folder holds: a table's parts, or files that are a row each and lie by their labels."""

from __future__ import annotations

import hashlib
import logging
import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from memhead.data.readers.base import Chunk, Source, chunk_columns
from memhead.data.readers.documents import is_document_name, with_texts
from memhead.data.readers.parts import check_parts, find_parts
from memhead.data.readers.pieces import Piece, PlainPiece
from memhead.data.readers.splits import split_to_give
from memhead.data.readers.versioned import refuse_versioned
from memhead.data.readers.walk import is_litter, walk
from memhead.errors import MemheadError, counted

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".tif", ".tiff", ".gif"),
    *(".bmp", ".dib", ".heic", ".heics", ".heif", ".heifs", ".hif", ".avif", ".avifs", ".jp2"),
    *(".j2c", ".j2k", ".jpc", ".jpf", ".jpx", ".pbm", ".pfm", ".pgm", ".pnm", ".ppm", ".tga"),
    *(".icb", ".vda", ".vst", ".bw", ".rgb", ".rgba", ".sgi", ".blp", ".cur", ".dcx", ".dds"),
    *(".fit", ".fits", ".flc", ".fli", ".ftc", ".ftu", ".gbr", ".icns", ".ico", ".im", ".msp"),
    *(".pcd", ".pcx", ".psd", ".pxr", ".qoi", ".ras", ".xbm", ".xpm"),
)
"""The endings of the formats that Pillow decodes by itself. It may not be installed."""

_PIECE_FILES = 1024
"""A multiple of every size of chunk, so that pieces end where chunks would."""
_MOST_SIDE_TEXTS = 3
"""For each image or table. So many texts are taken for its captions or notes."""
_ABOUT_THE_DATA = re.compile(r"read_?me|licen[cs]e|copying|changelog|citation", re.IGNORECASE)
_log = logging.getLogger("memhead")

# What some file system forbids or gives a meaning to, and the escape sign itself. A first
# underscore is escaped so that no label shares the folder of unknown files.
_UNSAFE = re.compile(
    r'[\x00-\x1f\x7f%/\\:*?"<>|]|^[._]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)(\.|$)).', re.I
)
_MOST_NAME_BYTES = 200


def folder_name(label: str) -> str:
    """Percent-encode what would make a label anything but one plain folder's name."""
    name = _UNSAFE.sub(lambda found: f"%{ord(found[0]):02X}", label)
    if is_litter(name):
        name = f"%{ord(name[0]):02X}{name[1:]}"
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


def open_folder(folder: Path, encoding: str | None = None) -> Source | list[Path]:
    """The label of an image or a text is the subfolder that it lies in, at any depth.

    For a folder that holds one table in several files, this returns the files.
    """
    files = list(walk(folder))
    images = [path for path in files if is_image_name(path)]
    parts = [] if images else find_parts(folder, files)
    texts = [
        path
        for path in files
        if is_document_name(path)
        and not (path.parent == folder and _ABOUT_THE_DATA.fullmatch(path.stem))
    ]
    if len(set(texts) - set(parts)) > _MOST_SIDE_TEXTS * len(images or parts):
        _note_others(files, texts, "texts or mails")
        return _texts(str(folder), texts, encoding, *_labels(folder, texts))
    if images:
        _note_others(files, images, "images")
        return _images(str(folder), images, *_labels(folder, images))
    if not parts:
        refuse_versioned(folder)
        found = f", but files such as {files[-1]}" if files else ""
        raise MemheadError(
            f"{folder} holds no images (.jpg, .png and the like), texts (.txt, .eml) or tables "
            f"(Parquet, or uncompressed CSV or JSON){found}. Save the data in one of those forms."
        )
    check_parts(folder, parts, files)
    return parts


def open_images(paths: Sequence[Path]) -> Source:
    """Images that were named one by one. They have no labels."""
    return _images(str(paths[0]) if len(paths) == 1 else "the images", paths)


def open_mails(paths: Sequence[Path], encoding: str | None) -> Source:
    """Mails that were named one by one. They have no labels."""
    return _texts(str(paths[0]) if len(paths) == 1 else "the mails", paths, encoding)


def _note_others(files: list[Path], used: list[Path], kind: str) -> None:
    if others := sorted(set(files) - set(used)):
        note = "Passed over %s, such as %s, since only %s are read here."
        _log.warning(note, counted(len(others), "file"), others[0], kind)


def _labels(folder: Path, files: list[Path]) -> tuple[list[str], str | None]:
    """Return each file's label. Or else none, and perhaps the reason."""
    subfolders = [path.relative_to(folder).parts[:-1] for path in files]
    if split := split_to_give(set(subfolders)):
        return [], (
            "Its subfolders are the splits of a data set. Give one split, such as "
            f"{folder.joinpath(*split)}, or rename them if they are labels"
        )
    labels = [_label_of(parts[0]) if parts else "" for parts in subfolders]
    return labels if any(labels) else [], None


def _images(
    name: str, paths: Sequence[Path], labels: Sequence[str] = (), why_none: str | None = None
) -> Source:
    columns = {"input": paths} | ({"label": labels} if labels else {})
    chunks, pieces = _in_pieces(columns, lambda chunk: iter([chunk]))
    return Source(name, "images", list(columns), chunks, no_labels_because=why_none, pieces=pieces)


def _texts(
    name: str,
    paths: Sequence[Path],
    encoding: str | None,
    labels: Sequence[str] = (),
    why_none: str | None = None,
) -> Source:
    columns = {"id": paths} | ({"label": labels} if labels else {})
    chunks, pieces = _in_pieces(columns, partial(with_texts, encoding=encoding, noted=set()))
    why = why_none or "Give a folder with a subfolder for each label"
    names = ["input", *columns]
    return Source(name, "lines", names, chunks, "file", no_labels_because=why, pieces=pieces)


def _in_pieces(
    columns: dict[str, Any], read: Callable[[Chunk], Iterator[Chunk]]
) -> tuple[Callable[[int], Iterator[Chunk]], Callable[[], Iterator[Piece]]]:
    """Return a source's `chunks` and `pieces`. `read` completes a chunk of these columns."""
    total = len(next(iter(columns.values())))

    def chunks(size: int) -> Iterator[Chunk]:
        return (whole for chunk in chunk_columns(columns, size) for whole in read(chunk))

    def pieces() -> Iterator[Piece]:
        for part in chunk_columns(columns, _PIECE_FILES):
            yield PlainPiece(partial(_chunks_of, part, total, read), len(part))

    return chunks, pieces


def _chunks_of(
    part: Chunk, total: int, read: Callable[[Chunk], Iterator[Chunk]], size: int
) -> Iterator[Chunk]:
    for chunk in chunk_columns(part.columns, size):
        chunk.places = part.places[chunk.places[0] - 1 : chunk.places[-1]]
        chunk.done = chunk.places[-1] / total
        yield from read(chunk)
