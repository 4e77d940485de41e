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
from memhead.data.readers.delimited import open_delimited
from memhead.data.readers.folders import is_image_name, open_folder, open_images
from memhead.data.readers.json_rows import open_json
from memhead.data.readers.npz import open_npz
from memhead.data.readers.pieces import PlainPiece
from memhead.data.readers.plain import LABEL_MARK, open_lines
from memhead.data.readers.text import TextFile
from memhead.errors import MemheadError

_T = TypeVar("_T")


class AtFiles(Protocol):
    """Makes calls, each in a process that can read its path, and gives their results in order."""

    def __call__(self, calls: Sequence[tuple[Path | None, Callable[[], _T]]]) -> Iterator[_T]: ...


def here(calls: Sequence[tuple[Path | None, Callable[[], _T]]]) -> Iterator[_T]:
    return (call() for _, call in calls)


@contextlib.contextmanager
def open_sources(data: Any, hints: Hints, at_files: AtFiles = here) -> Iterator[list[Source]]:
    """Open a path, a list of paths, a frame, an array or a list of rows."""
    if hasattr(data, "tocsr"):
        yield [objects.open_sparse(data)]
        return
    if (frame := objects.as_frame(data)) is not None:
        yield [objects.open_frame(frame)]
        return
    if isinstance(data, os.PathLike):
        data = [data]
    is_array = hasattr(data, "__array__") and np.ndim(data) > 1
    rows = np.asarray(data) if is_array else objects.as_list(data, "the inputs")
    if is_array or not rows or not all(isinstance(row, os.PathLike) for row in rows):
        yield [objects.open_items(rows) if hints.takes_items else objects.open_rows(rows)]
        return
    with contextlib.ExitStack() as stack:
        sources = []
        for are_images, paths in itertools.groupby(map(Path, rows), _is_image_file):
            if are_images:
                sources.append(open_images(list(paths)))
                continue
            for found in at_files([_opening(path, hints, stack) for path in paths]):
                if isinstance(found, Source):
                    sources.append(found)
                else:
                    sources += at_files([_file_opening(it, hints) for it in found])
        yield sources


def _is_image_file(path: Path) -> bool:
    return is_image_name(path) and path.is_file()


def _opening(
    path: Path, hints: Hints, stack: contextlib.ExitStack
) -> tuple[Path, Callable[[], Source | list[Path]]]:
    is_stdin = str(path) == "-"
    if not is_stdin and not path.exists():
        raise MemheadError(f"There is no file or folder at {path}. Check the path.")
    if not is_stdin and path.is_dir():
        return path, partial(open_folder, path)
    if not is_stdin and path.is_file():
        return _file_opening(path, hints)
    # A pipe can be read only once, and its start is needed to tell its format.
    pipe = sys.stdin.buffer if is_stdin else stack.enter_context(path.open("rb"))
    spooled = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "piped"
    with spooled.open("wb") as spool:
        shutil.copyfileobj(pipe, spool)
    name = "standard input" if is_stdin else str(path)
    return spooled, partial(_open_placed, spooled, name, Path(), hints)


def _file_opening(path: Path, hints: Hints) -> tuple[Path, Callable[[], Source]]:
    return path, partial(_open_placed, path, str(path), path.parent, hints)


def _open_placed(path: Path, name: str, folder: Path, hints: Hints) -> Source:
    source = _open_file(path, name, hints)
    whole = PlainPiece(source.chunks, n_bytes=path.stat().st_size)
    pieces = source.pieces or partial(iter, [whole])
    return dataclasses.replace(source, file=path, folder=folder, pieces=pieces)


def _open_file(path: Path, name: str, hints: Hints) -> Source:
    """Tell the format from the content, since a suffix may be missing or wrong."""
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
        from memhead.data.readers.parquet import open_parquet

        return open_parquet(path, name)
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
