"""The options of a lesson that settle a model's `Labelling`. They hold for later lessons too."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from memhead.data.cells import as_label
from memhead.data.labels import SEPARATOR
from memhead.errors import MemheadError
from memhead.heads.growing import GrowingHead
from memhead.heads.multi_label import MultiLabelHead
from memhead.model.labelling import Labelling
from memhead.model.state import State


def with_options(state: State, multi_label: bool, separator: str | None, none_label: Any) -> State:
    if multi_label and not state.labelling.separator:
        state = _with_several(state, SEPARATOR if separator is None else separator)
    if separator not in (None, own := state.labelling.separator):
        raise MemheadError(
            f"The model's labels are joined by {own!r}, not {separator!r}, and that was fixed when "
            "it was made. Join them so, or give them as lists."
            if own
            else "`label_separator` joins a row's labels, so it needs `multi_label=True` too."
        )
    return state if none_label is None else _with_none(state, as_label(none_label))


def with_labelling(state: State, labelling: Labelling) -> State:
    """Keep the head in step, since its answers depend on which class is none."""
    head = state.head
    if isinstance(head, GrowingHead) and head.none_label != labelling.none_label:
        head = head.copy()
        head.none_label = labelling.none_label
    return replace(state, head=head, labelling=labelling)


def _with_several(state: State, separator: str) -> State:
    head = state.growing_copy("take several labels a row")
    if state.n_rows:
        raise MemheadError(
            "The model was made with one label a row, and its rows were not marked for more. "
            "Leave `multi_label` out, or learn a new model with it."
        )
    if head.priors != "auto":
        raise MemheadError("A model with several labels a row has no priors. Leave them out.")
    is_sign = isinstance(separator, str) and not any(it.isalnum() or it in ".-" for it in separator)
    if not (is_sign and separator):
        raise MemheadError(f"`label_separator` must be a sign such as ; or |, not {separator!r}.")
    labelling = replace(state.labelling, separator=separator)
    return replace(state, head=MultiLabelHead(head.settings), labelling=labelling, target=None)


def _with_none(state: State, name: str) -> State:
    own, name = state.labelling.none_label, state.old_names.get(name, name)
    if name == own:
        return state
    state.mendable_copy("learn rows that belong to no label")
    state.labelling.check_name(name)
    if not name:
        raise MemheadError("`none_label` cannot be blank. Give such rows a name, such as other.")
    if own in state.head.label_rows:
        raise MemheadError(
            f"The model's rows with no label are called {own!r}, not {name!r}. Use that name, or "
            "rename it first."
        )
    if state.labelling.separator and name in state.labels:
        raise MemheadError(f"{name!r} is one of the model's labels. Forget it first.")
    return with_labelling(state, replace(state.labelling, none_label=name))
