"""The read-out of formats 1 and 2, which a stored head keeps until it next changes.

It has terms that today's lacks, and an alignment of another kind. Nothing here may change.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.heads.growing import kriging, scaling
from memhead.heads.growing.centres import Centres
from memhead.heads.growing.freezing import small_class_terms
from memhead.heads.growing.readout import Evidence, Measuring, Readout, Rows, plain_evidence
from memhead.heads.growing.regression import Kernel, Regression, Scorer, dealt_out
from memhead.heads.growing.settings import ReadoutConstants
from memhead.heads.growing.units import ClassUnits


class OldAlignment(NamedTuple):
    """A regression from the keys, whose scores are taken from the energies."""

    assignments: NDArray[np.int32]
    """The centre that each unit is part of. Empty where there was nothing to align."""
    weights: NDArray[np.float16]
    score_weight: float
    usual_score: float
    """The score of a known row that lies at the edge of its class, or 0 if none was seen."""
    log_sharpness: float


class _OldAligned(NamedTuple):
    scorer: Scorer
    fitted: OldAlignment
    values_a_row: int = 0

    def evidence(self, readout: Readout, rows: Rows, measuring: Measuring) -> Evidence:
        energies, votes, levels, novelty = plain_evidence(readout, rows, measuring)
        scores, usual = self.scorer.scores(rows.points), self.fitted.usual_score
        if usual:
            novelty = (energies - scores).min(axis=1, keepdims=True) + usual
        return Evidence(energies - self.fitted.score_weight * scores, votes, levels, novelty)


@dataclass(frozen=True)
class RetiredTerms:
    least_weight: float
    """Added to each feature's weight."""
    looseness: float
    """A class is allowed its own leave-one-out error, to this power, times the error."""
    prior_keys: float
    """That error is first averaged with this many errors of 1."""
    gap_power: float
    wide_trust: float
    """Added to the trust in the default sharpness, for wide vectors."""
    kernel_width: float

    def fit_scaling(
        self, classes: Sequence[ClassUnits], constants: ReadoutConstants
    ) -> scaling.FeatureScale:
        found = scaling.statistics(classes, constants)
        if not found.varies.any():
            return found.of_one_point(constants)
        weights = (found.weights(constants) + self.least_weight) / (1 + self.least_weight)
        return found.scale(weights, constants)

    def restored(self, readout: Readout) -> Readout:
        """Put the other terms back into a plain read-out."""
        constants = readout.constants

        @functools.cache
        def system(index: int) -> kriging.System:
            found = readout.system(index)
            errors, rows = found.left_out_errors, int(readout.rows[index])
            usual = (errors.sum() + self.prior_keys) / (len(errors) + self.prior_keys)

            def factor(rows: int) -> float:  # On the error, so that the energy falls as it did.
                return float(usual ** (-self.looseness / small_class_terms(rows, constants)[0]))

            parts = ("quadratic", "linear", "constant")
            scaled = {part: getattr(found, part) * factor(rows) for part in parts}
            return found._replace(**scaled, left_out_errors=errors * factor(max(rows - 1, 1)))

        curve = readout.curve._replace(power=self.gap_power)
        return replace(readout, system=system, curve=curve)

    def with_alignment(self, readout: Readout, fitted: OldAlignment) -> Readout:
        width = self.kernel_width
        usual = float(np.float32(width / (width + 2 * readout.scaling.spread)))
        bias = usual * fitted.weights.sum(axis=0, dtype=np.float64)
        regression = Regression(Kernel(width), usual, fitted.assignments, fitted.weights, bias)
        aligned = _OldAligned(dealt_out(regression, _centres(readout, fitted.assignments)), fitted)
        curve = readout.curve._replace(log_sharpness=fitted.log_sharpness)
        return replace(readout, aligned=aligned, curve=curve)


def _centres(readout: Readout, assignments: NDArray[np.integer]) -> Centres:
    """Gather the units into their centres."""
    scale, dtype = readout.scaling, readout.dtype
    rows = np.bincount(assignments, readout.counts)
    points, spreads = np.zeros((len(rows), len(scale.factors)), dtype), np.zeros(len(rows), dtype)
    for index, units in enumerate(readout.classes):
        own = readout.units(index)
        members = np.unique(assignments[own])
        shares = (members[:, None] == assignments[own]) * units.counts / rows[members, None]
        points[members] = shares.astype(dtype) @ readout.keys(index)
        # The part of the class's scatter that is not between its centres lies within them.
        mean = scale.rows(units.mean, dtype)
        between = rows[members] @ np.square(points[members] - mean).sum(axis=1)
        within = max(units.scatter @ scale.factors**2 - between, 0)
        spreads[members] = (1 - 1 / rows[members]) * within / max(units.rows - len(members), 1)
    return Centres(points, rows.astype(np.float64), spreads)
