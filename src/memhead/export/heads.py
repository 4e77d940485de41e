"""Each head's read-out as ONNX operations. They mirror `heads/`, and the tests hold them to it."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.export.graph import Graph, Tensor
from memhead.heads.base import Head
from memhead.heads.growing import GrowingHead, confidence, kriging, predictor, scaling
from memhead.heads.growing.centres import centres_of
from memhead.heads.growing.readout import Readout
from memhead.heads.memory import MemoryHead


def answer(graph: Graph, head: Head, vectors: Tensor) -> tuple[Tensor, Tensor]:
    """Return the probabilities and the unknown flags of the vectors."""
    if isinstance(head, GrowingHead):
        return _growing(graph, *head.answering(), vectors)
    assert isinstance(head, MemoryHead)
    return _memory(graph, head, vectors)


def _memory(graph: Graph, head: MemoryHead, vectors: Tensor) -> tuple[Tensor, Tensor]:
    (state, meta), settings = head.to_state(), head.settings
    n_units, n_classes, width = state["weights"].shape
    graph.dtype = np.float64
    rows = vectors.cast(np.float64)
    if settings.similarity == "cosine":
        matches = rows.unit_length() @ state["keys"].T
    elif settings.similarity == "dot":
        matches = rows @ state["keys"].T / math.sqrt(width)
    else:
        matches = (_distances(rows, state["keys"]) / (-2 * settings.rbf_width**2)).op("Exp")
    best_match = matches.op("Gather", np.flatnonzero(state["uses"]), axis=1).reduce("Max", 1)
    unknown = best_match.op("Less", head.least_known_match())
    top = matches.op("TopK", [settings.attended], axis=1)
    attention = (top * settings.sharpness).op("Softmax", axis=1).cast(np.float32)

    # Every unit's output is computed, since gathering each row's memories would take more room.
    graph.dtype = np.float32
    slots = [meta["labels"].index(label) for label in head.labels]
    weights, biases = state["weights"][:, slots], state["biases"][:, slots]
    outputs = vectors.cast(np.float32) @ weights.reshape(-1, width).T + biases.ravel()
    outputs = outputs.op("Reshape", [-1, n_units, n_classes])
    attended = outputs.op("GatherND", top.indices.op("Unsqueeze", [2]), batch_dims=1)
    blended = (attended * attention.op("Unsqueeze", [2])).reduce("Sum", 1)
    return blended.op("Softmax", axis=1), unknown


def _growing(
    graph: Graph, head: predictor.Predictor, correction: predictor.Correction, vectors: Tensor
) -> tuple[Tensor, Tensor]:
    readout, constants, alignment = head.readout, head.readout.constants, head.scoring
    graph.dtype = np.float64
    points = (vectors.cast(np.float64) - readout.scaling.centre) * readout.scaling.factors
    points = points.op("Clip", -scaling.FARTHEST, scaling.FARTHEST).cast(readout.dtype)
    graph.dtype = readout.dtype
    keys = np.concatenate([readout.scaling.keys(units, readout.dtype) for units in readout.classes])
    energies, votes = _energies(readout, points, keys)

    lowest = energies.reduce("Min", 1, keep=True)
    levels = (lowest + readout.usual_allowance).op("Clip", *confidence.LEVELS)
    if alignment is not None:
        groups = centres_of(readout, alignment.homes)
        centres = _distances(points, groups.points) + groups.spreads
        kernel = graph.op("Div", constants.kernel_width, centres + constants.kernel_width)
        scores = kernel @ alignment.weights
        if alignment.usual_score:
            lowest = (energies - scores).reduce("Min", 1, keep=True) + alignment.usual_score
        energies = energies - scores * alignment.score_weight
    gaps = energies - energies.reduce("Min", 1, keep=True)

    def odds(curve: confidence.Curve) -> Tensor:
        sharpness = (levels * curve.tilt + curve.log_sharpness).op("Exp")
        log_odds = (gaps * sharpness).op("Pow", curve.power).op("Neg")
        return log_odds.op("Max", confidence.LEAST_LOG_ODDS).op("Exp")

    untaught = votes.reduce("Max", 1, keep=True).op("LessOrEqual", 0.0)
    if_taught = votes + odds(head.curve).shares() * predictor.DOUBT_OF_A_TAUGHT_ROW
    probabilities = untaught.op(
        "Where", odds(correction.applied_to(head.curve)), if_taught
    ).shares()
    is_strange = lowest.op("Greater", head.unknown_energy + correction.limit)
    return probabilities, is_strange.op("And", untaught).op("Squeeze", [1])


def _energies(readout: Readout, points: Tensor, keys: NDArray[Any]) -> tuple[Tensor, Tensor]:
    """`Readout.measure`, with every class padded to one size and measured."""
    constants, n_classes = readout.constants, len(readout.classes)
    shapes = [readout.shape(index) for index in range(n_classes)]
    sizes = np.array([len(shape.votes) for shape in shapes])
    most = int(sizes.max())
    # Padding repeats a class's last key, and has no part in its inverse or its votes.
    places = (np.cumsum(sizes) - sizes)[:, None] + np.minimum(np.arange(most), sizes[:, None] - 1)
    inverses = np.zeros((n_classes, most + 1, most + 1), readout.dtype)
    key_votes = np.zeros((n_classes, most), readout.dtype)
    for inverse, class_votes, shape, size in zip(inverses, key_votes, shapes, sizes, strict=True):
        live = [*range(size), most]
        inverse[np.ix_(live, live)], class_votes[:size] = shape.inverse, shape.votes

    by_class = _distances(points, keys).op("Gather", places, axis=1)
    repeats = by_class.op("LessOrEqual", constants.match_radius).cast(readout.dtype)
    votes = (repeats * key_votes).reduce("Sum", 2)
    terms = (by_class / constants.reach + 1.0).op("Log") * (0.5 / math.log1p(1 / constants.reach))
    terms = terms.op("Pad", [0, 0, 0, 0, 0, 1], 1.0).op("Transpose", perm=[1, 0, 2])
    errors = (terms @ inverses * terms).reduce("Sum", 2).op("Transpose")
    energies = errors.op("Max", kriging.LEAST_ERROR).op("Log") * [it.stretch for it in shapes]
    energies -= [it.allowance for it in shapes]
    if n_classes <= constants.attended:
        return energies, votes

    fold = readout.fold(np.eye(keys.shape[1], dtype=keys.dtype))
    if fold.shape[1] < keys.shape[1]:
        by_class = _distances(points @ fold, readout.fold(keys)).op("Gather", places, axis=1)
    nearest = by_class.reduce("Min", 2)
    closest = nearest.op("TopK", [constants.attended], axis=1, largest=0)
    horizon = closest.reduce("Max", 1, keep=True)
    attended = nearest.op("LessOrEqual", horizon)
    highest = attended.op("Where", energies, -np.inf).reduce("Max", 1, keep=True)
    beyond = highest + ((nearest + 1.0) / (horizon + 1.0)).op("Log")
    return attended.op("Where", energies, beyond), attended.op("Where", votes, 0.0)


def _distances(points: Tensor, keys: NDArray[Any]) -> Tensor:
    """Return the squared distance from each point to each key."""
    lengths = np.einsum("ij,ij->i", keys, keys, dtype=np.float64)
    products: Tensor = points @ (-2 * keys.T)
    squares: Tensor = products + points.squared_lengths() + lengths
    return squares.op("Max", 0.0)
