"""Where a given source has a schema's columns, or why it does not fit."""

from __future__ import annotations

import logging
import math
import os
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from memhead.data.amounts import lone_credit
from memhead.data.cells import count_marks, doubtful_sign
from memhead.data.dates import doubtful_date, shown_order
from memhead.data.detection import LABEL_NAMES, TEXT_NAMES, detect_kinds
from memhead.data.own_files import answer_columns, page_verdict
from memhead.data.readers.base import Source, chunk_rows, column_key, empty_error, repeats_of
from memhead.data.readers.folders import is_image_name
from memhead.data.schema import CELL_KINDS, SPARE_KINDS, Column, Kind, Reading, Schema
from memhead.data.verdicts import Verdict, find_verdict
from memhead.errors import MemheadError, choices_hint, counted

NUMBERED_IN = "row_of"
"""In a table with this column, `id` only numbers the rows of another, and identifies none."""
_SAMPLE_ROWS = 4096
_log = logging.getLogger("memhead")


class Binding(NamedTuple):
    """A source's own names for a schema's columns, and the decimal marks of its numbers."""

    inputs: dict[str, list[str]]
    """Several where the header repeats a name."""
    label: str | None
    id: str | None
    decimals: dict[str, str]
    verdict: Verdict | None = None
    days_first: frozenset[str] = frozenset()
    """The columns of dates in which the day comes before the month."""
    is_escaped: bool = False
    """Whether memhead wrote the file, and so may have put apostrophes before its cells."""


def bind(schema: Schema, source: Source, reading: Reading, *, needs_labels: bool) -> Binding:
    """Find a schema's columns in a source, or say which is missing."""
    if source.kind != "table":
        _check_kind(schema, source)
        if needs_labels and "label" not in source.columns:
            cure = "Save them as its array y" if source.file else "Give one for each row"
            if source.kind == "lines":
                cure = "Give a table with a header, or start each line with __label__NAME"
            if source.kind == "images":
                cure = "Give a folder with a subfolder for each label"
            cure = source.no_labels_because or cure
            raise MemheadError(f"There are no labels in {source.name}. {cure}.")
        inputs = {name: ["input"] for name in schema.kinds}
        if source.kind != "vectors":
            inputs |= {it.name: _lacking(source, it.name) for it in schema.of(*SPARE_KINDS)}
        return Binding(inputs, _find(source, "label"), _find(source, "id"), {})
    label = label_column(source, reading.label, schema.label)
    may_be_topics = needs_labels and not label and "group" not in schema.kinds
    if may_be_topics and _find(source, "id") and (label := _find(source, "group")):
        note = (
            "%s has no column of labels, so its column 'group' is taken for the labels, as in a "
            "table from discover."
        )
        _log.warning(note, source.name)
    if needs_labels and not label:
        raise MemheadError(
            f"{source.name} has no column {schema.label or 'label'!r}. Name the column of labels "
            f"with `label`. {choices_hint(schema.label or 'label', source.columns)}"
        )
    id_column = column_of(source, reading.id) if reading.id else _find(source, schema.id or "id")
    if _find(source, NUMBERED_IN) and id_column == _find(source, "id") and not reading.id:
        id_column = None
    elif schema.id and not id_column and source.file:
        _log.warning(
            "%s has no column %r, so its rows have no ids. If they are in another column, name "
            "it with `id`.",
            source.name,
            schema.id,
        )
    inputs = _input_columns(schema, source, reading, others={label, id_column})
    for name in (needs_labels and label, *(name for names in inputs.values() for name in names)):
        if name and name in source.unusable:
            raise MemheadError(source.unusable[name])
    numbers = schema.of("number")
    decimals = dict.fromkeys((column.name for column in numbers), reading.decimal or ".")
    if numbers and not reading.decimal:
        sample = first_rows(source)
        cells = {it.name: [c for name in inputs[it.name] for c in sample[name]] for it in numbers}
        shown = shown_marks(cells)
        decimals = {it.name: _decimal(it, source, cells[it.name], shown[it.name]) for it in numbers}
    for name in (name for it in numbers if needs_labels for name in inputs[it.name]):
        _check_signs(source, name)
    used = {label, id_column, *(name for names in inputs.values() for name in names)}
    verdict = verdict_of(source, used, schema) if label else None
    dates = (it.name for it in schema.of("date") if _is_day_first(it, source, inputs[it.name]))
    is_escaped = bool(answer_columns(source.columns, lambda: first_rows(source)))
    return Binding(inputs, label, id_column, decimals, verdict, frozenset(dates), is_escaped)


