"""Answers as CSV on stdout."""

from __future__ import annotations

import csv
import io
import re
import shlex
import sys
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

from memhead.cli import terminal
from memhead.data.cells import as_no_formula
from memhead.model import Predictions
from memhead.model.answer_columns import AnswerColumns
from memhead.record.rows import is_made_id

_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?")


class _Lines:
    """The csv module quotes a carriage return only if its line end has one, so that is cut here."""

    def __init__(self, file: IO[str] | None) -> None:
        self._file = file

    def write(self, line: str) -> None:
        (self._file or sys.stdout).write(line.removesuffix("\r\n") + "\n")


class Table:
    """CSV, by default on stdout. For a spreadsheet, what it would run as a formula is escaped."""

    def __init__(self, spreadsheet: bool, file: IO[str] | None = None) -> None:
        self._spreadsheet, self.write = spreadsheet, csv.writer(_Lines(file)).writerow

    def header(self, names: Iterable[str]) -> None:
        """By the mark at its start, Excel knows that the file is UTF-8."""
        first, *others = map(self.text, names)
        self.write(["\ufeff" * self._spreadsheet + first, *others])

    def text(self, value: str) -> str:
        return as_no_formula(value) if self._spreadsheet else value

    def cell(self, value: Any) -> str:
        """A cell of the user's data, in which a number stays a number."""
        text = "" if value is None else str(value)
        return text if _NUMBER.fullmatch(text) else self.text(text)

    def write_with_inputs(
        self,
        own: Sequence[str],
        inputs: Sequence[str],
        rows: Iterable[Mapping[str, Any]],
        taken: Collection[str | None] = (),
    ) -> None:
        """An input with the name of an `own` column, or one that is `taken`, gets a prefix."""
        names = (f"input_{it}" if it in own or it in taken else it for it in inputs)
        self.header([*own, *names])
        for row in rows:
            cells = [self.text(it) if isinstance(it := row[name], str) else it for name in own]
            self.write(cells + [self.cell(row["input"].get(name)) for name in inputs])


class Written(NamedTuple):
    """Some answers as lines of CSV."""

    header: str
    lines: str
    to_sort: Predictions | None
    bare_id: str | None
    """The id of an example that a user cannot tell from these lines, if there is one."""


class Writer:
    """Turns answers into text. On Ray, it does that in the workers."""

    def __init__(
        self, columns: AnswerColumns, separator: str | None, spreadsheet: bool, sorts: bool
    ) -> None:
        self._columns, self._separator = columns, separator or ""
        self._spreadsheet, self._sorts = spreadsheet, sorts

    def __call__(self, truths: object, guesses: object, answers: Predictions) -> Written:
        columns, echoed = self._columns, [it for it in answers.inputs if it[0] != "id"]
        own = ["id", "label", "confidence", "unknown", *["review"] * (answers.review is not None)]
        names = columns.header([*own, *columns.details()], [name for name, _ in echoed])
        table = Table(self._spreadsheet, header := io.StringIO())
        table.header(names)
        table = Table(self._spreadsheet, lines := io.StringIO())
        for row, label in enumerate(answers.labels):
            cells = [table.text(answers.ids[row]), table.text(label)]
            shares = (
                answers.label_sets[row].values()
                if answers.label_sets
                else [answers.confidence[row]]
            )
            cells.append(self._separator.join(f"{it:.6g}" for it in shares))
            flags = (it for it in (answers.unknown, answers.review) if it is not None)
            cells += ("true" if it[row] else "false" for it in flags)
            for other, share in answers.runners_up[row]:
                cells += [table.text(other), f"{share:.6g}"]
            cells += ["", ""] * (columns.n_runners_up - len(answers.runners_up[row]))
            if columns.n_examples:
                cells += map(table.text, columns.reasons(answers.explanations[row]).values())
            table.write(cells + [table.cell(column[row]) for _, column in echoed])
        to_sort = answers if self._sorts else None
        return Written(header.getvalue(), lines.getvalue(), to_sort, _bare_id(answers))


def _bare_id(answers: Predictions) -> str | None:
    examples = (it for why in answers.explanations for it in why["examples"])
    return next((it["id"] for it in examples if is_made_id(it["id"]) and not it["input"]), None)


def note_on_ids(model: Path, bare_id: str, columns: AnswerColumns) -> None:
    """Say what an explanation's ids are, where the record made them up and kept no input."""
    terminal.say(
        f"Note: An id such as {bare_id} names a row that the model was taught. memhead made it "
        "up, since the row had no id. For the row's label and file, run:"
    )
    terminal.show(f"  {shlex.join(['memhead', 'examples', str(model), '--search', bare_id])}")
    if "vector" in columns.kinds.values():
        terminal.say("To see your own ids here, learn a new model from an .npz with the array id.")
    else:
        terminal.say(
            "The row itself was not kept. To see the rows' texts or cells here, learn a new "
            "model with --record inputs. To see your own ids, learn it with --id COL."
        )
