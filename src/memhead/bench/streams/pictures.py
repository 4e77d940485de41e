"""Image sets in the layouts in which they are published. No layout that needs pickle is read."""

from __future__ import annotations

import gzip
import zlib
from pathlib import Path

import numpy as np

from memhead.bench.streams.splits import SPLITS, Labelled
from memhead.bench.streams.stream import Array
from memhead.data.readers.base import refusing_damage
from memhead.data.readers.folders import open_folder
from memhead.errors import MemheadError

_CIFAR_RECORD = 2 + 3 * 32 * 32  # A coarse label, a fine label, and three planes of pixels.


def read_pictures(folder: Path) -> dict[str, Labelled]:
    """Return the splits that `folder` has. `X` is paths, or (images, channels, height, width)."""
    if not folder.is_dir():
        raise MemheadError(f"{folder} is not a folder. Give a folder of labelled images.")
    if any(folder.glob("train-images-idx3-ubyte*")):
        return {"train": _read_idx(folder, "train"), "test": _read_idx(folder, "t10k")}
    if (folder / "train.bin").is_file():
        return {name: _read_cifar(folder / f"{name}.bin") for name in ("train", "test")}
    if (folder / "train_test_split.txt").is_file():
        return _read_cub(folder)
    if (folder / "train").is_file() and (folder / "meta").is_file():
        raise MemheadError(
            f"{folder} is CIFAR's Python version, whose pickles could run code. Download its "
            "binary version, with train.bin and test.bin."
        )
    if (folder / "train").is_dir():
        return {name: _read_folder(folder / name) for name in SPLITS if (folder / name).is_dir()}
    return {"train": _read_folder(folder)}


def pixels_of(rows: Labelled, side: int) -> Labelled:
    """Decode any paths, as (images, 3, side, side) bytes. Pixels stay as they are."""
    if rows.X.ndim > 1:
        return rows
    from memhead.encoders.pictures import UnreadablePictureError, read_square

    pixels = np.empty((len(rows.X), 3, side, side), np.uint8)
    for row, path in enumerate(rows.X):
        try:
            pixels[row] = np.asarray(read_square(path, side)).transpose(2, 0, 1)
        except UnreadablePictureError as error:
            raise MemheadError(f"{path}: {error}. Mend or remove it.") from error
    return rows._replace(X=pixels)


def _read_folder(folder: Path) -> Labelled:
    if isinstance(source := open_folder(folder), list) or source.kind != "images":
        raise MemheadError(
            f"{folder} holds tables or texts, and no images. Give a folder of labelled images."
        )
    if source.no_labels_because:
        raise MemheadError(source.no_labels_because)
    chunks = list(source.chunks(4096))
    paths = [path for chunk in chunks for path in chunk.columns["input"]]
    labels = [name for chunk in chunks for name in chunk.columns.get("label", [""] * len(chunk))]
    if "" in labels:
        raise MemheadError(
            f"{paths[labels.index('')]} is in no label's subfolder. Move it into one."
        )
    return Labelled.of(np.array(paths, object), np.array(labels))


def _read_idx(folder: Path, prefix: str) -> Labelled:
    """MNIST's format, which Fashion-MNIST shares."""
    images = _idx_array(folder / f"{prefix}-images-idx3-ubyte")
    labels = _idx_array(folder / f"{prefix}-labels-idx1-ubyte")
    if images.ndim != 3 or labels.shape != images.shape[:1]:
        raise MemheadError(f"The {prefix} files in {folder} do not match. Download them again.")
    return Labelled.of(images[:, None], labels)


def _idx_array(path: Path) -> Array:
    with refusing_damage(str(path), "IDX", (ValueError, IndexError, EOFError, zlib.error)):
        content = (path if path.exists() else path.with_suffix(".gz")).read_bytes()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
        shape = np.frombuffer(content, ">u4", content[3], offset=4)
        return np.frombuffer(content, np.uint8, offset=4 + shape.nbytes).reshape(shape)


def _read_cifar(path: Path) -> Labelled:
    with refusing_damage(str(path), "CIFAR-100", (ValueError, IndexError)):
        records = np.fromfile(path, np.uint8).reshape(-1, _CIFAR_RECORD)
        labels = records[:, 1]
        if (names := path.with_name("fine_label_names.txt")).is_file():
            labels = np.array(names.read_text(encoding="utf-8").split())[labels]
    return Labelled.of(records[:, 2:].reshape(-1, 3, 32, 32), labels)


def _read_cub(folder: Path) -> dict[str, Labelled]:
    """Both of CUB's lists have an image's number, a space, and then its path or its split."""

    def listing(name: str) -> dict[str, str]:
        lines = (folder / name).read_text(encoding="utf-8").strip().splitlines()
        return dict(line.strip().split(" ", 1) for line in lines)

    with refusing_damage(str(folder), "CUB-200", (ValueError, KeyError)):
        files, flags = listing("images.txt"), listing("train_test_split.txt")
        is_train = np.array([flags[number] == "1" for number in files])
    rows = Labelled.of(
        np.array([folder / "images" / file for file in files.values()], object),
        np.array([file.partition("/")[0] for file in files.values()]),
    )
    return {"train": rows.take(is_train), "test": rows.take(~is_train)}
