"""The read-out: one frozen set of arrays, and `answer`, a pure function of them.

The export runs `weigh` and `decide` on ONNX tensors, and so gets the same formulas. So all that
they call, but for `measure_nearest`, must use the result of each step, never branch on a row's
values, and keep to the NumPy functions that `memhead.export.graph` knows.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from memhead.heads.base import Answer, Claims, Floats
from memhead.heads.growing.confidence import Correction, Curve, levels_of
from memhead.heads.growing.distances import as_queries, squared_distances
from memhead.heads.growing.kriging import System, measure
from memhead.heads.growing.layout import Layout
from memhead.heads.growing.scaling import FeatureScale
from memhead.heads.growing.settings import ReadoutConstants
from memhead.heads.growing.units import ClassUnits

KEYS_AT_ONCE = 512
"""Keys are taken in blocks whose distances stay in the processor's cache."""
_VALUES_AT_ONCE = 2**21
"""The most numbers in a working array, unless one row needs more."""


class Rows(NamedTuple):
    vectors: Floats
    points: Floats
    """The vectors, scaled."""
    gaps: Floats | None
    """Shape (rows, columns): 1 where a number was missing, and has been guessed."""


class Rescoring(Protocol):
    """What alignment adds to a read-out."""

    @property
    def values_a_row(self) -> int:
        """The size of its largest working array."""

    def evidence(self, readout: Readout, rows: Rows, measuring: Measuring) -> Evidence:
        """Take the place of `plain_evidence`."""


class Shortlisting(Protocol):
    """What takes the place of `weigh` among very many classes."""

    @property
    def values_a_row(self) -> int: ...

    @property
    def is_aligned(self) -> bool: ...

    def weigh(self, readout: Readout, points: Floats) -> tuple[NDArray[np.intp], Evidence]:
        """Return the classes on each scaled row's shortlist, and the evidence on those alone."""


@dataclass(frozen=True, eq=False)
class Readout:
    """All that answers depend on, at one precision. Threads share it with no lock."""

    constants: ReadoutConstants
    layout: Layout
    scaling: FeatureScale
    classes: tuple[ClassUnits, ...]
    """The head's own arrays, which no lesson changes."""
    rows: NDArray[np.int64]
    usual_priors: Floats
    """How common the priors "auto" take each class to be."""
    starts: list[int]
    """Class c has the units from starts[c] up to starts[c + 1], oldest first."""
    folded_keys: Callable[[], Floats]
    """Scaled, folded, and in the form of `as_targets`. Cached, since not every head needs them."""
    counts: NDArray[np.int64]
    noise: Floats
    votes: Floats
    slopes: Floats
    offsets: Floats
    """A class's energy is slope·log D − offset."""
    usual_offset: float
    system: Callable[[int], System]
    """A cached function of the arrays above. A row needs few classes, so none is solved ahead."""
    curve: Curve
    unknown_energy: float
    aligned: Rescoring | None = None
    shortlist: Shortlisting | None = None
    n_columns: int | None = None
    """Set only by `narrowed`."""
    prior_energies: Floats | None = None
    """What the priors add to each class's energy."""
    correction: Correction = Correction()  # noqa: RUF009
    none: int | None = None
    """The class of rows that belong to no label. It is never an answer, and makes rows unknown."""

    def __post_init__(self) -> None:
        for array in (*vars(self).values(), *vars(self.scaling).values()):
            if isinstance(array, np.ndarray):
                array.flags.writeable = False

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.slopes.dtype

    @property
    def needs_shortlist(self) -> bool:
        return len(self.classes) > self.constants.most_unlisted_classes

    def narrowed(self) -> Readout:
        """For evidence that has a column for each class on a shortlist, where none comes first."""
        none = None if self.none is None else 0
        return replace(self, none=none, n_columns=self.constants.shortlist)

    def keys(self, index: int) -> Floats:
        return self.scaling.keys(self.classes[index], self.dtype)

    def units(self, index: int) -> slice:
        return slice(self.starts[index], self.starts[index + 1])

    def is_none(self) -> Floats:
        """1 for the class of none, and 0 for each other."""
        return np.equal(
            np.arange(self.n_columns or len(self.classes)), -1 if self.none is None else self.none
        ).astype(self.dtype)


