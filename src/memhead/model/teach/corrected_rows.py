"""Rows of a lesson that were taught before, as corrections.

They are the model's mistakes, so a test that left them out would flatter it. A correction keeps the
score that it got, and that counts in the first ordinary lesson in which its row turns up. The
lesson's other rows are answered without those corrections, which would else spoil some of them.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from memhead.data.labels import Labels
from memhead.model.history.scored_rows import scores_in
from memhead.model.mend.relearning import relearned
from memhead.model.parts.scores import Scores
from memhead.model.state import State
from memhead.record import rows as codec
from memhead.record.catalog import Catalog, Mask, Places
from memhead.record.record import Record
from memhead.record.rows import Hashes, Rows


class CorrectedRows:
    """For one lesson."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self.scores, self.truths = Scores.joined([]), list[Labels]()

    def claim_ids(self, ids: Sequence[str]) -> None:
        """For rows that the lesson skips as known."""
        self._claim(self._catalog.tags, codec.tags_of(ids))

    def claim_inputs(self, digests: Hashes) -> Mask:
        """Return which of these rows have a correction's score in place of their own."""
        return self._claim(self._catalog.digests, digests)

    def taken_from(self, state: State) -> State:
        """Return the model without the corrections that have been claimed."""
        catalog = self._catalog
        is_claimed = np.isin(catalog.orders, self.scores.orders)
        labels = set(catalog.label_list(np.flatnonzero(is_claimed)))
        before = relearned(state, catalog, labels, catalog.live & ~is_claimed)
        return replace(before, alignment_due=state.alignment_due or state.head.aligned)

    def noted_in(self, record: Record, lesson_time: str) -> Record:
        """Return the record, in which the scores now belong to this lesson."""
        if not len(self.scores):
            return record
        catalog = Catalog(record)
        is_claimed = np.isin(catalog.orders, self.scores.orders)

        def edit(rows: Rows, places: Places) -> None:
            old = rows.columns.get(codec.TESTED_IN) or [None] * len(places)
            pairs = zip(is_claimed[places], old, strict=True)
            rows.columns[codec.TESTED_IN] = [lesson_time if own else it for own, it in pairs]

        return catalog.rewritten(catalog.owners, edit, is_claimed)

    @cached_property
    def _catalog(self) -> Catalog:
        return Catalog(self._record)

    def _claim(self, keys: Hashes, wanted: Hashes) -> Mask:
        catalog = self._catalog
        chosen = catalog.corrects & catalog.live & np.isin(keys, wanted)
        chosen &= ~np.isin(catalog.orders, self.scores.orders)
        lessons, found = {block.time for block in catalog.blocks}, [self.scores]
        for group in catalog.groups(chosen):
            owners = group.rows.columns.get(codec.TESTED_IN) or [None] * len(group.places)
            scores, truths = scores_in(catalog, group, [it not in lessons for it in owners])
            found.append(scores)
            self.truths += truths
        self.scores = Scores.joined(found)
        claimed = np.isin(catalog.orders, Scores.joined(found[1:]).orders)
        return np.isin(wanted, keys[claimed])
