"""The default image encoder: its speed beside transformers, and its accuracy on Fashion-MNIST."""

from __future__ import annotations

import argparse
import gzip
import itertools
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps
from sklearn.datasets import load_sample_images
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV

from benchmarks.measuring import print_table, side_by_side
from memhead import Model
from memhead.encoders import hub
from memhead.encoders.identity import QUANTIZATIONS
from memhead.encoders.pictures import read_picture, read_square

_ROWS_A_CLASS = {"train": 500, "t10k": 200}
_LARGE = (4000, 3000)
_BATCH = 16


def write_folders(source: Path, split: str, folder: Path, n_each: int) -> None:
    def read(name: str, header_bytes: int) -> NDArray[Any]:
        content = gzip.decompress((source / f"{split}-{name}-ubyte.gz").read_bytes())
        return np.frombuffer(content, np.uint8, offset=header_bytes)

    images, labels = read("images-idx3", 16).reshape(-1, 28, 28), read("labels-idx1", 8)
    for label in range(10):
        (folder / str(label)).mkdir(parents=True, exist_ok=True)
        for row in np.flatnonzero(labels == label)[:n_each]:
            Image.fromarray(images[row]).save(folder / f"{label}/{row}.png")


def accuracy(arguments: argparse.Namespace, folder: Path, settings: dict[str, int]) -> None:
    rows = []
    for quantization in QUANTIZATIONS:
        files = [folder / f"{split}-{quantization}.npz" for split in _ROWS_A_CLASS]
        for file, (split, n_each) in zip(files, _ROWS_A_CLASS.items(), strict=True):
            if not file.exists():
                write_folders(arguments.source, split, folder / split, n_each)
                Model(**settings, quantization=quantization).embed_to(file, folder / split)
        train, test = map(np.load, files)
        search = GridSearchCV(LogisticRegression(max_iter=2000), {"C": [10, 30, 100, 300]}, cv=3)
        scores = [search.fit(train["X"], train["y"]).score(test["X"], test["y"])]
        for align in (False, True):
            model = Model()
            model.learn(files[0], align=align)
            scores.append(model.evaluate(files[1])["accuracy"])
        rows.append((quantization, *(f"{score:.2%}" for score in scores)))
    print_table(("Quantization", "Logistic regression", "memhead, plain", "memhead, aligned"), rows)


def write_large(photos: list[Path], folder: Path, n_files: int) -> None:
    """Save photographs at a phone's size. Their grain makes them as slow to decode as its files."""
    rng = np.random.default_rng(0)
    grain = rng.normal(0, 4, (_LARGE[1], _LARGE[0], 1)).astype(np.int16)
    for number, path in zip(range(n_files), itertools.cycle(photos)):
        with Image.open(path) as photo:
            pixels = np.asarray(ImageOps.fit(photo.convert("RGB"), _LARGE))
        grainy = (pixels + np.roll(grain, number, axis=0)).clip(0, 255).astype(np.uint8)
        (folder / str(number % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(grainy).save(folder / f"{number % 2}/{number}.jpg", quality=90)


def photographs(arguments: argparse.Namespace) -> list[Path]:
    if arguments.photos:
        return sorted(arguments.photos.rglob("*.jpg"))
    return [Path(file) for file in load_sample_images().filenames]


def transformers_encoder(side: int) -> Callable[[list[Path]], object]:
    """The model and the processor as their description uses them, in batches."""
    import torch
    import transformers

    place = hub.find_new(hub.DEFAULT_IMAGE)
    sizes = {"size": {"shortest_edge": side * 256 // 224}, "crop_size": side}
    processor = transformers.AutoImageProcessor.from_pretrained(place.folder, **sizes)
    network = transformers.AutoModel.from_pretrained(place.folder).eval()

    @torch.inference_mode()
    def encode(paths: list[Path]) -> object:
        batches = (paths[start : start + _BATCH] for start in range(0, len(paths), _BATCH))
        inputs = (processor(list(map(Image.open, it)), return_tensors="pt") for it in batches)
        return [network(**it).pooler_output for it in inputs]

    return encode


def speed(arguments: argparse.Namespace, folder: Path, settings: dict[str, int]) -> None:
    write_folders(arguments.source, "train", folder / "small", 8)
    write_large(photographs(arguments), folder / "large", 32)
    models = {name: Model(**settings, quantization=name) for name in QUANTIZATIONS}
    for model in models.values():
        model.learn(folder / "small")
    side = models["none"].info()["settings"]["image_size"]
    theirs, rows = transformers_encoder(side), []
    for name, files in (("Small PNGs", "small"), ("12-megapixel JPEGs", "large")):
        paths = sorted((folder / files).glob("*/*"))
        decoded = [read_square(path, side) for path in paths]
        actions = {
            "transformers": partial(theirs, paths),
            "memhead": partial(models["none"].predict, folder / files),
            "memhead, already decoded": partial(models["none"].predict, decoded),
            "memhead, int8": partial(models["int8"].predict, folder / files),
        }
        times = side_by_side(actions, rounds=3)
        for method, time in times.items():
            ratio = times["transformers"] / time
            rows.append((name, method, f"{len(paths) / time:.1f}", f"{ratio:.2f}"))
    print_table(("Files", "Method", "Images a second", "Ratio (target 1.5)"), rows)


def decoding(arguments: argparse.Namespace, folder: Path, settings: dict[str, int]) -> None:
    photos = photographs(arguments)
    write_large(photos, folder / "each", len(photos))
    paths, model = sorted((folder / "each").glob("*/*")), Model(**settings)
    whole = np.vstack([model.embed([read_picture(path)]) for path in paths])
    cosines = (model.embed(paths) * whole).sum(axis=1)
    row = (len(paths), f"{cosines.mean():.4f}", f"{cosines.min():.4f}")
    print_table(("JPEGs", "Cosine with the fully decoded, mean", "Least (target 0.999)"), [row])


def main() -> None:
    parts = (speed, decoding, accuracy)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="the folder of Fashion-MNIST's four .gz files")
    parser.add_argument("--photos", type=Path, help="a folder of .jpg, in place of scikit-learn's")
    parser.add_argument("--image-size", type=int, help="in place of the encoder's own size")
    parser.add_argument("--only", choices=[part.__name__ for part in parts])
    parser.add_argument("--keep", type=Path, help="a folder that keeps the vectors between runs")
    arguments = parser.parse_args()
    settings = {"image_size": arguments.image_size} if arguments.image_size else {}
    with tempfile.TemporaryDirectory() as folder:
        for part in parts:
            if arguments.only in (None, part.__name__):
                part(arguments, arguments.keep or Path(folder), settings)


if __name__ == "__main__":
    main()
