"""Reading back the tables that `predict` and the labelling page write, once they are checked."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from memhead.data.cells import BOOLEANS, MISSING, as_text
from memhead.data.readers.chunk import Chunk
from memhead.data.verdicts import Verdict

_OF_PREDICT = re.compile(
    r"(label|confidence)(s|_\d+)?|unknown|review|columns|words|(example_\d+|rival)_(id|input|label)"
)
_OF_THE_PAGE = ("label", "decided_by", "confidence", "row_key")
_PAGE_REMARK = (
    "{source} is from the labelling page, so only rows whose {column!r} is 'user' are used. If you "
    "have checked another row's label, write user there."
)
_ESCAPED = re.compile(r"'+(\s*[=+\-@]|[\t\r])")


def answer_columns(
    columns: Collection[str], sample: Callable[[], Mapping[str, Sequence[Any]]]
) -> list[str]:
    """Those that memhead added. They give the labels away, and new rows will not have them."""
    found = [prefix + name for prefix in _page_prefixes(columns) for name in _OF_THE_PAGE]
    if "confidence" in columns and "unknown" in columns:
        flags = {as_text(cell).lower() for cell in sample().get("unknown", ())} - MISSING
        if flags and flags <= BOOLEANS.keys():
            found += filter(_OF_PREDICT.fullmatch, columns)
    return found


def page_verdict(columns: Collection[str], used: Collection[str | None]) -> Verdict | None:
    """If the labels are those of the page's download, only a person's count."""
    for prefix in _page_prefixes(columns):
        if f"{prefix}label" in used:
            return Verdict(f"{prefix}decided_by", frozenset({"model", ""}), _PAGE_REMARK)
    return None


def _page_prefixes(columns: Collection[str]) -> list[str]:
    """The page puts new_ before its columns' names until none is taken."""
    prefixes = (it.removesuffix("row_key") for it in columns if it.endswith("row_key"))
    return [it for it in prefixes if f"{it}decided_by" in columns and not it.replace("new_", "")]


def unescaped(cell: Any) -> Any:
    """Take off the apostrophe that kept a spreadsheet from running a cell as a formula."""
    return cell[1:] if isinstance(cell, str) and _ESCAPED.match(cell) else cell


def with_cells_unescaped(chunk: Chunk) -> Chunk:
    columns = {name: list(map(unescaped, cells)) for name, cells in chunk.columns.items()}
    return replace(chunk, columns=columns)
