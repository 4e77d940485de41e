"""What `discover` found: its rows as CSV on stdout, and each group's summary on stderr."""

from __future__ import annotations

import sys
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from memhead.cli import terminal
from memhead.cli.answers import Table
from memhead.data.binding import NUMBERED_IN
from memhead.errors import MemheadError, counted
from memhead.model import Model
from memhead.storage.bundles import model_file
from memhead.storage.container import is_model

_TYPICAL_ROWS, _MOST_DESCRIBED, _WIDTH = 3, 50, 110


def model_and_data(first: Path, rest: list[Path], encoder: str | None) -> tuple[Model, list[Path]]:
    """The first path may be a model, the place of one that is still to be made, or data."""
    if is_model(model_file(first)) or (first.suffix == ".memhead" and first.exists()):
        if not rest:
            raise MemheadError(f"There is no DATA after {first}. Name the rows to find topics in.")
        return Model.load(first, encoder), rest
    if rest and first.suffix in (".memhead", "") and str(first) != "-" and not first.exists():
        terminal.say(f"Note: There is no model at {first}, so all rows are grouped.")
        return Model(encoder=encoder), rest
    return Model(encoder=encoder), [first, *rest]


def write(found: Mapping[str, Any], info: Mapping[str, Any], spreadsheet: bool) -> None:
    """No other column is named like one of labels, so a lesson takes the groups for them."""
    groups, name = found["groups"], "label" if "group" in info["columns"] else "group"
    rows = [row | {name: group["group"]} for group in groups for row in group["rows"]]
    inputs = list(dict.fromkeys(column for row in rows for column in row["input"]))
    taken = ("label", info["label_column"])
    Table(spreadsheet).write_with_inputs(("id", name), inputs, rows, taken)
    sys.stdout.flush()
    for group in groups[:_MOST_DESCRIBED]:
        size = counted(group["size"], "row")
        nearest = f", nearest to {group['nearest']}" * bool(group["nearest"])
        terminal.show(f"Group {group['group']}: {size}{nearest}")
        if group["words"]:
            terminal.show(f"  Words: {', '.join(group['words'])}")
        for row in group["rows"][:_TYPICAL_ROWS]:
            terminal.show(f"  {row['id']}: {_summary(row, info['columns'])}".removesuffix(": "))
    if not groups:
        terminal.say(f"No new topic stands out among {counted(found['rows'], 'row')}.")
        return
    terminal.say(
        f"Sorted {len(rows):,} of {counted(found['rows'], 'row')} into "
        f"{counted(len(groups), 'group')}."
        + f" To teach a group, write a label in the column {name} of the CSV, delete the rows "
        "that you do not want, and learn the file." * bool(inputs)
    )


def _summary(row: Mapping[str, Any], kinds: Mapping[str, str]) -> str:
    kinds = kinds or {name: "text" for name in row["input"] if name != NUMBERED_IN}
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
