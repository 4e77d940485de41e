"""Whether the model can answer at once, which a trial question both shows and brings about."""

from __future__ import annotations

import logging
import threading
from typing import Any

from memhead.encoders import probe_input
from memhead.model import Model
from memhead.model.model import state_of
from memhead.model.transaction import GoneError
from memhead.server.served import ServedModel

_PATIENCE_SECONDS = 0.5
"""Half of the time that Kubernetes gives a probe by default."""
_CELLS = {"number": 1, "date": "2024-01-31"}
_log = logging.getLogger("memhead")


class Readiness:
    """It stays ready through lessons, or one lesson would take every replica out of service."""

    def __init__(self, served: ServedModel) -> None:
        self._served, self._has_answered = served, False
        self._trial: threading.Thread | None = None
        self._starting = threading.Lock()

    def obstacle(self, patience: float = _PATIENCE_SECONDS) -> str | None:
        """Say why it cannot answer yet, and start a trial if one is due.

        Anyone may read the reason, so it names no path and no label.
        """
        try:
            model = self._served.model()
        except (GoneError, OSError):
            return "The model's file is gone, or cannot be reached. Put it back."
        if not state_of(model).labels:
            self._has_answered = False
            return "The model has no labels. Check the server's path, or teach it some rows."
        if self._has_answered:
            return None
        with self._starting:
            if not (self._trial and self._trial.is_alive()):
                self._trial = threading.Thread(target=self._try, args=(model,), daemon=True)
                self._trial.start()
            trial = self._trial
        trial.join(patience)
        if trial.is_alive():
            return "The model is preparing its first answer. Ask again soon."
        return None if self._has_answered else "The model cannot answer. The server's log says why."

    def _try(self, model: Model) -> None:
        try:
            model.predict([_made_up_row(model)], top=2, opens_files=False)
        except Exception as error:
            _log.warning("The server is not ready, since the model cannot answer: %s", error)
        else:
            self._has_answered = True


def _made_up_row(model: Model) -> Any:
    info = state_of(model).describe()
    if "vector" in (kinds := info["columns"]).values():
        return [1.0] * info["features"]
    cells = {name: _CELLS.get(kind) or probe_input(kind) for name, kind in kinds.items()}
    return next(iter(cells.values())) if [*kinds.values()] == ["image"] else cells
