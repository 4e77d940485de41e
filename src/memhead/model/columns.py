"""Which columns a model reads, and where a given source has them."""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from memhead.errors import MemheadError, choices_hint
from memhead.model.detection import TEXT_NAMES, detect_kinds
from memhead.readers.base import Source, column_key, empty_error
from memhead.readers.cells import as_numbers, as_text, decimal_mark
from memhead.readers.folders import is_image_name

KINDS = ("text", "image", "number", "category")
"""What a table's column can be. Other sources have one `input`, also a "vector" or an "item"."""

_LABEL_NAMES = ("class", "target", "intent", "category", "y")
_SAMPLE_ROWS = 4096
_log = logging.getLogger("memhead")


@dataclass(frozen=True)
class Reading:
    """What the caller says about this data, in place of what the model remembers or detects."""

    label: str | None = None
    id: str | None = None
    text: Sequence[str] = ()
    decimal: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    """Kinds of columns, for a model that has none yet."""
    opens_files: bool = True
    """False for data from strangers: a cell that names an image file is then refused."""

    def __post_init__(self) -> None:
        if isinstance(self.text, str):
            object.__setattr__(self, "text", [self.text])
        if self.decimal not in (None, ".", ","):
            raise MemheadError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        check_kinds(self.columns)


def check_kinds(columns: Mapping[str, str]) -> None:
    for kind in columns.values():
        if kind not in (*KINDS, "ignore"):
            hint = choices_hint(str(kind), (*KINDS, "ignore"))
            raise MemheadError(f"There is no kind of column {kind!r}. {hint}")


@dataclass(frozen=True)
class Layout:
    """A model's input columns with their kinds, in the order of its features."""

    columns: tuple[tuple[str, str], ...]
    label: str | None = None
    id: str | None = None
    decimal: str | None = None
    """The mark that the user stated, for later files whose numbers leave it in doubt."""

    def named(self, *kinds: str) -> list[str]:
        return [name for name, kind in self.columns if kind in kinds]

    def matches(self, other: Layout) -> bool:
        """Whether both read the same inputs. A lone input may go by any name."""
        if len(self.columns) == len(other.columns) == 1 and not self.named("number", "category"):
            return self.columns[0][1] == other.columns[0][1]
        mine, theirs = ([(column_key(n), k) for n, k in it.columns] for it in (self, other))
        return mine == theirs

    def describe(self) -> str:
        """For example: "text from 'subject', 'body'; numbers from 'age'"."""
        plurals = {"text": "text", "category": "categories"}
        parts = []
        for kind in dict.fromkeys(kind for _, kind in self.columns):
            names = self.named(kind)
            listed = ", ".join(map(repr, names[:8])) + (
                f" and {len(names) - 8} more" * (len(names) > 8)
            )
            parts.append(plurals.get(kind, f"{kind}s") + f" from {listed}" * (names != ["input"]))
        return "; ".join(parts)


@dataclass(frozen=True)
class Binding:
    """A source's own names for a layout's columns."""

    inputs: dict[str, str]
    label: str | None
    id: str | None
    opens_files: bool
    decimal: str = "."


def expected_names(layout: Layout | None, reading: Reading, given: Mapping[str, str]) -> set[str]:
    """The names that a table's header is likely to have."""
    names = {reading.label, reading.id, *reading.text, *given, "label", "text"}
    if layout:
        names |= {layout.label, layout.id, *(name for name, _ in layout.columns)}
    return {name for name in names if name}


def new_layout(
    source: Source, reading: Reading, given: Mapping[str, str], labels: Sequence[str] | None
) -> Layout:
    """Choose a new model's columns. `given` names kinds, or "ignore"; the rest are detected.

    `labels` are those that came beside the source, if any did.
    """
    if source.kind != "table":
        return Layout((("input", lone_kind(source, opens_files=reading.opens_files)),))
    sample = _sample(source)
    label = _label_column(source, reading.label, None, required=False)
    if labels is None:
        label = label or _guessed_label(sample)
        labels = list(map(as_text, sample[label])) if label else []
    elif label is None and len(set(labels)) > 1:
        firsts = list(labels[:_SAMPLE_ROWS])
        texts = {name: list(map(as_text, cells)) for name, cells in sample.items()}
        label = next((n for n, cells in texts.items() if cells == firsts[: len(cells)]), None)
    id_column = reading.id and _column(source, reading.id)
    stated = {_column(source, name): kind for name, kind in {**given, **reading.columns}.items()}
    stated |= {_column(source, name): "text" for name in reading.text}
    if label in stated and stated[label] != "ignore":
        raise MemheadError(f"The column {label!r} holds the labels, so it cannot be an input too.")
    kinds = {name: kind for name, kind in stated.items() if kind != "ignore"}
    rest = {n: c for n, c in sample.items() if n not in {label, id_column, *stated}}
    detected, left_out = detect_kinds(rest, set(kinds.values()), len(set(labels)))
    for name, reason in left_out.items():
        if not name.startswith("unnamed:") or "empty" not in reason:
            _log.warning(
                "The column %r %s, so it is left out. To use it, name it with --number, "
                "--category, --text or --image.",
                name,
                reason,
            )
    kinds |= detected
    if not kinds:
        raise MemheadError(
            f"{source.name} has no column to learn from beside its labels. "
            "Add one, or name one with --text, --number or --category."
        )
    # Texts are joined in the order given. The rest are sorted, so the file's order is irrelevant.
    order = sorted(
        kinds, key=lambda n: (KINDS.index(kinds[n]), column_key(n) * (kinds[n] != "text"))
    )
    return Layout(tuple((name, kinds[name]) for name in order), label, id_column, reading.decimal)


