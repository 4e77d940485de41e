"""The JSON of requests and answers."""

from __future__ import annotations

import json
from collections.abc import Collection
from typing import Annotated, Any, TypeAlias

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from memhead.data.spellings import spelled
from memhead.errors import MemheadError, counted
from memhead.model import Model, Predictions
from memhead.model.mend.label_changes import tuning_note
from memhead.model.model import state_of

MOST_ANSWER_BYTES = 64_000_000

Cell: TypeAlias = str | bool | int | float | None
Label: TypeAlias = str | bool | int | float
Labels: TypeAlias = Label | list[Label]
Name: TypeAlias = Annotated[
    str, BeforeValidator(lambda it: str(spelled(it)) if isinstance(it, int | float) else it)
]
"""A label as text, though it may be sent as a number or a boolean."""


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
    explain: int = Field(0, ge=0, le=10, description="How many examples to name for each answer.")


class Labelled(Inputs):
    labels: list[Labels] | None = Field(None, description="Or a column of the rows.")

    def data_if_any(self) -> list[Any] | None:
        given = (self.texts, self.rows, self.vectors, self.labels)
        return None if given == (None,) * len(given) else self.data()


class Scoring(Labelled):
    errors: bool = Field(False, description="Whether to list the wrong rows, the surest first.")


class Calibrating(Labelled):
    """With no rows, those of the record are left out in turn."""

    keep: float = Field(0.95, description="The share of ordinary rows that is not called unknown.")
    precision: float | None = Field(None, description="The target, or 0 to remove it.")


class Teaching(Labelled):
    multi_label: bool = Field(False, description="Whether a new model's rows have several labels.")
    label_separator: str | None = Field(None, description="What joins them, if not a semicolon.")
    none_label: Name | None = Field(None, description="The name of rows that belong to no label.")
    columns: dict[str, str] = Field({}, description="Their kinds, for a model's first lesson.")
    record: str | None = Field(None, description="What to keep: none, vectors or inputs.")
    correct: bool = Field(False, description="Whether a row replaces its id, or else its input.")
    again: bool = Field(False, description="Whether to learn ids that were erased.")
    alone: bool = Field(False, description="Whether to share its save with no other lesson.")


class Forgetting(BaseModel):
    labels: list[Label]
    undoable: bool = Field(False, description="Whether the log keeps what `undo` needs.")


class Renaming(BaseModel):
    old: Name
    new: Name


class Joining(BaseModel):
    labels: list[Name]
    into: Name


class Erasing(BaseModel):
    model_config = ConfigDict(extra="forbid")

    ids: list[str | int] = []
    before: str | None = Field(None, description="A date or a time, as in ISO 8601.")


class Naming(BaseModel):
    ids: list[str]


class Relabelling(BaseModel):
    fixes: dict[str, Labels] = Field(description="The right label of each id.")


class Rebuilding(BaseModel):
    model_config = ConfigDict(extra="forbid")

    columns: dict[str, str] = Field({}, description="The kinds of those whose use is to change.")
    settings: dict[str, Any] = {}


class Guess(BaseModel):
    label: str
    confidence: float


class Prediction(Guess):
    unknown: bool
    runners_up: list[Guess]
    review: bool | None = Field(None, description="Only with a precision target.")
    labels: list[Guess] | None = Field(None, description="Only where a row may have several.")
    explanation: dict[str, Any] | None = None


class Answers(BaseModel):
    model_config = ConfigDict(protected_namespaces=())

    predictions: list[Prediction]
    model_version: str = Field(description="Names the state of the model that gave them.")


class Learned(BaseModel):
    model_config = ConfigDict(protected_namespaces=())

    rows: int
    labels: dict[str, int]
    new_labels: list[str]
    model_version: str = Field(description="Names the model as it was saved with this lesson.")
    erased: int | None = Field(
        None, description="Rows skipped because their id was erased, if any."
    )
    tested: dict[str, Any] | None = Field(
        None, description="How the rows were answered before they were learned, if they were."
    )
    change: int | None = Field(None, description="With `alone`, its number in the history.")
    ids: list[str] | None = Field(None, description="With `alone`, the rows' ids in the record.")


def most_rows(labels: Collection[str], top: int) -> int:
    """How many rows an answer has room for, were every guess the longest label."""
    guess_bytes = 48 + max(map(len, map(str.encode, labels)), default=0)
    return max(1, MOST_ANSWER_BYTES // (32 + guess_bytes * max(1, min(top, len(labels)))))


def check_room(n_rows: int, labels: Collection[str], top: int) -> None:
    if n_rows > (most := most_rows(labels, top)):
        raise MemheadError(
            f"The answer could be over {MOST_ANSWER_BYTES // 10**6} MB, which is the limit. Send "
            f"at most {counted(most, 'row')} at a time, or lower top."
        )


def listed(answers: Predictions) -> list[dict[str, Any]]:
    """Return each row's answer in the form of `Prediction`."""
    rows = (
        answers.labels,
        answers.confidence.tolist(),
        answers.unknown.tolist(),
        answers.runners_up,
    )
    found: list[dict[str, Any]] = [
        {
            "label": label,
            "confidence": confidence,
            "unknown": unknown,
            "runners_up": [{"label": other, "confidence": share} for other, share in others],
        }
        for label, confidence, unknown, others in zip(*rows, strict=True)
    ]
    for answer, review in zip(
        found, () if answers.review is None else answers.review, strict=False
    ):
        answer["review"] = bool(review)
    for answer, own in zip(found, answers.label_sets or (), strict=False):
        answer["labels"] = [{"label": label, "confidence": share} for label, share in own.items()]
    for answer, explanation in zip(found, answers.explanations, strict=False):
        answer["explanation"] = explanation
    return found


def within_limit(body: Any, shows_inputs: bool) -> Any:
    """Refuse an answer that is too large. Without `shows_inputs`, each `input` is emptied."""
    if not shows_inputs:
        body = _without_inputs(body)
    size = 0
    for piece in json.JSONEncoder(ensure_ascii=False).iterencode(body):
        if (size := size + len(piece)) > MOST_ANSWER_BYTES:
            raise MemheadError(
                f"The answer would be over {MOST_ANSWER_BYTES // 10**6} MB, which is the limit. "
                "Ask for fewer rows."
            )
    return body


def _without_inputs(body: Any) -> Any:
    if isinstance(body, dict):
        return {key: {} if key == "input" else _without_inputs(it) for key, it in body.items()}
    return list(map(_without_inputs, body)) if isinstance(body, list) else body


def note_on_removal(model: Model) -> dict[str, str]:
    """The part of an answer that says what an adapted model may still hold of the removed rows."""
    return {"note": note} if (note := tuning_note(state_of(model))) else {}
