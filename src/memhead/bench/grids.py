"""The online grids and best settings of both papers, with our additions marked."""

from __future__ import annotations

from typing import NamedTuple

from memhead.bench.method import Grid, Settings
from memhead.bench.streams.stream import Stream
from memhead.heads.memory.settings import PRESETS


class Grids(NamedTuple):
    """The papers have one set for 2-D data and one for a backbone's features."""

    memory: Grid
    best_memory: list[Settings]
    hidden: tuple[int, ...]
    capacity: int
    replayed: tuple[int, ...]


# The papers' grid lacks 0.1, though that is their best rate on MODES.
SGD: Grid = {"learning_rate": (1e-4, 1e-3, 1e-2, 1e-1, 1.0), "weight_decay": (0.0, 1e-4, 1e-3)}

_MODES = PRESETS["modes"] | {"rbf_width": 1.0, "learning_rate": 1e-2, "weight_decay": 0.0}
_MOONS_CDID = {"key_rate": 1e-1, "sharpness": 5.0, "match_threshold": 0.85, "weight_decay": 1e-3}
_NS_IMAGENET = PRESETS["ns-imagenet"] | {"learning_rate": 1e-4, "weight_decay": 1e-3}

PLANE = Grids(
    memory=SGD
    | {
        "similarity": ("rbf",),
        "rbf_width": (1.0,),  # The papers do not give σ.
        "n_units": (8,),
        "top_k": (2,),
        "key_rate": (1e-4, 1e-3, 1e-2, 1.0),
        "min_uses": (50, 200),
        "max_age": (50, 200),
        "match_threshold": (0.85, 0.95),
        "sharpness": (1.0, 5.0, 25.0),
    },
    # Table 2 of the supplement. No stream is known by its name, so each tries them all.
    best_memory=[
        _MODES | {"learning_rate": 1e-1},  # MODES in CDI order, and MOONS in CI
        _MODES,  # MODES in CI and CDID
        _MODES | {"max_age": 200},  # MOONS in CDI
        _MODES | {"max_age": 200} | _MOONS_CDID,
    ],
    hidden=(5, 25),
    capacity=8,
    replayed=(1, 4, 8),  # The papers do not say how many, so the search chooses.
)

FEATURES = Grids(
    memory=SGD
    | {
        "similarity": ("cosine",),
        "n_units": (10, 25, 50, 100),
        "top_k": (2, 5),
        "key_rate": (1e-4, 1e-3, 1e-2),
        "min_uses": (50, 500, 5000),
        "max_age": (50, 500, 5000),
        "match_threshold": (0.7, 0.85, 0.95),
        "sharpness": (1.0, 5.0, 25.0),
    },
    # Table 4 of the Memory Head paper, and Table 2 of the supplement.
    best_memory=[_NS_IMAGENET, _NS_IMAGENET | {"key_rate": 1e-3, "n_units": 100}],
    hidden=(50, 100),
    capacity=1000,
    replayed=(10,),
)


def grids_for(stream: Stream) -> Grids:
    return PLANE if stream.on_plane else FEATURES


def first_draws(grid: Grid) -> list[Settings]:
    """The papers give no competitor's best settings, and a few random draws would miss them.

    So a search starts with the smallest and the largest network at each likely rate, with no
    decay, and with the middle value of every other setting.
    """
    middle = {name: values[len(values) // 2] for name, values in grid.items()}
    return [
        middle | {"learning_rate": rate, "weight_decay": 0.0, "hidden": hidden}
        for hidden in (grid["hidden"][0], grid["hidden"][-1])
        for rate in (1e-2, 1e-3, 1e-1, 1e-4)
    ]
