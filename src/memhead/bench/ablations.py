"""Variants of the Memory Head: Figure 6 and Tables 5 and 6 of its paper."""

from __future__ import annotations

import numpy as np

from memhead.bench.method import Method, Settings, fixed
from memhead.bench.online import memory_method
from memhead.bench.streams.stream import Stream
from memhead.heads.memory.settings import SIMILARITIES

SWEPT = {"top_k": "δ", "n_units": "m", "key_rate": "β"}


def update_rules(stream: Stream, optimizer: str = "sgd") -> dict[str, Method]:
    """The full head, MH_g, MH_M and both. Each gets a search of its own, over the same draws."""
    return {
        "memory": memory_method(stream, optimizer),
        "mh-g": memory_method(stream, optimizer, keys_by_gradient=True),
        "mh-m": memory_method(stream, optimizer, all_memories=True),
        "mh-g-m": memory_method(stream, optimizer, keys_by_gradient=True, all_memories=True),
    }


def similarities(stream: Stream, optimizer: str = "sgd") -> dict[str, Method]:
    """The head with each similarity, and a search of its own."""
    usual, methods = memory_method(stream, optimizer), {}
    for name in SIMILARITIES:
        own: Settings = {"similarity": name}
        grid = usual.grid | fixed(own)
        if name == "rbf" and "rbf_width" not in grid:
            # The papers give no σ for features, so the search gets a range around their spread.
            spread = float(f"{np.sqrt(stream.train.X.var(axis=0).sum()):.2g}") or 1.0
            own["rbf_width"], grid["rbf_width"] = spread, (spread / 2, spread, 2 * spread)
        methods[name] = Method(usual.make, grid, [best | own for best in usual.suggested])
    return methods


def sweeps(stream: Stream, chosen: Settings) -> dict[str, Method]:
    """The `chosen` settings with δ, m or β changed, one at a time."""
    values = {
        "top_k": (1, 2, 5, 8) if stream.on_plane else (1, 2, 5, 10),
        "n_units": (4, 8, 16, 32) if stream.on_plane else (10, 25, 50, 100),
        "key_rate": [float(f"{chosen['key_rate'] * factor:.3g}") for factor in (0.1, 1, 10)],
    }
    make = memory_method(stream, chosen.get("optimizer", "sgd")).make
    return {
        f"{name}={value:g}": Method(make, fixed(chosen | {name: value}))
        for name in SWEPT
        for value in values[name]
    }
