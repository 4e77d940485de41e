"""The table that the terminal and the page both show."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_COLUMNS = {
    "accuracy": "accuracy %",
    "incremental_accuracy": "A_avg %",
    "forgetting": "forgetting %",
    "forward_transfer": "forward %",
}


def ranked(results: Mapping[str, Any]) -> dict[str, Any]:
    """The methods, best first. Ablations keep their order, which groups them."""
    methods = dict(results["methods"])
    if results["suite"] == "ablations":
        return methods
    return dict(sorted(methods.items(), key=lambda item: -item[1]["accuracy"]))


def table(results: Mapping[str, Any]) -> tuple[list[str], list[list[str]]]:
    """Return the header and the rows. A metric that no method has is left out."""
    methods = ranked(results)
    shown = [key for key in _COLUMNS if any(it[key] is not None for it in methods.values())]
    rows = [
        [
            name + f" (diverged in {it['diverged']} of {len(it['runs'])})" * (it["diverged"] > 0),
            *(_percent(it, key) for key in shown),
            size(it["bytes"]),
            f"{it['seconds']:.2f}",
        ]
        for name, it in methods.items()
    ]
    return ["method", *(_COLUMNS[key] for key in shown), "size", "seconds"], rows


def size(n_bytes: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if n_bytes >= scale:
            return f"{n_bytes / scale:.1f} {unit}"
    return f"{n_bytes:.0f} B"


def _percent(summary: Mapping[str, Any], metric: str) -> str:
    if summary[metric] is None:
        return "-"
    deviation = f" ± {100 * summary[f'{metric}_std']:.1f}" if len(summary["runs"]) > 1 else ""
    return f"{100 * summary[metric]:.1f}{deviation}"
