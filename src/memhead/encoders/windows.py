"""Dealing a text's tokens into windows that an encoder can take."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Windows:
    """A text's tokens are an opening, a body and a closing, as in `[CLS] query: ... [SEP]`.

    Each window has the opening and the closing, and an even share of the body, so none is left
    with a few stray words. The methods take `lengths`, which count all of a text's tokens. They
    run on arrays, and on the tensors of an exported graph.

    >>> windows = Windows(max_tokens=5, max_windows=3, n_opening=1, n_closing=1)
    >>> places, mask = windows.places(np.array([[7]]), np.array([[0], [1]]), np.arange(5))
    >>> [row[real].tolist() for row, real in zip(places, mask)]
    [[0, 1, 2, 6], [0, 3, 4, 5, 6]]
    """

    max_tokens: int
    max_windows: int
    n_opening: int
    n_closing: int

    @property
    def longest(self) -> int:
        """The length of the longest text that is read whole."""
        return self._frame + self._room * self.max_windows

    def count(self, lengths: Any) -> Any:
        """How many windows each text has."""
        return np.maximum((self._body(lengths) + (self._room - 1)) // self._room, 1)

    def places(self, lengths: Any, numbers: Any, columns: Any) -> tuple[Any, Any]:
        """Where in its text each token of the windows `numbers` is, and which are not padding."""
        body, count = self._body(lengths), self.count(lengths)
        start = body * numbers // count
        size = body * (numbers + 1) // count - start + self._frame
        places = np.where(columns < self.n_opening, columns, columns + start)
        is_closing = columns > size - (self.n_closing + 1)
        return np.where(is_closing, columns + (lengths - size), places), columns < size

    def in_body(self, lengths: Any, columns: Any) -> Any:
        """Which of a text's tokens are its own, and are read."""
        return (columns > self.n_opening - 1) & (columns < self._body(lengths) + self.n_opening)

    @property
    def _frame(self) -> int:
        return self.n_opening + self.n_closing

    @property
    def _room(self) -> int:
        return self.max_tokens - self._frame

    def _body(self, lengths: Any) -> Any:
        return np.minimum(lengths, self.longest) - self._frame
