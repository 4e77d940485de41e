"""The growing head's `measure_nearest`, for a graph.

A graph cannot skip the units that a row does not attend to, so it measures them all, and then
picks. Classes of about one size are measured together, as (classes, rows, keys).
"""

from __future__ import annotations

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np

from memhead.heads.growing import kriging
from memhead.heads.growing.distances import as_queries, squared_distances
from memhead.heads.growing.readout import (
    Readout,
    attention_order,
    compare,
    count_votes,
    rank_unattended,
)

_LEAST_FILLED = 0.9
"""A class has at least this share of the units of the largest in its group."""


def measure_all(readout: Readout, points: Any, scores: Any) -> tuple[Any, Any]:
    """Return the energies and votes of scaled rows, each as (rows, classes)."""
    constants, groups = readout.constants, list(_groups(readout))
    joined = functools.partial(_joined, groups)
    energies, votes, distances = _measured(groups, points)
    if len(readout.classes) <= constants.attended:
        return energies.T, votes.T

    def nearest_keys() -> Any:
        width, narrow = len(readout.scaling.centre), readout.folded_keys().shape[1] - 2
        if narrow == width:
            return joined([it.min(axis=2) for it in distances])
        folded, keys = as_queries(_folded(points, width, narrow)), readout.folded_keys()
        return joined([it.distances(folded, keys[it.units]).min(axis=2) for it in groups])

    nearest: Any = attention_order(readout, scores, nearest_keys)
    horizon = nearest.op("TopK", [constants.attended], axis=0, largest=0)[0].max(axis=0)
    attended = nearest <= horizon
    energies = rank_unattended(np.where(attended, energies, -np.inf), nearest, horizon)
    return energies.T, np.where(attended, votes, 0).T


def measure_every_class(readout: Readout, points: Any) -> tuple[Any, Any]:
    """Like `measure_all`, were each row to attend to all classes."""
    energies, votes, _ = _measured(list(_groups(readout)), points)
    return energies.T, votes.T


def _measured(groups: list[_Group], points: Any) -> tuple[Any, Any, Any]:
    queries = as_queries(points)
    energies, votes, distances = zip(*(group.measure(queries) for group in groups), strict=True)
    return _joined(groups, energies), _joined(groups, votes), distances


def _joined(groups: list[_Group], parts: Any) -> Any:
    order = np.argsort(np.concatenate([group.classes for group in groups]))
    return np.take(np.concatenate(parts, axis=0), order, axis=0)


class _Group:
    """Classes padded to one size. Padding repeats a last key, with no part in system or votes."""

    def __init__(self, readout: Readout, classes: list[int]) -> None:
        self.readout, self.classes = readout, classes
        sizes = np.diff(readout.starts)[classes, None]
        slots = np.arange(sizes.max())
        self.slots, self.is_real = np.minimum(slots, sizes - 1), slots < sizes
        self.units = np.array(readout.starts)[classes, None] + self.slots

    def distances(self, queries: Any, keys: Any) -> Any:
        flat: Any = squared_distances(queries, keys.reshape(self.units.size, -1))
        return flat.op("Reshape", [-1, *self.units.shape]).op("Transpose", perm=[1, 0, 2])

    def measure(self, queries: Any) -> tuple[Any, Any, Any]:
        """Return the energies, the votes and the squared distances."""
        readout, classes, system = self.readout, self.classes, self._system()
        distances = self.distances(queries, system.keys)
        errors = kriging.measure(system, distances, readout.constants)
        energies = compare(errors, readout.slopes[classes, None], readout.offsets[classes, None])
        key_votes = (readout.votes[self.units] * self.is_real).astype(queries.dtype)[:, None]
        return energies, count_votes(distances, key_votes, readout.constants), distances

    def _system(self) -> kriging.System:
        systems, size = [self.readout.system(it) for it in self.classes], self.units.shape[1]

        def stacked(arrays: Any) -> Any:
            return np.array([np.pad(it, (0, size - len(it))) for it in arrays])

        return kriging.System(
            np.array([it.keys[slots] for it, slots in zip(systems, self.slots, strict=True)]),
            stacked(it.quadratic for it in systems),
            stacked(it.linear for it in systems)[:, None],
            np.vstack([it.constant for it in systems]),
            np.empty(0),
        )


def _groups(readout: Readout) -> Iterator[_Group]:
    sizes = np.diff(readout.starts)
    left = np.argsort(-sizes, kind="stable")
    while len(left):
        count = np.count_nonzero(sizes[left] >= _LEAST_FILLED * sizes[left[0]])
        yield _Group(readout, left[:count].tolist())
        left = left[count:]


def _folded(points: Any, width: int, narrow: int) -> Any:
    """`fold`, which adds in place."""
    padded = points.op("Pad", [0, 0, 0, -width % narrow])
    return padded.op("Reshape", [0, -1, narrow]).sum(axis=1)