class Evidence(NamedTuple):
    """What the head makes of some rows, before calibration."""

    energies: Floats
    """Shape (rows, classes). The lowest is the best guess, unless the row has votes."""
    votes: Floats
    """Shape (rows, classes). Above zero where the class was taught this very row."""
    levels: Floats
    novelty: Floats
    """Shape (rows, 1). Above zero where the row is unknown."""


Measuring: TypeAlias = Callable[[Readout, Floats, Floats | None], tuple[Floats, Floats]]


def answer(readout: Readout, vectors: Floats, gaps: Floats | None = None) -> Answer:
    """Return the probabilities, at the precision of the vectors, and the unknown flags."""
    probabilities = np.empty((len(vectors), len(readout.classes)), vectors.dtype)
    unknown = np.empty((len(vectors), 1), np.bool_)
    for chunk in chunks(readout, vectors):
        if readout.shortlist:
            points = readout.scaling.rows(vectors[chunk], readout.dtype)
            columns, evidence = readout.shortlist.weigh(readout, points)
            shares, unknown[chunk] = decide(readout.narrowed(), evidence)
            probabilities[chunk] = math.exp(readout.constants.least_log_odds)
            np.put_along_axis(probabilities[chunk], columns, shares, axis=1)
        else:
            evidence = weigh(readout, vectors[chunk], measure_nearest, part_of(gaps, chunk))
            probabilities[chunk], unknown[chunk] = decide(readout, evidence)
    return Answer(probabilities, unknown[:, 0])


def claims_of(readout: Readout, vectors: Floats, gaps: Floats | None) -> Claims:
    """A row that is like those of none is nothing new, so here none claims rows as labels do."""
    is_none, readout = readout.is_none(), replace(readout, none=None)
    found = Claims._make(np.empty(len(vectors), dtype) for dtype in (float, bool, np.intp))
    for chunk in chunks(readout, vectors):
        evidence = weigh(readout, vectors[chunk], measure_nearest, part_of(gaps, chunk))
        found.novelty[chunk] = evidence.novelty[:, 0]
        found.is_taught[chunk] = evidence.votes.any(axis=1)
        found.nearest[chunk] = np.where(is_none, np.inf, evidence.energies).argmin(axis=1)
    return found


