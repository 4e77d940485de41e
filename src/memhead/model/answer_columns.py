"""The columns of a table of answers, which the command and `Predictions.to_dict` share."""

from __future__ import annotations

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from memhead.data.schema import FIELD_KINDS

_NO_EXPLANATION: dict[str, Any] = {"examples": [], "rival": None, "columns": [], "words": {}}


@dataclass(frozen=True)
class AnswerColumns:
    """What was asked, and of which model. All chunks of one call then have the same columns."""

    n_runners_up: int = 0
    n_examples: int = 0
    shows_inputs: bool = False
    """Whether the record has kept the inputs of examples."""
    kinds: Mapping[str, str] = field(default_factory=dict)
    """The kind of each column that the model reads."""
    label_column: str | None = None

    def details(self) -> list[str]:
        """The names of the columns for runners-up and explanations."""
        places = range(2, self.n_runners_up + 2)
        names = [f"{name}_{place}" for place in places for name in ("label", "confidence")]
        return [*names, *(self.reasons(_NO_EXPLANATION) if self.n_examples else ())]

    def header(self, own: Sequence[str], echoed: Sequence[str]) -> list[str]:
        """Name the columns so that a lesson finds the model's inputs, and `label` for labels."""
        inputs = self.kinds.keys() & echoed
        taken = {*own, self.label_column} - inputs
        names = [f"answer_{name}" if name in inputs else name for name in own]
        return names + [f"input_{name}" if name in taken else name for name in echoed]

    def reasons(self, why: Mapping[str, Any]) -> dict[str, str]:
        """One explanation's cells, by their columns."""
        names = [f"example_{place}" for place in range(1, self.n_examples + 1)]
        examples = dict(itertools.zip_longest(names, why["examples"])) | {"rival": why["rival"]}
        cells = {}
        for name, example in examples.items():
            if name == "rival":
                cells["rival_label"] = example["label"] if example else ""
            cells[f"{name}_id"] = example["id"] if example else ""
            if self.shows_inputs:
                cells[f"{name}_input"] = self._in_a_cell(example["input"]) if example else ""
        if self._is_table:
            cells["columns"] = "; ".join(why["columns"])
        if "text" in self.kinds.values():
            sides = (f"{side}: {', '.join(own)}" for side, own in why["words"].items() if own)
            cells["words"] = "; ".join(sides)
        return cells

    @property
    def _is_table(self) -> bool:
        return any(kind in FIELD_KINDS for kind in self.kinds.values())

    def _in_a_cell(self, inputs: Mapping[str, Any]) -> str:
        used = [(name, inputs[name]) for name in self.kinds if name in inputs]
        if self._is_table:
            return "; ".join(f"{name}={cell}" for name, cell in used)
        return " / ".join(str(cell) for _, cell in used if cell)
