"""The compiled read-out for one row: kriging on only the nearest keys of the nearest classes.

It solves no class's system, so it suits a head that changes between any two rows.
"""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from memhead.heads.jit import kernel

Array: TypeAlias = NDArray[Any]

_LANES = 32
"""Keys are measured in whole runs of this many, which leaves no slow scalar tail."""


@kernel
def _insert(values: Array, places: Array, value: float, place: int) -> None:
    """Put a value that is below the last into a short sorted list. Ties go to the earlier."""
    at = len(values) - 1
    while at > 0 and values[at - 1] > value:
        values[at], places[at] = values[at - 1], places[at - 1]
        at -= 1
    values[at], places[at] = value, place


@kernel
def _error(keys: Array, noise: Array, distances: Array, neighbours: int, reach: float) -> float:
    """Return `kriging`'s D for one class's nearest keys, as what is left of the point's variance.

    With C(a, b) = g(a, k₀) + g(b, k₀) − g(a, b) + λ₀ + λₐ[a = b] among the other keys and the
    point, D is the last pivot of C's elimination.
    """
    size = min(neighbours, len(distances))
    near, chosen = np.full(size, np.inf), np.full(size, 0)
    for key in range(len(distances)):
        if distances[key] < near[size - 1]:
            _insert(near, chosen, np.float64(distances[key]), key)
    local = np.empty((size, len(keys)), np.float32)
    for f in range(len(keys)):
        for a in range(size):
            local[a, f] = keys[f, chosen[a]]
    scale = 0.5 / math.log1p(1 / reach)
    g = np.full((size + 1, size + 1), 0.0)  # The point comes last.
    for a in range(size):
        g[size, a] = scale * math.log(1 + near[a] / reach)
        for b in range(a):
            total = np.float32(0)
            for f in range(len(keys)):
                total += (local[a, f] - local[b, f]) * (local[a, f] - local[b, f])
            g[a, b] = scale * math.log(1 + total / reach)
    for a in range(1, size + 1):
        for b in range(1, a + 1):
            g[a, b] = g[a, 0] + g[b, 0] - g[a, b] + noise[chosen[0]]
        if a < size:
            g[a, a] += noise[chosen[a]]
    for pivot in range(1, size):
        for a in range(pivot + 1, size + 1):
            factor = g[a, pivot] / g[pivot, pivot]
            for b in range(pivot + 1, a + 1):
                g[a, b] -= factor * g[b, pivot]
    return float(g[size, size])


@kernel
def scale_row(out: Array, row: Array, centre: Array, factors: Array, farthest: float) -> None:
    """`FeatureScale.rows`, without NumPy's cost for each call."""
    for f in range(len(row)):
        out[f] = min(max((row[f] - centre[f]) * factors[f], -farthest), farthest)


@kernel
def measure_row(
    point: Array,
    keys: Array,
    sizes: Array,
    noise: Array,
    slopes: Array,
    offsets: Array,
    attended: int,
    neighbours: int,
    reach: float,
    least_error: float,
) -> Array:
    """Return each class's energy. `keys` is (classes, features, room), with `sizes` in use."""
    n_classes, width, room = keys.shape
    distances = np.full((n_classes, room), np.float32(0))
    # Floats that are not negative sort as their bits do, and a minimum of integers vectorises.
    bits, least = distances.view(np.int32), np.empty(n_classes, np.int32)
    for c in range(n_classes):
        size = min(-(-sizes[c] // _LANES) * _LANES, room)
        for f in range(0, width - 1, 2):
            first, second = point[f], point[f + 1]
            for key in range(size):
                a, b = keys[c, f, key] - first, keys[c, f + 1, key] - second
                distances[c, key] += a * a + b * b
        for key in range(size if width % 2 else 0):
            a = keys[c, width - 1, key] - point[width - 1]
            distances[c, key] += a * a
        lowest = bits[c, 0]
        for key in range(sizes[c]):
            lowest = min(lowest, bits[c, key])
        least[c] = lowest
    nearest = least.view(np.float32)

    attended = min(attended, n_classes)
    closest, classes = np.full(attended, np.inf), np.full(attended, 0)
    for c in range(n_classes):
        if nearest[c] < closest[attended - 1]:
            _insert(closest, classes, np.float64(nearest[c]), c)
    energies, highest = np.full(n_classes, np.inf), -np.inf
    for c in classes:
        error = _error(keys[c], noise[c], distances[c, : sizes[c]], neighbours, reach)
        energies[c] = slopes[c] * math.log(max(error, least_error)) - offsets[c]
        highest = max(highest, energies[c])
    for c in range(n_classes):
        if energies[c] == np.inf:
            energies[c] = highest + math.log((nearest[c] + 1) / (closest[attended - 1] + 1))
    return energies
