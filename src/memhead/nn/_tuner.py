"""The slow learner's training of one task, set up to tune a model's encoder in a few minutes.

As in the paper, a new head learns over a backbone that it may move only a little. Here the head
compares cosines and starts at the labels' means, so that each label's rows draw together, which is
what the growing head needs. It is then thrown away.
"""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from memhead.encoders import Encoder
from memhead.encoders.image import TorchImage
from memhead.encoders.text_torch import TorchText
from memhead.encoders.tuning import Tuning
from memhead.errors import MemheadError
from memhead.nn import _checkpoint
from memhead.nn._low_rank import LowRank
from memhead.nn._runtime import fastest_device, without_cached_casts
from memhead.nn._training import LearnerSettings, train_task
from memhead.nn._twins import Item, refusal, twin_of
from memhead.storage.access import Limit

_BATCH_ROWS = 16
_PASSES, _LEAST_STEPS, _MOST_STEPS = 3, 100, 2000
"""Few rows get more passes. Very many get fewer, unless the caller has set a time."""
_HEAD_RATE, _BACKBONE_RATE = 1e-3, 1e-3
_WARM_UP, _DONE = 0.08, 1 - 1e-9
_SHARPNESS = 16.0
_SECONDS_BETWEEN_SAVES = 10
_NOT_PLAIN = "its files do not hold its weights as plain floats"
_log = logging.getLogger("memhead")


@dataclass(frozen=True)
class Task:
    rows: Sequence[Sequence[Item]]
    labels: Sequence[Sequence[int]]
    """One or more for each row."""
    means: NDArray[np.float32]
    """Each label's mean vector, less the centre."""
    centre: NDArray[np.float32]
    name: str
    """Differs between tasks, so that no checkpoint of another is taken up."""


@dataclass(frozen=True)
class Run:
    deadline: float | None
    """By `time.monotonic`."""
    minutes: float | None
    """Those that the caller has allowed for all the work."""
    checkpoint: Path | None
    limits: Sequence[Limit]
    """Who may open the checkpoint, which has seen the rows."""
    report: Callable[[int, float], None]
    """Takes the rows just done, and the seconds left."""


class _CosineHead(nn.Module):
    centre: Tensor

    def __init__(self, task: Task) -> None:
        super().__init__()
        self.weight = nn.Parameter(functional.normalize(torch.tensor(task.means)))
        self.register_buffer("centre", torch.tensor(task.centre))

    def forward(self, features: Tensor) -> Tensor:
        directions = functional.normalize(features - self.centre)
        return _SHARPNESS * directions @ functional.normalize(self.weight).T


class Tuner:
    """For one task. The encoder itself does not change."""

    @torch.inference_mode(False)
    def __init__(self, encoder: Encoder) -> None:
        self.twin = twin_of(encoder)
        self._low_rank = self.twin.low_rank = LowRank(self.twin.network)
        if not self._low_rank.ups:
            raise refusal(encoder, "it has no linear layers or plain convolutions")
        # The search takes seconds, which must not come after the time for tuning has run out.
        in_torch = isinstance(encoder.load(), TorchText | TorchImage)
        folder = encoder.place().folder
        files = {it: (folder / it).read_bytes() for it in encoder.identity.files if not in_torch}
        self._spots = self._low_rank.spots(files)
        if not (in_torch or any(self._spots)):
            raise refusal(encoder, _NOT_PLAIN)
        self.twin.to(fastest_device())

    @torch.inference_mode(False)
    def tune(self, task: Task, run: Run) -> Tuning:
        head = _CosineHead(task).to(fastest_device())
        steps = _Steps(task, run, nn.ModuleList([head, self._low_rank]), self.twin.batch)
        settings = LearnerSettings(epochs=steps.n_passes, backbone_clip=1.0)
        with torch.enable_grad(), without_cached_casts():
            train_task(self.twin, head, steps.next_pass, settings, steps.optimizer)
        return Tuning(tuple(self._low_rank.changes(self._spots)))

    def check(self, tuned: Encoder) -> None:
        """Prove that the encoder, with the result of `tune`, is the network that was tuned."""
        if not self.twin.agrees_with(tuned):
            raise refusal(tuned, _NOT_PLAIN)


