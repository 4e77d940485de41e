"""The JSON of requests and answers."""

from __future__ import annotations

from typing import Any, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from memhead.errors import MemheadError
from memhead.model import Predictions

MOST_ANSWER_BYTES = 64_000_000

Cell: TypeAlias = str | bool | int | float | None


class Inputs(BaseModel):
    """Give just one of `texts`, `rows` and `vectors`."""

    model_config = ConfigDict(extra="forbid")

    texts: list[str] | None = None
    rows: list[dict[str, Cell]] | None = None
    vectors: list[list[float]] | None = None

    def data(self) -> list[Any]:
        given = [inputs for inputs in (self.texts, self.rows, self.vectors) if inputs is not None]
        if len(given) != 1:
            raise MemheadError("Give just one of texts, rows and vectors.")
        return list(given[0])


class Question(Inputs):
    top: int = Field(1, ge=1, description="How many labels to give, counting the best.")


class Teaching(Inputs):
    labels: list[str | bool | int] | None = Field(None, description="Or a column of the rows.")
    columns: dict[str, str] = Field({}, description="Their kinds, for a model's first lesson.")


class Forgetting(BaseModel):
    labels: list[str | bool | int]


class Guess(BaseModel):
    label: str
    confidence: float


class Prediction(Guess):
    unknown: bool
    runners_up: list[Guess]


class Answers(BaseModel):
    predictions: list[Prediction]


class Learned(BaseModel):
    rows: int
    labels: dict[str, int]
    new_labels: list[str]


def most_rows(labels: list[str], top: int) -> int:
    """How many rows an answer has room for, were every guess the longest label."""
    guess_bytes = 48 + max((len(label.encode()) for label in labels), default=0)
    return max(1, MOST_ANSWER_BYTES // (32 + guess_bytes * max(1, min(top, len(labels)))))


def listed(answers: Predictions) -> list[dict[str, Any]]:
    """Return each row's answer in the form of `Prediction`."""
    rows = (
        answers.labels,
        answers.confidence.tolist(),
        answers.unknown.tolist(),
        answers.runners_up,
    )
    return [
        {
            "label": label,
            "confidence": confidence,
            "unknown": unknown,
            "runners_up": [{"label": other, "confidence": share} for other, share in others],
        }
        for label, confidence, unknown, others in zip(*rows, strict=True)
    ]