def chunks(readout: Readout, vectors: Floats) -> Iterator[slice]:
    extra = readout.aligned or readout.shortlist
    widest = max(
        vectors.shape[1], len(readout.classes), KEYS_AT_ONCE, extra.values_a_row if extra else 0
    )
    step = max(_VALUES_AT_ONCE // widest, 1)
    return (slice(start, start + step) for start in range(0, len(vectors), step))


def part_of(gaps: Floats | None, chunk: slice) -> Floats | None:
    return None if gaps is None else gaps[chunk]


def weigh(
    readout: Readout, vectors: Floats, measuring: Measuring, gaps: Floats | None = None
) -> Evidence:
    rows = Rows(vectors, readout.scaling.rows(vectors, readout.dtype), gaps)
    if readout.shortlist:
        return _spread(readout, *readout.shortlist.weigh(readout, rows.points))
    if readout.aligned:
        energies, votes, levels, novelty = readout.aligned.evidence(readout, rows, measuring)
    else:
        energies, votes, levels, novelty = plain_evidence(readout, rows, measuring)
    if readout.prior_energies is not None:
        energies = energies + readout.prior_energies
    return Evidence(energies, votes, levels, novelty - readout.unknown_energy)


def _spread(readout: Readout, columns: NDArray[np.intp], listed: Evidence) -> Evidence:
    """Give every class a column. Those off the shortlist lie too far behind to have any odds."""
    energies, votes = np.zeros((2, len(columns), len(readout.classes)), listed.energies.dtype)
    energies += listed.energies.max(axis=1, keepdims=True) - readout.constants.least_log_odds
    np.put_along_axis(energies, columns, listed.energies, axis=1)
    np.put_along_axis(votes, columns, listed.votes, axis=1)
    return listed._replace(energies=energies, votes=votes)


def plain_evidence(
    readout: Readout, rows: Rows, measuring: Measuring, scores: Floats | None = None
) -> Evidence:
    energies, votes = measuring(readout, rows.points, scores)
    lowest = energies.min(axis=1, keepdims=True)
    levels = levels_of(lowest, readout.usual_offset, readout.constants)
    novelty = novelties(readout, energies).min(axis=1, keepdims=True)
    return Evidence(energies, votes, levels, novelty)


def novelties(
    readout: Readout, energies: Floats, scores: Floats | None = None, claim: float = 0
) -> Floats:
    """Return how little each class claims each row. What speaks for none speaks against all."""
    found = energies if scores is None else energies - claim * scores
    if readout.none is None:
        return found
    found = np.where(readout.is_none() > 0, np.inf, found)
    if scores is not None:  # A regression's scores are centred.
        for_none = np.take(scores, [readout.none], axis=1) + 1 / len(readout.classes)
        return found + readout.constants.none_claim * claim * for_none
    lead = found.min(axis=1, keepdims=True) - np.take(energies, [readout.none], axis=1)
    raised: Floats = found + np.maximum(lead, 0.0)
    return raised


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
    shares = odds / odds.sum(axis=1, keepdims=True)
    unknown = is_new & (novelty > readout.correction.limit)
    if readout.none is None:
        return shares, unknown
    # The labels' probabilities then add up to that of the row having a label at all.
    of_none, shares = np.take(shares, [readout.none], axis=1), shares * (1 - readout.is_none())
    return shares, unknown | (of_none >= shares.max(axis=1, keepdims=True))


def measure_nearest(
    readout: Readout, points: Floats, scores: Floats | None = None
) -> tuple[Floats, Floats]:
    """Return the energies and votes of scaled rows, each as (rows, classes).

    A row attends to the classes that have the best `scores`, or else the nearest keys.
    """
    constants, queries = readout.constants, as_queries(points)
    size = (len(readout.classes), len(points))
    energies, votes = np.full(size, -np.inf, points.dtype), np.zeros(size, points.dtype)

    def measure_class(index: int, rows: Any) -> None:
        units, system = readout.units(index), readout.system(index)
        distances = squared_distances(queries[rows], system.keys)
        if distances.min(initial=np.inf) <= constants.match_radius:
            votes[index, rows] = count_votes(distances, readout.votes[units], constants)
        errors, offset = measure(system, distances, constants), readout.offsets[index]
        energies[index, rows] = compare(errors, readout.slopes[index], offset)

    if len(readout.classes) <= constants.attended:
        for index in range(len(readout.classes)):
            measure_class(index, slice(None))
        return energies.T, votes.T
    nearest = attention_order(readout, scores, lambda: nearest_keys(readout, points))
    horizon = horizon_of(nearest, constants)
    attended = nearest <= horizon
    for index in np.flatnonzero(attended.any(axis=1)).tolist():
        measure_class(index, np.flatnonzero(attended[index]))
    return rank_unattended(energies, nearest, horizon).T, votes.T


def attention_order(readout: Readout, scores: Floats | None, keys: Callable[[], Floats]) -> Floats:
    """Return (classes, rows), in which the lowest are attended to. `keys` is `nearest_keys`."""
    if scores is None:
        return keys()
    if not readout.layout.columns:
        return shortfalls(scores).T
    # A table's smooth kernel may pass over a lone row, which must still get its class's votes.
    return shortfalls(scores).T * (keys() > readout.constants.match_radius).astype(scores.dtype)


def shortfalls(scores: Floats) -> Floats:
    found: Floats = scores.max(axis=1, keepdims=True) - scores
    return found


def horizon_of(nearest: Floats, constants: ReadoutConstants) -> Floats:
    """Return the distance of the last class that each row attends to."""
    place = min(constants.attended, len(nearest)) - 1
    return np.partition(nearest.T.copy(), place, axis=1)[:, place]


def nearest_keys(readout: Readout, points: Floats) -> Floats:
    """Return each class's least squared distance, as (classes, rows)."""
    queries = as_queries(fold(points, readout.constants)).T
    nearest = np.empty((len(readout.classes), len(points)), points.dtype)
    spans = enumerate(itertools.pairwise(readout.starts))
    for _, group in itertools.groupby(spans, lambda span: span[1][0] // KEYS_AT_ONCE):
        block = list(group)
        first, last = block[0][1][0], block[-1][1][1]
        distances = readout.folded_keys()[first:last] @ queries
        for index, (start, end) in block:
            np.minimum.reduce(distances[start - first : end - first], axis=0, out=nearest[index])
    return np.maximum(nearest, 0, out=nearest)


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
