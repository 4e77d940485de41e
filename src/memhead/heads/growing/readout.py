"""The read-out: one frozen set of arrays, and `answer`, a pure function of them.

The export runs `weigh` and `decide` on ONNX tensors, and so gets the same formulas. So all that
they call, but for `measure_nearest`, must use the result of each step, never branch on a row's
values, and keep to the NumPy functions that `memhead.export.graph` knows.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Answer, Floats
from memhead.heads.growing.confidence import Correction, Curve, levels_of
from memhead.heads.growing.distances import as_queries, squared_distances
from memhead.heads.growing.kriging import System, measure
from memhead.heads.growing.scaling import FeatureScale
from memhead.heads.growing.settings import ReadoutConstants
from memhead.heads.growing.units import ClassUnits

KEYS_AT_ONCE = 512
"""Keys are taken in blocks whose distances stay in the processor's cache."""
_VALUES_AT_ONCE = 2**21
"""The most numbers in a working array, unless one row needs more."""


class Regression(NamedTuple):
    """An alignment, laid out to answer: scores = (kernel − usual_kernel)·weights + bias."""

    centres: Floats
    weights: Floats
    usual_kernel: float
    bias: Floats
    score_weight: float
    usual_score: float


@dataclass(frozen=True, eq=False)
class Readout:
    """All that answers depend on, at one precision. Threads share it with no lock."""

    constants: ReadoutConstants
    scaling: FeatureScale
    classes: tuple[ClassUnits, ...]
    """The head's own arrays, which no lesson changes."""
    starts: list[int]
    """Class c has the units from starts[c] up to starts[c + 1], oldest first."""
    folded_keys: Floats
    """Scaled, folded, and in the form of `as_targets`."""
    counts: NDArray[np.int64]
    noise: Floats
    votes: Floats
    slopes: Floats
    offsets: Floats
    """A class's energy is slope·log D − offset − looseness."""
    usual_offset: float
    system: Callable[[int], System]
    """A cached function of the arrays above. A row needs few classes, so none is solved ahead."""
    curve: Curve
    unknown_energy: float
    regression: Regression | None = None
    correction: Correction = Correction()  # noqa: RUF009

    def __post_init__(self) -> None:
        for array in (*vars(self).values(), *vars(self.scaling).values(), *(self.regression or ())):
            if isinstance(array, np.ndarray):
                array.flags.writeable = False

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.folded_keys.dtype

    def keys(self, index: int) -> Floats:
        return self.scaling.keys(self.classes[index], self.dtype)

    def units(self, index: int) -> slice:
        return slice(self.starts[index], self.starts[index + 1])


class Evidence(NamedTuple):
    """What the head makes of some rows, before calibration."""

    energies: Floats
    """Shape (rows, classes). The lowest is the best guess, unless the row has votes."""
    votes: Floats
    """Shape (rows, classes). Above zero where the class was taught this very row."""
    levels: Floats
    novelty: Floats
    """Shape (rows, 1). Above zero where the row is unknown."""


Measuring: TypeAlias = Callable[[Readout, Floats], tuple[Floats, Floats]]


def answer(readout: Readout, vectors: Floats) -> Answer:
    """Return the probabilities, at the precision of the vectors, and the unknown flags."""
    probabilities = np.empty((len(vectors), len(readout.classes)), vectors.dtype)
    unknown = np.empty((len(vectors), 1), np.bool_)
    for chunk in chunks(readout, vectors):
        evidence = weigh(readout, vectors[chunk], measure_nearest)
        probabilities[chunk], unknown[chunk] = decide(readout, evidence)
    return Answer(probabilities, unknown[:, 0])


