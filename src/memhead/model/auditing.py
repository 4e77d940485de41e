"""`audit`: the rows whose labels the other rows contradict, and labels that may be one."""

from __future__ import annotations

import functools
from collections import Counter
from typing import Any

import numpy as np

from memhead.model.inputs import Progress
from memhead.model.left_out import left_out
from memhead.model.listing import listed
from memhead.model.recorded import catalog_of, warn_of_unrecorded
from memhead.model.state import State

_LEAST_OVERLAP, _LEAST_ROWS = 0.5, 5


def audit(state: State, progress: Progress | None) -> dict[str, Any]:
    from memhead.heads.growing.doubting import pooling  # scikit-learn is slow to import.

    catalog = catalog_of(state, "be audited")
    warn_of_unrecorded(state, catalog.record, "are not audited")
    suspects: dict[int, tuple[float, str]] = {}
    pairs, sizes = Counter[tuple[str, str]](), Counter[str]()
    pool = functools.lru_cache(1)(lambda head: pooling(head.plain_readout(np.float32)))
    for places, head, vectors, answer in left_out(state, catalog, progress):
        labels, shares = head.labels, pool(head)(vectors, answer.probabilities)
        columns = {label: column for column, label in enumerate(labels)}
        guesses = answer.probabilities.argmax(axis=1).tolist()
        for row, label in enumerate(catalog.label_list(places)):
            if label in columns:  # A label's only row has nothing to agree with.
                sizes[label] += 1
                if (guess := labels[guesses[row]]) != label:
                    pairs[label, guess] += 1
                    share = float(shares[row, columns[label]])
                    suspects[int(catalog.orders[places[row]])] = (share, guess)
    wanted = np.isin(catalog.orders, np.array(list(suspects), np.uint64))
    found = zip((suspects[it] for it in sorted(suspects)), listed(catalog, wanted), strict=True)
    rows = [
        {"id": it["id"], "label": it["label"], "suggested": guess, "doubt": 1 - share}
        | {"input": it["input"]}
        for (share, guess), it in sorted(found, key=lambda pair: pair[0][0])
    ]
    return {"rows": rows, "alike": _alike(pairs, sizes), "audited": sizes.total()}


def _alike(pairs: Counter[tuple[str, str]], sizes: Counter[str]) -> list[dict[str, Any]]:
    """The overlap adds the shares of each that are taken for the other: 1 if they are the same."""
    overlaps = {
        (a, b): pairs[a, b] / sizes[a] + pairs[b, a] / sizes[b]
        for a, b in sorted({tuple(sorted(pair)) for pair in pairs})
        if min(sizes[a], sizes[b]) >= _LEAST_ROWS
    }
    return [
        {"labels": list(pair), "overlap": min(overlap, 1.0)}
        for pair, overlap in sorted(overlaps.items(), key=lambda item: -item[1])
        if overlap >= _LEAST_OVERLAP
    ]
