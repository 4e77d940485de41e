"""What a decision is made from, and what it is fitted to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from memhead.heads.base import Floats
from memhead.heads.growing.decision.confidence import Correction
from memhead.heads.growing.decision.unknown import Fitting
from memhead.heads.growing.memory.examples import Mask, Truth

LEAST_LIKELIHOOD = 0.05
"""Added to each likelihood in a fit, so that it serves the best guess and not the wrong labels."""
_SHARPNESSES = np.geomspace(1, 128, 15, dtype=np.float32)
_MIDPOINT = 0.4
"""With several labels a row, about this score makes a label as likely as not."""
OTHER_EVIDENCE = 0.05
"""What all else counts for, beside a correction of the very row."""
_USUAL_SHARPNESS = 8.0


class Evidence(NamedTuple):
    """What the read-out makes of some rows, as (rows, labels) or as a column."""

    scores: Floats
    """Near 1 for a row's label, and near 0 for the others."""
    variance: Floats
    """How little the nearest keys explain of the row."""
    is_taught: Mask
    corrections: Floats
    """The votes of corrections for each label. One of this very row counts 1."""
    n_corrections: Floats
    trees: Floats | None = None
    """Log odds, over those of the labels' shares."""
    support: Floats | None = None
    """How many of each class's keys are near."""
    nearness: Floats | None = None
    """The log of how much nearer each class's nearest key is than the last neighbour."""
    to_means: Floats | None = None
    """The squared distance to each class's mean, in spacings."""
    edge: Floats | None = None
    """That to the last neighbour. Sets of labels lack these four."""

    @property
    def is_corrected(self) -> Mask:
        """As a column, whether corrections outweigh all else."""
        return self.n_corrections > OTHER_EVIDENCE

    def corrected(self, shares: Floats) -> Floats:
        """Let a correction win outright."""
        rest = OTHER_EVIDENCE
        found: Floats = (self.corrections + rest * shares) / (self.n_corrections + rest)
        return found


class Labels(NamedTuple):
    """What a decision takes from the head as it is now, and not from the fit."""

    rows: Floats
    n_rows: int
    shifts: Floats | None = None
    """The log of each label's prior, over the one that the fit took."""
    none: int | None = None
    """The class of rows that belong to no label. It is never an answer, and makes rows unknown."""
    correction: Correction = Correction()


class Tests(NamedTuple):
    """Rows of known labels that the evidence was made without."""

    evidence: Evidence
    truth: Truth
    weights: Floats
    """How many rows each stands for."""
    counts: Floats
    """How many of those repeat it."""
    strangers: Fitting
    """How the rows fit the keys that share no label with them."""
    lone: Fitting
    """How a row fits one key from which it is only just known, for want of any test."""
    far: Fitting
    """How a row fits that is like no key at all."""


def joined(parts: Sequence[Evidence]) -> Evidence:
    fields: Any = zip(*parts, strict=True)
    return Evidence._make(None if own[0] is None else np.concatenate(own) for own in fields)


def _gaps(scores: Floats, truth: Truth) -> Any:
    """How far each score speaks against the row's labels."""
    if truth.ndim == 1:
        return scores - scores[np.arange(len(truth)), truth, None]
    return (_MIDPOINT - scores) * np.where(truth >= 0.5, 1, -1)


def row_losses(scores: Floats, truth: Truth, is_rival: Mask) -> Floats:
    """Return each row's log loss, against only these labels."""
    odds = np.exp(np.clip(_USUAL_SHARPNESS * _gaps(scores, truth), -30, 30)) * is_rival
    shares = 1 / (1 + (odds.sum(axis=1, keepdims=True) if truth.ndim == 1 else odds))
    losses: Floats = -np.log(shares + LEAST_LIKELIHOOD).sum(axis=1)
    return losses


def log_loss(scores: Floats, truth: Truth, weights: Floats) -> float:
    """Return the summed log loss at the best sharpness. Squared error favours shrunk scores."""
    gaps, losses = _gaps(scores, truth).astype(scores.dtype), np.empty(len(_SHARPNESSES))
    for at, sharpness in enumerate(_SHARPNESSES):
        odds = np.exp(np.clip(sharpness * gaps, -30, 30))
        shares = 1 / (odds.sum(axis=1, keepdims=True) if truth.ndim == 1 else 1 + odds)
        losses[at] = -weights @ np.log(shares + LEAST_LIKELIHOOD).sum(axis=1, dtype=np.float64)
    best = int(losses.argmin())
    before, least, after = losses[[max(best - 1, 0), best, min(best + 1, len(losses) - 1)]]
    if least in (before, after):
        return float(least)
    # The least of a parabola through the three.
    return float(least - (after - before) ** 2 / (8 * (before - 2 * least + after)))
