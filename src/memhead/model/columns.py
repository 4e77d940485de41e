"""Which columns a model reads, and where a given source has them."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from memhead.errors import MemheadError, choices_hint
from memhead.model.detection import TEXT_NAMES, detect_kinds
from memhead.readers.base import Source, column_key, empty_error
from memhead.readers.cells import decimal_mark

KINDS = ("text", "image", "number", "category")
"""What a table's column can be. Other sources have one `input`, also a "vector" or an "item"."""

_LABEL_NAMES = ("label", "class", "target", "intent", "category", "y")
_SAMPLE_ROWS = 4096
_log = logging.getLogger("memhead")


@dataclass(frozen=True)
class Reading:
    """What the caller says about this data, in place of what the model remembers or detects."""

    label: str | None = None
    id: str | None = None
    text: Sequence[str] = ()
    decimal: str | None = None
    opens_files: bool = True
    """False for data from strangers: a cell that names an image file is then refused."""

    def __post_init__(self) -> None:
        if isinstance(self.text, str):
            object.__setattr__(self, "text", [self.text])
        if self.decimal not in (None, ".", ","):
            raise MemheadError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")


@dataclass(frozen=True)
class Layout:
    """A model's input columns with their kinds, in the order of its features."""

    columns: tuple[tuple[str, str], ...]
    label: str | None = None
    id: str | None = None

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
    source: Source, reading: Reading, given: Mapping[str, str], *, has_labels: bool
) -> Layout:
    """Choose a new model's columns. `given` names kinds, or "ignore"; the rest are detected."""
    if source.kind != "table":
        return Layout((("input", lone_kind(source)),))
    label = _label_column(source, reading.label, None, required=not has_labels)
    id_column = reading.id and _column(source, reading.id)
    stated = {_column(source, name): kind for name, kind in given.items()}
    stated |= {_column(source, name): "text" for name in reading.text}
    if label in stated and stated[label] != "ignore":
        raise MemheadError(f"The column {label!r} holds the labels, so it cannot be an input too.")
    kinds = {name: kind for name, kind in stated.items() if kind != "ignore"}
    rest = {n: c for n, c in _sample(source).items() if n not in {label, id_column, *stated}}
    detected, left_out = detect_kinds(rest, needs_one=not kinds)
    for name, reason in left_out.items():
        if not name.startswith("unnamed:") or "empty" not in reason:
            _log.warning(
                "The column %r %s, so it is left out. To use it, name it with --number, "
                "--category or --text.",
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
    return Layout(tuple((name, kinds[name]) for name in order), label, id_column)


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
    inputs = _input_columns(layout, source, reading, others={label, id_column})
    mark = reading.decimal or "."
    if not reading.decimal and (numbers := [inputs[name] for name in layout.named("number")]):
        sample = _sample(source)
        cells = (cell for name in numbers for cell in sample[name])
        mark, doubtful = decimal_mark(cells, source.usual_decimal)
        if doubtful:
            raise MemheadError(
                f"In {source.name}, the comma of {doubtful!r} could mark decimals or thousands. "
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
    by_key = {column_key(name): name for name in source.columns}
    return {n: by_key.get(column_key(to)) or _column(source, to) for n, to in wanted.items()}


def _label_column(
    source: Source, stated: str | None, remembered: str | None, *, required: bool
) -> str | None:
    if stated:
        return _column(source, stated)
    names = [remembered, "label"] if remembered else _LABEL_NAMES
    found = list(dict.fromkeys(filter(None, (_find(source, name) for name in names))))
    if found and (remembered or found[0] == "label" or (required and len(found) == 1)):
        return found[0]
    if required:
        raise MemheadError(
            f"{source.name} has no column {remembered or 'label'!r}. Name the column of labels "
            f"with --label. {choices_hint(remembered or 'label', source.columns)}"
        )
    return None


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


def lone_kind(source: Source) -> str:
    """What a source that is not a table holds."""
    if source.kind != "items":
        return {"vectors": "vector", "images": "image"}[source.kind]
    for chunk in source.chunks(_SAMPLE_ROWS):
        first = next((item for item in chunk.columns["input"] if not _is_missing(item)), "")
        if isinstance(first, str):
            return "text"
        return "image" if isinstance(first, bytes) or hasattr(first, "getbands") else "item"
    raise empty_error(source.name)


def _is_missing(item: Any) -> bool:
    return item is None or (isinstance(item, float) and math.isnan(item))
