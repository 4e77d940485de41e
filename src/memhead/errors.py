"""The one error that a user can mend, and the helpers that word it.

A message or a note names an argument or a method in backticks. The command puts its own flag in
their place.
"""

from __future__ import annotations

import difflib
import importlib
from collections.abc import Iterable, Sequence
from types import ModuleType
from typing import Any, SupportsInt


class MemheadError(ValueError):
    """Bad input, which you can mend. It is a `ValueError`.

    The message says what happened, to which row, and what to do. The call that raised it has
    changed nothing.

    Examples
    --------
    >>> from memhead import MemheadError, Model
    >>> model = Model()
    >>> _ = model.learn([[30], [150]], ["plum", "apple"])
    >>> try:
    ...     model.forget("plum", "aple")
    ... except MemheadError as error:
    ...     print(error)
    The model has no label 'aple'. Did you mean 'apple'?
    >>> model.labels
    ['apple', 'plum']
    """


class DiskError(MemheadError, OSError):
    """The disk is at fault, and not the input."""


class NoGainError(MemheadError):
    """`Model.adapt` tuned the encoder, but the result was no better. It is a `MemheadError`.

    Keep the model as it is, or teach it more rows and try again.

    Parameters
    ----------
    message : str
        What was measured, in words.
    estimate : dict, optional
        What was measured, in numbers.

    Attributes
    ----------
    estimate : dict or None
        The number of `rows` that were tuned on, the number that were `held_out`, and the scores of
        the held-out rows `before` and `after`, each with `accuracy`, `macro_f1` and `log_loss`.

    Examples
    --------
    >>> from memhead import NoGainError
    >>> scores = {"before": {"accuracy": 0.9}, "after": {"accuracy": 0.88}}
    >>> try:
    ...     raise NoGainError("Adapting does not help.", scores)  # As `Model.adapt` does.
    ... except NoGainError as error:
    ...     print(error, error.estimate["after"])
    Adapting does not help. {'accuracy': 0.88}
    """

    def __init__(self, message: str, estimate: dict[str, Any] | None = None) -> None:
        super().__init__(message)
        self.estimate = estimate


def choices_hint(
    given: str, choices: Iterable[str], most: int = 12, lead: str = "Choose from"
) -> str:
    """Return a sentence that offers the nearest of `choices`, or else lists them."""
    names = list(choices)
    nearest = difflib.get_close_matches(given, names, n=1)
    if nearest:
        return f"Did you mean {nearest[0]!r}?"
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return f"{lead} {', '.join(map(repr, names[:most]))}{more}."


def counted(number: SupportsInt, one: str, many: str | None = None) -> str:
    """Return a number with the words that agree with it. By default, the plural adds an s.

    >>> counted(1, "row"), counted(1200, "row"), counted(2, "label is", "labels are")
    ('1 row', '1,200 rows', '2 labels are')
    """
    return f"{int(number):,} {one if number == 1 else many or one + 's'}"


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise MissingExtraError(
            f"This needs {error.name}, which comes with the '{extra}' extra. "
            f"In memhead's source folder, run: pip install '.[{extra}]'"
        ) from error


class MissingExtraError(ImportError):
    """An optional dependency is not installed. The message gives the install command."""


def check_choice(what: str, given: object, choices: Sequence[str]) -> None:
    if given not in choices:
        hint = choices_hint(str(given), choices, most=len(choices))
        raise MemheadError(f"There is no {what} {given!r}. {hint}")