class _Steps:
    """Gives the batches, and between them sets the rates, keeps the time and saves.

    The rates rise, then fall to zero as `share` goes to 1. A step moves that on by its part of the
    planned steps, or of the time left if that is more. So a run that is cut short still ends well.
    """

    def __init__(self, task: Task, run: Run, parts: nn.ModuleList, batch: Any) -> None:
        self._task, self._run, self._parts, self._batch = task, run, parts, batch
        groups = [{"params": list(part.parameters())} for part in parts]
        self.optimizer = torch.optim.Adam(groups, betas=(0.9, 0.98), foreach=True)
        self._a_pass = math.ceil(len(task.rows) / _BATCH_ROWS)
        wanted = max(_PASSES * self._a_pass, _LEAST_STEPS)
        self._planned = min(wanted, math.inf if run.deadline else _MOST_STEPS)
        self._step, self._share, self._pass = 0, 0.0, 0
        self._resume()
        last = self._step + round((1 - self._share) * self._planned)
        self.n_passes = max(math.ceil(last / self._a_pass), 1)
        self._started, self._first_share = time.monotonic(), self._share
        self._saved = self._started

    def next_pass(self) -> Iterator[tuple[Tensor, Tensor]]:
        number, self._pass = self._pass, self._pass + 1
        batches = self._batches(number)
        while self._step // self._a_pass == number and self._share < _DONE:
            rows, before = batches[self._step % self._a_pass], time.monotonic()
            middle = self._share + 0.5 / self._planned
            factor = max(min(middle / _WARM_UP, (1 - middle) / (1 - _WARM_UP)), 0)
            for group, rate in zip(
                self.optimizer.param_groups, (_HEAD_RATE, _BACKBONE_RATE), strict=True
            ):
                group["lr"] = rate * factor
            rng = np.random.default_rng([1, self._step])
            yield self._batch([self._task.rows[it] for it in rows], rng), self._targets(rows)
            self._advance(len(rows), before)

    def _batches(self, number: int) -> list[NDArray[np.intp]]:
        """Rows of like length go together, so that little is padded."""
        rng = np.random.default_rng([0, number])
        sizes = np.array([sum(item.size for item in row) + 1 for row in self._task.rows])
        order = np.argsort(sizes * np.exp(0.05 * rng.standard_normal(len(sizes))))
        batches = np.array_split(order, self._a_pass)
        return [batches[at] for at in rng.permutation(self._a_pass)]

    def _targets(self, rows: NDArray[np.intp]) -> Tensor:
        """A row's labels share it evenly, which draws it to the sum of their directions.

        Smoothing would make all other labels equally far, and so undo what the encoder knows.
        """
        shares = torch.zeros(len(rows), len(self._task.means), dtype=torch.float32)
        for own, row in zip(shares, rows, strict=True):
            labels = list(self._task.labels[row])
            own[labels] = 1 / len(labels)
        return shares

    def _advance(self, n_rows: int, before: float) -> None:
        now, deadline = time.monotonic(), self._run.deadline
        of_time = (now - before) / max(deadline - before, 1e-9) if deadline else 0.0
        self._share = min(self._share + max(1 / self._planned, (1 - self._share) * of_time), 1.0)
        self._step += 1
        if now - self._saved >= _SECONDS_BETWEEN_SAVES or self._share >= _DONE:
            self._save()
            self._saved = now
        pace = (now - self._started) / (self._share - self._first_share)
        self._run.report(n_rows, pace * (1 - self._share))

    def _save(self) -> None:
        if self._run.checkpoint:
            tensors = self._parts.state_dict()
            for number, own in self.optimizer.state_dict()["state"].items():
                tensors |= {f"adam.{number}.{name}": it for name, it in own.items()}
            notes = {"task": self._task.name, "step": self._step, "share": self._share}
            notes["minutes"] = self._run.minutes
            _checkpoint.write(self._run.checkpoint, tensors, notes, self._run.limits)

    def _resume(self) -> None:
        if not (path := self._run.checkpoint):
            return
        _checkpoint.check_writable(path)
        if not path.exists():
            return
        try:
            tensors, notes = _checkpoint.read(path)
        except MemheadError:
            tensors, notes = {}, {}
        if "task" not in notes:
            raise MemheadError(
                f"{path} is damaged, or is not a checkpoint of `Model.adapt`, and would be lost. "
                "Move or delete it, and adapt again."
            )
        if notes["task"] != self._task.name:
            _log.warning("%s is from other rows or another encoder, so tuning starts afresh.", path)
            return
        was_cut_short = notes["share"] >= _DONE and notes["step"] < self._planned
        if was_cut_short and (self._run.minutes or math.inf) > (notes.get("minutes") or math.inf):
            _log.info("%s is from a run that had less time, so tuning starts afresh.", path)
            return
        state = self.optimizer.state_dict()
        for key in [key for key in tensors if key.startswith("adam.")]:
            _, number, name = key.split(".")
            state["state"].setdefault(int(number), {})[name] = tensors.pop(key)
        self.optimizer.load_state_dict(state)
        self._parts.load_state_dict(tensors)
        self._step, self._share = notes["step"], notes["share"]
        _log.info("Resuming from %s, with %.0f%% of the tuning done.", path, 100 * self._share)
