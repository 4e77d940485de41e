"""A precision target: the confidence from which answers given alone are right often enough."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError
from memhead.heads.base import Floats, Head

RISK = 0.05
"""The chance, over the choice of held-out rows, of a limit that does not keep its promise."""


@dataclass(frozen=True)
class Target:
    precision: float
    limit: float
    coverage: float
    """The share of the held-out rows that were answered alone."""
    rows: int
    assurance: float = 1 - RISK
    head: Head | None = field(default=None, compare=False, repr=False)
    """The one that it was set for. For any other it is stale."""

    def to_json(self, head: Head) -> dict[str, Any]:
        numbers = {name: value for name, value in vars(self).items() if name != "head"}
        return numbers | {"stale": self.head is not head}

    @classmethod
    def from_json(cls, values: dict[str, Any], head: Head) -> Target:
        numbers = {name: value for name, value in values.items() if name != "stale"}
        return cls(**numbers, head=None if values["stale"] else head)

    def review(self, confidence: Any, unknown: Any) -> Any:
        """The export runs this on ONNX tensors."""
        return unknown | (confidence < self.limit)


def rows_needed(precision: float, risk: float = RISK) -> int:
    """So many answers, all right, would be that rare were the true precision any lower."""
    return math.ceil(math.log(risk) / math.log(precision))


def set_target(
    precision: float, confidence: Floats, unknown: NDArray[np.bool_], is_right: NDArray[np.bool_]
) -> Target:
    """Lower the limit for as long as an exact binomial test rules out a lower precision.

    Tests in a fixed order that stop at the first failure need no correction for their number. A
    few early mistakes would stop them too soon, so they start at several places, which share the
    risk (Angelopoulos, Bates, Candès, Jordan and Lei, "Learn then Test", 2021).
    """
    from scipy.special import bdtr  # Slow to import, and not needed to predict.

    order = np.argsort(-confidence[~unknown], kind="stable")
    ranked = confidence[~unknown][order]
    n_wrong = np.cumsum(~is_right[~unknown][order], dtype=np.intp)
    ends = np.flatnonzero(np.diff(ranked, append=-1.0))  # A limit cannot part equal confidences.
    starts = [len(ranked) // 2]
    while starts[-1] // 2 >= rows_needed(precision, RISK / (len(starts) + 1)):
        starts.append(starts[-1] // 2)
    starts[0] = max(starts[0], rows_needed(precision))
    passes = bdtr(n_wrong[ends], ends + 1, 1 - precision) <= RISK / len(starts)
    covered = 0
    for first in np.searchsorted(ends + 1, starts).tolist():
        if run := int(np.append(passes[first:], False).argmin()):
            covered = max(covered, int(ends[first + run - 1]) + 1)
    if not covered:
        raise _refusal(precision, len(confidence), n_wrong, starts)
    return Target(precision, float(ranked[covered - 1]), covered / len(confidence), len(confidence))


def _refusal(
    precision: float, n_rows: int, n_wrong: NDArray[np.intp], starts: list[int]
) -> MemheadError:
    from scipy.special import bdtr

    promise = f"to promise a precision of {precision:g} with {1 - RISK:.0%} confidence"
    if len(n_wrong) < (least := rows_needed(precision)):
        return MemheadError(
            f"{n_rows:,} held-out rows are too few {promise}. That needs at least {least:,} that "
            "are all answered rightly, and more if some are not. Give more, or lower `precision`."
        )
    n_surest = min(starts, key=lambda size: n_wrong[size - 1] / size)
    wrong = n_wrong[n_surest - 1] / n_surest
    found = f"Of the {n_surest:,} surest answers, {1 - wrong:.1%} are right"
    for growth in 1.25 ** np.arange(1, 32) if wrong < 1 - precision else ():
        size = int(growth * n_surest)
        if bdtr(math.ceil(wrong * size), size, 1 - precision) <= RISK / 4:
            return MemheadError(
                f"{n_rows:,} held-out rows are too few {promise}. {found}, and at that rate it "
                f"needs about {int(growth * n_rows):,} rows. Give more, or lower `precision`."
            )
    return MemheadError(
        f"The model is not right often enough {promise}. {found}. Lower `precision`, teach it "
        "more, or check the held-out rows' labels."
    )
