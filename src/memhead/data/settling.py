"""Settling a new model's schema, from the first rows of its first lesson."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from memhead.data.binding import (
    NUMBERED_IN,
    column_of,
    first_rows,
    label_column,
    lone_kind,
    shown_marks,
)
from memhead.data.cells import (
    BOOLEANS,
    MISSING,
    NumberFormat,
    as_numbers,
    as_text,
    is_one_value,
    join_cells,
)
from memhead.data.dates import shown_order
from memhead.data.detection import (
    FEW_VALUES,
    LABEL_NAMES,
    detect_kinds,
    has_few_values_with_words,
    has_many_values,
    holds_phrases,
    is_numbered,
)
from memhead.data.own_files import answer_columns
from memhead.data.readers.base import Source, column_key, repeats_of
from memhead.data.schema import NO_TIME, TABLE_KINDS, Column, Reading, Schema
from memhead.data.spellings import spelled
from memhead.data.tables import find_sentinels
from memhead.data.verdicts import find_verdict
from memhead.errors import MemheadError
from memhead.heads.codes import CODE_WIDTH

_LOOK_AHEAD_ROWS = 1 << 17
_log = logging.getLogger("memhead")


def settle(
    source: Source, reading: Reading, given: Sequence[Sequence[str]] | None, letters: bool = True
) -> Schema:
    """Detect what `reading` does not state. `given` are labels that came beside the source."""
    if reading.time not in (None, NO_TIME):
        if source.kind != "table":
            raise MemheadError(
                f"{source.name} is no table, so it has no column for `time`. Leave that option out."
            )
        reading = replace(reading, columns={**reading.columns, str(reading.time): "date"})
    if source.kind != "table":
        kind = lone_kind(source, opens_files=reading.opens_files)
        return Schema((with_views(Column("input", kind), (), letters),), letters=letters)
    sample = _with_repeats_joined(first_rows(source))
    label, n_labels = _labels(sample, label_column(source, reading.label, None), given)
    id_column = reading.id and column_of(source, reading.id)
    kinds = _kinds(source, reading, sample, label, id_column, n_labels, letters)
    marks = shown_marks({name: sample[name] for name in kinds if kinds[name] == "number"})
    stated = set(map(column_key, reading.columns))

    def column(name: str) -> Column:
        if kinds[name] == "category":
            own = Column(name, "category", MISSING, code_width=CODE_WIDTH, has_fractions=True)
            own = with_views(own, sample[name], letters)
            # One that the user calls a category needs no encoder.
            return replace(own, has_meaning=False) if column_key(name) in stated else own
        if kinds[name] == "code":
            if not letters:
                raise MemheadError(
                    f"The column {name!r} cannot be a code, since codes are compared by their "
                    "spelling, and this model reads no spelling. Make it a category, or use the "
                    "growing head with `letters` on."
                )
            return Column(
                name, "code", MISSING, has_letters=True, is_numbered=is_numbered(sample[name])
            )
        if kinds[name] == "date":
            order = {True: "day", False: "month", None: None}[shown_order(sample[name])]
            return Column(name, "date", order=order)
        if kinds[name] != "number":
            return with_views(Column(name, kinds[name]), (), letters)
        decimal, cells = reading.decimal or marks[name] or source.usual_decimal or ".", sample[name]
        is_grouped = marks[name] and any(".,".replace(decimal, "") in str(cell) for cell in cells)
        signs = NumberFormat(decimal, bool(is_grouped), bool(reading.decimal))
        sentinels = find_sentinels(name, as_numbers(cells, decimal), column_key(name) in stated)
        answers = {as_text(cell).lower() for cell in set(filter(is_one_value, cells))} - MISSING
        is_yes_no = bool(answers) and answers <= BOOLEANS.keys()
        return Column(name, "number", MISSING, signs, sentinels, is_yes_no)

    # Texts keep the order given. The rest are sorted, so the file's order is irrelevant.
    order = sorted(
        kinds, key=lambda n: (TABLE_KINDS.index(kinds[n]), column_key(n) * (kinds[n] != "text"))
    )
    schema = Schema(tuple(map(column, order)), label, id_column, letters).with_time(reading.time)
    if len(schema.of("date")) > 1 and not reading.time:
        _log.warning("The table has several dates. If one is each row's time, name it with `time`.")
    return schema


def with_views(column: Column, cells: Sequence[Any], letters: bool) -> Column:
    """Give a column of strings the views that may serve. Alignment weighs them."""
    if column.kind == "text":
        return replace(column, has_letters=letters, has_meaning=True)
    if column.kind == "category" and letters and has_many_values(cells):
        return replace(column, has_letters=True, has_meaning=holds_phrases(cells))
    return column


def _kinds(
    source: Source,
    reading: Reading,
    sample: Mapping[str, Sequence[Any]],
    label: str | None,
    id_column: str | None,
    n_labels: int,
    letters: bool,
) -> dict[str, Any]:
    """The kind of each column that is used."""
    stated = {column_of(source, name): kind for name, kind in reading.columns.items()}
    stated |= {column_of(source, name): "text" for name in reading.text}
    chosen = [column_of(source, name) for name in reading.only]
    if label in chosen or stated.get(label or "", "ignore") != "ignore":
        raise MemheadError(
            f"The column {label!r} holds the labels, so it cannot be an input too. Leave it out "
            "of the columns that you name."
        )
    kinds = {name: kind for name, kind in stated.items() if kind != "ignore" and name in sample}
    usable = sample.keys() - {label, *stated, *(() if chosen else ("id", id_column, NUMBERED_IN))}
    if not chosen:  # An object stands for its fields if it is named, and else they stand for it.
        parents = {name.rpartition(".")[0] for name in sample} & sample.keys()
        objects = {name for name in parents if any(type(cell) is dict for cell in sample[name])}
        named = tuple(f"{name}." for name in objects - usable)
        usable = {name for name in usable - objects if not name.startswith(named)}
    added = answer_columns(sample, lambda: sample)
    if not chosen and (answers := [name for name in added if name in usable]):
        note = "The data is a file of answers, so these columns are no inputs: %s."
        _log.info(note, ", ".join(map(repr, answers)))
        usable -= set(answers)
    rest = {name: sample[name] for name in chosen or sample if name in usable}
    detected, left_out = detect_kinds(
        rest, set(kinds.values()), n_labels, keep_all=bool(chosen), letters=letters
    )
    used = (kinds | detected).values()
    if label and not chosen and (verdict := find_verdict(rest, lambda: sample, used)):
        # Prodigy's own fields, such as _task_hash, start with an underscore.
        rest = {n: it for n, it in rest.items() if n != verdict.column and not n.startswith("_")}
        detected, left_out = detect_kinds(rest, set(kinds.values()), n_labels, letters=letters)
    for name, reason in left_out.items():
        if name in source.unusable:
            _log.warning("%s The column %r is left out.", source.unusable[name], name)
        elif reason.startswith("has dates"):
            note = "The column %r %s, so it is left out. To use it, write them as 2025-03-31."
            _log.warning(note, name, reason)
        elif not name.startswith("unnamed:") or "empty" not in reason:
            note = "The column %r %s, so it is left out. To use it, name it with `columns`."
            _log.warning(note, name, reason)
    if set((kinds | detected).values()) == {"code"}:
        return dict.fromkeys(kinds | detected, "text")
    if not (kinds or detected):
        raise MemheadError(
            next(iter(source.unusable.values()), None)
            or f"{source.name} has no column to learn from beside its labels. "
            "Add one, or name one with `columns`."
        )
    numbers = {name: sample[name] for name, kind in detected.items() if kind == "number"}
    return kinds | detected | dict.fromkeys(_late_categories(source, numbers), "category")


def _with_repeats_joined(sample: Mapping[str, Sequence[Any]]) -> dict[str, Sequence[Any]]:
    """Repeats of a name are one field, unless they hold numbers, which cannot be joined."""
    joined: dict[str, Sequence[Any]] = {}
    for first, names in repeats_of(list(sample)).items():
        if len(names) > 1 and any(_holds_words(sample[name]) for name in names):
            joined[first] = join_cells([sample[name] for name in names])
        else:
            joined |= {name: sample[name] for name in names}
    return joined


def _holds_words(cells: Sequence[Any]) -> bool:
    values = as_numbers(cells, ".")
    return bool(np.isinf(values).sum() > np.isfinite(values).sum())


def _late_categories(source: Source, numbers: Mapping[str, Sequence[Any]]) -> list[str]:
    """The columns of a few numbers whose words come only after the sample, as in a sorted file."""
    seen = {name: set(map(as_text, cells)) for name, cells in numbers.items() if len(cells) > 1000}
    seen = {name: values for name, values in seen.items() if len(values) <= FEW_VALUES}
    n_rows = 0
    for chunk in source.chunks(_LOOK_AHEAD_ROWS // 8) if seen else ():
        for name, values in seen.items():
            if np.isinf(as_numbers(chunk.columns[name], ".")).any():
                cells = enumerate(chunk.columns[name])
                values.update(as_text(cell) for row, cell in cells if row not in chunk.problems)
        if (n_rows := n_rows + len(chunk)) >= _LOOK_AHEAD_ROWS:
            break
    return [name for name, values in seen.items() if has_few_values_with_words([*values] * 2)]


def _labels(
    sample: Mapping[str, Sequence[Any]], named: str | None, given: Sequence[Sequence[str]] | None
) -> tuple[str | None, int]:
    """Return the column of labels, if there is one, and how many labels there are."""
    if given is None:
        label = named or _guessed_label(sample)
        return label, len(set(map(as_text, sample[label]))) if label else 0
    if named is None and len(set(given)) > 1:  # The labels may be one of the table's columns.
        for name, cells in sample.items():
            if [(spelled(cell),) for cell in cells] == given[: len(cells)]:
                return name, len(set(given))
    return named, len(set(given))


def _guessed_label(sample: Mapping[str, Sequence[Any]]) -> str | None:
    """The only column with a name that labels often have, unless it holds fractions."""
    found = [name for name in LABEL_NAMES if name in sample]
    if not found and list(sample)[:2] == ["id", "group"]:  # As `discover` writes a table.
        return "group"
    if len(found) != 1 or len(sample) == 1:
        return None
    values = as_numbers(sample[found[0]], ".")
    return None if (values[np.isfinite(values)] % 1).any() else found[0]
