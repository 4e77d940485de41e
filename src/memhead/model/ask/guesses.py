"""From a head's probabilities to each row's answer, whether it has one label or several."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from memhead.data.labels import Labels
from memhead.heads.base import Answer, Floats
from memhead.heads.growing.decision.label_set import choose
from memhead.model.ask.questions import Question
from memhead.model.parts.labelling import Labelling


@dataclass(frozen=True)
class Guesses:
    names: list[str]
    """The label of each column."""
    probabilities: Floats
    labels: list[Labels]
    confidence: NDArray[np.float64]
    """The probability that a row has just those labels."""
    unknown: NDArray[np.bool_]
    labelling: Labelling

    def ranked(self, top: int) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Return each row's best columns and their probabilities. Ties go by the head's order."""
        if top == 1:
            best = self.probabilities.argmax(axis=1)[:, None]
        else:
            best = np.argsort(-self.probabilities, axis=1, kind="stable")[:, :top]
        return best, np.take_along_axis(self.probabilities, best, axis=1).astype(np.float64)

    def as_scored(self) -> list[Labels]:
        """The labels, except that a row for which none wins has lost its best guess."""
        if self.labelling.none_label not in self.names:
            return self.labels
        is_lost = 1 - self.probabilities.sum(axis=1) >= self.probabilities.max(axis=1)
        return [() if lost else own for own, lost in zip(self.labels, is_lost, strict=True)]

    def without(self, unmarked: Sequence[set[str]]) -> Guesses:
        """A label that nobody looked for in a row cannot be held against the answer."""
        pairs = zip(self.labels, unmarked or [set()] * len(self.labels), strict=True)
        labels = [tuple(it for it in own if it not in late) for own, late in pairs]
        return replace(self, labels=labels)

    def marks(self, labels: Sequence[Labels]) -> NDArray[np.bool_]:
        """Return (rows, names). A label that the head lacks is left out."""
        columns = {name: column for column, name in enumerate(self.names)}
        found = np.zeros(self.probabilities.shape, bool)
        for row, own in enumerate(labels):
            for column in (columns[it] for it in own if it in columns):
                found[row, column] = True
        return found

    def shares_of(self, truths: Sequence[Labels]) -> NDArray[np.float64]:
        """Return the probability that each row has just these labels."""
        marks, shares = self.marks(truths), self.probabilities.astype(np.float64)
        if self.labelling.separator:
            found = np.where(marks, shares, 1 - shares).prod(axis=1)
        else:
            is_none = [own == (self.labelling.none_label,) for own in truths]
            found = np.where(is_none, 1 - shares.sum(axis=1), np.vecdot(shares, marks)).clip(0)
        return np.where(marks.sum(axis=1) == [*map(len, truths)], found, 0.0)


def guess(question: Question, labelling: Labelling, answer: Answer | None = None) -> Guesses:
    shares, unknown = answer or question.head.predict(question.vectors)
    names = question.head.labels
    if labelling.separator:
        chosen, confidence = choose(shares, question.answerer.threshold or 0)
        labels = [tuple(itertools.compress(names, own)) for own in chosen.tolist()]
        unknown = chosen.sum(axis=1) == 0
    else:
        labels, confidence = [(names[it],) for it in shares.argmax(axis=1).tolist()], shares.max(1)
    return Guesses(names, shares, labels, confidence.astype(np.float64), unknown, labelling)
