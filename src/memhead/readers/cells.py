"""Single cells as texts, numbers and booleans, however they were typed or stored."""

from __future__ import annotations

import contextlib
import math
import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

MISSING = frozenset(["", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "?", "-", "–", "—"])
BOOLEANS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}

_DRESSING = re.compile(r"^[$€£¥]\s*|\s*[$€£¥%]$|(?<=^-)[$€£¥]|(?<=\d)[ '’](?=\d{3}\b)")
_PLAIN_DECIMAL = re.compile(r"-?\d+\.(\d\d?|\d{4,})", re.ASCII)  # The usual case, told quickly.
_EXPONENT = r"([eE][+-]?\d+)?"
_NUMBER = {
    ".": re.compile(rf"[+-]?(([1-9]\d{{0,2}}(,\d{{3}})+|\d+)(\.\d*)?|\.\d+){_EXPONENT}"),
    ",": re.compile(rf"[+-]?(([1-9]\d{{0,2}}(\.\d{{3}})+|\d+)(,\d*)?|,\d+){_EXPONENT}"),
}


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
    return not isinstance(cell, list | tuple | dict | set | np.ndarray)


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


def decimal_mark(cells: Iterable[Any], usual: str | None) -> tuple[str, str | None]:
    """Tell a file's decimal mark from its numbers. Also returns a cell that leaves it in doubt."""
    votes = {".": 0, ",": 0}
    doubtful = None
    for cell in cells:
        if isinstance(cell, str) and ("," in cell or "." in cell):
            marks = possible_marks(cell)
            if marks in votes:
                votes[marks] += 1
            elif marks and (usual or ".") not in cell:  # 1,234, or 1.234 beside semicolons.
                doubtful = cell
    if votes["."] or votes[","]:
        return max(votes, key=votes.__getitem__), None
    return usual or ".", doubtful


def as_number(cell: Any, mark: str) -> float | None:
    """Return a cell's value, NaN if it is missing, or None if it is not a number."""
    if not isinstance(cell, str):
        if cell is None:
            return math.nan
        try:
            return float(cell)
        except (TypeError, ValueError, OverflowError):
            return None
    word = cell.strip().lower()
    if word in MISSING:
        return math.nan
    if word in BOOLEANS:
        return BOOLEANS[word]
    bare = _bare(cell)
    if not _NUMBER[mark].fullmatch(bare):
        return None
    value = float(bare.replace("," if mark == "." else ".", "").replace(",", "."))
    return value / 100 if word.endswith("%") else value  # As a spreadsheet stores it.


def as_numbers(cells: Sequence[Any], mark: str) -> NDArray[np.float64]:
    """Return a column's values, with NaN for a missing cell and infinity for an unreadable one."""
    if mark == "." or not any("." in str(cell) for cell in cells):
        with contextlib.suppress(ValueError, TypeError, OverflowError):
            return np.fromiter(map(float, cells), np.float64, len(cells))
    values = (as_number(cell, mark) for cell in cells)
    return np.array([math.inf if value is None else value for value in values], np.float64)
