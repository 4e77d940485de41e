"""Classes to a few packed arrays, and back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError
from memhead.heads.base import Arrays, Floats
from memhead.heads.growing.memory.layout import Layout
from memhead.heads.growing.memory.units import ClassUnits, Members
from memhead.heads.letters import Letters, no_letters, packed, unpacked

Stored = Mapping[str, NDArray[Any]]


def pack(classes: Sequence[ClassUnits]) -> Arrays:
    """Return the arrays of a head, with classes in the order given. No class means no arrays."""
    if not classes:
        return {}
    arrays: Arrays = {
        "origins": _singles(np.stack([units.origin for units in classes])),
        "moments": _singles(np.stack([units.moments for units in classes])),
        "metrics": np.stack([units.metric for units in classes]),
        "sizes": np.array([len(units.counts) for units in classes], np.int64),
        "counts": np.concatenate([units.counts for units in classes]),
        **_halved("keys", [units.keys for units in classes]),
    }
    if members := [units.members for units in classes if units.members]:
        sizes = [len(units.members.owners) if units.members else 0 for units in classes]
        arrays |= pack_letters("member_letters", np.concatenate([it.letters for it in members]))
        arrays |= _member_vectors([units for units in classes if units.members]) | {
            "member_sizes": np.array(sizes, np.int64),
            "member_owners": np.concatenate([it.owners for it in members]),
            "member_cells": _singles(np.concatenate([it.cells for it in members])),
            "member_corrects": np.concatenate([it.corrects for it in members]),
        }
        weights, stamps = (np.concatenate([it[at] for it in members]) for at in (4, 5))
        arrays |= {"member_weights": weights} if (weights != 1).any() else {}
        arrays |= {} if np.isnan(stamps).all() else {"member_stamps": stamps}
    return arrays


def unpack(arrays: Stored, classes: int, width: int, layout: Layout) -> list[ClassUnits]:
    """Undo `pack`. The result may hold views of `arrays`, which it never changes."""
    if not classes:
        return []
    sizes = _checked(arrays, "sizes", np.int64, (classes,))
    total = int(sizes.sum())
    origins = _doubles(arrays, "origins", (classes, width))
    moments = _doubles(arrays, "moments", (classes, 3, width))
    metrics = _checked(arrays, "metrics", np.float32, (classes, width))
    counts = _checked(arrays, "counts", np.int64, (total,))
    if sizes.min() < 1 or counts.min() < 1:
        raise damaged("counts")
    keys = _in_runs(arrays, "keys", sizes, width)
    by_class = np.split(counts, np.cumsum(sizes)[:-1])
    members = _members(arrays, by_class, keys, layout, width)
    return [
        ClassUnits(int(own.sum()), origins[i], moments[i], metrics[i], keys[i], own, members[i])
        for i, own in enumerate(by_class)
    ]


def pack_letters(name: str, letters: Letters) -> Arrays:
    return dict(zip((name, f"{name}_sizes"), packed(letters), strict=True)) if letters.size else {}


def unpack_letters(arrays: Stored, name: str, shape: tuple[int, int]) -> Letters:
    if not all(shape):
        return no_letters(*shape)
    sizes = _checked(arrays, f"{name}_sizes", np.int32, shape)
    return unpacked(_checked(arrays, name, np.uint32, (int(np.abs(sizes).sum()),)), sizes)


def _member_vectors(classes: Sequence[Any]) -> Arrays:
    """Leave out those that are their units' keys, as all of a compact head's are."""
    marks = []
    for units in classes:
        owners, vectors = units.members.owners, units.members.vectors
        keys = units.keys[owners[units.counts[owners] > 1], : vectors.shape[1]].astype(np.float32)
        marks.append((keys.view(np.int32) == vectors.view(np.int32)).all(axis=1) & bool(keys.size))
    kept = [units.members.vectors[~own] for units, own in zip(classes, marks, strict=True)]
    are_keys = np.concatenate(marks)
    return _halved("member_vectors", kept) | ({"member_is_key": are_keys} if are_keys.any() else {})


def _singles(array: NDArray[np.float64]) -> NDArray[Any]:
    """Store an array in float32 if it loses nothing by that."""
    with np.errstate(over="ignore"):
        narrow = array.astype(np.float32)
    return narrow if np.array_equal(narrow, array, equal_nan=True) else array


def _doubles(arrays: Stored, name: str, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Undo `_singles`."""
    dtype = np.float32 if name in arrays and arrays[name].dtype == np.float32 else np.float64
    return _checked(arrays, name, dtype, shape).astype(np.float64, copy=False)


