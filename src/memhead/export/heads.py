"""Each head's own read-out, run on ONNX tensors.

Only attention differs. A graph cannot skip the units that a row does not attend to, so it
measures them all, and then picks.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from memhead.heads.base import Head
from memhead.heads.growing import GrowingHead, kriging
from memhead.heads.growing import readout as growing
from memhead.heads.growing.distances import as_queries, squared_distances
from memhead.heads.memory import MemoryHead
from memhead.heads.memory import readout as memory


def answer(head: Head, vectors: Any) -> tuple[Any, Any]:
    """Return the probabilities, in the order of the head's labels, and the unknown flags."""
    if isinstance(head, GrowingHead):
        readout = head.readout(vectors.dtype)
        decided: Any = growing.decide(readout, growing.weigh(readout, vectors, _measure_all))
        return decided[0], decided[1].op("Squeeze", [1])
    assert isinstance(head, MemoryHead)
    return _memory(head.readout(), vectors)


def _memory(readout: memory.Readout, vectors: Any) -> tuple[Any, Any]:
    settings, (n_units, n_classes, width) = readout.settings, readout.weights.shape
    matches: Any = memory.similarities(vectors.astype(np.float64), readout.keys, settings)
    top_matches, top = matches.op("TopK", [settings.attended], axis=1)
    attention = (top_matches * settings.sharpness).op("Softmax", axis=1).astype(np.float32)
    outputs = vectors.astype(np.float32) @ readout.weights.reshape(-1, width).T
    outputs = outputs.op("Reshape", [-1, n_units, n_classes]) + readout.biases
    attended = outputs.op("GatherND", top.op("Unsqueeze", [2]), batch_dims=1)
    blended = (attended * attention.op("Unsqueeze", [2])).sum(axis=1)
    return blended.op("Softmax", axis=1), memory.is_unknown(readout, matches)


def _measure_all(readout: growing.Readout, points: Any) -> tuple[Any, Any]:
    """`measure_nearest`, with all classes padded to one size, as (classes, rows, keys)."""
    constants, sizes = readout.constants, np.diff(readout.starts)[:, None]
    # Padding repeats a class's last key, and has no part in its system or its votes.
    slots = np.arange(sizes.max())
    units = np.array(readout.starts[:-1])[:, None] + np.minimum(slots, sizes - 1)

    def distances_to(keys: Any, rows: Any) -> Any:
        distances: Any = squared_distances(as_queries(rows), keys)
        return distances.op("Gather", units, axis=1).op("Transpose", perm=[1, 0, 2])

    def stacked(arrays: Any) -> Any:
        return np.array([np.pad(it, (0, len(slots) - len(it))) for it in arrays])

    systems = map(readout.system, range(len(sizes)))
    keys, quadratic, linear, constant, looseness, _ = zip(*systems, strict=True)
    padded = (stacked(quadratic), stacked(linear)[:, None], np.vstack(constant))
    system = kriging.System(np.concatenate(keys), *padded, looseness, np.empty(0))
    distances = distances_to(system.keys, points)
    offsets = np.vstack(looseness) + readout.offsets[:, None]
    errors = kriging.measure(system, distances, constants)
    energies: Any = growing.compare(errors, readout.slopes[:, None], offsets)
    key_votes = (readout.votes[units] * (slots < sizes)).astype(points.dtype)[:, None]
    votes: Any = growing.count_votes(distances, key_votes, constants)
    if len(sizes) > constants.attended:
        if readout.folded_keys.shape != system.keys.shape:
            folding = growing.fold(np.eye(len(readout.scaling.centre), dtype=np.float32), constants)
            distances = distances_to(readout.folded_keys, points @ folding)
        nearest = distances.min(axis=2)
        horizon = nearest.op("TopK", [constants.attended], axis=0, largest=0)[0].max(axis=0)
        attended = nearest <= horizon
        energies = growing.rank_unattended(np.where(attended, energies, -np.inf), nearest, horizon)
        votes = np.where(attended, votes, 0)
    return energies.op("Transpose"), votes.op("Transpose")
