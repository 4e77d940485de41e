"""`report`: how each lesson was answered before it was learned."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

import numpy as np

from memhead.model.history.recorded import catalog_of
from memhead.model.history.scored_rows import ScoredLesson, scored_lessons
from memhead.model.parts.falls import has_fallen
from memhead.model.parts.scores import ALL_SCORED, Scores
from memhead.model.state import State
from memhead.storage.blocks import UNSAVED

_BY_CHANCE = 0.05
"""The chance that a lesson names any label as worse when none is."""
_LEAST_FALL = 0.1


def report(state: State) -> dict[str, Any]:
    lessons = list(scored_lessons(catalog_of(state, "report on its lessons"), state.old_names))[
        ::-1
    ]
    tallies, earlier, found = defaultdict[str, Any](lambda: np.zeros(2, int)), list[Scores](), []
    n_learned = state.n_rows - sum(it.n_rows for it in lessons)
    for lesson in lessons:
        block, scores = lesson.blocks[0], lesson.scores
        entry: dict[str, Any] = {
            "change": None if block.change == UNSAVED else block.change,
            "time": block.time[:19] + "+00:00",
            "source": ", ".join(dict.fromkeys(it.source for it in lesson.blocks)),
            "rows": lesson.n_rows,
        }
        blank = dict.fromkeys(("accuracy", "unknown", "alone", "precision"))
        is_fall = has_fallen(scores, Scores.joined(earlier), n_learned)
        entry |= scores.summary() if len(scores) else {"tested": 0} | blank
        found.append(entry | {"has_fallen": is_fall, "worse": _worse(lesson, tallies)})
        n_learned += lesson.n_rows
        earlier += [scores] * bool(len(scores))
        while sum(map(len, earlier[1:])) >= ALL_SCORED // 4:
            del earlier[0]
    every = Scores.joined([it.scores for it in lessons])
    wanted = np.float32(state.target.precision if state.target else np.nan)
    since = every[np.isclose(every.field("target"), wanted, atol=1e-6, rtol=0)]
    return {
        "lessons": found,
        "target": state.target and state.target.to_json(),
        "since_target": since.summary() if len(since) else None,
    }


def _worse(lesson: ScoredLesson, tallies: dict[str, Any]) -> list[dict[str, Any]]:
    """The labels whose rows were clearly less often right than in all earlier lessons.

    `tallies` has each label's wrong and right rows so far, and gains this lesson's.
    """
    from scipy.stats import hypergeom  # Slow to import.

    own = defaultdict[str, Any](lambda: np.zeros(2, int))
    for labels, is_right in zip(lesson.truths, lesson.scores.is_correct.tolist(), strict=True):
        for label in labels:
            own[label][int(is_right)] += 1
    found = []
    for label in sorted(own.keys() & tallies.keys()):
        (n_old, n_new), (old, new) = zip(
            *((it.sum(), it[1]) for it in (tallies[label], own[label])), strict=True
        )
        if old / n_old - new / n_new >= _LEAST_FALL:  # Fisher's exact test.
            chance = hypergeom.cdf(new, n_old + n_new, old + new, n_new)
            recalls = {"before": float(old / n_old), "now": float(new / n_new)}
            found += [{"label": label, "rows": int(n_new)} | recalls] * bool(
                chance * len(own) < _BY_CHANCE
            )
    for label, counts in own.items():
        tallies[label] += counts
    return sorted(found, key=lambda it: it["now"] - it["before"])
