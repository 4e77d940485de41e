"""Reading a user's data sets, whose items are (input, label)."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, IterableDataset

from memhead.errors import MemheadError


@dataclass
class Task:
    """What is remembered of a finished task, beside its tensors."""

    classes: list[int]
    """Sorted, and so in the order of its head's outputs."""
    rows: list[int]
    """How many examples each class had."""
    accuracy: float | None = None
    """On all the tasks up to this one, if `fit` had test sets."""


def batches(
    dataset: Dataset[Any], size: int, workers: int, shuffle: bool = False
) -> Iterator[tuple[Tensor, Tensor]]:
    # The order comes from a generator of its own, so the number of workers does not change it.
    seed = int(torch.randint(2**62, ())) if shuffle else 0
    order = torch.Generator().manual_seed(seed)
    check_dataset(dataset)
    for inputs, labels in DataLoader(dataset, size, shuffle, num_workers=workers, generator=order):
        yield inputs, labels.long()


def check_dataset(dataset: Dataset[Any]) -> None:
    is_indexed = hasattr(dataset, "__len__") and hasattr(dataset, "__getitem__")
    if not is_indexed or isinstance(dataset, IterableDataset | Tensor):
        raise MemheadError(
            f"A data set must have a length and items by index, each an (input, label) pair, and "
            f"this {type(dataset).__name__} is not one. Pass a Dataset, such as "
            "TensorDataset(inputs, labels)."
        )
    if not len(dataset):  # type: ignore[arg-type]
        raise MemheadError("A data set is empty. Give every task some examples.")
    _check_item(dataset[0])


def _check_item(item: Any) -> None:
    if isinstance(item, Dataset):
        raise MemheadError(
            "This is a list of data sets, where one was expected. Pass them one by one, as in "
            "accuracy(*tests), or give a list of tasks to fit."
        )
    if not isinstance(item, tuple | list) or len(item) != 2 or not hasattr(item[0], "shape"):
        raise MemheadError(
            "Each item of a data set must be a pair (input, label), with a tensor as its input. "
            "Convert pictures to tensors in the data set."
        )
    label = item[1]
    is_whole = hasattr(label, "__index__") and getattr(label, "ndim", 0) == 0
    if not is_whole or (isinstance(label, Tensor) and label.is_floating_point()):
        raise MemheadError(f"Labels must be whole numbers, not {label!r}. Number the classes.")


def describe(labelled: Iterator[tuple[Tensor, Tensor]]) -> Task:
    counts = Counter(label for _, labels in labelled for label in labels.tolist())
    classes = sorted(counts)
    return Task(classes, [counts[label] for label in classes])


def check_new(task: Task, known: list[int], aligning: bool) -> None:
    if repeated := sorted(set(task.classes) & set(known)):
        raise MemheadError(
            f"An earlier task has already taught the class {repeated[0]}. Each task must bring "
            "only new classes: number them on from the last."
        )
    if len(task.classes) == 1 and not aligning:
        raise MemheadError(
            "A task of one class has nothing to tell it from, so without alignment its head "
            "would learn nothing. Join it with another task, or set align=True."
        )


def check_unchanged(number: int, done: Task, given: Task, scored: bool) -> None:
    """Refuse to skip a task that is not the one that was finished."""
    if (done.classes, done.rows) != (given.classes, given.rows):
        raise MemheadError(
            f"Task {number} was learned with {sum(done.rows)} examples of the classes "
            f"{done.classes}, but now has {sum(given.rows)} of {given.classes}. Pass the finished "
            "tasks as they were, followed by the new ones, or start afresh."
        )
    if scored and done.accuracy is None:
        raise MemheadError(
            f"Task {number} was learned without tests, so its accuracy at that time is lost. "
            "Leave out tests and call accuracy() at the end, or start afresh."
        )
