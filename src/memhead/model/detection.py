"""Telling what each column of a new table holds, from its name and its first rows."""

from __future__ import annotations

import datetime
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from memhead.readers.base import column_key
from memhead.readers.cells import BOOLEANS, MISSING, as_text, possible_marks
from memhead.readers.folders import is_image_name

TEXT_NAMES = ("text", "body", "subject", "message", "title", "description", "sentence", "comment")

_ID_NAME = re.compile(r"(^| )(id|uuid|guid)$|^(index|row|row number|#|no\.?|unnamed: \d+)$")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"(\d{{1,4}}[-/.]\d\d?[-/.]\d{{2,4}}|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})"
    r"([T, ]+\d.*)?",
    re.IGNORECASE,
)
_CODE = re.compile(r"0\d+")
_LOOKS_LIKE_AN_ID = "looks like an id"


def detect_kinds(
    sample: Mapping[str, Sequence[Any]], *, needs_one: bool
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the kind of each usable column, and why each of the others is left out.

    With `needs_one`, the model has no other input, so a last column is kept even if it is odd.
    """
    kinds, left_out = {}, {}
    for name, cells in sample.items():
        kinds[name], reason = _detect(column_key(name), cells)
        if reason:
            left_out[name] = reason
    if needs_one and len(left_out) == len(sample):
        odd = [name for name, reason in left_out.items() if reason == _LOOKS_LIKE_AN_ID]
        if len(unnamed := [name for name in odd if not _ID_NAME.search(column_key(name))]) == 1:
            del left_out[unnamed[0]]
    kinds = {name: kind for name, kind in kinds.items() if name not in left_out}
    if needs_one and list(kinds.values()) == ["category"]:
        kinds = dict.fromkeys(kinds, "text")  # Alone, short strings are better read for meaning.
    return kinds, left_out


def _detect(key: str, cells: Sequence[Any]) -> tuple[str, str | None]:
    present = [cell for cell in cells if as_text(cell).lower() not in MISSING]
    texts = [as_text(cell) for cell in present]
    if key in TEXT_NAMES and any(as_text(cell) and not possible_marks(cell) for cell in cells):
        return "text", None
    if not texts:
        return "number", "is empty in the first rows"

    def most(matches: Any) -> bool:
        return 2 * sum(map(bool, matches)) > len(texts)

    distinct = len(set(texts)) / len(texts)
    if most(is_image_name(text) and len(text.split()) < 8 for text in texts):
        return "image", None
    if most(isinstance(cell, datetime.date | datetime.time) for cell in present) or most(
        map(_DATE.fullmatch, texts)
    ):
        return "category", "holds dates"
    # A column with no name is an index only if it counts.
    may_be_id = not key.startswith("unnamed") or all(map(str.isdecimal, texts))
    if may_be_id and _ID_NAME.search(key) and (distinct >= 0.9 or key == "id"):
        return "number", _LOOKS_LIKE_AN_ID
    is_code = key.endswith(" id") or any(map(_CODE.fullmatch, texts))
    if not is_code and most(
        possible_marks(cell) or text.lower() in BOOLEANS
        for cell, text in zip(present, texts, strict=True)
    ):
        return "number", _LOOKS_LIKE_AN_ID if _counts_rows(key, texts) else None
    # Chinese, Japanese and Thai put no spaces between words, which have about two characters.
    words = np.mean([len(t.split()) + sum(c >= "\u0e00" for c in t[:99]) / 2 for t in texts])
    if words >= 4 or (words >= 2 and distinct > 0.5 and len(set(texts)) > 12):
        return "text", None
    return "category", _LOOKS_LIKE_AN_ID if distinct >= 0.9 and len(texts) >= 20 else None


def _counts_rows(key: str, texts: list[str]) -> bool:
    """Whether a column holds serial numbers, which tell the label in a sorted file."""
    if len(texts) < 8 or not all(text.isdecimal() and len(text) < 19 for text in texts):
        return False
    numbers = np.array([int(text) for text in texts])
    if len(np.unique(numbers)) < len(numbers):
        return False
    steps = np.diff(numbers)
    is_sorted = bool((steps > 0).all() or (steps < 0).all())
    fills_its_range = np.ptp(numbers) < 1.2 * len(numbers)
    return key.endswith("id") or bool(fills_its_range) or (is_sorted and len(numbers) >= 50)
