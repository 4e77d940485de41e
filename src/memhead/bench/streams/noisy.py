"""The NS-ImageNet recipe (Mai et al., Neurocomputing 2022) for any image set."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from memhead.bench.streams.pictures import pixels_of
from memhead.bench.streams.splits import Labelled, class_incremental
from memhead.bench.streams.stream import Array, Rows, Stream, digest
from memhead.errors import import_extra
from memhead.storage.files import replacing

SIDE = 84
DEVIATIONS = (0.0, 0.1, 0.2)


class NoiseRecipe(NamedTuple):
    """In each domain a pixel, from 0 to 1, gets that domain's factor times N(0, σ²)."""

    encoder: str
    encoder_side: int
    factors: tuple[float, float, float]
    optimizer: str
    is_coarse: bool = False
    """Whether noisy pixels are cut to bytes. bfloat16 holds as much, and may then be used."""


# The paper's Section 4.2 and Figure 5, and `ocdi/main.py` of sailab-code/memory_head.
RECIPES = {
    "paper": NoiseRecipe("microsoft/resnet-50", SIDE, (0.25, 0.25, 0.25), "sgd"),
    "code": NoiseRecipe("microsoft/resnet-18", 224, (0.25, 0.25, 0.5), "adam", is_coarse=True),
}

_BATCH_IMAGES = 8
_CACHED_IMAGES = 512  # An interruption loses at most this many.
_log = logging.getLogger("memhead")


def noisy_domains(
    name: str, splits: list[Labelled], recipe: NoiseRecipe, cache: Path, seed: int
) -> Stream:
    """Every class clean, and then every class again at each level of noise, as features."""
    n_classes = len(np.unique(splits[0].labels))
    clean = class_incremental(name, [pixels_of(rows, SIDE) for rows in splits], n_classes, seed)
    encode = _CachedEncoder(recipe, cache)
    noisy = []
    for split, rows in enumerate((clean.train, clean.val, clean.test)):
        domains = [
            Rows(
                encode(rows.X, factor * deviation, (seed, split, domain)),
                rows.y,
                rows.interval + domain * n_classes,
            )
            for domain, (factor, deviation) in enumerate(
                zip(recipe.factors, DEVIATIONS, strict=True)
            )
        ]
        noisy.append(Rows(*map(np.concatenate, zip(*domains, strict=True))))
    return Stream(name, clean.labels, *noisy)


def add_noise(pixels: Array, deviation: float, rng: np.random.Generator) -> Array:
    noise = deviation * rng.standard_normal(pixels.shape, np.float32)
    return np.asarray(np.clip(pixels + noise, 0, 1))


class _CachedEncoder:
    """Features are not scaled to unit length, since the papers' learning rates assume none."""

    def __init__(self, recipe: NoiseRecipe, cache: Path) -> None:
        self.recipe, self.cache = recipe, cache

    def __call__(self, images: Array, deviation: float, seed: tuple[int, ...]) -> Array:
        parts = []
        for start in range(0, len(images), _CACHED_IMAGES):
            some = images[start : start + _CACHED_IMAGES]
            recipe = f"{self.recipe.encoder} {self.recipe.encoder_side} {deviation} {seed} {start}"
            path = self.cache / f"{digest(some, recipe)}.npy"
            if not path.exists():
                _log.info(
                    "Encoding from image %d of %d, σ = %g.", start + 1, len(images), deviation
                )
                rng = np.random.default_rng([*seed, start])
                batches = np.split(some, range(_BATCH_IMAGES, len(some), _BATCH_IMAGES))
                features = np.concatenate([self._encode(x, deviation, rng) for x in batches])
                self.cache.mkdir(parents=True, exist_ok=True)
                with replacing(path) as file:
                    np.save(file, features)
            parts.append(np.load(path))
        return np.concatenate(parts) if parts else np.empty((0, 0), np.float32)

    @functools.cached_property
    def _encode(self) -> Callable[[Array, float, np.random.Generator], Array]:
        torch = import_extra("torch", "bench")
        from memhead.bench.pretrained import load_pretrained

        network = load_pretrained(self.recipe.encoder, self.recipe.encoder_side)
        device = next(network.parameters()).device
        # Twice as fast where the processor has it, and far slower elsewhere.
        abilities: Any = getattr(torch.cpu, "get_capabilities", dict)()  # Older PyTorch lacks it.
        is_halved = self.recipe.is_coarse and bool(abilities.get("avx512_bf16"))
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

        def encode(images: Array, deviation: float, rng: np.random.Generator) -> Array:
            pixels = torch.nn.functional.interpolate(
                torch.from_numpy(images / np.float32(255)), SIDE, mode="bilinear", antialias=True
            )
            noisy = add_noise(pixels.expand(-1, 3, -1, -1).numpy(), deviation, rng)
            if self.recipe.is_coarse:
                noisy = (noisy * 255 + 1e-3).astype(np.uint8)  # A clean pixel keeps its value.
            given = torch.from_numpy(noisy).to(device, memory_format=torch.channels_last)
            with torch.inference_mode(), torch.autocast("cpu", torch.bfloat16, is_halved):
                return np.asarray(network(given).float().cpu().numpy())

        return encode
