"""Corrections to confidence and unknown, from rows that the head has not learned."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError
from memhead.heads.base import Floats
from memhead.heads.growing.confidence import Outcomes, outcomes_of
from memhead.heads.growing.predictor import Correction, Predictor

_PRIOR_DEVIATIONS = np.array([0.7, 0.25, 0.3])
"""How far the curve's fields are expected to move. A few rows cannot move them much further."""
_BOUNDS = [(-3.0, 3.0), (-0.6, 1.5), (-1.5, 1.5)]


@dataclass(frozen=True)
class Calibration:
    """One correction for the plain head and one for the aligned, whose energies differ.

    A correction is relative to the head's own defaults, which follow what it learns. So a stale
    one still leans the right way.
    """

    plain: Correction
    aligned: Correction | None
    stale: bool = False

    def correction(self, aligned: bool) -> Correction | None:
        return self.aligned if aligned else self.plain

    def is_fresh(self, aligned: bool) -> bool:
        return not self.stale and self.correction(aligned) is not None

    def made_stale(self) -> Calibration:
        return replace(self, stale=True)

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> Calibration:
        """Undo `asdict`, after JSON has turned tuples into lists."""
        aligned = values["aligned"] and Correction(*values["aligned"])
        return cls(Correction(*values["plain"]), aligned, values["stale"])


def fit_calibration(
    predictor: Predictor, vectors: Floats, truth: NDArray[np.intp], keep: float
) -> Calibration:
    """Fit the plain correction and, if the predictor is aligned, the aligned one too."""
    if not len(vectors):
        raise MemheadError("There are no rows to calibrate on. Give some that were not learned.")
    if predictor.alignment is None:
        return Calibration(_fit_correction(predictor, vectors, truth, keep), None)
    plain = _fit_correction(Predictor(predictor.readout, None), vectors, truth, keep)
    return Calibration(plain, _fit_correction(predictor, vectors, truth, keep))


def _fit_correction(
    predictor: Predictor, vectors: Floats, truth: NDArray[np.intp], keep: float
) -> Correction:
    from scipy.optimize import minimize  # Slow to import, and not needed to predict.

    parts, strange_parts = [], []
    for chunk, evidence in predictor.evidence(vectors):
        # A row that was taught is answered by its votes, and says nothing about new rows.
        new = ~evidence.votes.any(axis=1)
        parts.append(outcomes_of(evidence.energies[new], evidence.levels[new], truth[chunk][new]))
        strange_parts.append(evidence.strangeness[new])
    outcomes = Outcomes(*(np.concatenate(field) for field in zip(*parts, strict=True)))
    strangeness = np.sort(np.concatenate(strange_parts))
    if not len(strangeness):
        raise MemheadError(
            "The model has learned every one of these rows, so they say nothing about new ones. "
            "Calibrate on rows that were held out."
        )

    def loss(steps: NDArray[np.float64]) -> float:
        curve = Correction(*steps).applied_to(predictor.curve)
        return outcomes.loss(curve) + float(np.sum((steps / _PRIOR_DEVIATIONS) ** 2)) / 2

    steps = minimize(loss, np.zeros(3), method="L-BFGS-B", bounds=_BOUNDS).x.tolist()
    # A new row falls below the k-th of n with the probability k/(n + 1). The small addition
    # keeps the k-th itself, whatever rounding another batch brings.
    rank = min(int(np.ceil(keep * (len(strangeness) + 1))), len(strangeness))
    return Correction(*steps)._replace(limit=float(strangeness[rank - 1]) + 1e-4)
