"""The model's `Workers`, on Ray. Ray runs a task again if its process dies."""

from __future__ import annotations

import functools
import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from memhead.cluster.reading import PieceReader
from memhead.cluster.sharing import packed
from memhead.cluster.tasks import Context, Note, Ref, Report, Slot, ahead, called
from memhead.cluster.teaching import Teacher
from memhead.data.batches import Batch, BatchReader, Stream
from memhead.errors import import_extra
from memhead.model.feed.training import Training
from memhead.model.feed.workers import Held, Job, Tally, Workers

T = TypeVar("T")

_log = logging.getLogger("memhead")


class RayWorkers(Workers):
    """`n_workers` encode: one for each CPU, or with `gpu` for each GPU."""

    are_remote = True

    def __init__(self, ray: Any, n_workers: int, gpu: bool) -> None:
        self._ray, self._n_workers, self._gpu = ray, n_workers, gpu
        self._n_cpus = int(ray.cluster_resources()["CPU"])
        self._call, self._step = ray.remote(called), ray.remote(num_returns=2)(_stepped)
        self._is_reached: dict[Path, bool] = {}

    def can_reach(self, path: Path) -> bool:
        self._look_for([path])
        return self._is_reached[path]

    def at_files(self, calls: Sequence[tuple[Path | None, Callable[[], T]]]) -> Iterator[T]:
        self._look_for([path for path, _ in calls if path])
        context = Context(Path.cwd())

        def started(path: Path | None, call: Callable[[], T]) -> Callable[[], T]:
            if not (path and self._is_reached[path]):
                return call
            report = self._call.remote(context, call)
            return lambda: self._ray.get(report).result()

        return (result() for result in ahead(itertools.starmap(started, calls), self._n_cpus))

    def read(
        self,
        reader: BatchReader,
        streams: Iterable[Stream],
        look: Callable[[Batch], tuple[Batch, T]],
    ) -> Iterator[tuple[Stream, Held, T]]:
        def is_for_workers(stream: Stream) -> bool:
            file, pieces = stream.source.file, stream.source.pieces
            return bool(pieces) and reader.given is None and (not file or self.can_reach(file))

        for are_for_workers, own in itertools.groupby(streams, is_for_workers):
            if are_for_workers:
                yield from PieceReader(self._ray, self._n_cpus, reader).batches(list(own), look)
            else:
                for stream, batch, found in super().read(reader, own, look):
                    yield stream, Slot(self._ray.put([batch])), found

    def map(
        self,
        step: Callable[..., tuple[Any, T]],
        jobs: Iterable[Job | None],
        encoders: Iterable[Any] = (),
    ) -> Iterator[tuple[Held, T]]:
        on_gpu = list(encoders) if self._gpu else []
        # In a list, it is not fetched for each task.
        shared = [self._ray.put(packed(self._ray, (step, on_gpu)))]
        n_workers = self._n_workers if on_gpu else self._n_cpus
        tasks = itertools.cycle(self._gpu_actors() if on_gpu else [self._step])
        context, told = Context(Path.cwd()), set[Note]()
        started = (it and next(tasks).remote(context, shared, *it) for it in _grouped(jobs))
        for group, reports in ahead(started, 2 * n_workers):
            for report in self._ray.get(reports):
                yield group, report.result(told)

    def teach(self, training: Training, examples: Iterable[tuple[Held, Tally]]) -> None:
        Teacher(self._ray, self._n_cpus, training).teach(examples)

    @functools.cached_property
    def _actors(self) -> list[Any]:
        """A task could land in any process, and each would keep its hold on a GPU's memory."""
        kind = self._ray.remote(num_gpus=1, num_cpus=0, max_restarts=-1, max_task_retries=3)(_Actor)
        return [kind.remote() for _ in range(self._n_workers)]

    def _gpu_actors(self) -> list[Any]:
        return [actor.step.options(num_returns=2) for actor in self._actors]

    def _look_for(self, paths: list[Path]) -> None:
        """Ask each node whether it has these files, with the size and time that they have here."""
        if not (paths := [path for path in paths if path not in self._is_reached]):
            return
        strategies = import_extra("ray.util.scheduling_strategies", "ray")
        stamps, context = functools.partial(_stamps, paths), Context(Path.cwd())
        nodes = [it for it in self._ray.nodes() if it["Alive"] and it["Resources"].get("CPU")]
        places = (strategies.NodeAffinitySchedulingStrategy(it["NodeID"], True) for it in nodes)
        asked = [
            self._call.options(scheduling_strategy=it).remote(context, stamps) for it in places
        ]
        found = [stamps(), *(report.result() for report in self._ray.get(asked))]
        for path, *own in zip(paths, *found, strict=True):
            self._is_reached[path] = len(set(own)) == 1
        if lacking := [path for path in paths if not self._is_reached[path]]:
            note = (
                "Not every node has the same copy of %s, so this process does that work itself, "
                "which is slower. To share the work, put the files at the same path on every "
                "node."
            )
            _log.warning(
                note, str(lacking[0]) + f" and {len(lacking) - 1} more" * (len(lacking) > 1)
            )


def _stamps(paths: list[Path]) -> list[tuple[int, int] | None]:
    found = (path.stat() if path.exists() else None for path in paths)
    return [it and (it.st_size, int(it.st_mtime)) for it in found]


@functools.lru_cache(maxsize=1)
def _loaded(shared: Ref) -> Any:
    """A worker keeps the step, and with it the encoders that it has loaded."""
    step, on_gpu = import_extra("ray", "ray").get(shared).opened()
    for encoder in on_gpu:
        encoder.load().use_gpu()
    return step


def _grouped(jobs: Iterable[Job | None]) -> Iterator[tuple[Ref, list[Job]] | None]:
    """Give a group of batches with its jobs, each of which starts with its batch's place there."""
    group, gathered = None, list[Job]()
    for job in jobs:
        if job:
            group = job[0].group
            gathered.append((job[0].place, *job[1:]))
        if gathered and (not job or job[0].is_last):
            yield group, gathered
            gathered = []
        if not job:
            yield None


def _stepped(
    context: Context, shared: list[Ref], batches: list[Batch], jobs: list[Job]
) -> tuple[list[Any], list[Report]]:
    """Return all that the step made to be held, and a report for each job."""
    made, reports = [], []
    for place, *arguments in jobs:
        with context.reporting() as report:
            held, report.value = _loaded(*shared)(batches[place], *arguments)
            made += [] if held is None else [held]
        reports.append(report)
        if report.error:
            break
    return made, reports


class _Actor:
    def step(self, *arguments: Any) -> tuple[list[Any], list[Report]]:
        return _stepped(*arguments)
