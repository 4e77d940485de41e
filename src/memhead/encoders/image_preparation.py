"""How an image model wants its pixels: their number, their scale and their channels' order."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from memhead.encoders.hub import DEFAULT_IMAGE, Place
from memhead.encoders.identity import ImageOptions
from memhead.errors import MemheadError, MissingExtraError, import_extra

_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
_COLOUR = np.array([40, 120, 220])
# Settings that only a processor's own code gives a meaning to.
_PARTICULAR = ("do_flip_channel_order", "do_flip_channels", "include_top", "rescale_offset")


def preparation(place: Place) -> ImageOptions:
    """Ask the model's own processor, since its file leaves out whatever its class settles."""
    nested = place.settings("processor_config.json").get("image_processor")
    config = nested or place.settings("preprocessor_config.json")
    network = place.settings("config.json")
    if not config and (timm := network.get("pretrained_cfg")):
        config = {f"image_{key}": timm.get(key) for key in ("mean", "std")}
        config["size"] = timm.get("input_size")
    try:
        stated = _stated(config, (network.get("vision_config") or network).get("image_size"))
    except (TypeError, ValueError) as error:
        raise MemheadError(
            f"The settings of the encoder {place.name} are not for RGB pictures ({error}). "
            "Choose another."
        ) from error
    if place.name == DEFAULT_IMAGE:  # Its file says it all, and transformers takes seconds to load.
        return stated
    is_particular = any(map(config.get, _PARTICULAR))
    names_one = config.keys() & {"image_processor_type", "feature_extractor_type"}
    if not config or not (names_one or is_particular or network.get("model_type")):
        return stated
    try:
        found = _processed(place, stated.image_size)
    except Exception as error:  # It may need torchvision, or be unknown to this transformers.
        says_all = config.keys() >= _IMAGENET.keys() or config.get("do_normalize") is False
        if (says_all or not names_one) and not is_particular:
            return stated
        if isinstance(error, MissingExtraError):
            raise
        raise MemheadError(
            f"The image processor of {place.name} does not run ({type(error).__name__}: {error}). "
            "Choose another encoder, or give it to Model as a callable encoder."
        ) from error
    if found.shape[:2] == (3, 3) and found.ndim == 4:
        black, white, colour = found[:, :, found.shape[2] // 2, found.shape[3] // 2]
        std = 1 / (white - black)
        for order in (slice(None), slice(None, None, -1)):
            if np.allclose(255 * (colour - black) * std, _COLOUR[order], atol=0.1):
                mean = _tidy((-black * std)[order], stated.mean)
                bgr = True if order.step else None
                return ImageOptions(found.shape[2], mean, _tidy(std[order], stated.std), bgr)
    raise MemheadError(
        f"The encoder {place.name} wants more than one resized and scaled picture, such as tiles, "
        "patches or frames. Choose another, or give it to Model as a callable encoder."
    )


@contextlib.contextmanager
def quiet_transformers() -> Iterator[Any]:
    """Give the transformers package, which meanwhile reports only errors."""
    transformers = import_extra("transformers", "images")
    transformers.logging.disable_progress_bar()
    verbosity = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_error()
    try:
        yield transformers
    finally:
        transformers.logging.set_verbosity(verbosity)


def _stated(config: dict[str, Any], network_side: Any) -> ImageOptions:
    """What the file says, with ImageNet's scale where it is silent."""
    size = config.get("crop_size" if config.get("do_center_crop") else "size") or network_side
    if isinstance(size, dict):
        size = size.get("height") or size.get("shortest_edge")
    mean, std = (config.get(key) or usual for key, usual in _IMAGENET.items())
    if config.get("do_normalize") is False:
        mean, std = [0.0] * 3, [1.0] * 3
    white = 255 * (config.get("rescale_factor") or 1 / 255)
    white = 255 if config.get("do_rescale") is False else white
    mean, std = (_tidy(np.broadcast_to(it, 3) / white, it) for it in (mean, std))
    return ImageOptions(int(np.max(size or 224)), mean, std)


def _processed(place: Place, side: int) -> Any:
    """What the processor makes of a black, a white and a coloured square."""
    with quiet_transformers() as transformers:
        processor = transformers.AutoImageProcessor.from_pretrained(
            place.folder, trust_remote_code=False, local_files_only=True
        )
        new = import_extra("PIL.Image", "images").new
        squares = [new("RGB", (side, side), it) for it in ("black", "white", tuple(_COLOUR))]
        return np.asarray(processor(squares, return_tensors="np").get("pixel_values"), float)


def _tidy(found: Any, stated: Any) -> Any:
    """Keep a file's own numbers where they are right, so that rounding moves no fingerprint."""
    is_right = np.allclose(found, stated, rtol=1e-4, atol=1e-6)
    return stated if is_right else [float(f"{value:.6g}") + 0.0 for value in found]
