"""Whether adapting helps, by the scores of the held-out rows before and after."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from memhead.errors import NoGainError
from memhead.model.parts.vectorizer import Vectorizer

_KEPT = ("accuracy", "macro_f1", "log_loss")


def verdict(
    before: Mapping[str, Any], after: Mapping[str, Any], n_rows: int, was: Vectorizer
) -> dict[str, Any]:
    """Return what an adapted model keeps of the two reports, or raise if it is no better."""
    notes: dict[str, Any] = {"rows": n_rows, "held_out": after["rows"]}
    for when, report in {"before": before, "after": after}.items():
        notes[when] = {name: report[name] for name in _KEPT}
    if _helps(before, after):
        return notes
    cure = "Keep the model as it is, or teach it more rows first."
    if tuned := was.tuned_encoder:
        cure = (
            f"To drop the earlier tuning, rebuild the model with `encoder={tuned.identity.name!r}`."
        )
    raise NoGainError(f"Adapting does not help. {as_sentence(notes)} {cure}", notes)


def _helps(before: Mapping[str, Any], after: Mapping[str, Any]) -> bool:
    """The accuracy of a few hundred rows often rises by chance, so the log loss must agree."""
    return bool(after["accuracy"] >= before["accuracy"] and after["log_loss"] < before["log_loss"])


def as_sentence(notes: Mapping[str, Any]) -> str:
    before, after = notes["before"], notes["after"]
    return (
        f"On {notes['held_out']:,} held-out rows, accuracy is {before['accuracy']:.1%} before and "
        f"{after['accuracy']:.1%} after, macro-F1 {before['macro_f1']:.1%} and "
        f"{after['macro_f1']:.1%}, and log loss {before['log_loss']:.3f} and "
        f"{after['log_loss']:.3f}."
    )