def bind(layout: Layout, source: Source, reading: Reading, *, needs_labels: bool) -> Binding:
    """Find a layout's columns in a source, or say which is missing."""
    if source.kind != "table":
        if needs_labels and "label" not in source.columns:
            cure = "Save them as its array y" if source.file else "Give one for each row"
            if source.kind == "images":
                cure = "Give a folder with a subfolder for each label"
            raise MemheadError(f"There are no labels in {source.name}. {cure}.")
        return Binding(
            {}, "label" if "label" in source.columns else None, None, reading.opens_files
        )
    label = _label_column(source, reading.label, layout.label, required=needs_labels)
    id_column = _column(source, reading.id) if reading.id else _find(source, layout.id or "id")
    if layout.id and not id_column and source.file:
        _log.warning("%s has no column %r, so its rows have no ids.", source.name, layout.id)
    inputs = _input_columns(layout, source, reading, others={label, id_column})
    mark = reading.decimal or "."
    if not reading.decimal and (numbers := [inputs[name] for name in layout.named("number")]):
        sample = _sample(source)
        cells = (cell for name in numbers for cell in sample[name])
        mark, doubtful = decimal_mark(cells, layout.decimal or source.usual_decimal)
        if doubtful and not layout.decimal:
            raise MemheadError(
                f"In {source.name}, the sign in {doubtful!r} could mark decimals or thousands. "
                "Say which the decimal mark is, with --decimal , or --decimal ."
            )
    return Binding(inputs, label, id_column, reading.opens_files, mark)


def _input_columns(
    layout: Layout, source: Source, reading: Reading, others: set[str | None]
) -> dict[str, str]:
    wanted = {name: name for name, _ in layout.columns}
    if layout.named("vector"):
        raise MemheadError(
            f"The model takes vectors, but {source.name} is a table. Give an .npz file or an "
            "array, or start a new model."
        )
    texts = layout.named("text")
    if reading.text and set(map(column_key, reading.text)) != set(map(column_key, texts)):
        if len(reading.text) != len(texts):
            raise MemheadError(
                f"The model reads {layout.describe()}, and its columns are fixed. "
                f"Name {len(texts)} text columns, or start a new model."
            )
        wanted |= dict(zip(texts, reading.text, strict=True))
    elif list(wanted) == ["input"] and not _find(source, "input"):
        # A model made from a list or a folder has no column name to look for.
        spare = [name for name in source.columns if name not in others]
        likely = [name for name in spare if name in (*TEXT_NAMES, "path", "image", "file")]
        wanted["input"] = (likely or spare)[0] if len(likely or spare) == 1 else "text"
        if not likely and len(spare) == 1:
            _log.warning("The first row of %s, %r, is taken as its header.", source.name, spare[0])
    by_key = {column_key(name): name for name in source.columns}
    return {n: by_key.get(column_key(to)) or _column(source, to) for n, to in wanted.items()}


def _label_column(
    source: Source, stated: str | None, remembered: str | None, *, required: bool
) -> str | None:
    if stated:
        return _column(source, stated)
    found = _find(source, remembered or "label") or _find(source, "label")
    if required and not found:
        raise MemheadError(
            f"{source.name} has no column {remembered or 'label'!r}. Name the column of labels "
            f"with --label. {choices_hint(remembered or 'label', source.columns)}"
        )
    return found


def _guessed_label(sample: Mapping[str, Sequence[Any]]) -> str | None:
    """The only column with a name that labels often have, unless it holds fractions."""
    found = [name for name in _LABEL_NAMES if name in sample]
    if len(found) != 1 or len(sample) == 1:
        return None
    values = as_numbers(sample[found[0]], ".")
    return None if (values[np.isfinite(values)] % 1).any() else found[0]


def _find(source: Source, name: str) -> str | None:
    key = column_key(name)
    return next((column for column in source.columns if column_key(column) == key), None)


def _column(source: Source, name: str) -> str:
    column = _find(source, name)
    if column is None:
        hint = choices_hint(name, source.columns)
        raise MemheadError(f"{source.name} has no column {name!r}. {hint}")
    return column


def _sample(source: Source) -> dict[str, list[Any]]:
    """The sound rows of the first chunk, by column."""
    for chunk in source.chunks(_SAMPLE_ROWS):
        sound = [row for row in range(len(chunk)) if row not in chunk.problems]
        if not sound:
            raise MemheadError(f"{source.where(chunk, 0)}: {chunk.problems[0]}. Mend the file.")
        return {name: [cells[row] for row in sound] for name, cells in chunk.columns.items()}
    raise empty_error(source.name)


def lone_kind(source: Source, *, opens_files: bool = False) -> str:
    """What a source that is not a table holds."""
    if source.kind != "items":
        return {"vectors": "vector", "images": "image"}[source.kind]
    for chunk in source.chunks(_SAMPLE_ROWS):
        first = next((item for item in chunk.columns["input"] if not _is_missing(item)), "")
        if isinstance(first, str):
            names_image = opens_files and is_image_name(first) and os.path.isfile(first)  # noqa: PTH113
            return "image" if names_image else "text"
        return (
            "image"
            if isinstance(first, bytes | os.PathLike) or hasattr(first, "getbands")
            else "item"
        )
    raise empty_error(source.name)


def _is_missing(item: Any) -> bool:
    return item is None or (isinstance(item, float) and math.isnan(item))
