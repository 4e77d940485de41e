"""Fashion-MNIST as folders of PNG files, learned class by class through the default encoder."""

from __future__ import annotations

import argparse
import gzip
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from benchmarks.measuring import print_table, side_by_side
from memhead import Model
from memhead.encoders import Encoder


def write_folders(source: Path, split: str, folder: Path, n_each: int) -> None:
    def read(name: str, header_bytes: int) -> NDArray[Any]:
        content = gzip.decompress((source / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    images, labels = read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)
    for label in range(10):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        for row in np.flatnonzero(labels == label)[:n_each]:
            Image.fromarray(images[row]).save(folder / f"{label}/{row}.png")


def accuracy(source: Path, folder: Path, settings: dict[str, int]) -> None:
    for split, n_each in (("train", 500), ("t10k", 200)):
        if not (folder / f"{split}.npz").exists():
            write_folders(source, split, folder / split, n_each)
            Model(**settings).embed_to(folder / f"{split}.npz", folder / split)
    train, test = (np.load(folder / f"{split}.npz") for split in ("train", "t10k"))
    search = GridSearchCV(LogisticRegression(max_iter=2000), {"C": [10, 30, 100, 300]}, cv=3)
    scores = {"Logistic regression": search.fit(train["X"], train["y"]).score(test["X"], test["y"])}
    for name, align in (("memhead, plain", False), ("memhead, aligned", True)):
        model = Model()
        model.learn(folder / "train.npz", align=align)
        scores[name] = model.evaluate(folder / "t10k.npz")["accuracy"]
    print_table(("Method", "Accuracy, %"), [(n, f"{100 * s:.1f}") for n, s in scores.items()])


def speed(source: Path, folder: Path, settings: dict[str, int]) -> None:
    write_folders(source, "train", folder / "few", 16)
    model = Model(**settings)
    model.learn(folder / "few")
    network: Any = Encoder.create("image", None, settings).load()
    side = model.info()["settings"]["image_size"]
    batches = np.random.default_rng(0).standard_normal((10, 16, 3, side, side), np.float32)
    actions = {
        "The bare encoder": lambda: list(map(network.forward, batches)),
        "Learning a folder": partial(model.learn, folder / "few"),
    }
    times = side_by_side(actions, rounds=2)
    bare = times["The bare encoder"]
    rows = [(name, f"{160 / time:.1f}", f"{bare / time:.0%}") for name, time in times.items()]
    print_table(("", "Images a second", "Share"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the folder of Fashion-MNIST's four .gz files")
    parser.add_argument("--image-size", type=int, help="in place of the encoder's own size")
    parser.add_argument("--only", choices=("accuracy", "speed"))
    parser.add_argument("--keep", type=Path, help="a folder that keeps the vectors between runs")
    arguments = parser.parse_args()
    settings = {"image_size": arguments.image_size} if arguments.image_size else {}
    with tempfile.TemporaryDirectory() as folder:
        for part in (speed, accuracy):
            if arguments.only in (None, part.__name__):
                part(arguments.source, arguments.keep or Path(folder), settings)


if __name__ == "__main__":
    main()
