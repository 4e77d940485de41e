"""A correction to confidence and unknown, from rows that the head answered without having learned.

A row's **contest** holds enough to work out its confidence under any correction, in a few numbers
that can be kept: its novelty, its log noise, the number of labels, its dissent, and the gaps in log
odds from the best label to the next seven and to the rest.
"""

from __future__ import annotations

import numpy as np

from memhead.errors import MemheadError
from memhead.heads.base import Floats
from memhead.heads.growing.decision.confidence import Correction, Curve, fit_steps_by
from memhead.heads.growing.decision.evidence import OTHER_EVIDENCE, Evidence, Labels
from memhead.heads.growing.decision.label_set import LabelSet
from memhead.heads.growing.decision.one_label import OneLabel, dissent
from memhead.heads.growing.memory.examples import Mask

ALL_TAUGHT = (
    "The model has learned every one of these rows, so they say nothing about new ones. "
    "Calibrate on rows that were held out."
)
_GAPS, _NO_RIVAL = 8, 1000.0
CONTEST_WIDTH = 4 + _GAPS
_NEVER_UNKNOWN = -100.0


def contests_of(decision: OneLabel | LabelSet, evidence: Evidence, labels: Labels) -> Floats:
    """The log noise is NaN where the curve does not give the confidence."""
    found = np.full((len(evidence.scores), CONTEST_WIDTH), _NO_RIVAL, np.float32)
    found[:, :4] = _NEVER_UNKNOWN, np.nan, (n_labels := len(labels.rows)), 0
    if isinstance(decision, LabelSet):
        return found
    novelty = decision.novelty(evidence, labels)
    found[:, :1] = np.where(evidence.is_corrected, _NEVER_UNKNOWN, novelty)
    if n_labels > 1:
        ranked = np.sort(-(log_odds := decision.log_odds(evidence, labels)), axis=1)
        gaps = (ranked[:, 1:] - ranked[:, :1]) * decision.curve.sharpness(novelty)
        if gaps.shape[1] > _GAPS:
            rest = -gaps[:, _GAPS - 1 :]
            gaps[:, _GAPS - 1] = np.log(rest.shape[1]) - np.logaddexp.reduce(rest, axis=1)
        found[:, 4 : 4 + gaps.shape[1]] = gaps[:, :_GAPS]
        found[:, 3:4] = dissent(evidence, log_odds)
        log_noise = decision.curve.log_noise + decision.curve.by_dissent * found[:, 3]
        found[:, 1] = np.where(
            evidence.n_corrections[:, 0] < OTHER_EVIDENCE / 100, log_noise, np.nan
        )
    return found


def confidence_of(contests: Floats, steps: Correction | Floats) -> Floats:
    """It is NaN where the curve does not give it."""
    novelty, log_noise, n_labels, dissents = contests[:, :4].T.astype(np.float64)
    curve = Curve(steps[0], steps[1], log_noise + steps[2], steps[3])
    odds = np.exp(-contests[:, 4:] * curve.sharpness(novelty)[:, None])
    total = 1 + odds.sum(axis=1) + odds[:, -1] * np.maximum(n_labels - _GAPS - 1, 0)
    noise = curve.noise(dissents)
    confidence: Floats = (1 - noise) / total + noise / n_labels
    return confidence


def fit_confidence(contests: Floats, is_right: Mask, limit: float) -> Correction:
    """`limit` is the correction's for unknown."""
    has_curve = ~np.isnan(contests[:, 1])
    own = contests[has_curve]
    steps = fit_steps_by(lambda it: confidence_of(own, it), is_right[has_curve], np.ones(len(own)))
    return Correction(*steps.tolist(), limit)  # type: ignore[call-arg]


def unknown_limit(contests: Floats, keep: float) -> float:
    """The limit under which the share `keep` of such rows is not unknown."""
    if not 0 < keep <= 1:
        raise MemheadError(f"keep must be a share above 0 and at most 1, not {keep!r}.")
    if not len(ranked := np.sort(contests[:, 0])):
        raise MemheadError(ALL_TAUGHT)
    # A new row falls below the k-th of n with the probability k/(n + 1). The small addition
    # keeps the k-th itself, whatever rounding another batch brings.
    rank = min(int(np.ceil(keep * (len(ranked) + 1))), len(ranked))
    return float(ranked[rank - 1]) + 1e-3
