"""What a model is asked to be, before its first lesson fixes that."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from memhead.encoders import Choice
from memhead.errors import MemheadError
from memhead.model.columns import Reading, check_kinds, new_layout
from memhead.model.features import Features
from memhead.model.state import State, new_head
from memhead.readers.base import Source, column_key


@dataclass(frozen=True)
class Wishes:
    """The caller's choice of encoder and columns."""

    encoder: Choice | None = None
    encoder_options: Mapping[str, Any] = field(default_factory=dict)
    columns: Mapping[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_kinds(self.columns)

    def features_for(
        self, source: Source, reading: Reading, labels: Sequence[str] | None = None
    ) -> Features:
        layout = new_layout(source, reading, self.columns, labels)
        return replace(
            Features.create(layout, self.encoder, self.encoder_options), made_by=source.encoder
        )


def check_unchanged(
    state: State, head: str | None, wishes: Wishes, settings: Mapping[str, Any]
) -> None:
    """Options may be repeated for a model that exists, but not changed."""

    def refuse(what: str, has: object, asked: object) -> None:
        if has != asked:
            raise MemheadError(
                f"The model's {what} is {has!r}, not {asked!r}, and was fixed when the model was "
                "made. Leave the option out, or start a new model."
            )

    refuse("head", state.head.name, head or state.head.name)
    new_head(state.head.name, settings)  # It names a setting that does not exist.
    saved = dataclasses.asdict(state.head.settings)
    if state.features is None:
        saved = dict(settings) | saved
    else:
        encoders = list(state.features.encoders.values())
        saved |= encoders[0].identity["options"] if encoders else {}
        if wishes.encoder and encoders:
            encoders[0].load()
        elif wishes.encoder:
            refuse("encoder", None, wishes.encoder)
        kinds = {column_key(name): kind for name, kind in state.features.layout.columns}
        for name, kind in wishes.columns.items():
            refuse(f"use of the column {name!r}", kinds.get(column_key(name), "ignore"), kind)
    for key, value in settings.items():
        refuse(key, saved.get(key), value)
