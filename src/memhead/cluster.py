"""Encoding and learning on Ray. Internal: use `--ray`.

This process reads the data and keeps the model. Actors encode the rows, and their vectors come
back in order. These are split by label among tasks, each of which gets only its own classes. A
class depends on its own rows alone, so the result is the model that one process would make.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import itertools
import logging
import os
import pickle
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from memhead.encoders.base import Encoded
from memhead.errors import MemheadError, import_extra
from memhead.heads.base import Head, check_vectors
from memhead.heads.growing import GrowingHead
from memhead.model import Model
from memhead.model.features import Features
from memhead.model.workers import Job, Part, Workers

_JOBS_FOR_AN_ACTOR = 128
"""Rows are handed to Ray Data in windows, so that memory does not grow with the data."""
_ROUND_VALUES = 1 << 25


@contextlib.contextmanager
def on_ray(model: Model, address: str, *, gpu: bool) -> Iterator[None]:
    """Run the model's work on the Ray at `address`, or on one started here for "local"."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == "local":
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Listen on localhost only.
    ray = import_extra("ray", "ray")
    context = import_extra("ray.data", "ray").DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    options = {"include_dashboard": False} if address == "local" else {}
    try:
        ray.init(address, log_to_driver=False, logging_level=logging.ERROR, **options)
    except (ConnectionError, ValueError) as error:
        raise MemheadError(
            f"Ray does not answer at {address} ({error}). Check the address, or give --ray alone."
        ) from error
    try:
        resource = "GPU" if gpu else "CPU"
        n_workers = int(ray.cluster_resources().get(resource, 0))
        if not n_workers:
            raise MemheadError(f"That Ray has no {resource}. Add a node that has one.")
        model._workers = RayWorkers(ray, n_workers, gpu)
        yield
    except ray.exceptions.RayError as error:
        raise MemheadError(f"Ray gave up ({error}). Nothing was saved: run it again.") from error
    finally:
        model._workers = Workers()
        ray.shutdown()


class RayWorkers(Workers):
    """Ray runs a task or restarts an actor again if its process dies."""

    def __init__(self, ray: Any, n_workers: int, gpu: bool) -> None:
        self._ray, self._n_workers, self._gpu = ray, n_workers, gpu

    def encode(self, features: Features, jobs: Iterable[Job]) -> Iterator[tuple[Job, Encoded]]:
        if not features.encoders:
            yield from super().encode(features, jobs)
            return
        jobs = iter(jobs)
        while window := list(itertools.islice(jobs, _JOBS_FOR_AN_ACTOR * self._n_workers)):
            items = [{"job": pickle.dumps(_portable(job))} for job in window]
            results = self._ray.data.from_items(items, override_num_blocks=len(items)).map(
                _EncodingActor,
                fn_constructor_args=(features.to_meta(), _chosen_folder(features), self._gpu),
                compute=self._ray.data.ActorPoolStrategy(size=min(self._n_workers, len(items))),
                **({"num_gpus": 1} if self._gpu else {"num_cpus": 1}),
            )
            for job, result in zip(window, results.iter_rows(), strict=True):
                outcome = pickle.loads(result["outcome"])  # From this run's own actors.
                if isinstance(outcome, Exception):
                    raise outcome
                yield job, outcome

    def teach(self, head: Head, parts: Iterable[Part]) -> None:
        if not isinstance(head, GrowingHead):  # Its classes share their units.
            return super().teach(head, parts)
        # The actors hold every CPU while rows are still coming, so these tasks ask for none.
        task = self._ray.remote(num_cpus=0, scheduling_strategy="SPREAD")(_taught)
        running: list[Any] = []
        for parts_of_round in _rounds(parts, head.n_features):
            self._collect(head, running)
            shares = _shares(parts_of_round, self._n_workers)
            running = [task.remote(head.only(labels), share) for labels, share in shares]
        return self._collect(head, running)

    def _collect(self, head: GrowingHead, running: list[Any]) -> None:
        # Ray's results are views of its own memory, and the model outlives the connection.
        head.adopt(copy.deepcopy(self._ray.get(running)))


class _EncodingActor:
    def __init__(self, features: dict[str, Any], folder: Path | None, gpu: bool) -> None:
        self._features, self._gpu = Features.from_meta(features, folder), gpu

    def __call__(self, item: dict[str, bytes]) -> dict[str, bytes]:
        outcome: Encoded | Exception
        try:
            for encoder in self._features.encoders.values() if self._gpu else ():
                encoder.load().use_gpu()  # type: ignore[attr-defined]
            self._gpu = False
            job = pickle.loads(item["job"])
            outcome = self._features.encode(job.batch, job.rows)
        except (MemheadError, ImportError) as error:
            outcome = error
        return {"outcome": pickle.dumps(outcome)}


def _chosen_folder(features: Features) -> Path | None:
    """Where the user said that the encoder's files are, if anywhere."""
    choice = next(iter(features.encoders.values())).choice
    is_path = isinstance(choice, str | os.PathLike) and Path(choice).exists()
    return Path(str(choice)).absolute() if is_path else None


def _portable(job: Job) -> Job:
    """Drop the source's reader, and root relative paths, which mean nothing to another process."""
    folder = (job.batch.source.folder or Path()).absolute()
    source = dataclasses.replace(job.batch.source, chunks=iter, folder=folder)  # type: ignore[arg-type]
    return Job(dataclasses.replace(job.batch, source=source), job.rows)


def _taught(head: GrowingHead, parts: list[Part]) -> GrowingHead:
    head.threads = 1
    Workers().teach(head, parts)
    return head


def _rounds(parts: Iterable[Part], width: int | None) -> Iterator[list[Part]]:
    """Gather parts into rounds of a bounded size. So no label needs to fit in memory."""
    gathered: list[Part] = []
    for part in parts:
        width = check_vectors(part.vectors[:0], width).shape[1]
        gathered.append(part)
        if sum(it.vectors.size for it in gathered) >= _ROUND_VALUES:
            yield gathered
            gathered = []
    if gathered:
        yield gathered


def _shares(parts: list[Part], n_shares: int) -> Iterator[tuple[set[str], list[Part]]]:
    """Split parts by label, keeping each label's rows in order."""
    labels = {label for part in parts for label in part.labels}
    share_of = {label: zlib.crc32(label.encode()) % n_shares for label in labels}
    owners = [np.array([share_of[label] for label in part.labels]) for part in parts]
    for share in set(share_of.values()):
        own = {label for label in labels if share_of[label] == share}
        pieces = []
        for part, owner in zip(parts, owners, strict=True):
            rows = np.flatnonzero(owner == share)
            restatements = [it for it in part.restatements if it.label in own]
            pieces.append(Part(part.vectors[rows], [part.labels[r] for r in rows], restatements))
        yield own, pieces
