"""The growing head's `Shortlist.weigh`, for a graph, which measures every class and then picks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from memhead.export.measuring import measure_every_class
from memhead.heads.growing.readout import Readout, decide
from memhead.heads.growing.shortlist import NONE_RANK, TAUGHT_RANK, Listed, Screen, Shortlist


def answer_by_shortlist(readout: Readout, rows: Any) -> tuple[Any, Any]:
    """Return the probabilities of all classes, and the unknown flags as a column."""
    shortlist, constants = readout.shortlist, readout.constants
    assert isinstance(shortlist, Shortlist)
    points: Any = readout.scaling.rows(rows, readout.dtype)
    scores = _by_class(shortlist.screen, shortlist.screen.scores(points))
    energies, votes = measure_every_class(readout, points)
    ranks: Any = np.where(
        readout.is_none() > 0, NONE_RANK, np.where(votes > 0, votes * TAUGHT_RANK, scores)
    )
    columns = ranks.op("TopK", [constants.shortlist], axis=1)[1]
    attended = np.take(columns, np.arange(constants.attended), axis=1)
    measured = (np.take_along_axis(it, attended, axis=1) for it in (energies, votes))
    listed = Listed(columns, np.take_along_axis(scores, columns, axis=1), *measured)
    evidence = shortlist.evidence(
        readout, listed, lambda it, at: np.take(rows.graph.constant(it), at)
    )
    shares, unknown = decide(readout.narrowed(), evidence)
    least: Any = np.ones_like(scores) * math.exp(constants.least_log_odds)
    return least.op("ScatterElements", columns, shares, axis=1), unknown


def _by_class(screen: Screen, scores: Any) -> Any:
    """`Screen.by_class`. A class with fewer prototypes than another repeats its last."""
    sizes = np.bincount(screen.owners)[:, None]
    slots = np.cumsum(sizes)[:, None] - sizes + np.minimum(np.arange(sizes.max()), sizes - 1)
    return np.take(scores, np.argsort(screen.owners)[slots], axis=1).max(axis=2)
