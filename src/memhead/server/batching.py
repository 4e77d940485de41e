"""Threads that each take together the jobs that arrived while they were busy."""

from __future__ import annotations

import asyncio
import contextlib
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Generic, TypeAlias, TypeVar

Job = TypeVar("Job")
_Promise: TypeAlias = "Future[Any] | asyncio.Future[Any]"

_MOST_JOBS = 256


class Batcher(Generic[Job]):
    """`work` returns an outcome for each job: its result, or the exception that it raised."""

    def __init__(self, work: Callable[[list[Job]], list[Any]], threads: int = 1) -> None:
        self._work, self._threads = work, threads
        self._waiting: list[tuple[Job, _Promise]] = []
        self.n_running = 0
        self._changed = threading.Condition()
        for _ in range(threads):
            threading.Thread(target=self._run, daemon=True).start()

    def submit(self, job: Job) -> Future[Any]:
        future: Future[Any] = Future()
        future.set_running_or_notify_cancel()  # A job is done even if its client leaves.
        self._add(job, future)
        return future

    async def result(self, job: Job) -> Any:
        """Like awaiting `submit`, but a whole batch wakes the event loop only once."""
        self._add(job, future := asyncio.get_running_loop().create_future())
        return await future

    def _add(self, job: Job, future: _Promise) -> None:
        with self._changed:
            self._waiting.append((job, future))
            self._changed.notify()

    def _take(self) -> list[tuple[Job, _Promise]]:
        """Take no more than an even share, or clients that wait in step would idle the others."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting)
            share = min(-(-(len(self._waiting) + self.n_running) // self._threads), _MOST_JOBS)
            batch, self._waiting = self._waiting[:share], self._waiting[share:]
            self.n_running += len(batch)
            return batch

    def _run(self) -> None:
        while True:
            batch = self._take()
            try:
                outcomes = self._work([job for job, _ in batch])
            except Exception as error:
                outcomes = [error] * len(batch)
            with self._changed:
                self.n_running -= len(batch)
            by_loop: dict[asyncio.AbstractEventLoop | None, list[tuple[_Promise, Any]]] = {}
            for (_, future), outcome in zip(batch, outcomes, strict=True):
                loop = future.get_loop() if isinstance(future, asyncio.Future) else None
                by_loop.setdefault(loop, []).append((future, outcome))
            for loop, own in by_loop.items():
                if loop is None:
                    _settle(own)
                    continue
                with contextlib.suppress(RuntimeError):  # The server has stopped meanwhile.
                    loop.call_soon_threadsafe(_settle, own)


def _settle(outcomes: list[tuple[_Promise, Any]]) -> None:
    for future, outcome in outcomes:
        if future.cancelled():
            continue
        if isinstance(outcome, Exception):
            future.set_exception(outcome)
        else:
            future.set_result(outcome)
