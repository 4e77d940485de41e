"""Fashion-MNIST (Zalando Research, MIT licence) as five tasks of two classes."""

import argparse
import gzip
import sys
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import TensorDataset


def add_data_options(parser: argparse.ArgumentParser, train: int, test: int) -> None:
    parser.add_argument(
        "--data",
        type=Path,
        default="/usr/share/datasets/fashion-mnist",
        help="the folder of the four .gz files (default: where Debian's package puts them)",
    )
    parser.add_argument("--train", type=int, default=train, help="training pictures for each class")
    parser.add_argument("--test", type=int, default=test, help="test pictures for each class")
    parser.add_argument(
        "--validate",
        action="store_true",
        help="score on spare training pictures, to choose settings without seeing the test set",
    )


def load_tasks(options: argparse.Namespace) -> tuple[list[TensorDataset], list[TensorDataset]]:
    """Return the training and test sets. Pictures are (1, 28, 28), from 0 to 1."""
    tasks = _split(options.data, "train", slice(options.train))
    if options.validate:
        return tasks, _split(options.data, "train", slice(-options.test, None))
    return tasks, _split(options.data, "t10k", slice(options.test))


def _split(folder: Path, part: str, of_each_class: slice) -> list[TensorDataset]:
    pictures = _read(folder / f"{part}-images-idx3-ubyte.gz", header=16).view(-1, 1, 28, 28)
    labels = _read(folder / f"{part}-labels-idx1-ubyte.gz", header=8).long()
    by_class = [torch.where(labels == label)[0][of_each_class] for label in range(10)]
    by_task = [torch.cat(by_class[first : first + 2]) for first in range(0, 10, 2)]
    return [TensorDataset(pictures[rows] / 255, labels[rows]) for rows in by_task]


def _read(path: Path, header: int) -> torch.Tensor:
    if not path.is_file():
        sys.exit(
            f"There is no {path}. Run `apt-get install dataset-fashion-mnist`, or get the four .gz "
            "files from https://github.com/zalandoresearch/fashion-mnist and pass --data FOLDER."
        )
    return torch.tensor(np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header))
