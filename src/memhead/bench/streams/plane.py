"""MODES and MOONS: four classes on the plane, each with two modes."""

from __future__ import annotations

import numpy as np

from memhead.bench.streams.stream import Array, Rows, Stream

NAMES = tuple(f"{shape}-{order}" for shape in ("modes", "moons") for order in ("ci", "cdi", "cdid"))

_SIZES = (1000, 500, 500)  # Train, validation and test. The search reads half the validation rows.
_SHARES = {"modes": (0.2, 0.4, 0.1, 0.3), "moons": (0.4, 0.1, 0.3, 0.2)}
# Each is indexed by mode, and then by class.
_CENTRES = (
    ((0.25, 0.25), (0.6, 0.65), (0.15, 0.5), (0.85, 0.3)),
    ((0.2, 0.75), (1.0, 0.1), (1.15, 0.75), (0.3, 0.5)),
)
_DEVIATIONS = ((0.02, 0.08, 0.015, 0.03), (0.04, 0.02, 0.06, 0.015))
# The even class of a pair is an arch around this point, and the odd class the bowl that it holds.
_MOON_PAIRS = (((0.0, 0.0), (-3.0, 1.0)), ((2.0, 1.0), (3.0, -1.0)))
_MOON_NOISE = 0.05


def generate(name: str, seed: int = 0) -> Stream:
    """Draw the stream `name`, one of `NAMES`. One seed gives the same points in all three orders.

    CI shows each class whole. CDI goes through the classes once for each mode. CDID is CDI with
    each interval sorted by its first coordinate.
    """
    shape, order = name.split("-")
    rng = np.random.default_rng(seed)
    splits = [_draw(shape, size, rng) for size in _SIZES]
    points = np.concatenate([rows.X for rows in splits])
    low, high = points.min(axis=0), points.max(axis=0)
    ordered = []
    for X, y, interval in splits:
        rows = Rows((2 * (X - low) / (high - low) - 1).astype(np.float32), y, interval)
        if order == "ci":
            rows = rows._replace(interval=y)
        within = rows.X[:, 0] if order == "cdid" else rng.random(len(y))
        ordered.append(rows.take(np.lexsort((within, rows.interval))))
    return Stream(name, ["0", "1", "2", "3"], *ordered)


def _draw(shape: str, size: int, rng: np.random.Generator) -> Rows:
    draw_mode = _gaussian if shape == "modes" else _moon
    counts = [round(size * share / 2) for share in _SHARES[shape]] * 2
    X = np.concatenate([draw_mode(*divmod(i, 4), count, rng) for i, count in enumerate(counts)])
    interval = np.repeat(np.arange(8), counts)
    return Rows(X, interval % 4, interval)


def _gaussian(mode: int, label: int, count: int, rng: np.random.Generator) -> Array:
    return rng.normal(_CENTRES[mode][label], _DEVIATIONS[mode][label], (count, 2))


def _moon(mode: int, label: int, count: int, rng: np.random.Generator) -> Array:
    angles = np.linspace(0, np.pi, count)
    arch = np.column_stack([np.cos(angles), np.sin(angles)])
    curve = (1, 0.5) - arch if label % 2 else arch
    return rng.normal(curve + _MOON_PAIRS[mode][label // 2], _MOON_NOISE, (count, 2))
