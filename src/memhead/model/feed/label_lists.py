"""Reading the labels for `describe`: a table, a file of names, a list or a dict."""

from __future__ import annotations

import json
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from memhead.data.binding import column_of, first_rows
from memhead.data.cells import as_text, is_one_value
from memhead.data.detection import LABEL_NAMES
from memhead.data.readers import open_sources
from memhead.data.readers.base import Hints, Source, column_key
from memhead.data.readers.cursors import is_cursor
from memhead.data.readers.objects import as_frame, as_list
from memhead.data.readers.text import TextFile
from memhead.data.schema import Reading
from memhead.data.spellings import spelled
from memhead.errors import MemheadError, choices_hint

_LABEL_COLUMNS = ("label", "labels", "label name", "name", *LABEL_NAMES, "topic", "tag")
_SENTENCE_COLUMNS = ("description", "descriptions", "desc", "definition", "meaning")
_log = logging.getLogger("memhead")

_Cells: TypeAlias = tuple[str, Any, Any]
"""An entry's place, name and sentence, as they were given."""


class Entry(NamedTuple):
    name: str
    sentence: str


def read_labels(given: Any, reading: Reading) -> list[Entry]:
    """A row that is blank altogether is passed over."""
    entries = []
    for where, name, sentence in _cells(given, reading):
        if not (is_one_value(name) and is_one_value(sentence)):
            raise MemheadError(f"{where}: it holds a list. Give one label, and one text for it.")
        entry = Entry(spelled(name), as_text(sentence))
        if entry.sentence and not entry.name:
            raise MemheadError(f"{where}: its label is blank. Fill it in.")
        entries += [entry] * bool(entry.name)
    if not entries:
        raise MemheadError("There are no labels to describe. Give one or more.")
    return entries


def _cells(given: Any, reading: Reading) -> Iterator[_Cells]:
    if given is None:
        return
    if isinstance(given, os.PathLike):
        given = _json_names(Path(given), reading.encoding) or given
    if isinstance(given, Mapping) and not is_one_value(given.get("label")):  # A table's columns.
        given = [dict(zip(given, row, strict=True)) for row in zip_longest(*given.values())]
    if isinstance(given, Mapping):
        for name, own in given.items():
            sentences = [own] if is_one_value(own) else list(own) or [""]
            yield from ((f"The label {name!r}", name, it) for it in sentences)
        return
    if not (isinstance(given, os.PathLike) or is_cursor(given)) and as_frame(given) is None:
        given = as_list(given, "the labels")
        if not any(isinstance(it, Mapping | os.PathLike) for it in given):
            for number, item in enumerate(given, 1):
                is_pair = isinstance(item, tuple | list) and len(item) == 2
                name, sentence = item if is_pair else (item, "")
                yield f"Label {number}", name, sentence
            return
    names = [*filter(None, [reading.label, *reading.text]), *_LABEL_COLUMNS, *_SENTENCE_COLUMNS]
    with open_sources(given, Hints(names, reading.encoding, text_names=names)) as sources:
        for source in sources:
            cells = list(_cells_of(source, reading))
            yield from cells if reading.label else _below_header(source, cells)


def _json_names(path: Path, encoding: str | None) -> Any:
    """A JSON file's list of names or dict of sentences. Any other is left to the tables' reader."""
    if path.suffix.lower() != ".json" or not path.is_file():
        return None
    with (text := TextFile(path, str(path), encoding)).open() as file:
        content = "".join(text.lines(file))
    try:
        found = json.loads(content)
    except ValueError:
        return None
    is_dict = isinstance(found, dict) and "label" not in found
    values = found.values() if is_dict else found if isinstance(found, list) else [[]]
    return found if all(map(is_one_value, values)) else None


def _cells_of(source: Source, reading: Reading) -> Iterator[_Cells]:
    if source.kind in ("images", "vectors"):
        raise MemheadError(
            f"{source.name} holds {source.kind}, not the names of labels. Give a table of label "
            "and description, or teach these with learn."
        )
    label = _label_column(source, reading.label)
    sentences = [column_of(source, it) for it in reading.text] or _sentence_column(source, label)
    for name in source.unusable.keys() & {label, *sentences}:
        raise MemheadError(source.unusable[name])
    for chunk in source.chunks(4096):
        for row, place in enumerate(chunk.places):
            if row in chunk.problems:
                raise MemheadError(f"{source.where(place)}: {chunk.problems[row]}. Mend it.")
            for sentence in [chunk.columns[it][row] for it in sentences] or [""]:
                yield source.where(place), chunk.columns[label][row], sentence


def _below_header(source: Source, cells: list[_Cells]) -> list[_Cells]:
    """In a lone column, nothing but the word tells a header from a title or a first name."""
    if source.kind != "table" or _first_of(source, _LABEL_COLUMNS):
        return cells
    if "label" in (keys := [column_key(name) for _, name, _ in cells]):
        return cells[keys.index("label") + 1 :]
    first = (source.header or source.columns)[0]
    note = "%s seems to have no header, so %r is taken for a label. If it is the header, name it "
    _log.warning(f"{note}with `label`.", source.name, first)
    return [(source.name, first, ""), *cells]


def _label_column(source: Source, stated: str | None) -> str:
    if stated:
        return column_of(source, stated)
    if found := _first_of(source, _LABEL_COLUMNS):
        return found
    if len(source.columns) == 1 and not _first_of(source, _SENTENCE_COLUMNS):
        return source.columns[0]
    raise MemheadError(
        f"{source.name} has no column 'label'. {choices_hint('label', source.columns)} Put "
        "label,description in its first row, or name the column of labels with `label`."
    )


def _sentence_column(source: Source, label: str) -> list[str]:
    if found := _first_of(source, _SENTENCE_COLUMNS):
        return [found]
    sample = first_rows(source)
    worded = [
        name
        for name, cells in sample.items()
        if name != label and any(" " in as_text(it) for it in cells if is_one_value(it))
    ]
    if worded:
        raise MemheadError(
            f"{source.name} has no column 'description', but has words in {worded[0]!r}. If they "
            "describe the labels, name that column with `text`. If they are examples, use learn."
        )
    return []


def _first_of(source: Source, names: Sequence[str]) -> str | None:
    return next((column_of(source, name) for name in names if source.has(name)), None)
