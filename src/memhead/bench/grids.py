"""The online grids and best settings of both papers, with our additions marked."""

from __future__ import annotations

from typing import NamedTuple

from memhead.bench.method import Grid, Settings
from memhead.bench.streams.stream import Stream


class Grids(NamedTuple):
    """The papers have one set for 2-D data and one for a backbone's features."""

    memory: Grid
    best_memory: list[Settings]
    hidden: tuple[int, ...]
    capacity: int
    replayed: tuple[int, ...]


# The papers' grid lacks 0.1, though that is their best rate on MODES.
SGD: Grid = {"learning_rate": (1e-4, 1e-3, 1e-2, 1e-1, 1.0), "weight_decay": (0.0, 1e-4, 1e-3)}

_COLUMNS = (
    *("top_k", "key_rate", "learning_rate", "sharpness", "n_units"),
    *("match_threshold", "max_age", "min_uses", "weight_decay"),
)


def _table(shared: Settings, *rows: tuple[float, ...]) -> list[Settings]:
    return [shared | dict(zip(_COLUMNS, row, strict=True)) for row in rows]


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
    best_memory=_table(
        {"similarity": "rbf", "rbf_width": 1.0},
        (2, 1e-2, 1e-1, 25.0, 8, 0.95, 50, 50, 0.0),  # MODES in CDI order, and MOONS in CI
        (2, 1e-2, 1e-2, 25.0, 8, 0.95, 50, 50, 0.0),  # MODES in CI and CDID
        (2, 1e-2, 1e-2, 25.0, 8, 0.95, 200, 50, 0.0),  # MOONS in CDI
        (2, 1e-1, 1e-2, 5.0, 8, 0.85, 200, 50, 1e-3),  # MOONS in CDID
    ),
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
    best_memory=_table(
        {"similarity": "cosine"},
        (5, 1e-4, 1e-4, 1.0, 25, 0.7, 5000, 500, 1e-3),  # Table 4 of the Memory Head paper
        (5, 1e-3, 1e-4, 1.0, 100, 0.7, 5000, 500, 1e-3),  # Table 2 of the supplement
    ),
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
