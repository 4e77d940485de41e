"""Settling a new model's schema, from the first rows of its first lesson."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from memhead.data.binding import (
    column_of,
    first_rows,
    label_column,
    lone_kind,
    shown_marks,
)
from memhead.data.cells import MISSING, NumberFormat, as_numbers, as_text
from memhead.data.detection import detect_kinds
from memhead.data.readers.base import Source, column_key
from memhead.data.schema import TABLE_KINDS, Column, Reading, Schema
from memhead.errors import MemheadError

_LABEL_NAMES = ("class", "target", "intent", "category", "y")
_CODE_WIDTH = 16
_log = logging.getLogger("memhead")


def settle(source: Source, reading: Reading, given: Sequence[Sequence[str]] | None) -> Schema:
    """Detect what `reading` does not state. `given` are labels that came beside the source."""
    if source.kind != "table":
        return Schema((Column("input", lone_kind(source, opens_files=reading.opens_files)),))
    sample = first_rows(source)
    label, n_labels = _labels(sample, label_column(source, reading.label, None), given)
    id_column = reading.id and column_of(source, reading.id)
    stated = {column_of(source, name): kind for name, kind in reading.columns.items()}
    stated |= {column_of(source, name): "text" for name in reading.text}
    if label in stated and stated[label] != "ignore":
        raise MemheadError(f"The column {label!r} holds the labels, so it cannot be an input too.")
    kinds: dict[str, Any] = {name: kind for name, kind in stated.items() if kind != "ignore"}
    rest = {n: cells for n, cells in sample.items() if n not in {label, id_column, *stated}}
    detected, left_out = detect_kinds(rest, set(kinds.values()), n_labels)
    for name, reason in left_out.items():
        if not name.startswith("unnamed:") or "empty" not in reason:
            note = "The column %r %s, so it is left out. To use it, name it with `columns`."
            _log.warning(note, name, reason)
    kinds |= detected
    if not kinds:
        raise MemheadError(
            f"{source.name} has no column to learn from beside its labels. "
            "Add one, or name one with `columns`."
        )
    marks = shown_marks({name: sample[name] for name in kinds if kinds[name] == "number"})

    def column(name: str) -> Column:
        if kinds[name] == "category":
            return Column(name, "category", MISSING, code_width=_CODE_WIDTH)
        if kinds[name] != "number":
            return Column(name, kinds[name])
        signs = NumberFormat.of(reading.decimal or marks[name] or source.usual_decimal or ".")
        is_grouped = marks[name] and any(signs.thousands in str(cell) for cell in sample[name])
        known = signs if reading.decimal or is_grouped else signs._replace(thousands="")
        return Column(name, "number", MISSING, known)

    # Texts are joined in the order given. The rest are sorted, so the file's order is irrelevant.
    order = sorted(
        kinds, key=lambda n: (TABLE_KINDS.index(kinds[n]), column_key(n) * (kinds[n] != "text"))
    )
    return Schema(tuple(map(column, order)), label, id_column)


def _labels(
    sample: Mapping[str, Sequence[Any]], named: str | None, given: Sequence[Sequence[str]] | None
) -> tuple[str | None, int]:
    """Return the column of labels, if there is one, and how many labels there are."""
    if given is None:
        label = named or _guessed_label(sample)
        return label, len(set(map(as_text, sample[label]))) if label else 0
    if named is None and len(set(given)) > 1:  # The labels may be one of the table's columns.
        for name, cells in sample.items():
            if [(as_text(cell),) for cell in cells] == given[: len(cells)]:
                return name, len(set(given))
    return named, len(set(given))


def _guessed_label(sample: Mapping[str, Sequence[Any]]) -> str | None:
    """The only column with a name that labels often have, unless it holds fractions."""
    found = [name for name in _LABEL_NAMES if name in sample]
    if len(found) != 1 or len(sample) == 1:
        return None
    values = as_numbers(sample[found[0]], NumberFormat.of("."))
    return None if (values[np.isfinite(values)] % 1).any() else found[0]