def _lacking(source: Source, name: str) -> list[str]:
    _log.warning("%s has no column %r, so that is taken as empty.", source.name, name)
    return []


def _is_day_first(column: Column, source: Source, names: list[str]) -> bool:
    """The column's own order holds, unless this source's cells prove the other."""
    cells = [cell for name in names for cell in first_rows(source)[name]]
    if (shown := shown_order(cells)) is not None:
        return shown
    if column.order is None and (cell := doubtful_date(cells)):
        raise MemheadError(
            f"In {source.name}, {cell!r} in the column {column.name!r} could have the day or the "
            "month first. Write dates as 2025-03-31."
        )
    return column.order == "day"


def verdict_of(source: Source, used: Collection[str | None], schema: Schema) -> Verdict | None:
    spare = (name for name in source.columns if name not in used)
    own = page_verdict(source.columns, used)
    return own or find_verdict(spare, lambda: first_rows(source), schema.kinds.values())


def _check_signs(source: Source, name: str) -> None:
    if credit := lone_credit(first_rows(source)[name]):
        raise MemheadError(
            f"In {source.name}, the column {name!r} marks credits, such as {credit!r}, but no "
            "debits, so both would count as positive. Mark the debits with DR or a minus."
        )


def _decimal(column: Column, source: Source, cells: Sequence[Any], shown: str | None) -> str:
    """The column's own mark, unless the whole file is of another country, as its separator says.

    A file whose separator says nothing may prove that by its cells. Anywhere else, cells that
    have `shown` another mark change no value: they put it in doubt.
    """
    own, usual = column.number_format, source.usual_decimal
    if shown:
        is_file_wide = shown == usual or (source.file and usual is None)
        if own is None or own.decimal == shown or column.is_legacy or is_file_wide:
            return shown
        mark, sure_signs = shown, ""
    elif own and (own.is_stated or usual in (None, own.decimal)):
        mark, sure_signs = own.decimal, ".," if own.is_stated or own.is_grouped else own.decimal
    else:
        mark = sure_signs = usual or "."
    for cell in cells:
        if doubtful_sign(cell) not in sure_signs:
            raise MemheadError(
                f"In {source.name}, the sign in {cell!r} could mark decimals or thousands. "
                "Say which the decimal mark is, with `decimal=','` or `decimal='.'`"
            )
    return mark


def shown_marks(columns: Mapping[str, Sequence[Any]]) -> dict[str, str | None]:
    """The decimal mark that most of each column's cells prove, or else most of the others'."""
    counts = {name: count_marks(cells) for name, cells in columns.items()}
    pooled = sum(counts.values(), Counter[str]())
    return {
        name: max(".,", key=(own or pooled).__getitem__) if pooled else None
        for name, own in counts.items()
    }


def _check_kind(schema: Schema, source: Source) -> None:
    if source.kind == "vectors":
        if schema.of(*CELL_KINDS):
            raise MemheadError(
                f"The model matches columns by name ({schema.describe()}), but "
                f"{source.name} has no names. Give a table, a frame or dicts."
            )
        return
    found, kinds = lone_kind(source), schema.needed_kinds
    # Strings may be image paths, and any other value may be written as text.
    is_text = found != "image" and set(kinds) == {"text"}
    if not (is_text or (found != "item" and kinds == ["image"]) or kinds == ["item"]):
        cure = "Give data like that which it learned, or start a new model."
        if schema.of(*CELL_KINDS):
            cure = "Give even one row as a table with those names: a file, frame, cursor or dicts."
        raise MemheadError(
            f"The model reads {schema.describe()}, but {source.name} holds {found}s. {cure}"
        )


