"""Changes to a model's labels: forgetting, renaming, joining, and merging two models."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from memhead.errors import MemheadError, choices_hint
from memhead.model.state import State
from memhead.readers.cells import as_text, is_one_value

_log = logging.getLogger("memhead")


def existing(state: State, names: Iterable[Any]) -> list[str]:
    """Return the labels that `names` spell, each once, or say which is not in the model."""
    flat = (name for it in names for name in ([it] if is_one_value(it) else it))
    labels, known = list(dict.fromkeys(map(as_text, flat))), state.head.label_rows
    if not labels:
        raise MemheadError("No label was named. Name one or more.")
    for label in labels:
        if label not in known:
            hint = choices_hint(label, known) if known else "It has none at all."
            if label in state.old_names:
                hint = f"That is now called {state.old_names[label]!r}."
            raise MemheadError(f"The model has no label {label!r}. {hint}")
    return labels


def forget(state: State, labels: Sequence[str]) -> None:
    state.growing_head("forget a label exactly").forget(labels)
    state.old_names = {old: new for old, new in state.old_names.items() if new not in labels}
    state.totals = {label: sums for label, sums in state.totals.items() if label not in labels}


def relabel(state: State, labels: Sequence[str], new: str) -> None:
    """Give one name to `labels`, and send their old names there from now on."""
    if not new:
        raise MemheadError("A label cannot be blank. Give a name.")
    if len(labels) > 1:
        state.growing_head("join labels exactly").join(labels, new)
    else:
        state.head.rename(labels[0], new)
    if state.totals:
        sums = [state.totals.pop(label) for label in sorted(labels)]
        state.totals[new] = sum(sums[1:], sums[0])
    moved = {old: new if now in labels else now for old, now in state.old_names.items()}
    state.old_names = moved | dict.fromkeys(labels, new)
    state.old_names.pop(new, None)


def merge(state: State, other: State) -> None:
    if state.features is None and isinstance(other.head, type(state.head)):
        state.head = type(other.head)(other.head.settings)  # type: ignore[call-arg]
    head, other_head = state.growing_head("be merged"), other.growing_head("be merged")
    mine, theirs = state.features, other.features
    if mine and theirs:
        if not mine.layout.matches(theirs.layout):
            raise MemheadError(
                f"The models read different columns: {mine.layout.describe()}, and "
                f"{theirs.layout.describe()}. Only models with the same columns can be merged."
            )
        if mine.made_by and theirs.made_by and mine.made_by != theirs.made_by:
            raise MemheadError("The models' vectors are from different encoders. Use one for both.")
        for kind, encoder in mine.encoders.items():
            if not encoder.matches(theirs.encoders[kind]):
                raise MemheadError(
                    f"The models have different encoders, or settings for them: {encoder.name} "
                    f"and {theirs.encoders[kind].name}. Learn both with the same one."
                )
    head.merge(other_head)
    state.features = mine or theirs
    for label, sums in other.totals.items():
        state.totals[label] = state.totals.get(label, 0) + sums
    known, old_names = head.label_rows, other.old_names | state.old_names
    for old in sorted(old_names.keys() & known):
        _log.warning(
            "One model renamed %r to %r, and another still has it, so both are kept. If they are "
            "one, use memhead join.",
            old,
            old_names[old],
        )
    state.old_names = {old: new for old, new in old_names.items() if old not in known}


def warn_of_lookalikes(labels: Iterable[str], new: Collection[str]) -> None:
    """Point out new labels that differ from another only by case, or as 7 and 7.0 do."""
    spellings = defaultdict(list)
    for label in labels:
        spellings[label.casefold().removesuffix(".0")].append(label)
    for group in spellings.values():
        if len(group) > 1 and any(label in new for label in group):
            _log.warning(
                "The labels %s differ only by case or spelling, and are kept apart. "
                "If they are one, use memhead join.",
                " and ".join(map(repr, group)),
            )
