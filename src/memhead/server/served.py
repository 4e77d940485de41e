"""The served model: always the one on disk, and changed only in its transaction."""

from __future__ import annotations

import contextlib
import itertools
import logging
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from memhead.data.cells import as_text
from memhead.errors import MemheadError
from memhead.model import Model, transaction
from memhead.model.holder import (
    all_or_nothing,
    await_alignment,
    edit_as_served,
    follow,
    go_on_from,
    next_change,
    state_of,
)
from memhead.model.state import State
from memhead.model.transaction import gone_error
from memhead.server.batching import Batcher
from memhead.server.blas import BLAS
from memhead.storage import bundles, files
from memhead.storage.blocks import StaleError

T = TypeVar("T")

_PAUSE_SECONDS = 2.0
_VERSION_DIGITS = 16
_log = logging.getLogger("memhead")


class ReadOnlyError(MemheadError):
    """A change was asked of a server that makes none."""


class Saved(NamedTuple):
    result: Any
    change: int
    """Its number in the history, if it changed anything."""


class _Job(NamedTuple):
    apply: Callable[[Model], Any]
    is_alone: bool = False


class ServedModel:
    """Answers come from a model that never changes. A change saves another, which takes over."""

    def __init__(
        self,
        path: Path,
        encoder: str | None = None,
        *,
        read_only: bool = False,
        show_inputs: bool = False,
    ) -> None:
        path, read_only = bundles.model_file(path), read_only or bundles.is_bundle(path)
        self.read_only, self.shows_inputs = read_only, show_inputs or not read_only
        self.path, self.encoder = path, encoder
        self._loading, self._aligning = threading.Lock(), threading.Lock()
        self._is_saving = False
        self._pause: threading.Timer | None = None
        self._writer = Batcher(self._write)
        if not (read_only or path.exists()):
            _log.info("There is no model at %s, so it starts empty.", path)
            with transaction.transaction(path) as change:
                if not path.exists():
                    # By this, a page tells it from an earlier model of the same name.
                    empty, change.note = state_of(Model()), {"key": secrets.token_hex(8)}
                    change.commit(replace(empty, provenance=empty.provenance.after("create")))
        self._stamp = self._stamp_on_disk()
        self._model = _with_encoders(Model.load(path, encoder), Model())
        if not read_only and state_of(self._model).awaits_alignment:
            self._align_after_pause()

    def model(self) -> Model:
        """The model as it is saved. A file that another program has changed is loaded first."""
        # While this server saves, the model from before its change is still the right one.
        if not self._is_saving and (stamp := self._stamp_on_disk()) != self._stamp:
            if stamp is None:
                raise gone_error(self.path)
            self._reload()
        return self._model

    @property
    def last_model(self) -> Model:
        """What `model` last gave, also while the file is gone."""
        return self._model

    def how_served(self) -> dict[str, Any]:
        file = as_text(self.path.name if self.read_only else str(self.path.resolve()))
        return {"read_only": self.read_only, "shows_inputs": self.shows_inputs, "file": file}

    def consistently(self, read: Callable[[], T]) -> T:
        """Run what reads both the model and its record, so that the two are of one version.

        A lesson only adds to the record. A fix may delete rows of the version that is being read,
        and then the reading starts again, while other changes wait.
        """
        with contextlib.suppress(StaleError):
            return read()
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(OSError):  # Only another user may write there.
                stack.enter_context(files.lock(self.path))
            self._reload()
            return read()

    def change(self, change: Callable[[Model], Any]) -> Future[Any]:
        """Apply a change. The result comes once it is on disk, and answers include it."""
        self.require_writable()
        return self._writer.submit(_Job(change))

    def change_alone(self, change: Callable[[Model], Any]) -> Future[Saved]:
        """Like `change`, but it shares its save with no other, so that `undo` takes just it."""
        self.require_writable()
        job = _Job(lambda model: Saved(change(model), next_change(model)), is_alone=True)
        return self._writer.submit(job)

    def undo(self, change: int | None = None) -> dict[str, Any]:
        self.require_writable()
        self.model()  # It refuses if the file is gone.
        with BLAS.on("all"):
            entry = Model.undo(self.path, change)
        self._reload()
        self._align_after_pause()
        return entry

    def history(self) -> list[dict[str, Any]]:
        self.model()  # It refuses if the file is gone.
        return Model.history(self.path)

    def finish(self) -> None:
        """Before the server stops, do the alignment that the last lessons are waiting for."""
        if pause := self._pause:
            pause.cancel()
            self._align(pause)

    def require_writable(self) -> None:
        if self.read_only:
            raise ReadOnlyError(
                "This server is read-only. To teach, serve a model's file without --read-only."
            )

    def _write(self, jobs: list[_Job]) -> list[Any]:
        outcomes: list[Any] = []
        for is_alone, run in itertools.groupby(jobs, lambda job: job.is_alone):
            changes = [job.apply for job in run]
            for shared in [[it] for it in changes] if is_alone else [changes]:
                try:
                    outcomes += self._save(shared)
                except Exception as error:
                    outcomes += [error] * len(shared)
        return outcomes

    def _save(self, changes: list[Callable[[Model], Any]]) -> list[Any]:
        """Changes that arrived together share one save. One that fails spoils no other."""
        outcomes: list[Any] = []
        try:
            # Once loaded, the encoder is reused, wherever its files are.
            encoder = None if self.model().info()["encoder"] else self.encoder
            with Model.edit(self.path, encoder=encoder) as model:
                edit_as_served(model, self.path)
                go_on_from(_with_encoders(model, self.model()), self._model, self.path)
                self._is_saving = True
                for change in changes:
                    try:
                        with all_or_nothing(model):
                            outcomes.append(change(model))
                    except Exception as error:
                        outcomes.append(error)
                await_alignment(model)
            self._reload(model)
        finally:
            self._is_saving = False
        self._align_after_pause()
        return outcomes

    def _reload(self, saved: Model | None = None) -> None:
        with self._loading:
            stamp, model = self._stamp_on_disk(), saved or self._model
            if stamp is None:
                return
            try:
                if stamp != self._stamp:
                    if not transaction.is_current(state_of(model), self.path):
                        model = _with_encoders(Model.load(self.path), model)
                        follow(model, self._model)
                    self._model = model
                self._stamp = stamp
            except (MemheadError, OSError) as error:
                _log.warning("%s The server goes on with the model that it has.", error)
                if not isinstance(error, OSError):  # That may pass, so the next request retries.
                    self._stamp = stamp

    def _align_after_pause(self) -> None:
        earlier, pause = self._pause, threading.Timer(_PAUSE_SECONDS, lambda: self._align(pause))
        pause.daemon, self._pause = True, pause
        pause.start()
        if earlier:
            earlier.cancel()

    def _align(self, pause: threading.Timer) -> None:
        """Align outside the lock, so that no lesson waits. If one has come, the work is dropped.

        The state notes no action, so the log takes this for the end of the last change.
        """
        try:
            with self._aligning, BLAS.on("all"):
                if pause is not self._pause:  # A lesson came while it waited.
                    return
                state = transaction.load(self.path)
                if not transaction.is_newest(state, self.path):
                    return  # It was put there since. Any change would part it from its own log.
                if transaction.is_current(served := state_of(self._model), self.path):
                    state = replace(state, head=served.head)  # An answer may have needed the fit.
                aligned = replace(state, alignment_due=True).aligned_if_due()
                if aligned.head is not state.head:
                    with transaction.transaction(self.path, logged=False) as change:
                        change.commit(aligned)
        except (MemheadError, OSError) as error:
            _log.debug("The alignment was not saved: %s", error)
            if pause is self._pause and not self.path.exists():  # It is due once the file is back.
                self._align_after_pause()

    def _stamp_on_disk(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size


def version_of(state: State) -> str:
    """Name a served model by the checksum of the file that it was read from or saved as."""
    provenance = state.provenance
    assert provenance.home
    return provenance.versions[provenance.home][0][:_VERSION_DIGITS]


def _with_encoders(model: Model, previous: Model) -> Model:
    if vectorizer := state_of(model).vectorizer:
        vectorizer.load(state_of(previous).vectorizer)
    return model