def _input_columns(
    schema: Schema, source: Source, reading: Reading, others: set[str | None]
) -> dict[str, list[str]]:
    wanted = {name: name for name in schema.kinds}
    if reading.joins_texts and (own := _text_columns(source, reading, others)):
        return dict.fromkeys(wanted, own)
    if not set(map(column_key, reading.only)) <= set(map(column_key, wanted)):
        raise MemheadError(
            f"The model reads {schema.describe()}, and its columns are fixed. Leave `only` out."
        )
    if schema.of("vector"):
        raise MemheadError(
            f"The model takes vectors, but {source.name} is a table. Give an .npz file or an "
            "array, or start a new model."
        )
    texts = [column.name for column in schema.of("text")]
    if reading.text and set(map(column_key, reading.text)) != set(map(column_key, texts)):
        if len(reading.text) != len(texts):
            raise MemheadError(
                f"The model reads {schema.describe()}, and its columns are fixed. Name "
                f"{counted(len(texts), 'text column')}, or start a new model."
            )
        wanted |= dict(zip(texts, reading.text, strict=True))
    elif list(wanted) == ["input"] and not _find(source, "input"):
        # A model made from a list or a folder has no column name to look for.
        spare = [name for name in repeats_of(source.columns) if name not in others]
        likely = [name for name in spare if name in (*TEXT_NAMES, "path", "image", "file")]
        wanted["input"] = (likely or spare)[0] if len(likely or spare) == 1 else "text"
        if not likely and len(spare) == 1:
            _log.warning(
                "The first row of %s, %r, is taken as its header. If it is a row to read, add a "
                "header above it.",
                source.name,
                spare[0],
            )
    by_key = {column_key(name): [name] for name in source.columns}
    by_key |= {column_key(name): names for name, names in repeats_of(source.columns).items()}
    joined = {column.name for column in schema.of("text", "category") if not column.is_legacy}
    found: dict[str, list[str]] = {}
    for first, names in repeats_of(list(wanted)).items():
        given = by_key.get(key := column_key(wanted[first]))
        if given is None and any(key.startswith(f"{parent}.") for parent in by_key):
            given = []  # The object that would hold this field is null in all the first rows.
        if given is None and schema.kinds[first] not in schema.needed_kinds:
            given = _lacking(source, first)
        if given is None:
            hint = choices_hint(wanted[first], source.columns, lead="It has")
            raise MemheadError(
                f"{source.name} has no column {wanted[first]!r}. {hint} Rename the column that "
                "holds it, or add it with empty cells."
            )
        # Repeats that the schema keeps apart go by their order. Any that are lacking are empty.
        found |= {name: given[at : at + 1] for at, name in enumerate(names)}
        found[first] = given if len(names) == 1 and first in joined else given[:1]
    return found


def _text_columns(source: Source, reading: Reading, others: set[str | None]) -> list[str]:
    if reading.text:
        return [column_of(source, name) for name in reading.text]
    spare = [name for name in source.columns if name not in (*others, *LABEL_NAMES)]
    if (named := [name for name in spare if name in ("input", *TEXT_NAMES)]) or len(spare) < 2:
        return named
    kinds, _ = detect_kinds({name: first_rows(source)[name] for name in spare})
    return [name for name, kind in kinds.items() if kind == "text"]


def label_column(source: Source, stated: str | None, remembered: str | None) -> str | None:
    if stated:
        return column_of(source, stated)
    return _find(source, remembered or "label") or _find(source, "label")


def _find(source: Source, name: str) -> str | None:
    key = column_key(name)
    return next((column for column in source.columns if column_key(column) == key), None)


def column_of(source: Source, name: str) -> str:
    column = _find(source, name)
    if column is None:
        hint = choices_hint(name, source.columns)
        raise MemheadError(f"{source.name} has no column {name!r}. {hint}")
    return column


def first_rows(source: Source) -> dict[str, Sequence[Any]]:
    """The sound ones among the first rows, by column. They are read once."""
    if source.sample is None:
        for chunk in source.chunks(chunk_rows(_SAMPLE_ROWS, len(source.columns))):
            sound = [row for row in range(len(chunk)) if row not in chunk.problems]
            if not sound:
                place, problem = chunk.places[0], chunk.problems[0]
                raise MemheadError(f"{source.where(place)}: {problem}. Mend the file.")
            source.sample = chunk.columns
            if chunk.problems:
                source.sample = {n: [it[row] for row in sound] for n, it in chunk.columns.items()}
            return source.sample
        for refusal in source.unusable.values():
            raise MemheadError(refusal)
        raise empty_error(source.name)
    return source.sample


def lone_kind(source: Source, *, opens_files: bool = False) -> Kind:
    """What a source that is not a table holds."""
    if source.kind == "lines":
        return "text"
    if source.kind != "items":
        return "vector" if source.kind == "vectors" else "image"
    for chunk in source.chunks(_SAMPLE_ROWS):
        first = next((item for item in chunk.columns["input"] if not _is_missing(item)), "")
        if isinstance(first, str):
            names_image = opens_files and is_image_name(first) and os.path.isfile(first)  # noqa: PTH113
            return "image" if names_image else "text"
        is_image = isinstance(first, bytes | os.PathLike) or hasattr(first, "getbands")
        return "image" if is_image else "item"
    raise empty_error(source.name)


def _is_missing(item: Any) -> bool:
    return item is None or (isinstance(item, float) and math.isnan(item))
