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
    else:
        old = head.pop("constants")
        learning = ("free_values", "rows_for_growth", "least_protected", "metric_period")
        head["learning"] = {name: old.pop(name) for name in learning}
        head["readout"] = old | {
            "variance_shrinkage": [old.pop("kinship"), 500.0],
            "least_deviation": [1e-14, 1e-20],
            "half_wide": 100.0,
            "farthest": 1e9,
            "float32_spread": 8.0,
            "imputation_keys": 5,
            "imputation_floor": 1e-12,
            "folded_width": old.pop("screen_width"),
            "most_folds": 4,
            "one_row_attended": [4, 12],
            "least_error": 1e-6,
            "slope_rows": old.pop("stretch_rows"),
            "newest_votes": 2.0,
            "energy_votes": 0.05,
            "levels": [-2.0, 1.0],
            "least_log_odds": -60.0,
            "most_refitted_classes": old.pop("most_rehearsed_classes"),
            "left_out_keys": 384,
            "sharpness_trust": [2.0, 16.0],
            "sharpness_steps": [-2.0, 2.0, 33],
            "rivals": 64,
            "least_likelihood": 1e-4,
        }
    if "head.alignment_homes" in arrays:
        arrays["head.alignment_assignments"] = arrays.pop("head.alignment_homes")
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
    """The growing head gains members and priors, and its read-out loses some terms."""
    meta["categories"] = {}
    if meta["head"] != "growing":
        return
    head = meta["head_state"]
    old = head["readout"]
    retired = ["least_weight", "looseness", "prior_keys", "gap_power", "kernel_width"]
    head["retired"] = {name: old.pop(name) for name in retired}
    old["sharpness_trust"], head["retired"]["wide_trust"] = old["sharpness_trust"]
    old["imputation_rounding"] = 0.0
    # Such a head has no use for the rest until it changes.
    old |= {"wild_share": 0.01, "wild_ratio": 100.0, "wild_farthest": 100.0}
    old |= {"table_match_radius": 1e-9, "new_label_rows": 12.0, "most_examples": 32768}
    head["learning"]["members"] = [32, 8]
    head["layout"] = {"inner": 0, "numbers": 0, "categories": 0} if head["labels"] else None
    head["priors"] = "auto"
    if head["labels"]:
        arrays["head.keys_is_half"] = np.zeros(len(arrays["head.keys"]), np.bool_)
        arrays["head.keys_half"] = np.empty((0, head["n_features"]), np.float16)


_STEPS: list[Callable[[Arrays, dict[str, Any]], None]] = [_to_format_2, _to_format_3]
FORMAT = len(_STEPS) + 1


def migrated(version: int, arrays: Arrays, meta: dict[str, Any]) -> tuple[Arrays, dict[str, Any]]:
    """Return a model of any format in today's. It answers as it did."""
    check_format("The stored model", version, FORMAT)
    arrays, meta = dict(arrays), copy.deepcopy(meta)
    for step in _STEPS[version - 1 :]:
        step(arrays, meta)
    return arrays, meta
