"""A user's labelled data as vectors: one file or folder, or train, val and test side by side."""

from __future__ import annotations

import hashlib
import zipfile
from pathlib import Path

import numpy as np

from memhead.bench.streams.splits import SPLITS, Labelled
from memhead.bench.streams.stream import Array, digest
from memhead.data.readers import open_sources
from memhead.data.readers.base import Hints, refusing_damage
from memhead.errors import MemheadError, check_choice, counted
from memhead.heads.base import check_vectors
from memhead.heads.memory.readout import unit_length

SCALES = ("none", "unit", "standard")


def read_vectors(
    data: Path, cache: Path, encoder: str | None, label: str | None
) -> dict[str, Labelled]:
    """Return the splits that `data` has. All but vectors are encoded once, into `cache`."""
    paths = _split_paths(data)
    if all(path.suffix == ".npz" for path in paths.values()):
        splits = {name: _read_npz(path, str(path)) for name, path in paths.items()}
    else:
        splits = _embed(paths, cache, encoder, label)
    train = splits["train"].X
    # A table's missing number is NaN. The competitors have no notion of one, so it gets the mean.
    means = np.nansum(train, axis=0) / np.maximum((~np.isnan(train)).sum(axis=0), 1)
    for name, rows in splits.items():
        if rows.X.shape[1] != len(means):
            raise MemheadError(
                f"{paths[name]} has {counted(rows.X.shape[1], 'feature')}, but {paths['train']} "
                f"has {len(means)}. Make both in the same way."
            )
        filled = check_vectors(np.where(np.isnan(rows.X), means, rows.X), None)
        splits[name] = rows._replace(X=filled.astype(np.float32))
    return splits


def rescaled(splits: list[Labelled], scale: str) -> list[Labelled]:
    """Scale rows to unit length, or features to the training rows' mean and deviation."""
    check_choice("scale", scale, SCALES)
    if scale == "unit":
        return [rows._replace(X=unit_length(rows.X)) for rows in splits]
    if scale == "standard":
        mean, deviation = splits[0].X.mean(axis=0), splits[0].X.std(axis=0)
        deviation[deviation == 0] = 1
        return [rows._replace(X=(rows.X - mean) / deviation) for rows in splits]
    return splits


def _split_paths(data: Path) -> dict[str, Path]:
    entries = sorted(data.iterdir()) if data.is_dir() else []
    found = {name: [path for path in entries if path.stem == name] for name in SPLITS}
    for name, paths in found.items():
        if len(paths) > 1:
            raise MemheadError(
                f"Both {paths[0]} and {paths[1]} could be the {name} rows. Move one."
            )
    if not found["train"]:
        return {"train": data}
    return {name: paths[0] for name, paths in found.items() if paths}


def _read_npz(path: Path, name: str) -> Labelled:
    with open_sources(path, Hints()) as (source,):  # It checks the shapes of X and y.
        if source.kind != "vectors" or "label" not in source.columns:
            raise MemheadError(f"{name} has no labels. Give a label for every row.")
    damage = (ValueError, EOFError, zipfile.BadZipFile)
    with refusing_damage(name, ".npz", damage), np.load(path) as arrays:
        rows = Labelled.of(arrays["X"].astype(np.float32), arrays["y"].ravel())
        interval = arrays["interval"].astype(str) if "interval" in arrays else rows.interval
    if interval.shape != rows.labels.shape:
        raise MemheadError(f"The array interval in {name} must hold one value for each row of X.")
    if not len(rows.labels) or (rows.labels == "").any():
        raise MemheadError(f"{name} has no rows, or a blank label. Label that row or remove it.")
    return rows._replace(interval=interval)


def _embed(
    paths: dict[str, Path], cache: Path, encoder: str | None, label: str | None
) -> dict[str, Labelled]:
    """All splits go through one model, so that a table's columns are read alike in each."""
    files = list(paths.values())
    cached = cache / f"{digest(*map(_content_hash, files), f'{encoder} {label}')}.npz"
    if not cached.exists():
        from memhead.model import Model

        cache.mkdir(parents=True, exist_ok=True)
        Model(encoder=encoder).embed_to(cached, files, label=label)
    rows = _read_npz(cached, str(files[0]))
    counts = []
    for file in files:
        with open_sources(file, Hints([label or "label"])) as sources:
            counts.append(sum(len(chunk) for source in sources for chunk in source.chunks(4096)))
    places = np.split(np.arange(len(rows.X)), np.cumsum(counts)[:-1])
    return {name: rows.take(which) for name, which in zip(paths, places, strict=True)}


def _content_hash(path: Path) -> Array:
    total = hashlib.sha256()
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if file.is_file():
            with file.open("rb") as content:
                total.update(hashlib.file_digest(content, "sha256").digest())
            total.update(bytes(file.relative_to(path)))
    return np.frombuffer(total.digest(), np.uint8)