def chunks(readout: Readout, vectors: Floats) -> Iterator[slice]:
    step = max(_VALUES_AT_ONCE // max(vectors.shape[1], len(readout.classes), KEYS_AT_ONCE), 1)
    return (slice(start, start + step) for start in range(0, len(vectors), step))


def weigh(readout: Readout, vectors: Floats, measuring: Measuring) -> Evidence:
    constants, regression = readout.constants, readout.regression
    points = readout.scaling.rows(vectors, readout.dtype, constants.farthest)
    energies, votes = measuring(readout, points)
    lowest = energies.min(axis=1, keepdims=True)
    levels = levels_of(lowest, readout.usual_offset, constants)
    if regression:
        scores = aligned_scores(regression, points, constants.kernel_width)
        if regression.usual_score:  # A row that no class claims is newer than its distance says.
            lowest = (energies - scores).min(axis=1, keepdims=True) + regression.usual_score
        energies = energies - regression.score_weight * scores
    return Evidence(energies, votes, levels, lowest - readout.unknown_energy)


def decide(readout: Readout, evidence: Evidence) -> tuple[Floats, NDArray[np.bool_]]:
    """Return the probabilities, and the unknown flags as a column."""
    energies, votes, levels, novelty = evidence
    is_new = votes.max(axis=1, keepdims=True) <= 0
    # Taught rows keep the default curve, so that calibration cannot change their order.
    steps = is_new.astype(energies.dtype)
    gaps = energies - energies.min(axis=1, keepdims=True)
    odds = readout.correction.applied_to(readout.curve, steps).odds(gaps, levels, readout.constants)
    odds *= readout.constants.energy_votes / odds.sum(axis=1, keepdims=True)
    odds += votes
    return odds / odds.sum(axis=1, keepdims=True), is_new & (novelty > readout.correction.limit)


def measure_nearest(readout: Readout, points: Floats) -> tuple[Floats, Floats]:
    """Return the energies and votes of scaled rows, each as (rows, classes)."""
    constants, queries = readout.constants, as_queries(points)
    size = (len(readout.classes), len(points))
    energies, votes = np.full(size, -np.inf, points.dtype), np.zeros(size, points.dtype)

    def measure_class(index: int, rows: Any) -> None:
        units, system = readout.units(index), readout.system(index)
        distances = squared_distances(queries[rows], system.keys)
        if distances.min(initial=np.inf) <= constants.match_radius:
            votes[index, rows] = count_votes(distances, readout.votes[units], constants)
        errors, offset = measure(system, distances, constants), readout.offsets[index]
        energies[index, rows] = compare(errors, readout.slopes[index], offset + system.looseness)

    if len(readout.classes) <= constants.attended:
        for index in range(len(readout.classes)):
            measure_class(index, slice(None))
        return energies.T, votes.T
    nearest, horizon = attend(readout, points)
    attended = nearest <= horizon
    for index in np.flatnonzero(attended.any(axis=1)).tolist():
        measure_class(index, np.flatnonzero(attended[index]))
    return rank_unattended(energies, nearest, horizon).T, votes.T


def attend(readout: Readout, points: Floats) -> tuple[Floats, Floats]:
    """Return each class's least squared distance, as (classes, rows), and each row's horizon.

    That is the distance of the last class that the row attends to.
    """
    queries = as_queries(fold(points, readout.constants)).T
    nearest = np.empty((len(readout.classes), len(points)), points.dtype)
    spans = enumerate(itertools.pairwise(readout.starts))
    for _, group in itertools.groupby(spans, lambda span: span[1][0] // KEYS_AT_ONCE):
        block = list(group)
        first, last = block[0][1][0], block[-1][1][1]
        distances = readout.folded_keys[first:last] @ queries
        for index, (start, end) in block:
            np.minimum.reduce(distances[start - first : end - first], axis=0, out=nearest[index])
    np.maximum(nearest, 0, out=nearest)
    place = readout.constants.attended - 1
    return nearest, np.partition(nearest.T.copy(), place, axis=1)[:, place]


def fold(points: Floats, constants: ReadoutConstants) -> Floats:
    """Add a wide vector's parts together. That keeps distances roughly, and zero exactly."""
    width = points.shape[1]
    narrow = -(-width // min(max(width // constants.folded_width, 1), constants.most_folds))
    folded = points[:, :narrow].copy() if narrow < width else points
    for start in range(narrow, width, narrow):
        folded[:, : width - start] += points[:, start : start + narrow]
    return folded


def compare(errors: Floats, slope: Any, offset: Any) -> Floats:
    """Turn errors into energies, which are fair to small classes."""
    energies: Floats = slope * np.log(errors) - offset
    return energies


def rank_unattended(energies: Floats, nearest: Floats, horizon: Floats) -> Floats:
    """Put the other classes, whose energy is −∞, last, in the order of their nearest keys."""
    beyond = energies.max(axis=0) + np.log((nearest + 1) / (horizon + 1))
    return np.where(nearest <= horizon, energies, beyond)


def count_votes(distances: Floats, votes: Floats, constants: ReadoutConstants) -> Floats:
    """Add up the votes of the keys that an input repeats."""
    total: Floats = np.vecdot((distances <= constants.match_radius).astype(votes.dtype), votes)
    return total


def aligned_scores(regression: Regression, points: Floats, width: float) -> Floats:
    """Return (rows, classes) scores: near 1 − 1/classes for the right one, else −1/classes."""
    queries, scores = as_queries(points), regression.bias
    for start in range(0, len(regression.centres), KEYS_AT_ONCE):
        block = slice(start, start + KEYS_AT_ONCE)
        values = kernel(queries, regression.centres[block], width)
        values -= regression.usual_kernel
        scores = scores + values @ regression.weights[block]
    return scores


def kernel(queries: Floats, centres: Floats, width: float) -> Floats:
    """Return width / (width + squared distance). `Centres.targets` have the width added."""
    values = squared_distances(queries, centres, least=width)
    return np.divide(width, values, out=values)
