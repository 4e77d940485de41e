"""Workers read the pieces of files into batches, which stay in Ray's store.

A piece's lines and rows are numbered from those before it, and a quoted cell may reach into it.
So all pieces are first surveyed, each from its likely start. Going through the surveys in order
then gives the true starts, and a piece that was surveyed from another is surveyed again.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from memhead.cluster.tasks import Context, Note, Ref, Report, Slot, ahead, called
from memhead.data.batches import Batch, BatchReader, Stream
from memhead.data.readers.base import Chunk, empty_error
from memhead.data.readers.pieces import Cursor, Piece, Survey

Look: TypeAlias = Callable[[Batch], tuple[Batch, Any]]

_MOST_BYTES_AT_ONCE = 1 << 28
_GROUPS_AHEAD = 16
"""The reader of a piece that is larger than that waits, once it is so far ahead."""
_GROUP_ROWS = 1 << 14
_MOST_IN_A_GROUP = 16


class _Placed(NamedTuple):
    stream: Stream
    piece: Piece
    is_first: bool
    is_last: bool


class PieceReader:
    def __init__(self, ray: Any, n_workers: int, reader: BatchReader) -> None:
        self._ray, self._n_workers, self._reader = ray, n_workers, reader
        self._context, self._call = Context(Path.cwd()), ray.remote(called)
        self._read = ray.remote(_read)
        # While it waits it must hold no CPU, for which the tasks that it waits for may queue.
        self._read_slowly = ray.remote(
            num_cpus=0, _generator_backpressure_num_objects=2 * _GROUPS_AHEAD
        )(_read)

    def batches(self, streams: list[Stream], look: Look) -> Iterator[tuple[Stream, Slot, Any]]:
        told, reader, before = set[Note](), self._reader, self._reader.n_rows
        for placed, results in ahead(self._started(streams, look), self._n_workers):
            for reports in map(self._ray.get, results):
                group, n_batches = next(results), sum(bool(it.value) for it in reports)
                for place, report in enumerate(reports):
                    if found := report.result(told):
                        reader.n_rows += found[0]
                        yield placed.stream, Slot(group, place, place + 1 == n_batches), found[1]
            if placed.is_last:
                if reader.n_rows == before:
                    raise empty_error(placed.stream.source.name)
                before = reader.n_rows

    def _started(self, streams: list[Stream], look: Look) -> Iterator[tuple[_Placed, Any]]:
        reader, start = replace(self._reader), None
        surveys = ((it, self._survey(it, streams[-1])) for it in _pieces(streams))
        for placed, survey in ahead(surveys, 2 * self._n_workers):
            stream, piece, start = placed.stream, placed.piece, None if placed.is_first else start
            bare = replace(stream.source, chunks=_nothing, sample=None, pieces=None)
            task = self._read if piece.n_bytes <= _MOST_BYTES_AT_ONCE else self._read_slowly
            job = _Job(reader, stream._replace(source=bare), piece, start, look, self._n_workers)
            yield placed, task.remote(self._context, job)
            if survey:
                _, start, n_rows = self._settled(survey, piece, start)
                reader = replace(reader, n_rows=reader.n_rows + n_rows)

    def _survey(self, placed: _Placed, last: Stream) -> Ref | None:
        """Nothing depends on the last piece of all."""
        if placed.is_last and placed.stream is last:
            return None
        return self._call.remote(self._context, placed.piece.survey)

    def _settled(self, survey: Ref, piece: Piece, start: Cursor | None) -> Survey:
        report = self._ray.get(survey)
        if start:
            if not report.error and (moved := report.value.moved_to(start)):
                return Survey(*moved)
            report = self._ray.get(self._call.remote(self._context, partial(piece.survey, start)))
        return Survey(*report.result())


def _pieces(streams: list[Stream]) -> Iterator[_Placed]:
    for stream in streams:
        assert stream.source.pieces
        pairs = itertools.pairwise(itertools.chain([None], stream.source.pieces(), [None]))
        is_first = True
        for piece, following in pairs:
            if piece:
                yield _Placed(stream, piece, is_first, following is None)
                is_first = False
        if is_first:
            raise empty_error(stream.source.name)


def _nothing(size: int) -> Iterator[Chunk]:
    """Stands for a source's `chunks`, which may hold all the paths of a folder."""
    return iter(())


class _Job(NamedTuple):
    reader: BatchReader
    stream: Stream
    piece: Piece
    start: Cursor | None
    look: Look
    n_workers: int

    def batches(self) -> Iterator[tuple[Batch, Any]]:
        chunks = self.piece.chunks(self.start or self.piece.likely_start(), self.stream.size)
        yield from map(self.look, self.reader.batches(self.stream, chunks))

    def group_size(self) -> int:
        """A task costs the command milliseconds, so groups grow as the rows go by.

        One has at most a quarter of a worker's rows so far, and so leaves none idle for long.
        """
        n_rows = min(self.reader.n_rows // (4 * self.n_workers), _GROUP_ROWS)
        return min(max(n_rows // self.stream.size, 1), _MOST_IN_A_GROUP)


def _read(context: Context, job: _Job) -> Iterator[list[Report] | list[Batch]]:
    """Give the reports of each group, and then its batches. One more report has any error."""
    batches, is_done = job.batches(), False
    while not is_done:
        reports, group, size = [], list[Batch](), job.group_size()
        while len(group) < size and not is_done:
            with context.reporting() as report:
                for batch, found in itertools.islice(batches, 1):
                    group.append(batch)
                    report.value = len(batch), found
            reports.append(report)
            is_done = not report.value
        yield reports
        yield group
