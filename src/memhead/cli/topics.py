"""What `discover` found: its rows as CSV on stdout, and each group's summary on stderr."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Mapping
from typing import Any

from memhead.cli import terminal
from memhead.cli.answers import Table

_TYPICAL_ROWS, _MOST_DESCRIBED, _WIDTH = 3, 50, 110


def write(found: Mapping[str, Any], info: Mapping[str, Any], spreadsheet: bool) -> None:
    """No other column is named like one of labels, so a lesson takes the groups for them."""
    groups, name = found["groups"], "label" if "group" in info["columns"] else "group"
    rows = [row | {name: group["group"]} for group in groups for row in group["rows"]]
    inputs = list(dict.fromkeys(column for row in rows for column in row["input"]))
    taken = ("label", info["label_column"])
    Table(spreadsheet).write_with_inputs(("id", name), inputs, rows, taken)
    sys.stdout.flush()
    for group in groups[:_MOST_DESCRIBED]:
        size = terminal.count(group["size"], "row")
        terminal.show(f"Group {group['group']}: {size}, nearest to {group['nearest']}")
        if group["words"]:
            terminal.show(f"  Words: {', '.join(group['words'])}")
        for row in group["rows"][:_TYPICAL_ROWS]:
            terminal.show(f"  {row['id']}: {_summary(row, info['columns'])}".removesuffix(": "))
    if not groups:
        terminal.say(f"No new topic stands out among {terminal.count(found['rows'], 'row')}.")
        return
    terminal.say(
        f"{len(rows):,} of {terminal.count(found['rows'], 'row')} are in "
        f"{terminal.count(len(groups), 'group')}."
        + f" Put names in the column {name}, delete the rows that you do not want, and learn the "
        "file." * bool(inputs)
    )


def _summary(row: Mapping[str, Any], kinds: Mapping[str, str]) -> str:
    cells = [(name, row["input"].get(name), kind) for name, kind in kinds.items()]
    shown = (
        cell if kind == "text" else f"{name}={cell}"
        for name, cell, kind in cells
        if cell and kind != "image"
    )
    line = " ".join(" / ".join(shown).split())
    return (
        textwrap.wrap(line[: 2 * _WIDTH], _WIDTH, max_lines=1, placeholder="…")[0] if line else ""
    )
