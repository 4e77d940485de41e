"""The class-incremental method of Section 4.1 of the Memory Head paper."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from memhead.errors import MemheadError, check_choice
from memhead.nn import _checkpoint, _tasks
from memhead.nn._alignment import ClassGaussians, align
from memhead.nn._backbones import load_backbone
from memhead.nn._linear import MemoryLinear
from memhead.nn._runtime import evaluating, without_cached_casts
from memhead.nn._settings import parse_options
from memhead.nn._training import LearnerSettings, features_of, train_task

HeadMaker: TypeAlias = Callable[[int, int], nn.Module]
FilePath: TypeAlias = str | os.PathLike[str]

_HEADS: dict[str, HeadMaker] = {
    "memory": functools.partial(MemoryLinear, preset="cifar100"),
    "linear": nn.Linear,
}
_log = logging.getLogger("memhead")


class SlowLearner(nn.Module):
    """Fine-tune a backbone on one task after another, each with classes and a head of its own.

    A task trains only its own head, and the backbone at a hundredth of that rate. Prediction
    needs no task id: the highest output of all the heads wins. A data set is any `Dataset` of
    (input tensor, whole-number label).

    Parameters
    ----------
    backbone : nn.Module, str or path
        A module from a batch of inputs to a batch of features, which is trained in place, or a
        name or folder for `load_backbone`.
    head : "memory", "linear" or a function of (features, classes), default "memory"
        "memory" is a `MemoryLinear` of 10 units, with the paper's settings for CIFAR-100.
    epochs, batch_size : int, default 20 and 128
    learning_rate : float, default 0.01
        The head's rate, under SGD.
    backbone_factor : float, default 0.01
        The backbone's rate over the head's. 0 freezes it.
    backbone_clip : float, optional
        The largest norm of the backbone's gradient. The paper has none, but DINOv2 needs one.
    momentum, weight_decay : float, default 0
        Neither moves a unit that did not win.
    cut_rate_after : int, optional
        After this many of a task's epochs, both rates fall to a tenth.
    align : bool, default True
        Class Alignment: keep a Gaussian for each class, and from the second task on, predict
        with copies of the heads that were retrained together on features drawn from them.
    seed : int, default 0
    workers : int, default 0
        Processes that load data.
    """

    _like: Tensor

    def __init__(
        self, backbone: nn.Module | FilePath, head: str | HeadMaker = "memory", **options: Any
    ) -> None:
        super().__init__()
        self.settings = parse_options(LearnerSettings, options)
        if isinstance(head, nn.Module):
            raise MemheadError(
                "Each task needs a new head, so pass a class or function, not a layer."
            )
        if not callable(head):
            check_choice("head", head, list(_HEADS))
        self._make_head = head if callable(head) else _HEADS[head]
        if not isinstance(backbone, nn.Module | str | os.PathLike):
            raise MemheadError(f"backbone must be an nn.Module or a name, not {backbone!r}.")
        self.backbone = backbone if isinstance(backbone, nn.Module) else load_backbone(backbone)
        self.heads, self.aligned_heads = nn.ModuleList(), nn.ModuleList()
        self._gaussians = nn.ModuleList()
        self._tasks: list[_tasks.Task] = []
        self._width = 0
        # It follows `.to()`, and so tells where heads belong even if the backbone has no weights.
        like = next(self.backbone.parameters(), torch.empty(0)).new_empty(0)
        self.register_buffer("_like", like, persistent=False)

    @property
    def classes(self) -> list[int]:
        """The labels learned so far, in the order of the outputs."""
        return [label for task in self._tasks for label in task.classes]

    def forward(self, inputs: Tensor, aligned: bool = True) -> Tensor:
        """Return the logits of all `classes`. This never learns, whatever the mode."""
        if not self._tasks:
            raise MemheadError("The learner has learned nothing yet. Call fit or learn_task first.")
        heads = self.aligned_heads if aligned and self.aligned_heads else self.heads
        with evaluating(self):
            features = features_of(self.backbone, inputs, self._like)
            return torch.cat([head(features) for head in heads], dim=1)

    @torch.no_grad()
    def predict(self, inputs: Tensor, aligned: bool = True) -> Tensor:
        """Return a label for each input. `aligned=False` asks the unaligned heads."""
        best = self(inputs, aligned).argmax(dim=1)
        labels: Tensor = torch.tensor(self.classes, device=best.device)[best]
        return labels

    def accuracy(self, *datasets: Dataset[Any], aligned: bool = True) -> float:
        """Return the share of all the examples of `datasets` that `predict` gets right."""
        if not datasets:
            raise MemheadError("accuracy needs at least one data set.")
        hits = [
            self.predict(inputs, aligned).cpu() == labels.cpu()
            for dataset in datasets
            for inputs, labels in self._batches(dataset)
        ]
        return torch.cat(hits).double().mean().item()

    def fit(
        self,
        tasks: Sequence[Dataset[Any]],
        tests: Sequence[Dataset[Any]] = (),
        checkpoint: FilePath | None = None,
    ) -> list[float]:
        """Learn, in order, those of `tasks` that are not yet finished.

        With one test set for each task, return the accuracy after each task on all the tests so
        far: the paper's A_T is the last, and A_avg their mean. With `checkpoint`, save there
        after each task, and start from that file if it exists.
        """
        if not isinstance(tasks, Sequence) or not isinstance(tests, Sequence):
            raise MemheadError("fit takes lists of data sets. For a single task, call learn_task.")
        if tests and len(tests) != len(tasks):
            raise MemheadError(f"Give one test set for each of the {len(tasks)} tasks, or none.")
        with self._seeded():  # Reading an item may draw an augmentation.
            for dataset in (*tasks, *tests):
                _tasks.check_dataset(dataset)
        if checkpoint is not None:
            _checkpoint.check_writable(Path(checkpoint))
        with self._undo_on_failure():  # The checkpoint may prove to be of other tasks.
            if checkpoint is not None and Path(checkpoint).exists():
                self.load(checkpoint)
            for number, (done, dataset) in enumerate(zip(self._tasks, tasks, strict=False), 1):
                _tasks.check_unchanged(number, done, self._describe(dataset), scored=bool(tests))
        for number in range(len(self._tasks), len(tasks)):
            # A task that is learned but not scored could never be scored later.
            with self._undo_on_failure() if tests else contextlib.nullcontext():
                self.learn_task(tasks[number])
                if tests:
                    self._tasks[-1].accuracy = self.accuracy(*tests[: number + 1])
                    _log.info("Accuracy on the tasks so far: %.4f", self._tasks[-1].accuracy)
            if checkpoint is not None:
                self.save(checkpoint)
        return [task.accuracy for task in self._tasks[: len(tests)] if task.accuracy is not None]

    def learn_task(self, dataset: Dataset[Any]) -> None:
        """Learn one more task, whose classes are all new. If it fails, nothing has changed."""
        with self._seeded(), self._undo_on_failure(), torch.enable_grad(), without_cached_casts():
            task = self._describe(dataset)
            _tasks.check_new(task, self.classes, self.settings.align)
            _log.info("Task %d: classes %s", len(self._tasks) + 1, task.classes)
            classes = torch.tensor(task.classes)

            def epoch(shuffle: bool = True) -> Iterator[tuple[Tensor, Tensor]]:
                for inputs, labels in self._batches(dataset, shuffle):
                    yield inputs, torch.searchsorted(classes, labels.cpu())

            width = self._features(next(epoch(shuffle=False))[0][:1]).shape[1]
            head = self._make_head(width, len(classes)).to(self._like)
            train_task(self.backbone, head, epoch, self.settings)
            heads, aligned = nn.ModuleList([*self.heads, head]), nn.ModuleList()
            gaussians = nn.ModuleList(self._gaussians)
            if self.settings.align:
                pairs = [(self._features(x).cpu(), targets) for x, targets in epoch(shuffle=False)]
                own = ClassGaussians(len(classes), width).to(self._like)
                own.fit(torch.cat([x for x, _ in pairs]), torch.cat([y for _, y in pairs]))
                gaussians.append(own)
                if self._tasks:
                    aligned = align(heads, list(gaussians))  # type: ignore[arg-type]
        self.heads, self.aligned_heads, self._gaussians = heads, aligned, gaussians
        self._tasks, self._width = [*self._tasks, task], width

    def save(self, path: FilePath) -> None:
        """Write all it knows to one safetensors file. A kill leaves the earlier file whole."""
        tasks = [dataclasses.asdict(task) for task in self._tasks]
        notes = {"recipe": self._recipe(self.heads), "tasks": tasks, "width": self._width}
        _checkpoint.write(Path(path), self.state_dict(), notes)

    def load(self, path: FilePath) -> Self:
        """Take up what `save` wrote, from a learner that was built as this one was."""
        tensors, notes = _checkpoint.read(path := Path(path))
        tasks, width = [_tasks.Task(**task) for task in notes["tasks"]], notes["width"]
        sizes = [len(task.classes) for task in tasks]
        with_gaussians = sizes if self.settings.align else []
        with_aligned = with_gaussians if len(sizes) > 1 else []
        with self._seeded():
            parts = {
                "heads": nn.ModuleList(self._make_head(width, n) for n in sizes),
                "aligned_heads": nn.ModuleList(self._make_head(width, n) for n in with_aligned),
                "_gaussians": nn.ModuleList(ClassGaussians(n, width) for n in with_gaussians),
            }
        saved = {"form": "paper"} | notes["recipe"]  # Older checkpoints name no form.
        _checkpoint.check_same_recipe(path, saved, self._recipe(parts["heads"]))
        whole = nn.ModuleDict({"backbone": self.backbone, **parts})
        _checkpoint.check_same_shapes(path, tensors, whole.state_dict())
        for name, part in parts.items():
            setattr(self, name, part.to(self._like))
        with without_cached_casts():
            self.load_state_dict(tensors)
        self._tasks, self._width = tasks, width
        return self

    def _recipe(self, heads: nn.ModuleList) -> dict[str, Any]:
        """All that shapes a run's result and that its tensors do not show."""
        recipe = dataclasses.asdict(self.settings)
        del recipe["workers"]
        recipe["image_size"] = getattr(self.backbone, "image_size", None)
        if heads and isinstance(heads[0], MemoryLinear):
            recipe |= {"head": "memory", **dataclasses.asdict(heads[0].settings)}
        elif heads:
            recipe["head"] = "linear" if type(heads[0]) is nn.Linear else type(heads[0]).__name__
        return recipe

    def _batches(
        self, dataset: Dataset[Any], shuffle: bool = False
    ) -> Iterator[tuple[Tensor, Tensor]]:
        return _tasks.batches(dataset, self.settings.batch_size, self.settings.workers, shuffle)

    def _describe(self, dataset: Dataset[Any]) -> _tasks.Task:
        return _tasks.describe(self._batches(dataset))

    @torch.no_grad()
    def _features(self, inputs: Tensor) -> Tensor:
        with evaluating(self.backbone):
            return features_of(self.backbone, inputs, self._like)

    @contextlib.contextmanager
    def _seeded(self) -> Iterator[None]:
        """Draw from (seed, task) alone, so that a resumed run equals an unbroken one."""
        entropy = np.random.SeedSequence([self.settings.seed, len(self._tasks)])
        device = self._like.device
        devices, kind = ([], "cuda") if device.type == "cpu" else ([device], device.type)
        with torch.random.fork_rng(devices, device_type=kind):
            # `manual_seed` would also seed every GPU, which a learner on the CPU has not forked.
            seed = torch.manual_seed if devices else torch.default_generator.manual_seed
            seed(int(entropy.generate_state(1)[0]))
            yield

    @contextlib.contextmanager
    def _undo_on_failure(self) -> Iterator[None]:
        before = {name: t.to("cpu", copy=True) for name, t in self.backbone.state_dict().items()}
        known = self.heads, self.aligned_heads, self._gaussians, self._tasks, self._width
        try:
            yield
        except BaseException:
            self.heads, self.aligned_heads, self._gaussians, self._tasks, self._width = known
            self.backbone.load_state_dict(before)
            raise
