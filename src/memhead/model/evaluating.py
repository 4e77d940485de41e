"""`evaluate`: accuracy, calibration and confusions, gathered one batch at a time."""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.errors import MemheadError
from memhead.heads.base import Floats
from memhead.model.inputs import Data, Progress
from memhead.model.left_out import left_out
from memhead.model.predicting import Scores, answers
from memhead.model.recorded import catalog_of, warn_of_unrecorded
from memhead.model.state import State

_BINS = 15
_MOST_CONFUSIONS = 10
_LEAST_PROBABILITY = 1e-4
"""In the log loss, no label is less likely than this, even one that the model lacks."""
_log = logging.getLogger("memhead")


def evaluate(state: State, data: Data) -> dict[str, Any]:
    scores = _Scoreboard()
    for batch, rows, found, predictions in answers(state, data, 1, labelled=True):
        answer = (predictions.labels, predictions.confidence, predictions.unknown)
        scores.add(batch.single_labels()[rows], found, *answer)
    if not scores.n_rows:
        raise MemheadError("There are no rows to evaluate. Give one or more.")
    report = scores.report()
    if strangers := sorted(report["labels"].keys() - state.head.label_rows):
        note = "The model lacks %d of these labels, such as %r. Their rows count as wrong."
        _log.warning(note, len(strangers), strangers[0])
    return report


def estimate(state: State, progress: Progress | None) -> dict[str, Any]:
    """Score the recorded rows, each by a model that was made again without it."""
    catalog, scores = catalog_of(state, "be scored without data"), _Scoreboard()
    warn_of_unrecorded(state, catalog.record, "are not scored")
    for places, head, _, (shares, unknown) in left_out(state, catalog, progress):
        labels = head.labels
        guesses = [labels[column] for column in shares.argmax(axis=1).tolist()]
        truths = catalog.label_list(places)
        scores.add(truths, Scores(labels, shares), guesses, shares.max(axis=1), unknown)
    return scores.report() | {"left_out": True}


class _Scoreboard:
    """Counts that do not grow with the number of rows."""

    def __init__(self) -> None:
        self._pairs: Counter[tuple[str, str]] = Counter()
        self._n_unknown, self._log_loss = 0, 0.0
        self._bins = np.zeros((3, _BINS))  # Rows, right answers and summed confidence.

    def add(
        self,
        truths: Sequence[str],
        scores: Scores,
        guesses: list[str],
        confidence: Floats,
        unknown: NDArray[np.bool_],
    ) -> None:
        places = {label: place for place, label in enumerate(scores.labels)}
        own = np.array([places.get(truth, -1) for truth in truths])
        shares = scores.probabilities[np.arange(len(own)), own] * (own >= 0)
        self._log_loss -= np.log(shares.clip(_LEAST_PROBABILITY, 1), dtype=float).sum()
        pairs = list(zip(truths, guesses, strict=True))
        self._pairs.update(pairs)
        self._n_unknown += int(unknown.sum())
        bins = np.minimum((confidence * _BINS).astype(int), _BINS - 1)
        right = [truth == guess for truth, guess in pairs]
        for sums, weights in zip(self._bins, (None, right, confidence), strict=True):
            sums += np.bincount(bins, weights, _BINS)

    @property
    def n_rows(self) -> int:
        return self._pairs.total()

    def report(self) -> dict[str, Any]:
        """Labels are those that occur, as a truth or as a guess."""
        rows, guessed = Counter[str](), Counter[str]()
        for (truth, guess), count in self._pairs.items():
            rows[truth] += count
            guessed[guess] += count
        labels = {}
        for label in sorted(rows | guessed):
            right = self._pairs[label, label]
            labels[label] = {
                "rows": rows[label],
                "precision": right / max(1, guessed[label]),
                "recall": right / max(1, rows[label]),
                "f1": 2 * right / (rows[label] + guessed[label]),
            }
        mistakes = sorted((-n, pair) for pair, n in self._pairs.items() if pair[0] != pair[1])
        commonest = max(sorted(rows), key=rows.__getitem__)
        _, rights, confidences = self._bins
        return {
            "rows": self.n_rows,
            "accuracy": float(rights.sum() / self.n_rows),
            "commonest_label": commonest,
            "commonest_share": rows[commonest] / self.n_rows,
            "log_loss": float(self._log_loss / self.n_rows),
            "macro_f1": sum(scores["f1"] for scores in labels.values()) / len(labels),
            "ece": float(np.abs(rights - confidences).sum() / self.n_rows),
            "unknown_rate": self._n_unknown / self.n_rows,
            "labels": labels,
            "confusions": [
                {"label": truth, "predicted": guess, "rows": -count}
                for count, (truth, guess) in mistakes[:_MOST_CONFUSIONS]
            ],
            "reliability": [
                {"rows": int(count), "confidence": confidence / count, "accuracy": right / count}
                for count, right, confidence in self._bins.T.tolist()
                if count
            ],
        }
