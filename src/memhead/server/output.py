"""What the server's process prints: a line for each request, notes, and nothing that was sent."""

from __future__ import annotations

import contextlib
import logging
import os
import sys
import traceback
from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_UPKEEP = (
    "model/history/recorded.py",
    "model/teach/recording.py",
    "model/teach/testing.py",
    "model/transaction.py",
    "record",
    "server",
    "storage",
)
"""Notes from here tell of files and counts. Those from elsewhere may quote cells, labels or ids."""


def print_request(line: str) -> None:
    """Write it to stdout in one piece. A full disk or a closed pipe fails no request."""
    if sys.stdout:
        with contextlib.suppress(OSError):  # With no buffer, nothing is left to fail at exit.
            os.write(sys.stdout.fileno(), f"{line}\n".encode())


def keep_inputs_out() -> None:
    """From now on, no logger of this process repeats what a client has sent."""
    logging.getLogger("memhead").addFilter(_is_about_upkeep)
    logging.getLogger("uvicorn.error").addFilter(_without_error_message)
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
    logging.captureWarnings(True)  # Those of the readers' libraries quote files.


def _is_about_upkeep(record: logging.LogRecord) -> bool:
    return any(Path(record.pathname).is_relative_to(_PACKAGE / it) for it in _UPKEEP)


def _without_error_message(record: logging.LogRecord) -> bool:
    """Keep a failure's kind and place. Its message may quote the value that caused it."""
    if record.exc_info and (error := record.exc_info[1]):
        frames = "".join(traceback.format_tb(error.__traceback__))
        record.exc_text = f"Traceback (most recent call last):\n{frames}{type(error).__name__}"
    return True
