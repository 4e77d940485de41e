"""The chain from each format of a model to the next. A new format is one more function.

A step spells out every value that it adds, since today's defaults will change. It also gets the
heads of pickled classifiers, which have only `head` and `head_state`.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from memhead.heads.base import Arrays
from memhead.storage.container import check_format


def _to_format_2(arrays: Arrays, meta: dict[str, Any]) -> None:
    """Store the schema, and the numbers that format 1 left to the code."""
    head = meta["head_state"]
    if meta["head"] == "memory":
        head["unknown_deviations"] = 2.0
    meta["inputs"] = old = meta.pop("features", None)
    if old:
        marks = ["", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "?", "-", "–", "—"]
        stated = {"number_format": [mark, False, True]} if (mark := old.pop("decimal")) else {}
        extras: dict[str, dict[str, Any]] = {
            "number": {"missing": marks} | stated,
            "category": {"missing": marks, "code_width": 16},
        }
        columns = [
            {"names": [n], "kind": k, "is_legacy": True, **extras.get(k, {})}
            for n, k in old.pop("columns")
        ]
        old["schema"] = {"columns": columns, "label": old.pop("label"), "id": old.pop("id")}


def _to_format_3(arrays: Arrays, meta: dict[str, Any]) -> None:
    """The growing head gains a layout and priors."""
    meta["categories"] = {}
    if meta["head"] != "growing":
        return
    head = meta["head_state"]
    head["layout"] = {"inner": 0, "numbers": 0, "categories": 0} if head["labels"] else None
    head["priors"] = "auto"
    if head["labels"]:
        arrays["head.keys_is_half"] = np.zeros(len(arrays["head.keys"]), np.bool_)
        arrays["head.keys_half"] = np.empty((0, head["n_features"]), np.float16)


def _to_format_4(arrays: Arrays, meta: dict[str, Any]) -> None:
    """The growing head has one read-out. All that was derived by the earlier ones goes."""
    if meta["head"] == "memory":
        return
    old, takes_sets = meta["head_state"], meta["head"] == "multi_label"
    kept = (
        "settings",
        "layout",
        "labels",
        *(("label_rows", "rows") if takes_sets else ("n_features",)),
    )
    fitted = {name: arrays.pop(name) for name in list(arrays) if name.startswith("head.align")}
    meta["head"], meta["head_state"] = (
        "growing",
        {name: old[name] for name in kept}
        | {
            "takes_sets": takes_sets,
            "priors": old.get("priors", "auto"),
            "none_label": old.get("none_label"),
            "calibration": None,
            "was_aligned": bool(fitted),
        },
    )
    for marks, of in (("corrects", "ages"), ("member_corrects", "member_owners")):
        if f"head.{of}" in arrays:
            arrays[f"head.{marks}"] = np.zeros(len(arrays[f"head.{of}"]), np.bool_)
    # A compact head has only means, and its fit was made to rows that are gone.
    n_units = len(counts := arrays.get("head.counts", ()))
    if n_units and np.min(counts) > 1 and len(arrays.get("head.member_owners", counts)) == n_units:
        arrays |= {name.replace(".aligned.", ".compact."): it for name, it in fitted.items()}


_STEPS: list[Callable[[Arrays, dict[str, Any]], None]] = [_to_format_2, _to_format_3, _to_format_4]
FORMAT = len(_STEPS) + 1


def migrated(version: int, arrays: Arrays, meta: dict[str, Any]) -> tuple[Arrays, dict[str, Any]]:
    """Return a model of any format in today's."""
    check_format("The stored model", version, FORMAT)
    arrays, meta = dict(arrays), copy.deepcopy(meta)
    for step in _STEPS[version - 1 :]:
        step(arrays, meta)
    return arrays, meta
