"""NumPy's .npz files with `X` and perhaps `y` and `id`, read and written a few rows at a time."""

from __future__ import annotations

import contextlib
import math
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy
from numpy.typing import NDArray

from memhead.data.readers.base import Chunk, Source, refusing_damage
from memhead.errors import MemheadError
from memhead.heads.letters import unpacked

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, SyntaxError)
_CHUNK_VALUES = 1 << 22
_COLUMNS = {"y": "label", "id": "id"}
_EXTRAS = ("inner", "letter_sizes")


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
            arrays: dict[str, _Rows] = {
                key: _Rows(archive, key, name) for key in ("X", "y", "encoder") if key in keys
            }
            with contextlib.suppress(KeyError, MemheadError):  # Any array may be called id.
                if (ids := _Rows(archive, "id", name)).shape == arrays["X"].shape[:1]:
                    arrays["id"] = ids
            with contextlib.suppress(KeyError, MemheadError):  # Only `write_npz` gives it meaning.
                inner = _Rows(archive, "inner", name)
                if "encoder" in arrays and _has_rows_of(inner, arrays["X"]):
                    arrays["inner"] = inner
            with contextlib.suppress(KeyError, MemheadError):
                sizes, letters = (_Rows(archive, it, name) for it in ("letter_sizes", "letters"))
                if "encoder" in arrays and _has_rows_of(sizes, arrays["X"]):
                    arrays |= {"letter_sizes": sizes, "letters": letters}
            yield arrays

    with opened() as arrays:
        shape = arrays["X"].shape
        if len(shape) != 2 or not shape[1] or arrays["X"].dtype.kind not in "biuf":
            raise MemheadError(
                f"X in {name} must hold numbers in the shape (rows, features), but it holds "
                f"{arrays['X'].dtype} in the shape {shape}."
            )
        if "y" in arrays and arrays["y"].shape not in (shape[:1], (shape[0], 1)):
            raise MemheadError(
                f"y in {name} must hold one label for each row of X, which has {shape[0]}, but "
                f"its shape is {arrays['y'].shape}."
            )
        if (sizes := arrays.get("letter_sizes")) and arrays["letters"].shape != (
            sizes.read(shape[0]).sum(),
        ):
            raise MemheadError(
                f"letters in {name} does not fit letter_sizes: it has all rows' letters end to "
                "end, so it cannot be cut as X is. Embed just those rows, or leave out both arrays."
            )
        encoder = str(arrays["encoder"].read(1)[0]) or None if "encoder" in arrays else None
        columns = {key: column for key, column in _COLUMNS.items() if key in arrays}
        inner, letters = (arrays[it].shape[1] if it in arrays else 0 for it in _EXTRAS)

    def chunks(size: int) -> Iterator[Chunk]:
        size = max(1, min(size, _CHUNK_VALUES // shape[1]))
        with opened() as arrays:
            for start in range(0, shape[0], size):
                stop = min(start + size, shape[0])
                cells: dict[str, Any] = {"input": arrays["X"].read(stop - start)}
                if inner:
                    cells["inner"] = arrays["inner"].read(stop - start)
                if letters:
                    sizes = arrays["letter_sizes"].read(stop - start)
                    cells["letters"] = unpacked(arrays["letters"].read(int(sizes.sum())), sizes)
                for key, column in columns.items():
                    cells[column] = arrays[key].read(stop - start).ravel().tolist()
                yield Chunk(cells, range(start + 1, stop + 1), done=stop / shape[0])

    names = ["input", *columns.values()]
    return Source(name, "vectors", names, chunks, encoder=encoder, inner=inner, letters=letters)


def _has_rows_of(array: _Rows, vectors: _Rows) -> bool:
    return len(array.shape) == 2 and array.shape[:1] == vectors.shape[:1]


def write_npz(file: IO[bytes], parts: Iterable[Mapping[str, Any]], encoder: str) -> tuple[int, int]:
    """Write `X`, and the other arrays unless a part has None for them. Returns the shape of `X`."""
    # An array's header gives its shape and type, so the parts wait on disk until those are known.
    with tempfile.TemporaryFile() as spool, zipfile.ZipFile(file, "w") as archive:
        n_parts, shapes = 0, dict[str, tuple[int, ...]]()
        dtypes: dict[str, Any] = {"X": np.float32, "inner": np.float32, "y": "U1", "id": "U1"}
        keys = list(dtypes := dtypes | {"letters": np.uint32, "letter_sizes": np.int32})
        for part in parts:
            n_parts += 1
            for key in keys:
                np.save(spool, array := np.asarray([] if part.get(key) is None else part[key]))
                if part.get(key) is None:
                    dtypes.pop(key, None)
                elif key in dtypes:
                    dtypes[key] = np.result_type(dtypes[key], array.dtype)
                    shapes[key] = (shapes.get(key, (0,))[0] + len(array), *array.shape[1:])
        for key, dtype in dtypes.items():
            spool.seek(0)
            with archive.open(f"{key}.npy", "w", force_zip64=True) as member:
                shape = shapes.get(key, (0,) if key in _COLUMNS else (0, 0))
                header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": shape}
                npy.write_array_header_1_0(member, header)
                for _ in range(n_parts):
                    part = {name: np.load(spool) for name in keys}
                    member.write(part[key].astype(dtype).tobytes())
        with archive.open("encoder.npy", "w") as member:
            npy.write_array(member, np.array([encoder]))
    n_rows, width = shapes.get("X", (0, 0))
    return n_rows, width
