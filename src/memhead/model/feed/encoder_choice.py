"""Which text encoder suits a lesson: taking it for a new model, and naming it for an older one."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from memhead.data.binding import first_rows
from memhead.data.cells import as_text
from memhead.data.readers.base import Source
from memhead.data.schema import Schema
from memhead.encoders import Encoder, hub
from memhead.encoders.languages import are_foreign
from memhead.errors import MemheadError
from memhead.model.parts.labelling import Labelling
from memhead.model.parts.options import Options
from memhead.model.parts.vectorizer import Vectorizer
from memhead.model.state import State

MOST_TEXTS = 256
"""So many tell a lesson's language."""
_FIRST_ROWS = 1024
_MOST_CHARACTERS = 20_000  # An HTML mail may have thousands before its first word.
_BYTE_LEVEL = "sentence-transformers/all-distilroberta-v1"
_log = logging.getLogger("memhead")


@dataclass(frozen=True)
class Advice:
    """A better encoder, and the way to a model that has it. A note carries it as `advice`."""

    reason: str
    encoder: str
    can_rebuild: bool
    head: str
    schema: Schema
    labelling: Labelling
    keeps_quotes: bool

    def __str__(self) -> str:
        if self.can_rebuild:
            return f"{self.reason} For a copy that has it, call model.rebuild({self.encoder!r})."
        return (
            f"{self.reason} The model has not kept all its texts, so teach them to a new one: "
            f"Model({self.head!r}, {self.encoder!r})."
        )


def sample_of(columns: Mapping[str, Sequence[Any]], schema: Schema, most: int) -> list[str]:
    """Some rows' texts, from all over the columns, since rows are often sorted."""
    texts = [columns[it.name] for it in schema.of("text") if it.name in columns]
    step = max(1, -(-len(texts[0]) // most)) if texts else 1
    rows = zip(*(cells[::step] for cells in texts), strict=True)
    return ["\n".join(map(as_text, cells)).strip()[:_MOST_CHARACTERS] for cells in rows]


def first_vectorizer(
    schema: Schema, source: Source, options: Options, *, by_language: bool
) -> Vectorizer:
    """With `by_language`, texts that the default encoder reads badly get the multilingual one."""
    settings, made_by = options.encoder_settings, source.encoder
    if options.encoder or not by_language or not _starts_foreign(source, schema):
        return Vectorizer.create(schema, options.encoder, settings, made_by)
    encoder, english = hub.MULTILINGUAL_TEXT, f"`encoder={hub.DEFAULT_TEXT!r}`"
    note = "Most of the first texts are not in English, so the model takes the encoder %s, "
    note += "which is a download of %d MB the first time. For the English one, give %s."
    _log.warning(note, encoder, round(hub.WEIGHT_BYTES.get(encoder, 0), -7) // 10**6, english)
    try:
        hub.find_new(encoder)
    except MemheadError as error:
        raise MemheadError(
            f"{error} To learn without it, give {english}, which reads these texts less well."
        ) from error
    return Vectorizer.create(schema, encoder, settings, made_by)


def for_first_rows(
    described: Vectorizer, schema: Schema, source: Source, options: Options
) -> Vectorizer:
    """Labels often have English names, whatever the language of the texts."""
    encoder = described.encoders["text"]
    if _is_chosen(encoder, options) or not _starts_foreign(source, schema):
        return described.for_schema(schema)
    quoted = {"quoted": "keep"} if encoder.identity.settings.get("quoted") == "keep" else {}
    return first_vectorizer(schema, source, Options(encoder_settings=quoted), by_language=True)


def _is_chosen(encoder: Encoder, options: Options) -> bool:
    return bool(options.encoder or encoder.choice or encoder.identity.name != hub.DEFAULT_TEXT)


def _starts_foreign(source: Source, schema: Schema) -> bool:
    if not schema.of("text"):
        return False
    if source.kind == "table":
        columns = first_rows(source)
    else:
        columns = next((chunk.columns for chunk in source.chunks(_FIRST_ROWS)), {})
    return are_foreign(sample_of(columns, schema, MOST_TEXTS))


def advise(
    state: State, texts: list[str], n_unreadable: int, can_rebuild: Callable[[State], bool]
) -> None:
    """Note if another encoder would do better on the lesson that gave `state`."""
    vectorizer = state.taught_vectorizer()
    if not (encoder := vectorizer.encoders.get("text")):
        return
    identity, reasons = encoder.identity, []
    is_chosen = _is_chosen(encoder, state.options)
    with contextlib.suppress(MemheadError):  # A lesson does not fail for want of a tokenizer.
        if not is_chosen and len(texts) > 1 and are_foreign(texts):
            reasons.append("The model's encoder is for English, and most of these texts are not.")
    if n_unreadable:
        reasons.append(
            f"The encoder cannot read {n_unreadable} of the texts, and such texts are answered as "
            "unknown." + f" An encoder that reads any emoji is {_BYTE_LEVEL}." * (not reasons)
        )
    if reasons and identity.name == hub.MULTILINGUAL_TEXT:
        _log.warning("%s", *reasons)
    elif reasons:
        advice = Advice(
            " ".join([*reasons, "The multilingual encoder reads some 50 languages."]),
            hub.MULTILINGUAL_TEXT,
            can_rebuild(state),
            state.head.name,
            vectorizer.schema,
            state.labelling,
            identity.settings.get("quoted") == "keep",
        )
        _log.warning("%s", advice, extra={"advice": advice})
