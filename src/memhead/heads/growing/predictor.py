"""The whole way from inputs to probabilities and unknown, for one fixed state of a head."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from memhead.heads.base import Answer, Floats
from memhead.heads.growing.alignment import Alignment, aligned_scores
from memhead.heads.growing.centres import centres_of
from memhead.heads.growing.confidence import (
    Curve,
    default_curve,
    levels_of,
    outcomes_of,
    refit_sharpness,
)
from memhead.heads.growing.kriging import small_class_stretch
from memhead.heads.growing.readout import KEYS_AT_ONCE, Readout
from memhead.heads.growing.rehearsal import rehearse

_VALUES_AT_ONCE = 2**21
"""The most numbers in a working array, unless one row needs more."""
_REHEARSED_KEYS = 384
DOUBT_OF_A_TAUGHT_ROW = 0.05
"""Where a row was taught, the energies together count for this much beside its votes."""


class Correction(NamedTuple):
    """What calibration adds to each field of the curve, and to the limit of unknown."""

    log_sharpness: float = 0.0
    power: float = 0.0
    tilt: float = 0.0
    limit: float = 0.0

    def applied_to(self, curve: Curve) -> Curve:
        return Curve(
            curve.log_sharpness + self.log_sharpness,
            curve.power + self.power,
            curve.tilt + self.tilt,
        )


class Evidence(NamedTuple):
    """What the head makes of some rows, before calibration."""

    energies: Floats
    """Shape (rows, classes). The lowest is the best guess, unless the row has votes."""
    votes: Floats
    """Shape (rows, classes). Above zero where the class was taught this very row."""
    levels: Floats
    strangeness: Floats
    """Above zero where the row is unknown."""


class Predictor:
    """Answers from a read-out and, if there is one, an alignment."""

    def __init__(self, readout: Readout, alignment: Alignment | None) -> None:
        self.readout = readout
        self.alignment = alignment

    def answer(self, vectors: Floats, correction: Correction) -> Answer:
        """Return the probabilities, at the precision of the vectors, and the unknown flags."""
        curve = correction.applied_to(self.curve)
        probabilities = np.empty((len(vectors), len(self.readout.classes)), vectors.dtype)
        unknown = np.empty(len(vectors), np.bool_)
        for chunk, (energies, votes, levels, strangeness) in self.evidence(vectors):
            gaps = energies - energies.min(axis=1, keepdims=True)
            odds = curve.odds(gaps, levels)
            taught = votes.any(axis=1)
            if taught.any():
                # These rows keep the default curve, so calibration cannot change their order.
                usual = self.curve.odds(gaps[taught], levels[taught])
                usual *= DOUBT_OF_A_TAUGHT_ROW / usual.sum(axis=1, keepdims=True)
                odds[taught] = votes[taught] + usual
            probabilities[chunk] = odds / odds.sum(axis=1, keepdims=True)
            unknown[chunk] = (strangeness > correction.limit) & ~taught
        return Answer(probabilities, unknown)

    def evidence(self, vectors: Floats) -> Iterator[tuple[slice, Evidence]]:
        """Yield the evidence for the rows, a chunk at a time."""
        widest = max(vectors.shape[1], len(self.readout.classes), KEYS_AT_ONCE)
        step = max(_VALUES_AT_ONCE // widest, 1)
        for start in range(0, len(vectors), step):
            chunk = slice(start, start + step)
            yield chunk, self._weigh(self.readout.scaling.rows(vectors[chunk], self.readout.dtype))

    @cached_property
    def curve(self) -> Curve:
        """The curve from energies to probabilities, before calibration."""
        readout = self.readout
        curve = default_curve(readout)
        if self.scoring is not None:
            return curve._replace(log_sharpness=self.scoring.log_sharpness)
        # With few classes a rehearsal is cheap, since any input needs most of them prepared.
        if 1 < len(readout.classes) <= readout.constants.most_rehearsed_classes:
            _, truth, energies = rehearse(readout, _REHEARSED_KEYS)
            outcomes = outcomes_of(energies, levels_of(energies, readout), truth)
            # The default is seldom far off for wide vectors, and may be for a table.
            return refit_sharpness(curve, outcomes, trust=2 + 16 * readout.scaling.wideness)
        return curve

    @cached_property
    def unknown_energy(self) -> float:
        """The energy above which a row is unknown, before calibration."""
        constants, classes = self.readout.constants, self.readout.classes
        rows = sum(units.rows for units in classes)
        # From few rows, the spacing is an uncertain guess.
        for_a_class, for_the_head = constants.unknown_margins
        margin = max(for_a_class * (len(classes) / rows) ** 2, for_the_head / (rows + 2))
        stretch = small_class_stretch(rows / len(classes), constants)
        return stretch * (constants.unknown_energy + margin) - self.readout.usual_allowance

    def _weigh(self, points: Floats) -> Evidence:
        constants = self.readout.constants
        energies, votes = self.readout.measure(points)
        levels = levels_of(energies, self.readout)
        strangeness = energies.min(axis=1) - self.unknown_energy
        if self.scoring is None:
            return Evidence(energies, votes, levels, strangeness)
        scores = aligned_scores(points, *self._centres, constants.kernel_width)
        if usual_score := self.scoring.usual_score:
            # A row that no class claims is stranger than its distance alone says.
            strangeness = (energies - scores).min(axis=1) + usual_score - self.unknown_energy
        return Evidence(energies - self.scoring.score_weight * scores, votes, levels, strangeness)

    @property
    def scoring(self) -> Alignment | None:
        """The alignment, unless there was nothing to align."""
        return self.alignment if self.alignment and len(self.alignment.homes) else None

    @cached_property
    def _centres(self) -> tuple[Floats, Floats]:
        assert self.alignment is not None
        centres = centres_of(self.readout, self.alignment.homes)
        return centres.targets(), self.alignment.weights.astype(self.readout.dtype)
