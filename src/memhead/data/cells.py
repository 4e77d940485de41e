"""Single cells as texts, numbers and booleans, however they were typed or stored."""

from __future__ import annotations

import contextlib
import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "?", "-", "–", "—"])
BOOLEANS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}

_COLLECTIONS = (list, tuple, dict, set, np.ndarray)
_DRESSING = re.compile(r"^[$€£¥]\s*|\s*[$€£¥%]$|(?<=^-)[$€£¥]|(?<=\d)[ '’](?=\d{3}\b)")
_PLAIN_DECIMAL = re.compile(r"-?\d+\.(\d\d?|\d{4,})", re.ASCII)  # The usual case, told quickly.
_EXPONENT = r"([eE][+-]?\d+)?"
_NUMBER = {
    ".": re.compile(rf"[+-]?(([1-9]\d{{0,2}}(,\d{{3}})+|\d+)(\.\d*)?|\.\d+){_EXPONENT}"),
    ",": re.compile(rf"[+-]?(([1-9]\d{{0,2}}(\.\d{{3}})+|\d+)(,\d*)?|,\d+){_EXPONENT}"),
}


class NumberFormat(NamedTuple):
    """The signs of a number such as 1,234, which alone could mean two things. Empty if unknown."""

    decimal: str
    thousands: str

    @classmethod
    def of(cls, decimal: str) -> NumberFormat:
        return cls(decimal, ".,".replace(decimal, ""))


def as_text(cell: Any) -> str:
    """Return a cell as it would be typed, with no outer spaces. A missing cell is empty."""
    if isinstance(cell, str):
        text = str(cell).strip()
        if text.isascii():
            return text
        # macOS spells é as two characters. File names and JSON can hold half of a surrogate
        # pair, which could not be written out.
        return unicodedata.normalize("NFC", text).encode(errors="replace").decode()
    if cell is None:
        return ""
    if isinstance(cell, bytes):
        return cell.decode(errors="replace").strip()
    if isinstance(cell, float | np.floating):
        # A column of whole numbers with a gap in it is stored as floats.
        return "" if math.isnan(cell) else str(int(cell) if cell.is_integer() else cell)
    return "" if type(cell).__name__ in ("NAType", "NaTType") else str(cell)  # pandas' gaps.


def is_one_value(cell: Any) -> bool:
    return not isinstance(cell, _COLLECTIONS)


def as_label(cell: Any) -> str:
    """Return a label as it would be typed, or nothing if the cell cannot be one."""
    return as_text(cell) if is_one_value(cell) else ""


def _bare(text: str) -> str:
    """Drop currency and percent signs, and spaces between thousands."""
    return _DRESSING.sub("", unicodedata.normalize("NFKC", text).strip().replace("−", "-"))


def possible_marks(cell: Any) -> str:
    """Return the decimal marks under which a cell is a number: "", ".", "," or ".,"."""
    if not isinstance(cell, str):
        return ".," if hasattr(cell, "__float__") else ""
    if _PLAIN_DECIMAL.fullmatch(cell):
        return "."
    bare = _bare(cell)
    return "".join(mark for mark, number in _NUMBER.items() if number.fullmatch(bare))


def count_marks(cells: Iterable[Any]) -> Counter[str]:
    """Count the cells that prove each decimal mark."""
    signed = (cell for cell in cells if isinstance(cell, str) and ("," in cell or "." in cell))
    counts = Counter[str]()
    for cell, repeats in Counter(signed).items():
        if len(marks := possible_marks(cell)) == 1:
            counts[marks] += repeats
    return counts


def as_number(cell: Any, signs: NumberFormat, missing: Collection[str] = MISSING) -> float | None:
    """Return a cell's value, NaN if it is missing, or None if it is no number, or could be two."""
    if cell is None:
        return math.nan
    if isinstance(cell, str):
        word, bare = cell.strip().lower(), _bare(cell)
        if word in missing or word in BOOLEANS:
            return BOOLEANS.get(word, math.nan)
        if marks := [mark for mark, number in _NUMBER.items() if number.fullmatch(bare)]:
            if len(marks) > 1 and (sign := "," * ("," in bare) or "." * ("." in bare)):
                if sign not in signs:
                    return None
                marks = [signs.decimal]
            value = float(bare.replace("," if marks[0] == "." else ".", "").replace(",", "."))
            return value / 100 if word.endswith("%") else value  # As a spreadsheet stores it.
    try:
        return float(cell)
    except (TypeError, ValueError, OverflowError):
        return None


def as_numbers(
    cells: Sequence[Any], signs: NumberFormat, missing: Collection[str] = MISSING
) -> NDArray[np.float64]:
    """Return `as_number` of each cell, with infinity for None."""
    if signs.decimal == "." or not any("." in str(cell) for cell in cells):
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            return np.fromiter(map(float, cells), np.float64, len(cells))
    values = (as_number(cell, signs, missing) for cell in cells)
    return np.array([math.inf if value is None else value for value in values], np.float64)


def as_category(cell: Any, missing: Collection[str]) -> str:
    """Return one spelling for a value in any case or spacing, or nothing if it is missing."""
    text = as_text(cell)
    if text.lower() in missing:
        return ""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())
