"""Classes to a few packed arrays, and back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError
from memhead.heads.base import Arrays
from memhead.heads.growing.alignment import Alignment
from memhead.heads.growing.units import ClassUnits


def pack(classes: Sequence[ClassUnits], alignment: Alignment | None) -> Arrays:
    """Return the arrays of a head, with classes in the order given. No class means no arrays."""
    if not classes:
        return {}
    arrays: Arrays = {
        "origins": np.stack([units.origin for units in classes]),
        "moments": np.stack([units.moments for units in classes]),
        "metrics": np.stack([units.metric for units in classes]),
        "sizes": np.array([len(units.counts) for units in classes], np.int64),
        "keys": np.concatenate([units.keys for units in classes]),
        "counts": np.concatenate([units.counts for units in classes]),
    }
    if alignment is not None:
        arrays["alignment_assignments"] = alignment.assignments.copy()
        arrays["alignment_weights"] = alignment.weights.copy()
        arrays["alignment_blend"] = np.array(
            [alignment.score_weight, alignment.usual_score, alignment.log_sharpness]
        )
    return arrays


def unpack(
    arrays: Mapping[str, NDArray[Any]], classes: int, width: int
) -> tuple[list[ClassUnits], Alignment | None]:
    """Undo `pack`. The result holds views of `arrays`, which it never changes."""
    if not classes:
        return [], None
    sizes = _checked(arrays, "sizes", np.int64, (classes,))
    total = int(sizes.sum())
    origins = _checked(arrays, "origins", np.float64, (classes, width))
    moments = _checked(arrays, "moments", np.float64, (classes, 3, width))
    metrics = _checked(arrays, "metrics", np.float32, (classes, width))
    keys = _checked(arrays, "keys", np.float32, (total, width))
    counts = _checked(arrays, "counts", np.int64, (total,))
    if sizes.min() < 1 or counts.min() < 1:
        raise _damaged("counts")
    ends = np.cumsum(sizes)
    starts = ends - sizes
    rows = np.add.reduceat(counts, starts).tolist()
    unpacked = [
        ClassUnits(rows[i], origins[i], moments[i], metrics[i], keys[start:end], counts[start:end])
        for i, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True))
    ]
    if "alignment_assignments" not in arrays:
        return unpacked, None
    assigned = total if arrays["alignment_assignments"].size else 0
    assignments = _checked(arrays, "alignment_assignments", np.int32, (assigned,))
    size = len(np.unique(assignments))
    if size and (assignments.min(), assignments.max()) != (0, size - 1):
        raise _damaged("alignment_assignments")
    weights = _checked(arrays, "alignment_weights", np.float16, (size, classes))
    blend = _checked(arrays, "alignment_blend", np.float64, (3,))
    return unpacked, Alignment(assignments, weights, *blend.tolist())


def _checked(
    arrays: Mapping[str, NDArray[Any]], name: str, dtype: type, shape: tuple[int, ...]
) -> NDArray[Any]:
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
