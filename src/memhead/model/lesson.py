"""What a lesson did."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Lesson:
    """What one call of `Model.learn` or `Model.describe` did.

    Attributes
    ----------
    rows : int
        How many rows were learned.
    labels : dict
        How many rows were learned of each label.
    new_labels : list of str
        The labels that the model did not have before.
    n_known : int
        Rows that were skipped because they had been learned before.
    n_erased : int
        Rows that were skipped because they had been erased.
    n_bad : int
        Rows that `skip_bad` skipped.
    bad_rows : list of str
        The place and the fault of the first 1,000 bad rows.
    n_cut : int
        Texts that were longer than the encoder reads, and were cut.
    n_unreadable : int
        Texts that are mostly characters which the encoder does not know.
    n_replaced : int
        Earlier rows that corrections took out of the model.
    tested : dict or None
        How the model answered the rows before it learned them, with the figures of a lesson in
        `Model.report`. It is None for a first lesson, for corrections, for new labels alone, and
        for any other lesson that was no test.
    before : dict or None
        What `Model.evaluate` gave for the `check` rows before the lesson, if the model had labels.
    after : dict or None
        What it gave for them after the lesson.
    worse : dict
        The recall before and after, for each label whose recall on the `check` rows fell.
    passed : bool
        False if the check failed. The model is then as it was.

    Examples
    --------
    >>> from memhead import Model
    >>> rows = [{"grams": 30, "label": "plum"}, {"grams": 150, "label": "apple"}]
    >>> model = Model()
    >>> lesson = model.learn(rows)
    >>> lesson.rows, sorted(lesson.new_labels)
    (2, ['apple', 'plum'])

    A check keeps out a lesson with wrong labels:

    >>> lesson = model.learn([{"grams": 30, "label": "apple"}] * 20, check=rows)
    >>> lesson.passed, lesson.worse
    (False, {'plum': (1.0, 0.0)})
    """

    labels: dict[str, int] = field(default_factory=dict)
    new_labels: list[str] = field(default_factory=list)
    n_known: int = 0
    n_bad: int = 0
    bad_rows: list[str] = field(default_factory=list)
    n_cut: int = 0
    before: dict[str, Any] | None = None
    after: dict[str, Any] | None = None
    worse: dict[str, tuple[float, float]] = field(default_factory=dict)
    passed: bool = True
    n_unreadable: int = 0
    n_replaced: int = 0
    rows: int = 0
    n_erased: int = 0
    tested: dict[str, Any] | None = None


def judge(lesson: Lesson, margin: float) -> None:
    """Set `passed` and `worse` by comparing `before` with `after`, if there are both."""
    if lesson.before and lesson.after:
        for label, scores in lesson.before["labels"].items():
            recall = lesson.after["labels"].get(label, scores)["recall"]
            if recall < scores["recall"]:
                lesson.worse[label] = (scores["recall"], recall)
        lesson.passed = not (is_less_accurate(lesson, margin) or _is_less_sure(lesson, margin))


def is_less_accurate(lesson: Lesson, margin: float) -> bool:
    assert lesson.before
    assert lesson.after
    return bool(lesson.before["accuracy"] - lesson.after["accuracy"] > margin + 1e-12)


def _is_less_sure(lesson: Lesson, margin: float) -> bool:
    """Wrong labels show in the log loss long before they change the best guesses."""
    assert lesson.before
    assert lesson.after
    before, after = lesson.before["log_loss"], lesson.after["log_loss"]
    return bool(after - before > max(before / 4, 10 * margin, 0.1))
