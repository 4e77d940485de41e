"""Users' files and Python values, as chunks of rows. Internal."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import os
import shutil
import sys
import tempfile
import zipfile
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from memhead.data.readers import objects
from memhead.data.readers.base import Source, empty_error, refusing_damage
from memhead.data.readers.delimited import open_delimited
from memhead.data.readers.folders import is_image_name, open_folder, open_images
from memhead.data.readers.jsonl import open_jsonl
from memhead.data.readers.lines import TextFile
from memhead.data.readers.npz import open_npz
from memhead.data.readers.parquet import open_parquet
from memhead.errors import MemheadError


@contextlib.contextmanager
def open_sources(
    data: Any, expected: Collection[str], *, as_items: bool = False, keep_empty: bool = False
) -> Iterator[list[Source]]:
    """Open a path, a list of paths, a frame, an array or a list of rows.

    `expected` are column names that help to find a table's header. With `as_items`, Python
    values are passed on unread, for the user's own encoder. With `keep_empty`, a CSV file's rows
    of empty cells are kept.
    """
    if objects.is_frame(data) or hasattr(data, "tocsr"):
        yield [objects.open_frame(data) if objects.is_frame(data) else objects.open_sparse(data)]
        return
    if isinstance(data, os.PathLike):
        data = [data]
    is_array = hasattr(data, "__array__") and np.ndim(data) > 1
    rows = np.asarray(data) if is_array else objects.as_list(data, "the inputs")
    if is_array or not rows or not all(isinstance(row, os.PathLike) for row in rows):
        yield [objects.open_items(rows) if as_items else objects.open_rows(rows)]
        return
    with contextlib.ExitStack() as stack:
        sources = []
        for are_images, paths in itertools.groupby(map(Path, rows), _is_image_file):
            if are_images:
                sources.append(open_images(list(paths)))
            else:
                sources += [_open_path(path, expected, keep_empty, stack) for path in paths]
        yield sources


def _is_image_file(path: Path) -> bool:
    return is_image_name(path) and path.is_file()


def _open_path(
    path: Path, expected: Collection[str], keep_empty: bool, stack: contextlib.ExitStack
) -> Source:
    is_stdin = str(path) == "-"
    name, folder = "standard input" if is_stdin else str(path), path.parent
    if not is_stdin and not path.exists():
        raise MemheadError(f"There is no file or folder at {path}. Check the path.")
    if not is_stdin and path.is_dir():
        return open_folder(path)
    if is_stdin or not path.is_file():
        # A pipe can be read only once, and its start is needed to tell its format.
        pipe = sys.stdin.buffer if is_stdin else stack.enter_context(path.open("rb"))
        path = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "piped"
        with path.open("wb") as spool:
            shutil.copyfileobj(pipe, spool)
        folder = Path()
    return dataclasses.replace(
        _open_file(path, name, expected, keep_empty), file=path, folder=folder
    )


def _open_file(path: Path, name: str, expected: Collection[str], keep_empty: bool) -> Source:
    """Tell the format from the content, since a suffix may be missing or wrong."""
    with path.open("rb") as file:
        start = file.read(4)
    if start == b"PAR1":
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

            return open_excel(path, name, expected)
        raise MemheadError(f"{name} is an archive. Unpack it, or save the table as XLSX or CSV.")
    if start and path.suffix.lower() in (".npz", ".parquet", ".xlsx"):
        raise MemheadError(f"{name} is not a sound {path.suffix} file. Save it again.")
    text = TextFile(path, name)
    with text.open() as (lines, _):
        first_line = next((line for line in lines if line.strip()), None)
    if first_line is None:
        raise empty_error(name)
    if first_line.lstrip().startswith("{") or path.suffix.lower() in (".json", ".jsonl"):
        return open_jsonl(text)
    return open_delimited(text, expected, keep_empty=keep_empty)
