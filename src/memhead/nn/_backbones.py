"""Pretrained image models from `transformers`, as modules from pictures to features."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from memhead.encoders import download_errors
from memhead.errors import MemheadError, import_extra
from memhead.nn._settings import check_count

_MODEL_TYPES = ("vit", "dinov2", "resnet")
_USUAL_SIZE = 224


def load_backbone(name: str | os.PathLike[str], image_size: int = _USUAL_SIZE) -> nn.Module:
    """Load a pretrained ViT, DINOv2 or ResNet, as a module from pictures to their features.

    Only safetensors weights are read, and none of a model's own code runs.

    Parameters
    ----------
    name : str or path
        A name on the Hugging Face Hub, such as "microsoft/resnet-50", or a folder with
        config.json, preprocessor_config.json and model.safetensors.
    image_size : int, default 224
        The side in pixels to which pictures are resized.

    Returns
    -------
    torch.nn.Module
        A module in eval mode. It takes (images, 1 or 3, height, width), as uint8 or as floats from
        0 to 1, and resizes and normalises them. It returns (images, features): the class token, or
        a ResNet's pooled map.

    Raises
    ------
    MemheadError
        If the model cannot be found or is of another kind, or `image_size` is under one patch.
    ImportError
        If `transformers` is not installed.

    Examples
    --------
    A tiny untrained ResNet in a folder stands in for a name, so that nothing is downloaded:

    >>> import torch, transformers
    >>> from memhead.nn import load_backbone
    >>> config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    >>> transformers.ResNetModel(config).save_pretrained("tiny")
    >>> with open("tiny/preprocessor_config.json", "w") as file:
    ...     print('{"image_mean": 0.5, "image_std": 0.5}', file=file)
    >>> load_backbone("tiny", image_size=32)(torch.rand(5, 1, 28, 28)).shape
    torch.Size([5, 8])
    """
    transformers = import_extra("transformers", "torch")
    name, image_size = os.fspath(name), check_count("image_size", image_size)
    try:
        config = _read_json(transformers, name, "config.json")
        model_type = config.get("model_type")
        if model_type not in _MODEL_TYPES:
            raise MemheadError(
                f"{name} is a {model_type!r} model, and only {', '.join(_MODEL_TYPES)} load by "
                "name. Wrap any other in a module that returns features, and pass that."
            )
        preparation = _read_json(transformers, name, "preprocessor_config.json")
        # A classifier's checkpoint has no weights for ViT's pooler, which would be left random.
        extras = {"add_pooling_layer": False} if model_type == "vit" else {}
        model = transformers.AutoModel.from_pretrained(
            name, use_safetensors=True, trust_remote_code=False, **extras
        )
    except OSError as error:
        if not Path(name).exists() and download_errors.is_from_the_hub(error):
            raise download_errors.explained(f"The backbone {name}", error) from error
        raise MemheadError(
            f"Could not load the backbone {name!r}. Give a name on the Hugging Face Hub, such as "
            "'facebook/dinov2-small', or a folder with config.json, preprocessor_config.json and "
            f"model.safetensors. The cause: {str(error).splitlines()[0]}"
        ) from error
    if image_size < (patch := config.get("patch_size", 1)):
        raise MemheadError(f"image_size must be at least {patch}, one patch of {name}.")
    return _Pretrained(model.float(), preparation, image_size).eval()


def _read_json(transformers: Any, name: str, file: str) -> dict[str, Any]:
    path = transformers.utils.cached_file(name, file)
    if path is None:
        raise OSError(f"{name} has no {file}.")
    content: dict[str, Any] = json.loads(Path(path).read_text(encoding="utf-8"))
    return content


class _Pretrained(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, model: Any, preparation: dict[str, Any], image_size: int) -> None:
        super().__init__()
        self.model, self.image_size = model, image_size
        self.model_type: str = model.config.model_type
        given = (
            preparation
            if preparation.get("do_normalize", True)
            else {"image_mean": 0.0, "image_std": 1.0}
        )
        for name, key in (("mean", "image_mean"), ("deviation", "image_std")):
            self.register_buffer(name, torch.tensor(given.get(key, 0.5)).view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        if images.ndim != 4 or images.shape[1] not in (1, 3):
            raise MemheadError(
                "The backbone takes pictures of shape (images, 1 or 3, height, width), not "
                f"{tuple(images.shape)}. Give each picture its channels first."
            )
        pixels = images / 255 if images.dtype == torch.uint8 else images.float()
        size = (self.image_size, self.image_size)
        if pixels.shape[2:] != size:
            pixels = functional.interpolate(pixels, size, mode="bilinear", antialias=True)
        pixels = (pixels.expand(-1, 3, -1, -1).to(self.mean.dtype) - self.mean) / self.deviation
        extras = {"interpolate_pos_encoding": True} if self.model_type == "vit" else {}
        output = self.model(pixels, **extras)
        is_resnet = self.model_type == "resnet"
        features: Tensor = output.pooler_output if is_resnet else output.last_hidden_state[:, 0]
        return features.flatten(1)

    def extra_repr(self) -> str:
        return f"{self.model_type}, image_size={self.image_size}"