def _halved(name: str, parts: Sequence[Floats]) -> Arrays:
    """Store in float16 the rows that lose nothing by it, unless those are only rows of zeros.

    Each class has one of those, and for their sake all the others would be copied on loading.
    """
    with np.errstate(over="ignore"):
        marks = [(part.astype(np.float16) == part).all(axis=1) for part in parts]
    if not any(part[is_half].any() for part, is_half in zip(parts, marks, strict=True)):
        marks = [np.zeros_like(it) for it in marks]
    pairs = list(zip(parts, marks, strict=True))
    return {
        name: np.concatenate([part[~is_half] for part, is_half in pairs], dtype=np.float32),
        f"{name}_half": np.concatenate([part[it].astype(np.float16) for part, it in pairs]),
        f"{name}_is_half": np.concatenate(marks),
    }


def _whole(arrays: Stored, name: str, size: int, width: int) -> NDArray[np.float32]:
    """Undo `_halved`."""
    return _in_runs(arrays, name, np.array([size]), width)[0].astype(np.float32, copy=False)


def _in_runs(arrays: Stored, name: str, sizes: NDArray[np.int64], width: int) -> list[Floats]:
    """Like `_whole`, but a run of rows that are all stored in one precision is not copied."""
    is_half = _checked(arrays, f"{name}_is_half", np.bool_, (size := int(sizes.sum()),))
    ends, n_before = np.cumsum(sizes)[:-1], np.append(0, np.cumsum(is_half))
    rest = _checked(arrays, name, np.float32, (size - n_before[-1], width))
    halves = _checked(arrays, f"{name}_half", np.float16, (n_before[-1], width))

    def joined(marks: NDArray[np.bool_], halves: Floats, rest: Floats) -> Floats:
        if not (len(halves) and len(rest)):
            return halves if len(halves) else rest
        rows = np.empty((len(marks), width), np.float32)
        rows[marks], rows[~marks] = halves, rest
        return rows

    cut = np.split(halves, n_before[ends]), np.split(rest, ends - n_before[ends])
    return list(map(joined, np.split(is_half, ends), *cut))


def _members(
    arrays: Stored,
    counts: Sequence[NDArray[np.int64]],
    keys: Sequence[Any],
    layout: Layout,
    width: int,
) -> list[Members | None]:
    if "member_sizes" not in arrays:
        return [None] * len(counts)
    ends = np.cumsum(_checked(arrays, "member_sizes", np.int64, (len(counts),)))
    owners = np.split(_checked(arrays, "member_owners", np.int32, (ends[-1],)), ends[:-1])
    cells = _doubles(arrays, "member_cells", (ends[-1], layout.columns))
    corrects = _checked(arrays, "member_corrects", np.bool_, (ends[-1],))
    pairs = list(zip(owners, counts, strict=True))
    if any(len(own) and not np.array_equal(np.unique(own), range(len(n))) for own, n in pairs):
        raise damaged("member_owners")
    merged = np.cumsum([np.count_nonzero(n[own] > 1) for own, n in pairs])
    dense = layout.dense(width)
    if "member_is_key" in arrays:
        is_own = ~_checked(arrays, "member_is_key", np.bool_, (merged[-1],))
        places = (own[n[own] > 1] for own, n in pairs)
        vectors = np.concatenate(
            [it[own, :dense] for it, own in zip(keys, places, strict=True)], dtype=np.float32
        )
        vectors[is_own] = _whole(arrays, "member_vectors", int(is_own.sum()), dense)
    else:
        vectors = _whole(arrays, "member_vectors", merged[-1], dense)
    letters = unpack_letters(arrays, "member_letters", (ends[-1], layout.letters))
    weights, stamps = (
        _checked(arrays, name, type(usual), (ends[-1],))
        if name in arrays
        else np.full(ends[-1], usual)
        for name, usual in (("member_weights", np.float32(1)), ("member_stamps", np.float64("nan")))
    )
    others = (np.split(it, ends[:-1]) for it in (cells, corrects, weights, stamps, letters))
    parts = zip(owners, np.split(vectors, merged[:-1]), *others, strict=True)
    return [Members(*part) if len(part[0]) else None for part in parts]


def _checked(arrays: Stored, name: str, dtype: type, shape: tuple[int, ...]) -> NDArray[Any]:
    # The kernels do not check bounds, so a wrong shape must stop here.
    array = arrays.get(name)
    if array is None or array.dtype != dtype or array.shape != shape:
        raise damaged(name)
    return array


def damaged(name: str) -> MemheadError:
    return MemheadError(
        f"The saved head is damaged: its array {name!r} is missing or does not fit the others. "
        "Restore the model from a copy."
    )
