"""`audit`: the rows whose labels the other rows contradict, and labels that may be one."""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from memhead.data.labels import Labels
from memhead.model.ask.guesses import Guesses, guess
from memhead.model.feed.inputs import Progress
from memhead.model.history.recorded import catalog_of, warn_of_unrecorded
from memhead.model.inspect.left_out import LeftOut, left_out
from memhead.model.inspect.listing import listed
from memhead.model.state import State

_LEAST_OVERLAP, _LEAST_ROWS = 0.5, 5

_Verdict: TypeAlias = tuple[Labels, float]
"""The labels that a row gets when it is left out, and the probability of its own."""


def audit(state: State, progress: Progress | None) -> dict[str, Any]:
    catalog = catalog_of(state, "be audited")
    warn_of_unrecorded(state, catalog.record, "are not audited")
    suspects: dict[int, tuple[float, str]] = {}
    pairs, sizes, n_rows = Counter[tuple[str, str]](), Counter[str](), 0
    judge = _judge_sets if state.labelling.separator else _judge_of_labels()
    for part in left_out(state, catalog, progress, every_row=True):
        verdicts = judge(part, guess(part.question, state.labelling))
        for place, truth, verdict in zip(part.places.tolist(), part.truths, verdicts, strict=True):
            if verdict:
                (suggested, share), n_rows = verdict, n_rows + 1
                sizes.update(truth)
                if suggested != truth:
                    pairs.update(itertools.product(truth, set(suggested) - set(truth)))
                    suspects[int(catalog.orders[place])] = (share, state.labelling.text(suggested))
    wanted = np.isin(catalog.orders, np.array(list(suspects), np.uint64))
    found = zip(
        (suspects[it] for it in sorted(suspects)), listed(state, catalog, wanted), strict=True
    )
    rows = [
        {"id": it["id"], "label": it["label"], "suggested": better, "doubt": 1 - share}
        | {"input": it["input"]}
        for (share, better), it in sorted(found, key=lambda pair: pair[0][0])
    ]
    return {"rows": rows, "alike": _alike(pairs, sizes), "audited": n_rows}


def _judge_of_labels() -> Callable[[LeftOut, Guesses], list[_Verdict | None]]:
    from memhead.heads.growing.audit import pooling  # scikit-learn is slow to import.

    pool: Any = functools.lru_cache(1)(lambda head: pooling(head.answerer()))

    def judge(part: LeftOut, found: Guesses) -> list[_Verdict | None]:
        names, own = found.names, found.probabilities.copy()
        if found.labelling.none_label in names:  # Here it is a label like any other.
            own[:, names.index(found.labelling.none_label)] = (1 - own.sum(axis=1)).clip(1e-7)
        shares = pool(part.question.head)(part.question.vectors, own)
        columns = {label: column for column, label in enumerate(names)}
        rows = zip(part.truths, own.argmax(axis=1).tolist(), shares, strict=True)
        # A label's only row has nothing to agree with.
        return [
            ((names[best],), float(row[columns[label]])) if label in columns else None
            for (label,), best, row in rows
        ]

    return judge


def _judge_sets(part: LeftOut, found: Guesses) -> list[_Verdict | None]:
    """A row is as doubtful as the least likely of its marks."""
    shares, names = found.probabilities, set(found.names)
    least = np.where(found.marks(part.truths), shares, 1 - shares).min(axis=1).tolist()
    return [
        (tuple(sorted({*labels, *(set(truth) - names)})), share)
        for labels, truth, share in zip(found.labels, part.truths, least, strict=True)
    ]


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
