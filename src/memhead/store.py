"""Arrays and metadata in one safetensors file that is checked on reading and replaced whole."""

from __future__ import annotations

import contextlib
import hashlib
import json
import logging
import os
import shutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from memhead.errors import MemheadError

FORMAT_VERSION = 1

_KEY = "memhead"
_RESTORE = "Restore it from a backup, or learn the model again."
_log = logging.getLogger("memhead")


class Stored(NamedTuple):
    """What a model file holds. The checksum also serves as the name of this exact content."""

    arrays: dict[str, NDArray[Any]]
    meta: dict[str, Any]
    checksum: str


def pack(arrays: Mapping[str, NDArray[Any]], meta: dict[str, Any]) -> Stored:
    """Make arrays and JSON values ready for `write`."""
    # safetensors writes a strided array's memory as if it were contiguous.
    packed = {name: np.require(array, requirements="C") for name, array in arrays.items()}
    return Stored(packed, meta, _checksum(packed, meta))


def write(path: Path, stored: Stored) -> None:
    """Replace the file in one step. Hold `lock(path)` while calling this."""
    header = {"format": FORMAT_VERSION, "checksum": stored.checksum, "model": stored.meta}
    # One entry only: safetensors writes several in a random order.
    content = safetensors.numpy.save(stored.arrays, {_KEY: _canonical(header)})
    with replacing(path) as file:
        file.write(content)


def read(path: Path) -> Stored:
    """Read a file that `write` made, or say what is wrong with it."""
    with _opened(path) as (file, header):
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    if _checksum(arrays, header["model"]) != header["checksum"]:
        raise MemheadError(f"{path} is damaged or altered: its checksum is wrong. {_RESTORE}")
    return Stored(arrays, header["model"], header["checksum"])


def stated_checksum(path: Path) -> str | None:
    """Return the checksum in a file's header, or None if there is no file."""
    if not path.exists():
        return None
    with _opened(path) as (_, header):
        return str(header["checksum"])


@contextlib.contextmanager
def lock(path: Path) -> Iterator[None]:
    """Keep other writers of `path` waiting. Readers take no lock."""
    import filelock

    target = _writable_target(path)
    guard = filelock.FileLock(f"{target}.lock")
    try:
        guard.acquire(timeout=0.5)
    except filelock.Timeout:
        _log.info("Waiting for another change to %s to finish.", path)
        guard.acquire()
    try:
        yield
    finally:
        guard.release()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Write beside `path`, then take its place: a kill leaves the old file or the new one."""
    target = _writable_target(path)
    # The name is fixed, so the next save clears away what a killed one left.
    partial = target.with_name(f".{target.name}.partial")
    partial.unlink(missing_ok=True)
    try:
        with partial.open("xb") as file:
            if target.exists():
                shutil.copymode(target, partial)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    if os.name == "posix":
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)


def _writable_target(path: Path) -> Path:
    """Follow links, so that a linked file is updated and every name for it shares one lock."""
    target = path.resolve()
    if target.is_dir():
        raise MemheadError(f"{path} is a folder. Give the name of a file.")
    if not target.parent.is_dir():
        raise MemheadError(f"The folder {path.parent} does not exist. Make it first.")
    return target


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[tuple[Any, dict[str, Any]]]:
    if not path.exists():
        raise MemheadError(f"There is no model at {path}. Check the path, or make one with learn.")
    foreign = MemheadError(
        f"{path} is not a memhead model. Check the path: the model comes first, then the data."
    )
    if not path.is_file():
        raise foreign
    with path.open("rb") as raw:
        start = raw.read(64)
    try:
        with safetensors.safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(_KEY)
            if text is None:
                raise foreign
            yield file, _checked_header(path, json.loads(text))
    except MemheadError:
        raise
    except (safetensors.SafetensorError, ValueError, TypeError, KeyError) as error:
        if len(start) == 64 and _KEY.encode() not in start:
            raise foreign from error
        raise MemheadError(
            f"{path} is cut short, damaged or not a memhead model. {_RESTORE}"
        ) from error


def _checked_header(path: Path, header: dict[str, Any]) -> dict[str, Any]:
    if header["format"] > FORMAT_VERSION:
        raise MemheadError(
            f"{path} has format {header['format']}, from a newer memhead; this one reads up to "
            f"format {FORMAT_VERSION}. Upgrade memhead to open it."
        )
    if header["format"] < 1 or not {"checksum", "model"} <= header.keys():
        raise ValueError("the header is incomplete")
    return header


def _canonical(value: Any) -> str:
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def _checksum(arrays: Mapping[str, NDArray[Any]], meta: dict[str, Any]) -> str:
    names = sorted(arrays)
    layout = [[name, arrays[name].dtype.name, arrays[name].shape] for name in names]
    digest = hashlib.sha256(_canonical([meta, layout]).encode())
    for name in names:
        digest.update(arrays[name].reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
