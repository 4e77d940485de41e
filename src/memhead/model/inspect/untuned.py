"""The recorded rows that can test a model whose encoder was adapted."""

from __future__ import annotations

from memhead.errors import MemheadError
from memhead.model.mend.relearning import as_learned
from memhead.model.state import State
from memhead.record.catalog import Catalog, Mask


def not_tuned_on(state: State, catalog: Catalog) -> Mask:
    """The live rows that `adapt` held out or that came later. Of any other model, all."""
    rows, head = catalog.live.copy(), state.growing
    if not (head and head.tuned_on):
        return rows
    for group in catalog.groups(catalog.live):
        vectors = as_learned(group.rows.vectors, head, state.taught_vectorizer().schema)
        rows[group.places] = ~head.tuned_on.among(vectors.values, head.layout)
    if not rows.any():
        raise MemheadError(
            "The encoder was tuned on every recorded row, so none shows how new rows are answered. "
            "Give labelled rows that were held out, or teach some first."
        )
    return rows
