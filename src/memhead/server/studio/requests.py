"""The changes that the page can ask for."""

from __future__ import annotations

from typing import Annotated, Literal, TypeAlias

from pydantic import BaseModel, ConfigDict, Field

from memhead.server.bodies import Cell

_Token: TypeAlias = Annotated[str, Field(min_length=1, max_length=100)]


class Request(BaseModel):
    model_config = ConfigDict(extra="forbid")

    key: _Token
    """One for each thing that the user did. A request that comes again is not applied again."""
    model: _Token
    tab: _Token
    part: int = 0
    """A large lesson comes in several requests. This is the number of the first row."""


class Row(BaseModel):
    id: str = Field(min_length=1)
    labels: list[str]
    cells: dict[str, Cell] = {}
    corrects: bool = False
    """Whether it is to win outright over other examples with the same input."""


class Teach(Request):
    kind: Literal["teach"]
    rows: list[Row]
    columns: dict[str, str] = Field(min_length=1)
    record: str | None = None
    multi_label: bool = False
    source: str | None = None
    """The file that the labels came in. With none, a person chose them beside guesses."""


class Move(Request):
    kind: Literal["move"]
    rows: list[Row]


class Describe(Request):
    kind: Literal["describe"]
    descriptions: dict[str, str]
    multi_label: bool = False


class Rename(Request):
    kind: Literal["rename", "join"]
    old: str
    new: str


class Remove(Request):
    kind: Literal["remove", "forget"]
    """To forget is to remove for good."""
    old: str


class Erase(Request):
    kind: Literal["erase"]
    ids: list[str]


class Target(Request):
    kind: Literal["target"]
    precision: float


class Turn(Request):
    kind: Literal["undo", "redo"]
    step: _Token


class Cancel(Request):
    """Stops whatever has this key from being applied, and tells how much of it already was."""

    kind: Literal["cancel"]


Edit: TypeAlias = Teach | Move | Describe | Rename | Remove | Erase | Target
AnyRequest: TypeAlias = Annotated[Edit | Turn | Cancel, Field(discriminator="kind")]
