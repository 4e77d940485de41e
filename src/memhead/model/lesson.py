"""What a lesson did."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class Lesson:
    """What one call of `Model.learn` did."""

    labels: dict[str, int] = field(default_factory=dict)
    """The rows learned for each label."""
    new_labels: list[str] = field(default_factory=list)
    n_known: int = 0
    """Rows skipped because they had been learned before."""
    n_bad: int = 0
    bad_rows: list[str] = field(default_factory=list)
    """The place and the fault of the first 1,000 rows that `skip_bad` skipped."""
    n_cut: int = 0
    """Texts that were cut to the encoder's length."""
    before: dict[str, Any] | None = None
    """The evaluation on the `check` rows before the lesson, if the model had any labels."""
    after: dict[str, Any] | None = None
    worse: dict[str, tuple[float, float]] = field(default_factory=dict)
    """The recall before and after, of each label whose recall on the `check` rows fell."""
    passed: bool = True
    """False if the check failed. The model is then as it was."""
    n_unreadable: int = 0
    """Texts that are mostly signs which the encoder does not know."""
    n_replaced: int = 0
    """Rows that `correct` took out of the model."""
    rows: int = 0
    """The rows learned."""
    n_erased: int = 0
    """Rows skipped because they had been erased."""
    tested: dict[str, Any] | None = None
    """How the rows were answered before they were learned, as an entry of `Model.report` has it.
    None where the lesson is no test, such as a first one, corrections, or new labels alone."""

    def judge(self, margin: float) -> None:
        """Compare the two evaluations."""
        if self.before and self.after:
            for label, scores in self.before["labels"].items():
                recall = self.after["labels"].get(label, scores)["recall"]
                if recall < scores["recall"]:
                    self.worse[label] = (scores["recall"], recall)
            self.passed = not (is_less_accurate(self, margin) or _is_less_sure(self, margin))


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
