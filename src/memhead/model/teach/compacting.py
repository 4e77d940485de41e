"""`compact`: a model to ship, with nothing in it that only a few rows have."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from memhead.data.schema import Schema
from memhead.data.tables import as_features, new_category_code
from memhead.errors import MemheadError
from memhead.heads.base import Floats
from memhead.heads.codes import numbers_of
from memhead.model.history.far_numbers import without_rare
from memhead.model.parts.categories import Categories, whole_lists
from memhead.model.parts.provenance import Provenance
from memhead.model.state import State


def compact(state: State, min_rows: int) -> State:
    """The result has no record or target, and no tie to this model's file."""
    if type(min_rows) is not int or min_rows < 2:
        raise MemheadError(f"`min_rows` must be a whole number of at least 2, not {min_rows!r}.")
    schema = state.taught_vectorizer().schema
    # A rare category is then answered as one that was never taught.
    other = _cells_of(new_category_code()[None])[0]
    head, common = state.mendable_copy("be compacted").compacted(min_rows, other)
    return replace(
        without_rare(state, min_rows),
        head=head,
        categories=_named_in(common, state.categories, schema),
        totals={label: own * (own[0] >= min_rows) for label, own in state.totals.items()},
        old_names={},  # Nothing tells how many rows had each.
        target=None,
        evidence=None,
        alignment_due=False,
        awaits_alignment=False,
        provenance=Provenance().made_from(state.provenance),
        record=None,
    )


def _named_in(cells: Floats, categories: Categories, schema: Schema) -> Categories:
    """Keep the names of these cells' categories. A list that was not whole goes altogether."""
    known, kept = whole_lists(categories), dict[str, set[str]]()
    for column, own in zip(reversed(schema.of("category")), cells.T[::-1], strict=False):
        if names := sorted(known.get(column.name, ())):
            is_common = np.isin(_cells_of(as_features(column, names)[0]), own)
            kept[column.name] = set(np.array(names, object)[is_common])
    return {
        label: {name: [it for it in own[name] if it in kept[name]] for name in own if name in kept}
        for label, own in categories.items()
    }


def _cells_of(codes: Floats) -> Floats:
    return numbers_of(codes.astype(np.float64), np.zeros(1, np.intp))[:, 0]
