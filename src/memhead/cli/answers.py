"""Answers as CSV on stdout."""

from __future__ import annotations

import csv
import re
import sys
from collections.abc import Mapping
from typing import Any

from memhead.model import Predictions

_FORMULA = re.compile(r"[=+@\t\r-]")
_NUMBER = re.compile(r"[+-]?[\d.,]+([eE][+-]?\d+)?")


class _Lines:
    """The csv module quotes a carriage return only if its line end has one, so that is cut here."""

    def write(self, line: str) -> None:
        sys.stdout.write(line.removesuffix("\r\n") + "\n")


class Writer:
    """Writes nothing before the first answer, so that a refusal leaves stdout empty."""

    def __init__(self, info: Mapping[str, Any], spreadsheet: bool) -> None:
        self._info, self._spreadsheet, self._has_header = info, spreadsheet, False
        self._csv = csv.writer(_Lines())

    def write(self, answers: Predictions) -> None:
        echoed = [column for column in answers.inputs if column[0] != "id"]
        if not self._has_header:
            self._has_header = True
            self._csv.writerow(self._header(len(answers.runners_up[0]), [n for n, _ in echoed]))
        for row, label in enumerate(answers.labels):
            cells = [self._text(answers.ids[row]), self._text(label)]
            cells += [f"{answers.confidence[row]:.6g}", "true" if answers.unknown[row] else "false"]
            for other, share in answers.runners_up[row]:
                cells += [self._text(other), f"{share:.6g}"]
            for _, column in echoed:
                cells.append(
                    column[row] if _NUMBER.fullmatch(column[row]) else self._text(column[row])
                )
            self._csv.writerow(cells)

    def _header(self, n_others: int, echoed: list[str]) -> list[str]:
        """Name the columns so that a lesson finds the model's inputs, and `label` for labels."""
        own = ["id", "label", "confidence", "unknown"]
        for place in range(2, n_others + 2):
            own += [f"label_{place}", f"confidence_{place}"]
        inputs = self._info["columns"].keys() & echoed
        taken = {*own, self._info["label_column"]} - inputs
        names = [f"answer_{name}" if name in inputs else name for name in own]
        return names + [self._text(f"input_{name}" if name in taken else name) for name in echoed]

    def _text(self, value: str) -> str:
        return f"'{value}" if self._spreadsheet and _FORMULA.match(value) else value
