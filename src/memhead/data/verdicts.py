"""The column in which a labelling tool says that a row's label was turned down, or passed over."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from memhead.data.labels import as_labels, split


class _Tool(NamedTuple):
    column: str
    """A pattern for its name."""
    keeps: str
    declines: str
    is_common_name: bool = True
    """Whether a table of orders or flights could have it too. It then counts only beside texts
    or pictures."""


_TOOLS = (
    # Prodigy
    _Tool("answer", "accept accepted", "reject rejected ignore ignored skip skipped", False),
    # Label Studio and Labelbox
    _Tool(r"(.*\.)?was_cancelled|skipped", "false 0", "true 1"),
    # Argilla
    _Tool("status", "validated default edited", "discarded"),
    _Tool(r".*\.responses\.status", "submitted", "discarded draft", False),
)


class Verdict(NamedTuple):
    column: str
    declines: frozenset[str]
    """An empty word stands for an empty cell."""
    remark: str = (
        "In {source}, the column {column!r} is taken for a labelling tool's verdict, so the labels "
        "that it rejects or skips are left out. To use them, take that column out."
    )

    def declined(self, cells: Iterable[Any]) -> frozenset[int]:
        """The rows that nobody has accepted."""
        rows = enumerate(_words(cells))
        return frozenset(row for row, words in rows if (words or {""}) <= self.declines)

    def note(self, source: str) -> str:
        return self.remark.format(source=source, column=self.column)


def find_verdict(
    columns: Iterable[str], sample: Callable[[], Mapping[str, Sequence[Any]]], kinds: Iterable[str]
) -> Verdict | None:
    """`columns` are those that have no other use, and `kinds` are those of the inputs."""
    has_content = not {"text", "image"}.isdisjoint(kinds)
    tools = [tool for tool in _TOOLS if has_content or not tool.is_common_name]
    for name in columns:
        for tool in (it for it in tools if re.fullmatch(it.column, name)):
            seen, declines = set[str]().union(*_words(sample()[name])), tool.declines.split()
            if seen and seen <= {*tool.keeps.split(), *declines}:
                return Verdict(name, frozenset(declines))
    return None


def _words(cells: Iterable[Any]) -> list[set[str]]:
    """A cell may have a verdict from each of several people."""
    rows = as_labels(cells)
    words = {own: {it.lower() for it in split(own, ",")} for own in set(rows)}
    return [words[own] for own in rows]
