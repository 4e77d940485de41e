"""NumPy's .npz files with `X` and perhaps `y`, read and written a few rows at a time."""

from __future__ import annotations

import contextlib
import math
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from memhead.data.readers.base import Chunk, Source, refusing_damage
from memhead.errors import MemheadError

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, SyntaxError)
_CHUNK_VALUES = 1 << 22


class _Rows:
    """One array of an archive, read from its start."""

    def __init__(self, archive: zipfile.ZipFile, key: str, name: str) -> None:
        self._file = archive.open(f"{key}.npy")
        is_old = npy.read_magic(self._file) == (1, 0)
        read_header = npy.read_array_header_1_0 if is_old else npy.read_array_header_2_0
        self.shape, by_column, self.dtype = read_header(self._file)
        if self.dtype.hasobject:
            raise MemheadError(
                f"{key} in {name} holds Python objects, and loading those could run code. "
                f"Save it as {key}.astype({'float' if key == 'X' else 'str'})."
            )
        self._rest: NDArray[Any] | None = None
        if by_column:  # No row is whole until the last column has been read.
            self._rest = np.frombuffer(self._file.read(), self.dtype).reshape(self.shape, order="F")

    def read(self, count: int) -> NDArray[Any]:
        if self._rest is not None:
            rows, self._rest = self._rest[:count], self._rest[count:]
            return rows
        content = self._file.read(count * math.prod(self.shape[1:]) * self.dtype.itemsize)
        return np.frombuffer(content, self.dtype).reshape(count, *self.shape[1:])


def open_npz(path: Path, name: str) -> Source:
    """`X` has a vector in each row, and `y` a label for each."""

    @contextlib.contextmanager
    def opened() -> Iterator[dict[str, _Rows]]:
        with refusing_damage(name, ".npz", _DAMAGE), zipfile.ZipFile(path) as archive:
            keys = [member.removesuffix(".npy") for member in archive.namelist()]
            if "X" not in keys:
                raise MemheadError(
                    f"{name} has no array named X; it has {', '.join(keys[:8]) or 'none'}. "
                    "Save it with numpy.savez(file, X=vectors, y=labels)."
                )
            yield {key: _Rows(archive, key, name) for key in ("X", "y", "encoder") if key in keys}

    with opened() as arrays:
        shape = arrays["X"].shape
        if len(shape) != 2 or not shape[1] or arrays["X"].dtype.kind not in "biuf":
            raise MemheadError(
                f"X in {name} must hold numbers in the shape (rows, features), but it holds "
                f"{arrays['X'].dtype} in the shape {shape}."
            )
        if "y" in arrays and arrays["y"].shape not in (shape[:1], (shape[0], 1)):
            raise MemheadError(
                f"y in {name} must hold one label for each of the {shape[0]} rows of X, but its "
                f"shape is {arrays['y'].shape}."
            )
        encoder = str(arrays["encoder"].read(1)[0]) or None if "encoder" in arrays else None
        columns = ["input", "label"] if "y" in arrays else ["input"]

    def chunks(size: int) -> Iterator[Chunk]:
        size = max(1, min(size, _CHUNK_VALUES // shape[1]))
        with opened() as arrays:
            for start in range(0, shape[0], size):
                stop = min(start + size, shape[0])
                cells: dict[str, Any] = {"input": arrays["X"].read(stop - start)}
                if "y" in arrays:
                    cells["label"] = arrays["y"].read(stop - start).ravel().tolist()
                yield Chunk(cells, range(start + 1, stop + 1), done=stop / shape[0])

    return Source(name, "vectors", columns, chunks, encoder=encoder)


def write_npz(
    file: IO[bytes], parts: Iterable[tuple[NDArray[Any], Sequence[str] | None]], encoder: str
) -> tuple[int, int]:
    """Write vectors, with their labels if every part has them. Returns the shape of `X`."""
    # An array's header gives its shape and type, so the parts wait on disk until those are known.
    with tempfile.TemporaryFile() as spool, zipfile.ZipFile(file, "w") as archive:
        n_parts = n_rows = width = 0
        dtypes: dict[str, Any] = {"X": np.float32, "y": "U1"}
        for vectors, labels in parts:
            n_parts, n_rows, width = n_parts + 1, n_rows + len(vectors), vectors.shape[1]
            if labels is None:
                dtypes.pop("y", None)
            for key, array in {"X": vectors, "y": np.array(labels or [], str)}.items():
                np.save(spool, array)
                if key in dtypes:
                    dtypes[key] = np.result_type(dtypes[key], array.dtype)
        for key, dtype in dtypes.items():
            spool.seek(0)
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                shape = (n_rows, width) if key == "X" else (n_rows,)
                header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
                npy.write_array_header_1_0(member, header)
                for _ in range(n_parts):
                    part = {"X": np.load(spool), "y": np.load(spool)}
                    member.write(part[key].astype(dtype).tobytes())
        with archive.open("encoder.npy", "w") as member:
            npy.write_array(member, np.array([encoder]))
    return n_rows, width
