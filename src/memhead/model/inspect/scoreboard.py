"""The scores of answers against their rows' labels, as counts that do not grow with the rows."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.data.labels import Labels
from memhead.model.ask.guesses import Guesses
from memhead.model.state import State

_BINS = 15
_MOST_CONFUSIONS = 10
_LEAST_PROBABILITY = 1e-4
"""In the log loss, no answer is less likely than this, even a label that the model lacks."""
_LIMITS = np.append(0, 1 / (1 + np.exp(-np.arange(-3, 12, 0.125))))
"""Those at which precision is set against coverage: evenly spaced in their log odds."""


class Scoreboard:
    def __init__(self, state: State) -> None:
        self._state, self._none = state, (state.labelling.none_label or "",)
        self._pairs: Counter[tuple[Labels, Labels]] = Counter()
        self._n_unknown, self._n_caught, self._log_loss = 0, 0, 0.0
        self._bins = np.zeros((3, _BINS))  # Rows, right answers and summed confidence.
        self._by_limit = np.zeros((2, len(_LIMITS)))  # Rows that are not unknown, and right ones.
        self._alone = np.zeros(2)

    @property
    def n_rows(self) -> int:
        return self._pairs.total()

    def add(self, truths: Sequence[Labels], found: Guesses) -> NDArray[np.bool_]:
        """Return which answers are wrong. A row that has no label is right if it is unknown."""
        pairs, confidence = list(zip(truths, found.as_scored(), strict=True)), found.confidence
        right = np.array([truth == guess for truth, guess in pairs], bool)
        caught = found.unknown & np.array([truth == self._none for truth in truths], bool)
        self._pairs.update(pairs)
        self._n_unknown += int(found.unknown.sum())
        self._n_caught += int(caught.sum())
        self._log_loss -= np.log(found.shares_of(truths).clip(_LEAST_PROBABILITY, 1)).sum()
        bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
        for sums, weights in zip(self._bins, (None, right, confidence), strict=True):
            sums += np.bincount(bins, weights, _BINS)
        steps = np.searchsorted(_LIMITS, confidence, "right") - 1
        for sums, rows in zip(
            self._by_limit, (~found.unknown, ~found.unknown & right), strict=True
        ):
            sums += np.bincount(steps, rows, len(_LIMITS))
        if target := self._state.target:
            alone = ~target.review(confidence, found.unknown)
            self._alone += alone.sum(), (alone & right).sum()
        wrong: NDArray[np.bool_] = ~(right | caught)
        return wrong

    def report(self) -> dict[str, Any]:
        text, (_, rights, confidences) = self._state.labelling.text, self._bins
        cells, mistakes = Counter[str](), Counter[tuple[str, str]]()
        for (truth, guess), count in self._pairs.items():
            cells[text(truth)] += count
            if truth not in (guess, self._none):
                missed, extra = (sorted({*a} - {*b}) for a, b in ((truth, guess), (guess, truth)))
                mistakes[text((*missed,)), text((*extra,))] -= count
        commonest = max(sorted(cells), key=cells.__getitem__)
        commonest_mistakes = sorted((count, pair) for pair, count in mistakes.items())
        return {
            "rows": self.n_rows,
            "accuracy": float((rights.sum() + self._n_caught) / self.n_rows),
            "commonest_label": commonest,
            "commonest_share": cells[commonest] / self.n_rows,
            "log_loss": float(self._log_loss / self.n_rows),
            "ece": float(np.abs(rights - confidences).sum() / self.n_rows),
            "unknown_rate": self._n_unknown / self.n_rows,
            **self._by_label(),
            **self._decisions(sum(n for pair, n in self._pairs.items() if pair[0] == self._none)),
            "confusions": [
                {"label": truth, "predicted": guess, "rows": -count}
                for count, (truth, guess) in commonest_mistakes[:_MOST_CONFUSIONS]
            ],
            "reliability": [
                {"rows": int(count), "confidence": confidence / count, "accuracy": right / count}
                for count, right, confidence in self._bins.T.tolist()
                if count
            ],
        }

    def _by_label(self) -> dict[str, Any]:
        """Labels are those that occur, as a truth or as a guess. Rows of none are scored apart."""
        rows, guessed, right = Counter[str](), Counter[str](), Counter[str]()
        for (truth, guess), count in self._pairs.items():
            for counts, own in ((rows, truth), (guessed, guess), (right, {*truth} & {*guess})):
                counts.update(dict.fromkeys(own, count) if truth != self._none else {})
        labels = {
            label: {
                "rows": rows[label],
                "precision": right[label] / max(1, guessed[label]),
                "recall": right[label] / max(1, rows[label]),
                "f1": 2 * right[label] / (rows[label] + guessed[label]),
            }
            for label in sorted(rows | guessed)
        }
        return {
            "micro_f1": 2 * right.total() / max(1, rows.total() + guessed.total()),
            "macro_f1": sum(scores["f1"] for scores in labels.values()) / max(1, len(labels)),
            "labels": labels,
        }

    def _decisions(self, n_none: int) -> dict[str, Any]:
        found: dict[str, Any] = {}
        if n_none:
            found |= {"none_rows": n_none, "none_recall": self._n_caught / n_none}
        if target := self._state.target:
            alone, right = self._alone.tolist()
            found |= {
                "coverage": alone / self.n_rows,
                "precision": right / alone if alone else None,
            }
            found["target"] = target.to_json()
        covered, rights = np.cumsum(self._by_limit[:, ::-1], axis=1)[:, ::-1].tolist()
        found["coverage_curve"] = [
            {"limit": limit, "coverage": rows / self.n_rows, "precision": right / rows}
            for limit, own, rows, right in zip(
                _LIMITS.tolist(), self._by_limit[0], covered, rights, strict=True
            )
            if own
        ]
        return found
