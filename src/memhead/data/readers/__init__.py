"""Users' files and Python values, as chunks of rows. Internal."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
import re
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Protocol, TypeVar

import numpy as np

from memhead.data.readers import objects
from memhead.data.readers.base import Hints, Source, empty_error, refusing_damage
from memhead.data.readers.cursors import FetchedRows, fetched
from memhead.data.readers.delimited import open_delimited
from memhead.data.readers.documents import is_mail_name
from memhead.data.readers.fields import with_learned_fields
from memhead.data.readers.folders import is_image_name, open_folder, open_images, open_mails
from memhead.data.readers.json_rows import open_json
from memhead.data.readers.npz import open_npz
from memhead.data.readers.partitions import with_partitions
from memhead.data.readers.parts import with_all_keys
from memhead.data.readers.pieces import PlainPiece
from memhead.data.readers.plain import LABEL_MARK, open_lines
from memhead.data.readers.text import TextFile
from memhead.data.readers.versioned import refuse_versioned
from memhead.errors import MemheadError

_T = TypeVar("_T")

_MOST_BYTES_WITHOUT_ROWS = 1 << 20


class AtFiles(Protocol):
    """Makes calls, each in a process that can read its path, and gives their results in order."""

    def __call__(self, calls: Sequence[tuple[Path | None, Callable[[], _T]]]) -> Iterator[_T]: ...


def here(calls: Sequence[tuple[Path | None, Callable[[], _T]]]) -> Iterator[_T]:
    return (call() for _, call in calls)


@contextlib.contextmanager
def open_sources(data: Any, hints: Hints, at_files: AtFiles = here) -> Iterator[list[Source]]:
    """Open a path, a list of paths, a frame, a cursor, an array or a list of rows."""
    if isinstance(data, list) and data and isinstance(data[0], Source):  # They are open already.
        yield data
        return
    if isinstance(data := fetched(data), FetchedRows):
        yield [with_learned_fields(data.source(), hints)]
        return
    if hasattr(data, "tocsr"):
        yield [objects.open_sparse(data)]
        return
    if (frame := objects.as_frame(data)) is not None:
        from memhead.data.readers.frames import open_frame

        yield [with_learned_fields(open_frame(frame, hints), hints)]
        return
    if isinstance(data, os.PathLike):
        data = [data]
    is_array = hasattr(data, "__array__") and np.ndim(data) > 1
    rows = np.asarray(data) if is_array else objects.as_list(data, "the inputs")
    if is_array or not rows or not all(isinstance(row, os.PathLike) for row in rows):
        source = objects.open_items(rows) if hints.takes_items else objects.open_rows(rows)
        yield [with_learned_fields(source, hints)]
        return
    with contextlib.ExitStack() as stack:
        sources = []
        for kind, group in itertools.groupby(map(Path, rows), _kind_of_row):
            paths = list(group)
            if kind == "image":
                sources.append(open_images(paths))
            elif kind == "mail":
                sources.append(open_mails(paths, hints.encoding))
            else:
                sources += _open_paths(paths, hints, at_files, stack)
        yield sources


def _kind_of_row(path: Path) -> str | None:
    """For a file that is one row, also when it is named alone."""
    kind = "image" if is_image_name(path) else "mail" if is_mail_name(path) else None
    return kind if kind and path.is_file() else None


def _open_paths(
    paths: list[Path], hints: Hints, at_files: AtFiles, stack: contextlib.ExitStack
) -> list[Source]:
    opened: list[tuple[Source, Path | None]] = []
    openings = at_files([_opening(path, hints, stack) for path in paths])
    for path, found in zip(paths, openings, strict=True):
        if isinstance(found, Source):
            opened.append((found, None))
            continue
        calls = [(it, partial(_open_part, it, hints)) for it in found]
        if not (parts := list(filter(None, at_files(calls)))):
            raise empty_error(str(path))
        opened += ((part, path) for part in with_all_keys(parts))
    return with_partitions(opened, hints)


def _opening(
    path: Path, hints: Hints, stack: contextlib.ExitStack
) -> tuple[Path, Callable[[], Source | list[Path]]]:
    is_stdin = str(path) == "-"
    if not is_stdin and not path.exists():
        raise MemheadError(f"There is no file or folder at {path}. Check the path.")
    if not is_stdin and path.is_dir():
        return path, partial(open_folder, path, hints.encoding)
    if not is_stdin and path.is_file():
        return path, partial(_open_placed, path, str(path), path.parent, hints)
    # A pipe can be read only once, and its start is needed to tell its format.
    pipe = sys.stdin.buffer if is_stdin else stack.enter_context(path.open("rb"))
    spooled = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "piped"
    with spooled.open("wb") as spool:
        shutil.copyfileobj(pipe, spool)
    name = "standard input" if is_stdin else str(path)
    return spooled, partial(_open_placed, spooled, name, Path(), hints)


def _open_part(path: Path, hints: Hints) -> Source | None:
    """None for one with no rows, which Spark and Dask write for a task that had none."""
    if not (size := path.stat().st_size):
        return None
    source = _open_placed(path, str(path), path.parent, hints)
    return source if size > _MOST_BYTES_WITHOUT_ROWS or any(source.chunks(1)) else None


def _open_placed(path: Path, name: str, folder: Path, hints: Hints) -> Source:
    source = with_learned_fields(_open_file(path, name, hints), hints)
    whole = PlainPiece(source.chunks, n_bytes=path.stat().st_size)
    pieces = source.pieces or partial(iter, [whole])
    return dataclasses.replace(source, file=path, folder=folder, pieces=pieces)


def _open_file(path: Path, name: str, hints: Hints) -> Source:
    """Tell the format from the content, since a suffix may be missing or wrong."""
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        from memhead.data.readers.parquet import open_parquet

        refuse_versioned(path)
        return open_parquet(path, name, hints)
    if start in (b"PK\x03\x04", b"PK\x05\x06"):
        with (
            refusing_damage(name, ".npz or XLSX", (zipfile.BadZipFile,)),
            zipfile.ZipFile(path) as archive,
        ):
            members = archive.namelist()
        if all(member.endswith(".npy") for member in members):
            return open_npz(path, name)
        if "xl/workbook.xml" in members:
            from memhead.data.readers.excel import open_excel

            return open_excel(path, name, hints.names)
        raise MemheadError(f"{name} is an archive. Unpack it, or save the table as XLSX or CSV.")
    if start and path.suffix.lower() in (".npz", ".parquet", ".xlsx"):
        raise MemheadError(f"{name} is not a sound {path.suffix} file. Save it again.")
    text = TextFile(path, name, hints.encoding)
    with text.open() as file:
        start_lines = list(itertools.islice(filter(str.strip, text.lines(file)), 2))
    if not start_lines:
        raise empty_error(name)
    is_json = re.match(r'\s*(\[\s*)?\{\s*("|}|$)', "".join(line[:99] for line in start_lines))
    if is_json or path.suffix.lower() in (".json", ".jsonl", ".ndjson"):
        return open_json(text, hints.names)
    if LABEL_MARK.search(start_lines[0]):
        return open_lines(text, labelled=True)
    return open_delimited(text, hints)
