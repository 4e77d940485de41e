"""The compiled read-out for one row: kriging on only the nearest keys of the nearest classes.

It needs nothing prepared, so it suits a head that changes between any two rows.
"""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from memhead.heads.jit import kernel

Array: TypeAlias = NDArray[Any]


@kernel
def _insert(values: Array, places: Array, value: float, place: int) -> None:
    """Put a value that is below the last into a short sorted list. Ties go to the earlier."""
    at = len(values) - 1
    while at > 0 and values[at - 1] > value:
        values[at], places[at] = values[at - 1], places[at - 1]
        at -= 1
    values[at], places[at] = value, place


@kernel
def _error(keys: Array, doubts: Array, chosen: Array, distances: Array, reach: float) -> float:
    """Return `kriging`'s D for the chosen keys, as what is left of the point's variance.

    With C(a, b) = g(a, k₀) + g(b, k₀) − g(a, b) + λ₀ + λₐ[a = b] among the other keys and the
    point, D is the last pivot of C's elimination.
    """
    size = 0
    while size < len(chosen) and chosen[size] >= 0:
        size += 1
    scale = 0.5 / math.log1p(1 / reach)
    g = np.zeros((size + 1, size + 1))  # The point comes last.
    for a in range(size):
        g[size, a] = scale * math.log1p(distances[a] / reach)
        for b in range(a):
            total = 0.0
            for f in range(len(keys)):
                total += (keys[f, chosen[a]] - keys[f, chosen[b]]) ** 2
            g[a, b] = scale * math.log1p(total / reach)
    for a in range(1, size + 1):
        for b in range(1, a + 1):
            g[a, b] = g[a, 0] + g[b, 0] - g[a, b] + doubts[chosen[0]]
        if a < size:
            g[a, a] += doubts[chosen[a]]
    for pivot in range(1, size):
        for a in range(pivot + 1, size + 1):
            for b in range(pivot + 1, a + 1):
                g[a, b] -= g[a, pivot] * g[b, pivot] / g[pivot, pivot]
    return float(g[size, size])


@kernel
def measure_row(
    point: Array,
    keys: Array,
    owners: Array,
    doubts: Array,
    n_keys: int,
    allowances: Array,
    attended: int,
    neighbours: int,
    reach: float,
) -> Array:
    """Return each class's energy. `keys` has the shape (features, room), with `n_keys` in use."""
    distances = np.zeros(n_keys, np.float32)
    for f in range(len(point)):
        for key in range(n_keys):
            gap = keys[f, key] - point[f]
            distances[key] += gap * gap
    nearest = np.full(len(allowances), np.inf)
    for key in range(n_keys):
        if distances[key] < nearest[owners[key]]:
            nearest[owners[key]] = distances[key]

    attended = min(attended, len(nearest))
    closest, classes = np.full(attended, np.inf), np.full(attended, -1)
    for owner in range(len(nearest)):
        if nearest[owner] < closest[-1]:
            _insert(closest, classes, nearest[owner], owner)
    # A key matters if it is nearer than its class's bound, which no key of the others is.
    ranks, bounds = np.full(len(nearest), -1), np.full(len(nearest), -1.0)
    for rank in range(attended):
        ranks[classes[rank]], bounds[classes[rank]] = rank, np.inf
    near, chosen = np.full((attended, neighbours), np.inf), np.full((attended, neighbours), -1)
    for key in range(n_keys):
        if distances[key] < bounds[owners[key]]:
            rank = ranks[owners[key]]
            _insert(near[rank], chosen[rank], np.float64(distances[key]), key)
            bounds[owners[key]] = near[rank, -1]

    energies, highest = np.full(len(nearest), 0.0), -np.inf
    for rank in range(attended):
        error = _error(keys, doubts, chosen[rank], near[rank], reach)
        energies[classes[rank]] = math.log(max(error, 1e-6)) - allowances[classes[rank]]
        highest = max(highest, energies[classes[rank]])
    for owner in range(len(nearest)):
        if ranks[owner] < 0:
            energies[owner] = highest + math.log((nearest[owner] + 1) / (closest[-1] + 1))
    return energies
