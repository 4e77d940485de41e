"""What an alignment has found that its user should hear of."""

from __future__ import annotations

import logging
import math

from memhead.errors import counted
from memhead.heads.base import Head
from memhead.heads.growing import GrowingHead

_MOST_ADVISED_UNITS = 4096
"""Learning a class takes memory by the square of its units: 134 MB at this many."""
_log = logging.getLogger("memhead")


def tell_findings(head: Head) -> None:
    if not isinstance(head, GrowingHead):
        return
    if head.is_useless:
        rows = head.label_rows
        commonest = max(sorted(rows), key=rows.__getitem__)
        _log.warning(
            "On rows left out, the model does no better than always answering %r, which is right "
            "for %.0f%% of them. Check the labels, or teach it more rows or more telling inputs.",
            commonest,
            100 * rows[commonest] / sum(rows.values()),
        )
    if (room := head.headroom) and (units := head.settings.max_units) < _MOST_ADVISED_UNITS:
        _log.warning(
            "The model keeps %.0f%% of its rows, to stay small, and would likely be more "
            "accurate with more: with half as many it would lose %s of accuracy. To keep more, "
            "raise `max_units` to %d, in `Model.rebuild` or in a new model. It will be larger "
            "and slower.",
            100 * room.kept,
            counted(round(100 * room.gain), "point"),
            min(units * 2 ** math.ceil(-math.log2(room.kept)), _MOST_ADVISED_UNITS),
        )
