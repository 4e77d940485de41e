"""The served model: always the one on disk, and changed only in its transaction."""

from __future__ import annotations

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from memhead.errors import MemheadError
from memhead.model import Model, transaction
from memhead.model.model import state_of
from memhead.server.batching import Batcher

_PAUSE_SECONDS = 2.0
_log = logging.getLogger("memhead")


class ReadOnlyError(MemheadError):
    """A change was asked of a server that makes none."""


class ServedModel:
    """Answers come from a model that never changes. A change saves another, which takes over."""

    def __init__(self, path: Path, encoder: str | None = None, *, read_only: bool = False) -> None:
        self.read_only = read_only
        self._path, self._encoder = path, encoder
        self._loading = threading.Lock()
        self._is_saving = False
        self._pause: threading.Timer | None = None
        self._writer = Batcher(self._write)
        if not (read_only or path.exists()):
            _log.info("There is no model at %s, so it starts empty.", path)
            with transaction.transaction(path) as change:
                if not path.exists():
                    empty = state_of(Model())
                    change.commit(replace(empty, provenance=empty.provenance.after("create")))
        self._stamp = self._stamp_on_disk()
        self._model = _with_encoders(Model.load(path, encoder), Model())

    def model(self) -> Model:
        """The model to answer from. A file that another program has changed is loaded first."""
        # While this server saves, the model from before its change is still the right one.
        if not self._is_saving and self._stamp_on_disk() != self._stamp:
            self._reload()
        return self._model

    def change(self, change: Callable[[Model], Any]) -> Future[Any]:
        """Apply a change. The result comes once it is on disk, and answers include it."""
        self.require_writable()
        return self._writer.submit(change)

    def undo(self, change: int | None = None) -> dict[str, Any]:
        self.require_writable()
        entry = Model.undo(self._path, change)
        self._reload()
        self._align_after_pause()
        return entry

    def history(self) -> list[dict[str, Any]]:
        return Model.history(self._path)

    def require_writable(self) -> None:
        if self.read_only:
            raise ReadOnlyError("This server is read-only. Start it without --read-only to teach.")

    def _write(self, changes: list[Callable[[Model], Any]]) -> list[Any]:
        """Changes that arrived together share one save. One that fails spoils no other."""
        outcomes: list[Any] = []
        try:
            # Once loaded, the encoder is reused, wherever its files are.
            encoder = None if self.model().info()["encoder"] else self._encoder
            with Model.edit(self._path, encoder=encoder) as model:
                _with_encoders(model, self.model())
                self._is_saving = True
                for change in changes:
                    try:
                        outcomes.append(change(model))
                    except Exception as error:
                        outcomes.append(error)
            self._reload(model)
        finally:
            self._is_saving = False
        self._align_after_pause()
        return outcomes

    def _reload(self, saved: Model | None = None) -> None:
        with self._loading:
            stamp, model = self._stamp_on_disk(), saved or self._model
            try:
                if stamp != self._stamp and transaction.is_current(state_of(model), self._path):
                    self._model = model
                elif stamp != self._stamp:
                    self._model = _with_encoders(
                        Model.load(self._path) if stamp else Model(), model
                    )
                self._stamp = stamp
            except (MemheadError, OSError) as error:
                _log.warning("%s The server goes on with the model that it has.", error)
                if not isinstance(error, OSError):  # That may pass, so the next request retries.
                    self._stamp = stamp

    def _align_after_pause(self) -> None:
        if self._pause:
            self._pause.cancel()
        self._pause = threading.Timer(_PAUSE_SECONDS, self._align)
        self._pause.daemon = True
        self._pause.start()

    def _align(self) -> None:
        """Align outside the lock, so that no lesson waits. If one has come, the work is dropped.

        The state notes no action, so the log takes this for the end of the last change.
        """
        try:
            state = transaction.load(self._path)
            aligned = replace(state, alignment_due=True).aligned_if_due()
            if aligned.head is not state.head:
                transaction.save(aligned, self._path)
        except (MemheadError, OSError) as error:
            _log.debug("The alignment was not saved: %s", error)

    def _stamp_on_disk(self) -> tuple[int, ...] | None:
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_mtime_ns, status.st_size


def _with_encoders(model: Model, previous: Model) -> Model:
    if vectorizer := state_of(model).vectorizer:
        vectorizer.load(state_of(previous).vectorizer)
    return model
