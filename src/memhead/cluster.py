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
from unittest import mock

import numpy as np

from memhead.data.batches import Batch
from memhead.encoders.base import Encoded
from memhead.errors import MemheadError, import_extra
from memhead.heads.base import Head, check_vectors
from memhead.heads.growing import GrowingHead
from memhead.model.vectorizer import Vectorizer
from memhead.model.workers import WORKERS, Part, Workers

_BATCHES_FOR_AN_ACTOR = 128
"""Rows are handed to Ray Data in windows, so that memory does not grow with the data."""
_ROUND_VALUES = 1 << 25


@contextlib.contextmanager
def on_ray(address: str, *, gpu: bool) -> Iterator[None]:
    """Run the block's work on the Ray at `address`, or on one started here for "local"."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    if address == "local":
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Listen on localhost only.
    ray = import_extra("ray", "ray")
    context = import_extra("ray.data", "ray").DataContext.get_current()
    context.execution_options.preserve_order = True
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    start = _start_local if address == "local" else ray.init
    try:
        start(address, log_to_driver=False, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise MemheadError(
            f"Ray does not answer at {address} ({error}). Check the address, or give --ray alone."
        ) from error
    try:
        resource = "GPU" if gpu else "CPU"
        n_workers = int(ray.cluster_resources().get(resource, 0))
        if not n_workers:
            raise MemheadError(f"That Ray has no {resource}. Add a node that has one.")
        WORKERS.set(RayWorkers(ray, n_workers, gpu))
        yield
    except ray.exceptions.RayError as error:
        raise MemheadError(f"Ray gave up ({error}). Nothing was saved: run it again.") from error
    finally:
        WORKERS.set(Workers())
        ray.shutdown()


def _start_local(address: str, **options: Any) -> None:
    """Start a Ray that asks nothing of the cloud metadata address.

    Without a dashboard, Ray's API server holds only the usage reporter. That asks which cloud it
    is in even when reports are off, and no option leaves it out. Ray also asks about any TPU.
    """
    with mock.patch("ray._private.node.Node.start_api_server"):
        import_extra("ray", "ray").init(
            address, include_dashboard=False, resources={"TPU": 0}, **options
        )


class RayWorkers(Workers):
    """Ray runs a task or restarts an actor again if its process dies."""

    records_unasked = False

    def __init__(self, ray: Any, n_workers: int, gpu: bool) -> None:
        self._ray, self._n_workers, self._gpu = ray, n_workers, gpu

    def encode(
        self, vectorizer: Vectorizer, batches: Iterable[Batch]
    ) -> Iterator[tuple[Batch, Encoded]]:
        if not vectorizer.encoders:
            yield from super().encode(vectorizer, batches)
            return
        batches = iter(batches)
        while window := list(itertools.islice(batches, _BATCHES_FOR_AN_ACTOR * self._n_workers)):
            items = [{"batch": pickle.dumps(_portable(batch, vectorizer))} for batch in window]
            results = self._ray.data.from_items(items, override_num_blocks=len(items)).map(
                _EncodingActor,
                fn_constructor_args=(vectorizer, self._gpu),
                compute=self._ray.data.ActorPoolStrategy(size=min(self._n_workers, len(items))),
                **({"num_gpus": 1} if self._gpu else {"num_cpus": 1}),
            )
            for batch, result in zip(window, results.iter_rows(), strict=True):
                outcome = pickle.loads(result["outcome"])  # From this run's own actors.
                if isinstance(outcome, Exception):
                    raise outcome
                yield batch, outcome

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
    def __init__(self, vectorizer: Vectorizer, gpu: bool) -> None:
        self._vectorizer, self._gpu = vectorizer, gpu

    def __call__(self, item: dict[str, bytes]) -> dict[str, bytes]:
        outcome: Encoded | Exception
        try:
            for encoder in self._vectorizer.encoders.values() if self._gpu else ():
                encoder.load().use_gpu()  # type: ignore[attr-defined]
            self._gpu = False
            outcome = self._vectorizer.encode(pickle.loads(item["batch"]))
        except (MemheadError, ImportError) as error:
            outcome = error
        return {"outcome": pickle.dumps(outcome)}


def _portable(batch: Batch, vectorizer: Vectorizer) -> Batch:
    """Root the relative paths of images, which mean nothing to another process."""
    columns = dict(batch.columns)
    for name in columns.keys() & {column.name for column in vectorizer.schema.of("image")}:
        columns[name] = [it.absolute() if isinstance(it, Path) else it for it in columns[name]]
    return dataclasses.replace(batch, columns=columns)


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
            names = [part.labels[row] for row in rows]
            pieces.append(Part(part.vectors[rows], names, part.gaps[rows], restatements))
        yield own, pieces
