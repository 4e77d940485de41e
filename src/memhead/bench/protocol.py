"""Choose each method's settings on validation rows at half the stream, and then test it."""

from __future__ import annotations

import functools
import logging
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from memhead.bench import metrics
from memhead.bench.journal import Journal
from memhead.bench.method import Method, Settings
from memhead.bench.streams.stream import Array, Rows, Stream
from memhead.errors import MemheadError, counted

PAPER_SEEDS = (1234, 123456, 12346578)
METRICS = {
    "accuracy": metrics.average_accuracy,
    "incremental_accuracy": metrics.incremental_accuracy,
    "forgetting": metrics.forgetting,
    "forward_transfer": metrics.forward_transfer,
}

_log = logging.getLogger("memhead")


def seeds(count: int) -> list[int]:
    """The papers' three, and then 1, 2, 3 and so on."""
    return [*PAPER_SEEDS, *range(1, count)][:count]


@dataclass(frozen=True)
class Protocol:
    stream: Stream
    journal: Journal
    n_draws: int
    seeds: Sequence[int]
    looks_ahead: bool = True
    """Whether to test on intervals that are still to come, as forward transfer needs."""
    test_every: int = 1
    """How many intervals lie between full tests. In between, only the newest is tested."""
    blas_threads: int | None = 1
    """NumPy and SciPy each bring a BLAS, whose idle threads spin. A step of one row that uses
    both then waits for a core, and takes 30 to 120 times as long."""

    def evaluate(self, name: str, method: Method) -> dict[str, Any]:
        """Search, test with every seed, and summarise in JSON values."""
        settings, search = self.search(name, method)
        runs = []
        for seed in self.seeds if method.is_random else self.seeds[:1]:
            _log.info("%s: testing with seed %d.", name, seed)
            runs.append({"seed": seed} | self._trial(name, method, settings, seed, "test"))
        runs = [run | _measured(run) for run in runs]
        return summarise(runs) | {"settings": settings, "search": search, "runs": runs}

    def search(self, name: str, method: Method) -> tuple[Settings, list[dict[str, Any]]]:
        """Return the best draw, which is the earliest of equals, and every draw's score."""
        draws = method.draws(self.n_draws)
        if len(draws) == 1:
            return draws[0], []
        self.stream.require_rows(self.stream.val, "validation", self.stream.half)
        if len(np.unique(self.stream.val.y[self.stream.val.interval < self.stream.half])) < 2:
            _log.warning(
                "%s: the first half of the stream has one class, so the search cannot tell which "
                "settings are best.",
                name,
            )
        _log.info("%s: trying %s of settings.", name, counted(len(draws), "set"))
        scores = []
        for settings in draws:
            trial = self._trial(name, method, settings, self.seeds[0], "validation")
            scores.append(0.0 if trial["diverged"] else float(np.mean(trial["matrix"][-1])))
        search = [{"settings": d, "accuracy": s} for d, s in zip(draws, scores, strict=True)]
        return draws[int(np.argmax(scores))], search

    def _trial(
        self, name: str, method: Method, settings: Settings, seed: int, stage: str
    ) -> dict[str, Any]:
        identity = [self.stream.fingerprint, name, method.version]
        identity += [f"every {self.test_every}"] * (stage == "test" and self.test_every > 1)
        run = functools.partial(self._run, method, settings, seed, stage)
        with threadpool_limits(self.blas_threads, "blas"):
            return self.journal.once([*identity, settings, seed, stage], run)

    def _run(self, method: Method, settings: Settings, seed: int, stage: str) -> dict[str, Any]:
        is_test, stream = stage == "test", self.stream
        count, held_out = (
            (stream.n_intervals, stream.test) if is_test else (stream.half, stream.val)
        )
        matrix = np.full((count, count), np.nan)
        learner = method.make(seed=seed, **settings)
        seconds, diverged = 0.0, False
        for now in range(count):
            lesson = stream.train.during(now)
            is_last = now == count - 1
            is_full = is_last or now == 0 or (now + 1) % self.test_every == 0
            is_asked = is_last or (
                is_test and method.answers_midway and (is_full or not method.refits)
            )
            is_due = held_out.interval < (count if self.looks_ahead else now + 1)
            asked = held_out.take(is_asked & (is_due if is_full else held_out.interval == now))
            started = time.perf_counter()
            try:
                with np.errstate(over="raise", invalid="raise", under="ignore"):
                    learner.partial_fit(lesson.X, lesson.y)
                    if is_asked:
                        matrix[now] = _score(learner.predict(asked.X), asked, count)
            except (FloatingPointError, np.linalg.LinAlgError, MemheadError) as error:
                if not _is_divergence(error):
                    raise
                matrix[now:], diverged = 0, True
                break
            finally:
                seconds += time.perf_counter() - started
        kept = matrix if is_test else matrix[-1:]
        return {
            "matrix": np.where(np.isnan(kept), np.array(None), kept).tolist(),
            "bytes": learner.n_bytes,
            "seconds": seconds,
            "diverged": diverged,
        }


def summarise(runs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """Each metric's mean, deviation and standard error over the runs, or None if not measured."""
    summary: dict[str, Any] = {}
    for name in METRICS:
        values = np.array([run[name] for run in runs], float)
        error = values.std(ddof=1) / np.sqrt(len(runs)) if len(runs) > 1 else np.nan
        found = {name: values.mean(), f"{name}_std": values.std(), f"{name}_se": error}
        summary |= {key: _number(value) for key, value in found.items()}
    return summary | {
        "bytes": max(run["bytes"] for run in runs),
        # The median leaves out what only a first run pays, such as compiling.
        "seconds": float(np.median([run["seconds"] for run in runs])),
        "diverged": sum(run["diverged"] for run in runs),
    }


def _measured(run: dict[str, Any]) -> dict[str, float | None]:
    matrix = np.array(run["matrix"], float)
    return {name: _number(metric(matrix)) for name, metric in METRICS.items()}


def _score(predicted: Array, asked: Rows, n_intervals: int) -> Array:
    return metrics.accuracy_by_interval(predicted == asked.y, asked.interval, n_intervals)


def _is_divergence(error: Exception) -> bool:
    """The library's heads tell a user whose learning rate is too high to lower it."""
    is_own = isinstance(error, MemheadError)
    return not is_own or (error.__cause__ is None and "learning_rate" in str(error))


def _number(value: Any) -> float | None:
    return None if np.isnan(value) else float(value)
