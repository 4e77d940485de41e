"""Warnings about a lesson that is sound, but may not be what its teacher meant."""

from __future__ import annotations

import hashlib
import logging
import re
import unicodedata
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.data.batches import Batch
from memhead.data.labels import SEPARATOR, SIGNS, Labels, joins, split
from memhead.errors import choices_hint
from memhead.model.lesson import Lesson
from memhead.model.parts.labelling import Labelling

_MOST_ROWS_COMPARED = 50_000
_MOST_CONFLICTS_LISTED = 3
_log = logging.getLogger("memhead")


class Compared(NamedTuple):
    """The first rows of a batch, each with its place, a hash of its input, and its labels."""

    place_prefix: str
    rows: list[tuple[Any, int, Labels]]


def compared(batch: Batch, vectors: NDArray[Any], most: int, *, is_remote: bool) -> Compared:
    # A text's vector varies in its last bits with the batch, so cells are compared if they can.
    texts = [cells for cells in batch.columns.values() if type(cells[0]) is str]
    numbers = [cells for cells in batch.columns.values() if isinstance(cells, np.ndarray)]
    if not texts or len(texts) + len(numbers) < len(batch.columns):
        texts = [map(np.ndarray.tobytes, vectors)]
    elif numbers:
        texts.append(map(np.ndarray.tobytes, np.column_stack(numbers)))
    keys = map(_lasting_hash if is_remote else hash, zip(*texts, strict=True))
    rows = zip(batch.places[:most], keys, batch.labels or (), strict=False)
    return Compared(batch.place_prefix, list(rows))


def _lasting_hash(cells: object) -> int:
    """Python's own is quicker, but differs from process to process."""
    return int.from_bytes(hashlib.blake2b(ascii(cells).encode(), digest_size=8).digest())


class Conflicts:
    """Finds an input that has two labels, among the first rows of a lesson."""

    def __init__(self) -> None:
        self._first: dict[int, tuple[Labels, str, Any]] = {}
        self._n_found, self.n_wanted = 0, _MOST_ROWS_COMPARED

    def add(self, batch: Compared) -> None:
        rows = batch.rows[: self.n_wanted]
        self.n_wanted -= len(rows)
        for place, key, labels in rows:
            old, prefix, first = self._first.setdefault(key, (labels, batch.place_prefix, place))
            if old != labels:
                self._n_found += 1
                if self._n_found <= _MOST_CONFLICTS_LISTED:
                    note = (
                        "One input has two labels: %r in %s%s, and %r in %s%s. Both are learned. "
                        "If one is wrong, relabel that row."
                    )
                    _log.warning(note, old[0], prefix, first, labels[0], batch.place_prefix, place)

    def warn(self) -> None:
        if self._n_found > _MOST_CONFLICTS_LISTED:
            _log.warning("In all, %d rows repeat an input under another label.", self._n_found)


def warn_of_lesson(
    lesson: Lesson, labels: list[str], column: str | None, labelling: Labelling
) -> None:
    """`labels` are all that the model now has."""
    if lesson.new_labels and _warn_of_joined(labels, lesson, labelling.separator):
        return
    numbers = [it for it in lesson.new_labels if it.isdecimal()]
    if (
        numbers
        and len(labels) > len(lesson.new_labels)
        and sum(map(str.isdecimal, labels)) == len(numbers)
    ):
        note = "New labels such as %r are bare numbers, unlike the others. If they are groups that "
        _log.warning(f"{note}were left unnamed, rename them, or undo this lesson.", numbers[0])
    none = labelling.none_label
    if none and lesson.new_labels and none not in labels and not labelling.separator:
        hint = choices_hint(none, labels)
        _log.warning("No row has yet been labelled %r, which `none_label` names. %s", none, hint)
    if len(lesson.new_labels) > max(0.8 * lesson.rows, 100):
        note = "Nearly every row has a label of its own, so %s looks like an id or a text."
        what = f"the column {column!r}" if column else "what was given"
        _log.warning(f"{note} Name the column of labels with `label`.", what)
        return
    spellings, new = defaultdict(list), set(lesson.new_labels)
    for label in labels if new else ():
        spellings[_plain_spelling(label)].append(label)
    for group in spellings.values():
        if len(group) > 1 and new.intersection(group):
            note = "The labels %s differ only by case or spelling, and are kept apart."
            _log.warning(
                f"{note} If they are one, use `Model.join`.", " and ".join(map(repr, group))
            )


def _warn_of_joined(labels: list[str], lesson: Lesson, separator: str | None) -> bool:
    # If several were expected and no row had them, any sign is suspect.
    is_suspect = bool(separator) and sum(lesson.labels.values()) <= lesson.rows
    for sign in (*SIGNS, "&", "::", " "):
        if example := _joined_by(sign, labels, lesson.new_labels, is_suspect and sign in SIGNS):
            options = ["`multi_label=True`"] * (not separator)
            options += [f"`label_separator={sign!r}`"] * (sign != SEPARATOR or not options)
            _log.warning(
                "Labels such as %r look like several joined by %r, and each combination has become "
                "a label. If they are several, %slearn a new model with %s.",
                example,
                sign,
                f"join them by {separator!r}, or " if separator else "",
                " and ".join(options),
            )
            return True
    return False


def _joined_by(sign: str, labels: list[str], new: list[str], is_suspect: bool) -> str | None:
    """Most signs may be part of a name, so the parts must occur elsewhere too."""
    suspects = {it: parts for it in new if len(parts := split((it,), sign)) > 1}
    if not suspects:
        return None
    elsewhere = set(labels)
    if sign in "|,":
        uses = Counter(part for label in labels for part in split((label,), sign))
        elsewhere = {part for part, count in uses.items() if count > 1}
    joined = [it for it, parts in suspects.items() if elsewhere.issuperset(parts)]
    if is_suspect or sign == SEPARATOR or (sign not in "| " and joins(sign, labels)):
        joined += suspects
    return joined[0] if joined else None


def _plain_spelling(label: str) -> str:
    """Drop case, accents, a zero decimal, and the signs between words. 1.5 and 15 stay apart."""
    letters = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFKD", label.casefold()))
    plain = re.sub(r"(?<=\D)[\s_./:,'’–—-]+|[\s_./:,'’–—-]+(?=[^\W\d])", "", letters)
    return plain.replace("&", "and").removesuffix(".0")
