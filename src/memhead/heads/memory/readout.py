"""Eq. 2 to 4 for a batch, as matrix products at the precision of the input."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Floats
from memhead.heads.memory.settings import MemorySettings


def unit_length(vectors: Floats) -> Floats:
    """Scale each row to length 1. A row of zeros stays as it is."""
    lengths = np.sqrt(np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64))[:, None]
    scaled: Floats = vectors / np.where(lengths > 1e-30, lengths, 1).astype(vectors.dtype)
    return scaled


def similarities(rows: Floats, keys: Floats, settings: MemorySettings) -> Floats:
    """Return sim(φ, K), of shape (rows, units)."""
    if settings.similarity == "cosine":
        return unit_length(rows) @ keys.T
    if settings.similarity == "dot":
        return rows @ keys.T / math.sqrt(keys.shape[1])
    # ‖x‖² − 2x·k + ‖k‖² cancels most of its digits where x is near k.
    x, k = rows.astype(np.float64), keys.astype(np.float64)
    distances = (x * x).sum(axis=1)[:, None] - 2 * x @ k.T + (k * k).sum(axis=1)
    matches: Floats = np.exp(-np.maximum(distances, 0) / (2 * settings.rbf_width**2))
    return matches


def softmax(scores: Floats) -> Floats:
    """Softmax of each row, in float64."""
    powers = np.exp(scores - scores.max(axis=1, keepdims=True), dtype=np.float64)
    shares: Floats = powers / powers.sum(axis=1, keepdims=True)
    return shares


def top_units(matches: Floats, count: int) -> tuple[NDArray[np.intp], Floats]:
    """Return each row's `count` best units and their similarities, best first."""
    left, every_row = matches.copy(), np.arange(len(matches))
    top = np.empty((len(matches), count), np.intp)
    # Unlike `argpartition`, this gives ties to the first unit, as the learning kernel does.
    for place in range(count):
        top[:, place] = left.argmax(axis=1)
        left[every_row, top[:, place]] = -np.inf
    return top, np.take_along_axis(matches, top, axis=1)


def blend_outputs(
    rows: Floats, top: NDArray[np.intp], attention: Floats, weights: Floats, biases: Floats
) -> Floats:
    """Return Σ αⱼ(Mⱼφ), with one matrix product for all the rows that attend to a unit."""
    outputs = np.zeros((len(rows), weights.shape[1]))
    by_unit = np.argsort(top, axis=None, kind="stable")
    units, starts = np.unique(top.ravel()[by_unit], return_index=True)
    for unit, places in zip(units, np.split(by_unit, starts[1:]), strict=True):
        members = places // top.shape[1]
        scores = rows[members] @ weights[unit].T + biases[unit]
        outputs[members] += attention.ravel()[places, None] * scores
    return outputs
