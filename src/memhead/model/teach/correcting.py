"""The end of a lesson of corrections: the rows that they replace leave the model."""

from __future__ import annotations

import logging
from collections import defaultdict

import numpy as np

from memhead.errors import counted
from memhead.model.mend.relearning import mended
from memhead.model.state import State
from memhead.record.catalog import Catalog, Mask

_log = logging.getLogger("memhead")


def corrected(taught: State, n_new: int, has_stated_ids: bool) -> tuple[State, int]:
    """`taught` has just learned the record's last rows. Also return how many were replaced."""
    assert taught.record
    catalog = Catalog(taught.record)
    is_new = catalog.orders >= taught.record.manifest.next_order - n_new
    was_live = catalog.live_among(~is_new) | is_new
    replaced = was_live & ~catalog.live
    others = replaced & ~is_new & ~np.isin(catalog.digests, catalog.digests[is_new])
    if others.any() and not has_stated_ids:
        note = (
            "The corrections replace %s with the same id but another input, such as %r. If the "
            "ids only number each file's rows, undo this, and rename that column."
        )
        _log.warning(note, counted(others.sum(), "row"), next(catalog.groups(others)).rows.ids[0])
    state = mended(taught, catalog, was_live, taught.record)
    corrections = is_new & catalog.live
    has_twins = _with_twins(catalog, corrections)
    if has_twins.any():
        note = (
            "The correction of %r has the same input as rows with other ids and labels, which "
            "stay.%s To replace those too, correct them by their ids, or give the correction no "
            "id."
        )
        n_more = int(has_twins.sum()) - 1
        more = f" The same holds for {counted(n_more, 'more correction')}." * bool(n_more)
        _log.warning(note, next(catalog.groups(has_twins)).rows.ids[0], more)
    return state, int(replaced.sum())


def _with_twins(catalog: Catalog, corrections: Mask) -> Mask:
    """Those of the corrections whose input the model also has with other labels."""
    labels, found = defaultdict(set), np.zeros_like(corrections)
    alike = catalog.live & np.isin(catalog.digests, catalog.digests[corrections])
    for group in catalog.groups(alike) if alike.sum() > 1 else ():
        for digest, own in zip(
            group.rows.keys[:, 2].tolist(), catalog.labels_of(group), strict=True
        ):
            labels[digest].add(own)
    found[corrections] = [len(labels[it]) > 1 for it in catalog.digests[corrections].tolist()]
    return found
