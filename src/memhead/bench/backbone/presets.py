"""Sizes of the backbone suite: the paper's own, and two that a CPU finishes."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from memhead.bench.streams.splits import Part
from memhead.errors import MemheadError, check_choice


@dataclass(frozen=True)
class Preset:
    """The defaults are Section 4.1 of the Memory Head paper, as its authors' code runs it."""

    backbone: str = "google/vit-base-patch16-224-in21k"
    image_size: int = 224
    tasks: int | None = 10
    epochs: int = 50
    batch_size: int = 128
    backbone_clip: float | None = None
    """The largest norm of the backbone's gradient, for every method that trains it."""
    buffer: int = 1000
    gdumb_epochs: int = 50
    fisher_images: int = 1024
    """EWC estimates its Fisher information from this many images of a task, one at a time."""
    augment: bool = True
    """Whether training images are cropped, mirrored and brightened at random."""
    draws: int = 1
    """The first draw is the paper's setting. With no other, no rows are held out to validate."""
    part: Part = field(default_factory=Part)
    momentum: float = 0.9
    weight_decay: float = 5e-4
    full_rate_share: float = 0.8
    """After this share of a task's epochs, SGD's rates fall to a tenth."""
    bfloat16: bool = False
    """Whether the backbone computes in it, which is faster on a GPU."""

    def training(self, learning_rate: float) -> dict[str, Any]:
        """The options of `SlowLearner`, under which its competitors train too."""
        shared = ("epochs", "batch_size", "backbone_clip", "momentum", "weight_decay")
        return {name: getattr(self, name) for name in shared} | {
            "learning_rate": learning_rate,
            "cut_rate_after": max(1, round(self.full_rate_share * self.epochs)),
        }


_SMALL = Preset(
    backbone="facebook/dinov2-small",
    image_size=42,
    tasks=None,
    epochs=3,
    batch_size=10,
    backbone_clip=1.0,  # Without it, DINOv2's features are ruined within ten steps.
    buffer=40,
    gdumb_epochs=5,
    fisher_images=10,
    augment=False,
    draws=2,
    part=Part(per_class=20, test_per_class=20),
)
_QUICK = replace(
    _SMALL,
    image_size=28,
    epochs=1,
    buffer=8,
    gdumb_epochs=2,
    fisher_images=2,
    draws=1,
    part=Part(per_class=10, test_per_class=8, classes=4),
)
PRESETS = {
    "small": _SMALL,
    "cifar100": Preset(epochs=20, full_rate_share=0.9),
    "imagenet-r": Preset(),
    "cub200": Preset(),
    "cars196": Preset(),
}


def find_preset(name: str | None, *, quick: bool = False) -> Preset:
    if quick and name:
        raise MemheadError("--quick is a preset of its own. Leave out --quick or --preset.")
    check_choice("preset", name or "small", list(PRESETS))
    return _QUICK if quick else PRESETS[name or "small"]
