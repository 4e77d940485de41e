"""Eq. 2 to 4 for a batch, as matrix products at the precision of the input.

The export runs `similarities` and `is_unknown` on ONNX tensors.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Answer, Floats
from memhead.heads.memory.settings import MemorySettings

_ROWS_AT_ONCE = 4096


class Readout(NamedTuple):
    """All that answers depend on."""

    settings: MemorySettings
    """In the paper's terms, whichever form the head has."""
    keys: Floats
    weights: Floats
    biases: Floats
    used: NDArray[np.bool_]
    """False for keys that never won. They are still random, and say nothing about the data."""
    least_known_match: float


def answer(readout: Readout, rows: Floats) -> Answer:
    settings = readout.settings
    probabilities = np.empty((len(rows), readout.biases.shape[1]))
    unknown = np.empty(len(rows), bool)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        part = slice(start, start + _ROWS_AT_ONCE)
        matches = similarities(rows[part], readout.keys, settings)
        top, top_matches = top_units(matches, settings.attended)
        attention = softmax(settings.sharpness * top_matches)
        outputs = blend_outputs(rows[part], top, attention, readout.weights, readout.biases)
        probabilities[part], unknown[part] = softmax(outputs), is_unknown(readout, matches)
    return Answer(probabilities, unknown)


def is_unknown(readout: Readout, matches: Floats) -> NDArray[np.bool_]:
    best_match: Floats = np.where(readout.used, matches, -np.inf).max(axis=1)
    return best_match < readout.least_known_match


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
    distances = (x * x).sum(axis=1, keepdims=True) - 2 * x @ k.T + (k * k).sum(axis=1)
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
