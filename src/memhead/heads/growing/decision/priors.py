"""How common each class is taken to be, before a row is looked at."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from memhead.errors import MemheadError
from memhead.heads.base import Floats, Label

Priors: TypeAlias = str | Mapping[Label, float]

NAMED_PRIORS = ("auto", "seen", "equal")
FEW_ROWS = 12.0


def checked_priors(priors: Any) -> Priors:
    if isinstance(priors, str) and priors in NAMED_PRIORS:
        return priors
    if not isinstance(priors, Mapping) or not priors:
        raise MemheadError(
            f"priors must be {', '.join(NAMED_PRIORS)}, or a weight for each label, as in "
            f'{{"spam": 1, "ham": 9}}. It is {priors!r}.'
        )
    for label, weight in priors.items():
        is_number = isinstance(weight, Real) and not isinstance(weight, bool)
        if not (is_number and 0 < weight < math.inf):
            raise MemheadError(
                f"The prior of {label!r} must be a finite number above 0, not {weight!r}."
            )
    return {label: float(weight) for label, weight in priors.items()}


def automatic(rows: Floats) -> Floats:
    """Return each class's rows. One with few has not shown how common it is, and gets the mean.

    But where small classes come in all sizes, they are a long tail, and are as rare as they seem.
    """
    n_sizes = len(np.unique(rows[rows <= 2 * FEW_ROWS]))
    spare = max(rows.mean() - FEW_ROWS, 0) * (1 - np.exp(-((n_sizes / FEW_ROWS) ** 2)))
    lacks = (rows.mean() - spare - rows).clip(0)
    weights: Floats = rows + lacks * np.exp(-((rows / FEW_ROWS) ** 2))
    return weights


def shifts(
    priors: Priors, labels: Sequence[Label], rows: Floats, takes_sets: bool
) -> Floats | None:
    """Return the log of each prior over that of "auto", which for sets of labels is "seen".

    A label with no weight gets the mean of those there are.
    """
    if priors == "auto":
        return None
    if isinstance(priors, str):
        weights = rows if priors == "seen" else np.ones(len(rows))
    else:
        mean = _mean_weight(priors)
        weights = np.array([priors.get(label, mean) for label in labels])
    logs, usual = np.log(weights), rows if takes_sets else automatic(rows)
    logs -= np.logaddexp.reduce(logs) + np.log(usual / usual.sum())
    return logs


def relabelled(priors: Priors, old: Sequence[Label], new: Label | None) -> Priors:
    """Give the weights of the `old` labels to `new`, or to none."""
    if isinstance(priors, str) or priors.keys().isdisjoint(old):
        return priors
    rest = {label: weight for label, weight in priors.items() if label not in old}
    moved = math.fsum(priors.get(label, _mean_weight(priors)) for label in old)
    return (rest if new is None else rest | {new: moved}) or "equal"


def _mean_weight(priors: Mapping[Label, float]) -> float:
    return math.fsum(weight / len(priors) for weight in priors.values())
