"""`priors`: how common each label is taken to be."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from memhead.errors import MemheadError, choices_hint
from memhead.heads.growing import GrowingHead
from memhead.model.state import State
from memhead.model.vocabulary import label_spellings

_log = logging.getLogger("memhead")


def set_priors(state: State, priors: Any, *, before_lesson: bool = False) -> State:
    """Before a lesson, weights may name labels that are yet to come."""
    if not state.growing:
        raise MemheadError("The memory head has no priors. They belong to the growing head.")
    if isinstance(priors, Mapping):
        known = label_spellings(state)
        named = ((known.of(label), weight) for label, weight in priors.items())
        priors = {state.old_names.get(label, label): weight for label, weight in named}
    head = state.growing.copy()
    head.priors = priors
    if not before_lesson and head.label_rows and (fault := _stranger(head)):
        raise MemheadError(fault)
    if head.priors == state.growing.priors:
        return state
    provenance = state.provenance.after("priors") if head.label_rows else state.provenance
    return replace(state, head=head, provenance=provenance).without_evidence()


def warn_of_strangers(state: State) -> None:
    if state.growing and (fault := _stranger(state.growing)):
        _log.warning("%s", fault)


def _stranger(head: GrowingHead) -> str | None:
    priors, known = head.priors, head.label_rows
    for label in () if isinstance(priors, str) else priors.keys() - known:
        hint = choices_hint(label, sorted(known))
        return f"The priors name {label!r}, and the model has no such label. {hint}"
    return None
