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
    """Fine-tune a network on one task after another, where each task brings new classes.

    This is the class-incremental method of Section 4.1 of the Memory Head paper. The backbone turns
    inputs into features, and each task gets a head of its own on top. A task trains only its own
    head, and the backbone at a hundredth of that rate, so that little is forgotten. Prediction
    needs no task id: the highest output of all the heads wins.

    Parameters
    ----------
    backbone : torch.nn.Module, str or path
        A module from a batch of inputs to a batch of features, which is trained in place, or a
        name or folder for `load_backbone`.
    head : {"memory", "linear"} or callable, default "memory"
        "memory" is a `MemoryLinear` with `preset="cifar100"`. A function takes the numbers of
        features and of classes, and returns a new module.
    **options
        With their defaults:

        - `epochs` (20), `batch_size` (128): for each task.
        - `learning_rate` (0.01): the head's rate, under SGD.
        - `backbone_factor` (0.01): the backbone's rate over the head's. 0 freezes the backbone.
        - `backbone_clip` (None): the largest norm of the backbone's gradient. The paper has none,
          but DINOv2 needs one, such as 1.
        - `momentum` (0), `weight_decay` (0): as in SGD. Neither moves a unit that did not win.
        - `cut_rate_after` (None): after this many of a task's epochs, both rates fall to a tenth.
        - `align` (True): Class Alignment. It keeps a Gaussian of each class's features. From the
          second task on, it predicts with copies of the heads that were trained together on
          samples from those Gaussians.
        - `seed` (0): seeds the heads and the order of the rows.
        - `workers` (0): how many processes load data.

    Raises
    ------
    MemheadError
        If an option is invalid, `head` is a layer, or the backbone cannot be loaded.

    Examples
    --------
    >>> import torch
    >>> from torch.utils.data import TensorDataset
    >>> from memhead.nn import SlowLearner
    >>> inputs, labels = 4 * torch.eye(4), torch.tensor([10, 20, 30, 40])
    >>> tasks = [TensorDataset(inputs[:2], labels[:2]), TensorDataset(inputs[2:], labels[2:])]
    >>> learner = SlowLearner(torch.nn.Identity(), learning_rate=0.5)
    >>> _ = learner.fit(tasks)
    >>> learner.predict(inputs).tolist()
    [10, 20, 30, 40]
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
        """The labels learned so far, in the order of the outputs: by task, and sorted within each.

        Examples
        --------
        >>> import torch
        >>> from torch.utils.data import TensorDataset
        >>> from memhead.nn import SlowLearner
        >>> inputs, labels = 4 * torch.eye(4), torch.tensor([10, 20, 30, 40])
        >>> learner = SlowLearner(torch.nn.Identity(), "linear", learning_rate=0.5)
        >>> learner.learn_task(TensorDataset(inputs[2:], labels[2:]))
        >>> learner.learn_task(TensorDataset(inputs[:2], labels[:2]))
        >>> learner.classes
        [30, 40, 10, 20]
        """
        return [label for task in self._tasks for label in task.classes]

    def forward(self, inputs: Tensor, aligned: bool = True) -> Tensor:
        """Return the logits of all classes. Call the learner itself. It never learns from a call.

        Parameters
        ----------
        inputs : torch.Tensor
            A batch for the backbone.
        aligned : bool, default True
            False asks the heads as each task left them, without Class Alignment.

        Returns
        -------
        torch.Tensor
            Of shape (inputs, classes), with columns in the order of `classes`.

        Raises
        ------
        MemheadError
            If no task has been learned, or `inputs` is no tensor.

        Examples
        --------
        >>> import torch
        >>> from torch.utils.data import TensorDataset
        >>> from memhead.nn import SlowLearner
        >>> inputs, labels = 4 * torch.eye(4), torch.tensor([10, 20, 30, 40])
        >>> learner = SlowLearner(torch.nn.Identity(), "linear", learning_rate=0.5)
        >>> learner.learn_task(TensorDataset(inputs, labels))
        >>> learner(inputs[:3]).shape
        torch.Size([3, 4])
        """
        if not self._tasks:
            raise MemheadError("The learner has learned nothing yet. Call fit or learn_task first.")
        heads = self.aligned_heads if aligned and self.aligned_heads else self.heads
        with evaluating(self):
            features = features_of(self.backbone, inputs, self._like)
            return torch.cat([head(features) for head in heads], dim=1)

    @torch.no_grad()
    def predict(self, inputs: Tensor, aligned: bool = True) -> Tensor:
        """Return the best label for each input, among the classes of all tasks.

        Parameters
        ----------
        inputs : torch.Tensor
            A batch for the backbone.
        aligned : bool, default True
            False asks the heads as each task left them, without Class Alignment.

        Returns
        -------
        torch.Tensor
            One of `classes` for each input.

        Raises
        ------
        MemheadError
            If no task has been learned, or `inputs` is no tensor.

        Examples
        --------
        >>> import torch
        >>> from torch.utils.data import TensorDataset
        >>> from memhead.nn import SlowLearner
        >>> inputs, labels = 4 * torch.eye(4), torch.tensor([10, 20, 30, 40])
        >>> learner = SlowLearner(torch.nn.Identity(), "linear", learning_rate=0.5)
        >>> learner.learn_task(TensorDataset(inputs, labels))
        >>> learner.predict(torch.tensor([[0.0, 3.0, 0.5, 0.0]])).tolist()
        [20]
        """
        best = self(inputs, aligned).argmax(dim=1)
        labels: Tensor = torch.tensor(self.classes, device=best.device)[best]
        return labels

    def accuracy(self, *datasets: Dataset[Any], aligned: bool = True) -> float:
        """Return the share of examples that `predict` gets right.

        Parameters
        ----------
        *datasets : torch.utils.data.Dataset
            One or more data sets of (input tensor, whole-number label).
        aligned : bool, default True
            False asks the heads as each task left them, without Class Alignment.

        Returns
        -------
        float
            The accuracy on all their examples together, from 0 to 1.

        Raises
        ------
        MemheadError
            If no task has been learned, or a data set is missing, empty or of another form.

        Examples
        --------
        >>> import torch
        >>> from torch.utils.data import TensorDataset
        >>> from memhead.nn import SlowLearner
        >>> inputs, labels = 4 * torch.eye(4), torch.tensor([10, 20, 30, 40])
        >>> learner = SlowLearner(torch.nn.Identity(), "linear", learning_rate=0.5)
        >>> learner.learn_task(TensorDataset(inputs[:2], labels[:2]))
        >>> learner.accuracy(TensorDataset(inputs, labels))  # It knows two of the four classes.
        0.5
        """
        if not datasets:
            raise MemheadError("accuracy was given no data set. Pass one or more.")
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
        """Learn a list of tasks in order, passing over those that are finished already.

        Parameters
        ----------
        tasks : sequence of torch.utils.data.Dataset
            Data sets of (input tensor, whole-number label), each with only new classes. The list
            starts with any tasks that the learner or its checkpoint has finished.
        tests : sequence of torch.utils.data.Dataset, optional
            One test set for each task.
        checkpoint : str or path, optional
            A file to which the learner is saved after each task, and from which it starts if the
            file exists.

        Returns
        -------
        list of float
            The accuracy after each task, on the tests of all tasks so far. The paper's A_T is the
            last, and its A_avg is their mean. The list is empty if there are no `tests`.

        Raises
        ------
        MemheadError
            If a task repeats a class, a finished task has changed, or the checkpoint was made with
            other settings. A task that fails is undone, and the earlier ones stay.

        Examples
        --------
        >>> import torch
        >>> from torch.utils.data import TensorDataset
        >>> from memhead.nn import SlowLearner
        >>> inputs, labels = 4 * torch.eye(4), torch.tensor([10, 20, 30, 40])
        >>> learner = SlowLearner(torch.nn.Identity(), "linear", learning_rate=0.5)
        >>> tasks = [TensorDataset(inputs[:2], labels[:2]), TensorDataset(inputs[2:], labels[2:])]
        >>> learner.fit(tasks, tests=tasks, checkpoint="run.safetensors")
        [1.0, 1.0]
        """
        if not isinstance(tasks, Sequence) or not isinstance(tests, Sequence):
            raise MemheadError("fit takes lists of data sets. For a single task, call learn_task.")
        if tests and len(tests) != len(tasks):
            raise MemheadError(
                f"There are {len(tasks)} tasks and {len(tests)} test sets. "
                "Give one test set for each task, or none."
            )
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
        """Learn one more task. If that fails, nothing has changed.

        Parameters
        ----------
        dataset : torch.utils.data.Dataset
            Pairs of (input tensor, whole-number label), whose classes are all new.

        Raises
        ------
        MemheadError
            If the data set is empty or of another form, a class was in an earlier task, or the
            loss is no longer finite. With `align=False`, also if the task has only one class.

        Examples
        --------
        >>> import torch
        >>> from torch.utils.data import TensorDataset
        >>> from memhead.nn import SlowLearner
        >>> inputs, labels = 4 * torch.eye(4), torch.tensor([10, 20, 30, 40])
        >>> learner = SlowLearner(torch.nn.Identity(), "linear", learning_rate=0.5)
        >>> learner.learn_task(TensorDataset(inputs[:2], labels[:2]))
        >>> learner.learn_task(TensorDataset(inputs[2:], labels[2:]))
        >>> learner.predict(inputs).tolist()
        [10, 20, 30, 40]
        """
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
        """Write the backbone, the heads and the classes' Gaussians to one safetensors file.

        Parameters
        ----------
        path : str or path
            The file. If it exists, it is replaced in one step, so a kill leaves it whole.

        Raises
        ------
        MemheadError
            If the file cannot be written.

        Examples
        --------
        >>> import torch
        >>> from torch.utils.data import TensorDataset
        >>> from memhead.nn import SlowLearner
        >>> inputs, labels = 4 * torch.eye(4), torch.tensor([10, 20, 30, 40])
        >>> learner = SlowLearner(torch.nn.Identity(), "linear", learning_rate=0.5)
        >>> learner.learn_task(TensorDataset(inputs, labels))
        >>> learner.save("learner.safetensors")
        >>> again = SlowLearner(torch.nn.Identity(), "linear", learning_rate=0.5)
        >>> again.load("learner.safetensors").classes
        [10, 20, 30, 40]
        """
        tasks = [dataclasses.asdict(task) for task in self._tasks]
        notes = {"recipe": self._recipe(self.heads), "tasks": tasks, "width": self._width}
        _checkpoint.write(Path(path), self.state_dict(), notes)

    def load(self, path: FilePath) -> Self:
        """Take up what `save` wrote. Build this learner as the saved one was built, and then load.

        Loading runs no code from the file. `load_state_dict` cannot stand in for it, since a new
        learner has no heads.

        Parameters
        ----------
        path : str or path
            A file from `save`, or a checkpoint of `fit`.

        Returns
        -------
        Self
            The learner itself.

        Raises
        ------
        MemheadError
            If the file is missing or damaged, or was made with other options, another head or
            another shape of backbone.

        Examples
        --------
        >>> import torch
        >>> from torch.utils.data import TensorDataset
        >>> from memhead.nn import SlowLearner
        >>> inputs, labels = 4 * torch.eye(4), torch.tensor([10, 20, 30, 40])
        >>> learner = SlowLearner(torch.nn.Identity(), "linear", learning_rate=0.5)
        >>> _ = learner.fit([TensorDataset(inputs, labels)], checkpoint="run.safetensors")
        >>> again = SlowLearner(torch.nn.Identity(), "linear", learning_rate=0.5)
        >>> again.load("run.safetensors").predict(inputs).tolist()
        [10, 20, 30, 40]
        """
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
