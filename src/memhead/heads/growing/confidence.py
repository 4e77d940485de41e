"""From evidence to probabilities and unknown, and their refinement from held-out rows."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError
from memhead.heads.base import Answer, Floats
from memhead.heads.growing.readout import Readout

_LARGEST_GAP = 60.0
_MODEL_VOTE = 0.05


@dataclass(frozen=True)
class Calibration:
    """Corrections to the default confidence and unknown."""

    margin: float = 0.0
    fitted_aligned: bool = False
    stale: bool = False

    def is_fresh(self, aligned: bool) -> bool:
        return not self.stale and (self.fitted_aligned or not aligned)

    def made_stale(self) -> Calibration:
        return replace(self, stale=True)


def answer(readout: Readout, vectors: Floats, calibration: Calibration | None) -> Answer:
    """Return the probabilities and unknown flags of the rows."""
    constants = readout.constants
    probabilities = np.empty((len(vectors), len(readout.classes)), vectors.dtype)
    unknown = np.empty(len(vectors), np.bool_)
    limit = constants.unknown_energy + (calibration.margin if calibration else 0)
    for chunk, (energies, votes, scores) in readout.evidence(vectors):
        taught = votes.any(axis=1)
        unknown[chunk] = (energies.min(axis=1) > limit) & ~taught
        sharpness = constants.sharpness
        if scores is not None:
            energies = energies - constants.score_weight * scores
            sharpness = constants.aligned_sharpness
        gaps = energies - energies.min(axis=1, keepdims=True)
        odds = np.exp(-np.minimum(sharpness * gaps, _LARGEST_GAP))
        odds = votes + _MODEL_VOTE * odds
        probabilities[chunk] = odds / odds.sum(axis=1, keepdims=True)
    return Answer(probabilities, unknown)


def fit_calibration(
    readout: Readout, vectors: Floats, truth: NDArray[np.intp], keep: float
) -> Calibration:
    """Fit the corrections."""
    if not len(vectors):
        raise MemheadError("Calibration needs some rows.")
    lowest = np.concatenate([found.energies.min(axis=1) for _, found in readout.evidence(vectors)])
    margin = float(np.quantile(lowest, keep)) - readout.constants.unknown_energy
    return Calibration(margin, readout.aligned)
