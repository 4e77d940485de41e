"""Classes and their alignment to a few packed arrays, and back."""

from __future__ import annotations

import typing
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError
from memhead.heads.base import Arrays
from memhead.heads.growing.aligned import Alignment
from memhead.heads.growing.layout import Layout
from memhead.heads.growing.legacy import OldAlignment
from memhead.heads.growing.units import ClassUnits, Members

Stored = Mapping[str, NDArray[Any]]

# A letter for the size of each axis. A number is stored as an array of one.
_ALIGNED_SHAPES = {
    "": {"whitening": "ww"},
    "blend": {"weights": "5k"},
    "dense": {"metric": "d"},
    "dense.regression": {"assignments": "e", "weights": "mk", "bias": "k"},
    "columns": {"had_gaps": "c", "fills": "c", "flag_columns": "g", "flag_bounds": "2g"}
    | {"ramp_columns": "r", "starts": "rs", "runs": "rs", "heights": "rs"},
    "table": {"centre": "f", "metric": "f"},
    "table.regression": {"assignments": "e", "weights": "nk", "bias": "k"},
    "trees": dict.fromkeys(("columns", "lows", "highs", "children"), "o")
    | {"roots": "t", "values": "lk"},
}


def pack(classes: Sequence[ClassUnits], alignment: Alignment | OldAlignment | None) -> Arrays:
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
        arrays |= _halved("member_vectors", [it.vectors for it in members]) | {
            "member_sizes": np.array(sizes, np.int64),
            "member_owners": np.concatenate([it.owners for it in members]),
            "member_cells": np.concatenate([it.cells for it in members]),
        }
    if isinstance(alignment, OldAlignment):
        arrays["alignment_assignments"], arrays["alignment_weights"], *blend = alignment
        arrays["alignment_blend"] = np.array(blend)
    elif alignment:
        arrays |= _flattened("aligned", alignment)
    return arrays


def unpack(
    arrays: Stored, classes: int, width: int, layout: Layout
) -> tuple[list[ClassUnits], Alignment | OldAlignment | None]:
    """Undo `pack`. The result may hold views of `arrays`, which it never changes."""
    if not classes:
        return [], None
    sizes = _checked(arrays, "sizes", np.int64, (classes,))
    total = int(sizes.sum())
    origins = _doubles(arrays, "origins", (classes, width))
    moments = _doubles(arrays, "moments", (classes, 3, width))
    metrics = _checked(arrays, "metrics", np.float32, (classes, width))
    counts = _checked(arrays, "counts", np.int64, (total,))
    if sizes.min() < 1 or counts.min() < 1:
        raise _damaged("counts")
    keys = np.split(_whole(arrays, "keys", total, width), np.cumsum(sizes)[:-1])
    by_class = np.split(counts, np.cumsum(sizes)[:-1])
    members = _members(arrays, by_class, layout, width)
    unpacked = [
        ClassUnits(int(own.sum()), origins[i], moments[i], metrics[i], keys[i], own, members[i])
        for i, own in enumerate(by_class)
    ]
    if "alignment_assignments" in arrays:
        return unpacked, _old_alignment(arrays, total, classes)
    known = {"k": classes, "w": width, "5": 5, "2": 2, "1": 1, "c": layout.columns}
    _check_aligned_shapes(arrays, known)
    return unpacked, _rebuilt(arrays, "aligned", Alignment)


def _singles(array: NDArray[np.float64]) -> NDArray[Any]:
    """Store an array in float32 if it loses nothing by that."""
    with np.errstate(over="ignore"):
        narrow = array.astype(np.float32)
    return narrow if np.array_equal(narrow, array) else array


def _doubles(arrays: Stored, name: str, shape: tuple[int, ...]) -> NDArray[np.float64]:
    """Undo `_singles`."""
    dtype = np.float32 if name in arrays and arrays[name].dtype == np.float32 else np.float64
    return _checked(arrays, name, dtype, shape).astype(np.float64, copy=False)


def _halved(name: str, parts: Sequence[NDArray[np.float32]]) -> Arrays:
    """Store in float16 the rows that lose nothing by it, unless those are only rows of zeros.

    Each class has one of those, and for their sake all the others would be copied on loading.
    """
    with np.errstate(over="ignore"):
        marks = [(part.astype(np.float16) == part).all(axis=1) for part in parts]
    if not any(part[is_half].any() for part, is_half in zip(parts, marks, strict=True)):
        marks = [np.zeros_like(it) for it in marks]
    pairs = list(zip(parts, marks, strict=True))
    return {
        name: np.concatenate([part[~is_half] for part, is_half in pairs]),
        f"{name}_half": np.concatenate([part[it].astype(np.float16) for part, it in pairs]),
        f"{name}_is_half": np.concatenate(marks),
    }


