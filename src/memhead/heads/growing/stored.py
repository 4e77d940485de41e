"""A fit as named arrays, and back."""

from __future__ import annotations

import typing
from typing import Any

import numpy as np

from memhead.heads.base import Arrays
from memhead.heads.growing.decision.evidence import Labels
from memhead.heads.growing.memory.examples import Examples
from memhead.heads.growing.memory.packing import Stored, damaged
from memhead.heads.growing.readout.readout import Fit
from memhead.heads.growing.readout.update import Memory

# A letter for the size of each axis. A number is stored as an array of one.
_SHAPES = {
    "dense": {"centre": "d", "metric": "d"},
    "columns": {"centre": "f", "metric": "ff"},
    "columns.made": {"fills": "c", "flag_columns": "g", "flag_bounds": "2g", "coded_columns": "h"}
    | {"ramp_columns": "r", "starts": "rs", "runs": "rs", "heights": "rs"},
    "letters": {"places": "p", "rarities": "q", "metric": "t"},
    "regression": {"centres": "m", "weights": "mk", "bias": "k", "residuals": "nk"},
    "trees": dict.fromkeys(("columns", "lows", "highs", "children"), "o")
    | {"roots": "e", "values": "lk"},
    "one_label": {"weights": "6"},
    "label_set": {"curve": "5", "rarities": "k"},
}


def pack_fit(fit: Fit) -> Arrays:
    return _flattened("aligned", fit)


def unpack_fit(arrays: Stored, memory: Memory, labels: Labels) -> Fit | None:
    if "compact.blend.weights" in arrays:
        from memhead.heads.growing.format_3 import inherited_fit  # SciPy is slow to import.

        return inherited_fit(arrays, memory, labels)
    sizes = {"k": len(labels.rows), "c": memory.layout.columns, "1": 1, "2": 2, "5": 5, "6": 6}
    sizes["d"] = memory.layout.dense(memory.n_features or 0)
    sizes |= {"t": memory.layout.letters, "q": len(arrays.get("aligned.letters.places", ())) + 1}
    if "aligned.one_label.weights" in arrays:
        arrays = {"aligned.one_label.curve.by_dissent": np.zeros(1), **arrays}
    for name, array in arrays.items():
        if name.startswith("aligned."):
            part, _, field = name.removeprefix("aligned.").rpartition(".")
            axes = zip(_SHAPES.get(part, {}).get(field, "1"), array.shape, strict=False)
            if any(sizes.setdefault(letter, size) != size for letter, size in axes):
                raise damaged(name)
    fit: Fit | None = rebuilt(arrays, "aligned", Fit | None)
    return fit


def fitting(fit: Fit, examples: Examples) -> Fit:
    """Return a stored fit, if it can have been made from these examples."""
    if fit.columns and len(fit.columns.sources) != len(fit.columns.centre):
        raise damaged("aligned.columns.centre")
    if fitted := fit.regression:
        n_others = len(examples) - len(np.intersect1d(fitted.centres, np.arange(len(examples))))
        if n_others + len(fitted.centres) != len(examples) or len(fitted.residuals) not in (
            0,
            n_others,
        ):
            raise damaged("aligned.regression.centres")
    return fit


def _flattened(name: str, value: Any) -> Arrays:
    """Give each array or number in nested named tuples the path of its fields as a name."""
    if not isinstance(value, tuple):
        return {} if value is None else {name: np.array(value, ndmin=1, order="C", copy=None)}
    parts = (_flattened(f"{name}.{field}", it) for field, it in value._asdict().items())  # type: ignore[attr-defined]
    return {path: array for part in parts for path, array in part.items()}


def rebuilt(arrays: Stored, name: str, kind: Any) -> Any:
    """Undo `_flattened`, by the tuples' annotations."""
    if type(None) in typing.get_args(kind):
        if not any(it.startswith(f"{name}.") for it in arrays):
            return None
        kind = typing.get_args(kind)[0]
    if hasattr(kind, "_fields"):
        fields = typing.get_type_hints(kind).items()
        return kind(*(rebuilt(arrays, f"{name}.{field}", of) for field, of in fields))
    if name not in arrays:
        raise damaged(name)
    return kind(arrays[name][0]) if kind in (float, int, bool) else arrays[name]
