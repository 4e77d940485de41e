"""What a `Model` is beneath its methods: a `State` that one thread at a time may replace.

The functions here are for the hosts, such as the server, which need more than the public methods.
"""

# ruff: noqa: SLF001

from __future__ import annotations

import contextlib
import copy
import threading
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Self, TypeVar

from memhead.model import bundling, transaction
from memhead.model.inspect import calibrating
from memhead.model.parts.options import Options
from memhead.model.parts.provenance import Provenance
from memhead.model.state import State
from memhead.record.record import Record
from memhead.storage.migrations import FORMAT

Result = TypeVar("Result")


class Holder:
    """Holds a state, and can be copied and pickled."""

    _state: State
    _changing: threading.RLock
    """Threads' changes take turns."""
    _transaction: transaction.Transaction | None
    """Set inside the block of `edit`. No copy has it."""

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        twin._hold(self._state)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = self.__copy__()  # No state ever changes, so copies can share one.
        others = vars(self).keys() - {"_state", "_changing", "_transaction"}
        vars(twin).update({name: copy.deepcopy(vars(self)[name], memo) for name in others})
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """Plain arrays and values, as in the file, with what is not yet in a file."""
        state = state_of(self)  # A later release would align otherwise.
        encoder = state.vectorizer and state.vectorizer.main_encoder
        options = vars(state.options) | ({"encoder": encoder.choice} if encoder else {})
        plain = ((FORMAT, *state.pack()), options, vars(state.provenance), state.alignment_due)
        record = state.record and state.record.to_plain()
        return vars(self) | {"_state": (*plain, record), "_changing": None, "_transaction": None}

    def __setstate__(self, pickled: dict[str, Any]) -> None:
        (version, arrays, meta), options, provenance, is_due, *more = pickled["_state"]
        state = State.unpack(version, arrays, meta, options["encoder"])
        state = replace(state, options=Options(**options), provenance=Provenance(**provenance))
        if home := state.provenance.home:
            state = bundling.with_bundled_encoders(state, Path(home))
        vars(self).update(pickled)
        record = Record.from_plain(more[0]) if any(more) else None
        self._hold(replace(state, alignment_due=is_due, record=record))

    def _other(self, state: State) -> Self:
        other = copy.copy(self)
        other._hold(state)
        return other

    def _change_with_result(
        self, verb: Callable[..., tuple[State, Result]], *arguments: Any
    ) -> Result:
        with self._changing:
            self._state, result = verb(self._state, *arguments)
            return result

    def _hold(self, state: State) -> None:
        self._state, self._changing, self._transaction = state, threading.RLock(), None

    def _change(self, verb: Callable[..., State], *arguments: Any) -> State:
        with self._changing:
            self._state = verb(self._state, *arguments)
            return self._state


def state_to_answer(model: Holder) -> State:
    """The growing head takes in a small change by itself, with no new alignment."""
    state = model._state
    return (
        state if state.growing and not (state.target and state.target.is_due) else state_of(model)
    )


def follow(model: Holder, previous: Holder) -> None:
    """Let the fit of an earlier version of this model take in the changes since."""
    if (head := model._state.growing) and (earlier := previous._state.growing) and not head.aligned:
        head.follow(earlier)


def await_alignment(model: Holder) -> None:
    """Until it is aligned, it answers as if it were, also once it is saved and loaded."""
    model._state = replace(model._state, awaits_alignment=bool(model._state.growing))


@contextlib.contextmanager
def all_or_nothing(model: Holder) -> Iterator[None]:
    """If the block raises, the calls in it that did not are taken back too."""
    before = model._state
    try:
        yield
    except BaseException:
        model._state = before
        raise


def go_on_from(model: Holder, previous: Holder, path: Path) -> None:
    """Give a model that was just loaded the head that was saved, with what that has derived."""
    if transaction.is_current(state := previous._state, path):
        model._state = replace(model._state, head=state.head)


def edit_as_served(model: Holder, path: Path) -> None:
    """Inside `Model.edit`, refuse a file that is gone, and learn even the rows that are known."""
    assert model._transaction
    if model._transaction.loaded is None:
        raise transaction.gone_error(path)
    model._transaction.skips_known = False


def transaction_of(model: Holder) -> transaction.Transaction:
    """Inside `Model.edit`."""
    assert model._transaction
    return model._transaction


def next_change(model: Holder) -> int:
    """Inside `Model.edit`, the number that the block's change gets in the history."""
    log = transaction_of(model).log
    assert log
    return log.next_change


def apply(model: Holder, verb: Callable[[State], State]) -> None:
    """For a verb that is no method."""
    model._change(verb)


def state_of(model: Holder) -> State:
    """The state that a model answers from, for the export and the server too.

    Aligning waits until now, so that a run of lessons aligns once.
    """
    state = model._state
    if state.target and state.target.is_due:
        state = model._change(calibrating.with_target_renewed)
    return model._change(State.aligned_if_due) if state.alignment_due else state