def _whole(arrays: Stored, name: str, size: int, width: int) -> NDArray[np.float32]:
    """Undo `_halved`."""
    is_half = _checked(arrays, f"{name}_is_half", np.bool_, (size,))
    n_halves = int(np.count_nonzero(is_half))
    rest = _checked(arrays, name, np.float32, (size - n_halves, width))
    halves = _checked(arrays, f"{name}_half", np.float16, (n_halves, width))
    if not n_halves:
        return rest
    rows = np.empty((size, width), np.float32)
    rows[is_half], rows[~is_half] = halves, rest
    return rows


def _members(
    arrays: Stored, counts: Sequence[NDArray[np.int64]], layout: Layout, width: int
) -> list[Members | None]:
    if "member_sizes" not in arrays:
        return [None] * len(counts)
    ends = np.cumsum(_checked(arrays, "member_sizes", np.int64, (len(counts),)))
    owners = np.split(_checked(arrays, "member_owners", np.int32, (ends[-1],)), ends[:-1])
    cells = _checked(arrays, "member_cells", np.float64, (ends[-1], layout.columns))
    pairs = list(zip(owners, counts, strict=True))
    if any(len(own) and not np.array_equal(np.unique(own), range(len(n))) for own, n in pairs):
        raise _damaged("member_owners")
    merged = np.cumsum([np.count_nonzero(n[own] > 1) for own, n in pairs])
    vectors = _whole(arrays, "member_vectors", merged[-1], layout.dense(width))
    parts = zip(owners, np.split(vectors, merged[:-1]), np.split(cells, ends[:-1]), strict=True)
    return [Members(*part) if len(part[0]) else None for part in parts]


def _flattened(name: str, value: Any) -> Arrays:
    """Give each array or number in nested named tuples the path of its fields as a name."""
    if not isinstance(value, tuple):
        return {} if value is None else {name: np.array(value, ndmin=1, order="C", copy=None)}
    parts = (_flattened(f"{name}.{field}", it) for field, it in value._asdict().items())  # type: ignore[attr-defined]
    return {path: array for part in parts for path, array in part.items()}


def _rebuilt(arrays: Stored, name: str, kind: Any) -> Any:
    """Undo `_flattened`, by the tuples' annotations."""
    is_optional = type(None) in typing.get_args(kind)
    kind = typing.get_args(kind)[0] if is_optional else kind
    if not hasattr(kind, "_fields"):
        if name not in arrays and is_optional:
            return None
        if name not in arrays:
            raise _damaged(name)
        return kind(arrays[name][0]) if kind in (float, int, bool) else arrays[name]
    if (is_optional or kind is Alignment) and not any(it.startswith(f"{name}.") for it in arrays):
        return None
    fields = typing.get_type_hints(kind).items()
    return kind(*(_rebuilt(arrays, f"{name}.{field}", of) for field, of in fields))


def _check_aligned_shapes(arrays: Stored, sizes: dict[str, int]) -> None:
    for name, array in arrays.items():
        if name.startswith("aligned."):
            part, _, field = name.removeprefix("aligned.").rpartition(".")
            axes = zip(_ALIGNED_SHAPES.get(part, {}).get(field, "1"), array.shape, strict=False)
            if any(sizes.setdefault(letter, size) != size for letter, size in axes):
                raise _damaged(name)
    for expert, letter in (("dense", "m"), ("table", "n")):
        if (name := f"aligned.{expert}.regression.assignments") in arrays and not np.array_equal(
            np.unique(arrays[name]), range(sizes[letter])
        ):
            raise _damaged(name)


def _old_alignment(arrays: Stored, n_units: int, classes: int) -> OldAlignment:
    assigned = n_units if arrays["alignment_assignments"].size else 0
    assignments = _checked(arrays, "alignment_assignments", np.int32, (assigned,))
    size = len(np.unique(assignments))
    if size and (assignments.min(), assignments.max()) != (0, size - 1):
        raise _damaged("alignment_assignments")
    weights = _checked(arrays, "alignment_weights", np.float16, (size, classes))
    blend = _checked(arrays, "alignment_blend", np.float64, (3,))
    return OldAlignment(assignments, weights, *blend.tolist())


def _checked(arrays: Stored, name: str, dtype: type, shape: tuple[int, ...]) -> NDArray[Any]:
    # The kernels do not check bounds, so a wrong shape must stop here.
    array = arrays.get(name)
    if array is None or array.dtype != dtype or array.shape != shape:
        raise _damaged(name)
    return array


def _damaged(name: str) -> MemheadError:
    return MemheadError(
        f"The saved head is damaged: its array {name!r} is missing or does not fit the others. "
        "Restore the model from a copy."
    )
