"""A thread that takes together all the jobs that arrived while it was busy."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Generic, TypeVar

Job = TypeVar("Job")

_MOST_JOBS = 256


class Batcher(Generic[Job]):
    """`work` returns an outcome for each job: its result, or the exception that it raised."""

    def __init__(self, work: Callable[[list[Job]], list[Any]]) -> None:
        self._work = work
        self._waiting: queue.SimpleQueue[tuple[Job, Future[Any]]] = queue.SimpleQueue()
        threading.Thread(target=self._run, daemon=True).start()

    def submit(self, job: Job) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()  # A job is done even if its client leaves.
        self._waiting.put((job, future))
        return future

    def _run(self) -> None:
        while True:
            batch = [self._waiting.get()]
            while len(batch) < _MOST_JOBS and not self._waiting.empty():
                batch.append(self._waiting.get())
            try:
                outcomes = self._work([job for job, _ in batch])
            except Exception as error:
                outcomes = [error] * len(batch)
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                if isinstance(outcome, Exception):
                    future.set_exception(outcome)
                else:
                    future.set_result(outcome)
