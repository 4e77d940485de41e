"""Tasks that behave as calls in this process would: in its folder, with their notes and errors."""

from __future__ import annotations

import contextlib
import logging
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, TypeVar

T = TypeVar("T")
Ref: TypeAlias = Any
"""An object in Ray's store, which may still be in the making."""
Note: TypeAlias = tuple[int, str]

_log = logging.getLogger("memhead")


@dataclass
class Report:
    """What a task tells the command."""

    value: Any = None
    notes: list[Note] = field(default_factory=list)
    error: Exception | None = None

    def result(self, told: set[Note] | None = None) -> Any:
        """Log its notes, and raise its error. Each worker would repeat a note that is `told`."""
        for note in self.notes:
            if told is None or note not in told:
                _log.log(note[0], "%s", note[1])
        if told is not None:
            told.update(self.notes)
        if self.error:
            raise self.error
        return self.value


class Slot(NamedTuple):
    """A batch in Ray's store. Small ones lie together in a list, which one task then takes."""

    group: Ref
    place: int = 0
    is_last: bool = True


class Context(NamedTuple):
    """What a worker takes over from the command."""

    folder: Path

    @contextlib.contextmanager
    def reporting(self) -> Iterator[Report]:
        with contextlib.suppress(OSError):  # A node that lacks the folder can use full paths.
            os.chdir(self.folder)
        handler = _Notes(report := Report())
        _log.setLevel(logging.INFO)
        _log.addHandler(handler)
        try:
            yield report
        except Exception as error:
            report.error = error
        finally:
            _log.removeHandler(handler)


class _Notes(logging.Handler):
    def __init__(self, report: Report) -> None:
        super().__init__()
        self._report = report

    def emit(self, record: logging.LogRecord) -> None:
        self._report.notes.append((record.levelno, record.getMessage()))


def called(context: Context, call: Callable[[], Any]) -> Report:
    with context.reporting() as report:
        report.value = call()
    return report


def ahead(started: Iterable[T | None], most: int) -> Iterator[T]:
    """Start so many tasks ahead of the one that is given. None asks for the oldest at once.

    An error in starting one waits for its turn, so that the first fault of the data is raised.
    """
    waiting: deque[T] = deque()
    try:
        for task in started:
            if task is not None:
                waiting.append(task)
            if task is None or len(waiting) > most:
                yield waiting.popleft()
    except Exception:
        yield from waiting
        raise
    while waiting:
        yield waiting.popleft()
