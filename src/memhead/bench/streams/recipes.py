"""From the command's DATA to a stream."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from memhead.bench.streams import noisy, plane
from memhead.bench.streams.pictures import pixels_of, read_pictures
from memhead.bench.streams.splits import (
    Labelled,
    Part,
    class_incremental,
    in_given_order,
    three_splits,
)
from memhead.bench.streams.stream import Stream
from memhead.bench.streams.vectors import read_vectors, rescaled
from memhead.errors import MemheadError, check_choice, choices_hint

_QUICK_ROWS = 1500
_QUICK_NOISY = Part(per_class=12, test_per_class=4, classes=10)


@dataclass(frozen=True)
class Recipe:
    """How to make a stream of vectors. Each field is the command's option of that name."""

    data: str
    tasks: int | None = None
    noise: bool = False
    part: Part = dataclasses.field(default_factory=Part)
    encoder: str | None = None
    label: str | None = None
    scale: str = "none"
    seed: int = 0
    recipe: str = "paper"

    def __post_init__(self) -> None:
        check_choice("recipe", self.recipe, list(noisy.RECIPES))

    def stream(self, cache: Path, *, quick: bool = False) -> Stream:
        path = Path(self.data)
        if not self.noise:
            self._refuse_options("is made without --noise", "recipe")
        if self.data in plane.NAMES and not path.exists():
            self._refuse_options(
                "is generated", "tasks", "noise", "part", "encoder", "label", "scale"
            )
            return plane.generate(self.data, self.seed)
        if not path.exists():
            hint = choices_hint(self.data, plane.NAMES)
            raise MemheadError(f"There is no file, folder or built-in stream {self.data!r}. {hint}")
        if self.noise:
            self._refuse_options("follows the NS-ImageNet recipe", "tasks", "label", "scale")
            part = _QUICK_NOISY if quick and self.part == Part() else self.part
            splits = three_splits(read_pictures(path), part, self.seed)
            recipe = noisy.RECIPES[self.recipe]
            recipe = recipe._replace(encoder=self.encoder or recipe.encoder)
            name = f"{name_of(path)}-noise{'-code' * (self.recipe == 'code')}"
            return noisy.noisy_domains(name, splits, recipe, cache, self.seed)
        if any(path.glob("train-images-idx3-ubyte*")) or (path / "train.bin").is_file():
            raise MemheadError(
                f"{path} holds packed images. Pass --noise to make a stream of them."
            )
        given = read_vectors(path, cache, self.encoder, self.label)
        has_intervals = self.tasks is None and (given["train"].interval != "").all()
        if not has_intervals:
            given = {name: Labelled.of(rows.X, rows.labels) for name, rows in given.items()}
        part = _quick_part(given["train"]) if quick and self.part == Part() else self.part
        splits = rescaled(three_splits(given, part, self.seed), self.scale)
        if has_intervals:
            return in_given_order(name_of(path), splits)
        return class_incremental(name_of(path), splits, self.tasks, self.seed)

    def _refuse_options(self, why: str, *names: str) -> None:
        for name in names:
            if getattr(self, name) != getattr(Recipe(self.data), name):
                option = "per-class, --test-per-class and --classes" if name == "part" else name
                raise MemheadError(f"The stream {self.data} {why}. Leave out --{option}.")


def picture_tasks(
    folder: Path, part: Part, tasks: int | None, side: int, seed: int, *, validate: bool
) -> Stream:
    """A class-incremental stream of the pictures themselves, for a backbone to learn."""
    splits = three_splits(read_pictures(folder), part, seed, validate=validate)
    return class_incremental(name_of(folder), [pixels_of(s, side) for s in splits], tasks, seed)


def name_of(path: Path) -> str:
    whole = path.resolve()
    return whole.name if whole.is_dir() else whole.stem


def _quick_part(train: Labelled) -> Part:
    if len(train.labels) <= _QUICK_ROWS:
        return Part()
    per_class = int(np.ceil(_QUICK_ROWS / len(train.groups())))
    return Part(per_class, max(2, per_class // 2))
