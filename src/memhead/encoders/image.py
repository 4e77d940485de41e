"""Images to vectors of unit length, through transformers or onnxruntime."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from memhead.encoders.base import Encoded, to_unit_length
from memhead.encoders.hub import Place
from memhead.encoders.identity import ImageOptions
from memhead.encoders.onnx_session import move_to_gpu, open_session, usable_cores
from memhead.errors import MemheadError, import_extra

_BATCH_IMAGES = 16
_IMAGENET = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}


def image_recipe(place: Place) -> tuple[str, list[str], ImageOptions]:
    """Return the backend, the files that it reads, and its options."""
    config = _IMAGENET | place.settings("preprocessor_config.json")
    size = config.get("crop_size" if config.get("do_center_crop") else "size") or 224
    if isinstance(size, dict):
        size = size.get("height") or size.get("shortest_edge") or 224
    mean, std = config["image_mean"], config["image_std"]
    if config.get("do_normalize") is False:
        mean, std = [0.0] * 3, [1.0] * 3
    has_weights = (place.folder / "model.safetensors").is_file() and Path(place.name).is_dir()
    if not has_weights and (graph := place.onnx_files()):
        side = open_session(place.folder / graph[0], 1).get_inputs()[0].shape[-1]
        return "image-onnx", graph, ImageOptions(side if type(side) is int else size, mean, std)
    return "image-torch", place.torch_files(), ImageOptions(size, mean, std)


class _ImageBackend:
    """Decodes, resizes and normalises pictures for a network."""

    _batch_images = _BATCH_IMAGES

    def __init__(self, options: ImageOptions) -> None:
        self.options, self._side = options, options.image_size
        self._mean = 255 * np.array(options.mean, np.float32).reshape(-1, 1, 1)
        self._std = 255 * np.array(options.std, np.float32).reshape(-1, 1, 1)

    def __call__(self, images: Sequence[Any]) -> Encoded:
        size = self._batch_images
        parts = []
        problems: dict[int, str] = {}
        with ThreadPoolExecutor(usable_cores()) as pool:
            upcoming = pool.map(self._pixels, images[:size])
            for start in range(0, len(images), size):
                decoded = list(upcoming)
                # The next batch is decoded while this one is encoded.
                upcoming = pool.map(self._pixels, images[start + size : start + 2 * size])
                problems |= {start + i: why for i, (_, why) in enumerate(decoded) if why}
                parts.append(_pooled(self.forward(np.stack([pixels for pixels, _ in decoded]))))
        return Encoded(to_unit_length(np.concatenate(parts)), problems)

    def forward(self, pixels: NDArray[np.float32]) -> NDArray[Any]:
        """Run the bare network on prepared pixels, of shape (images, 3, side, side)."""
        raise NotImplementedError

    def _pixels(self, image: Any) -> tuple[NDArray[np.float32], str | None]:
        from memhead.encoders.pictures import UnreadablePictureError, read_square

        try:
            square = read_square(image, self._side)
        except UnreadablePictureError as error:
            return np.zeros((3, self._side, self._side), np.float32), str(error)
        channels = np.asarray(square).transpose(2, 0, 1).astype(np.float32, order="C")
        return (channels - self._mean) / self._std, None


class OnnxImage(_ImageBackend):
    """A graph with one float input of shape (images, 3, side, side)."""

    def __init__(self, place: Place, files: list[str], options: ImageOptions) -> None:
        super().__init__(options)
        self.graph = place.folder / next(file for file in files if not file.endswith("data"))
        self._session = open_session(self.graph, usable_cores())
        self._input = self._session.get_inputs()[0]
        if self._input.shape[0] == 1:
            self._batch_images = 1
        outputs = [output.name for output in self._session.get_outputs()]
        self.output = next((n for n in outputs if "embed" in n or "pooler" in n), outputs[0])

    def forward(self, pixels: NDArray[np.float32]) -> NDArray[Any]:
        return np.asarray(self._session.run([self.output], {self._input.name: pixels})[0])

    def use_gpu(self) -> None:
        move_to_gpu(self._session)


class TorchImage(_ImageBackend):
    """Any vision model of transformers, without its classifier."""

    def __init__(self, place: Place, files: list[str], options: ImageOptions) -> None:
        super().__init__(options)
        self._torch = import_extra("torch", "images")
        transformers = import_extra("transformers", "images")
        transformers.logging.disable_progress_bar()
        verbosity = transformers.logging.get_verbosity()
        transformers.logging.set_verbosity_error()  # It would list the classifier as unused.
        try:
            model, loading = transformers.AutoModel.from_pretrained(
                place.folder,
                use_safetensors=True,
                trust_remote_code=False,
                local_files_only=True,
                output_loading_info=True,
            )
        finally:
            transformers.logging.set_verbosity(verbosity)
        self.model = getattr(model, "vision_model", model).float().eval()
        if self.model.main_input_name != "pixel_values":
            raise MemheadError(f"The encoder {place.name} does not take images. Choose another.")
        # A classifier's checkpoint has no pooler, and transformers then makes a random one.
        self._has_pooler = not any("pooler" in key for key in loading["missing_keys"])

    def forward(self, pixels: NDArray[np.float32]) -> NDArray[Any]:
        with self._torch.inference_mode():
            given = self._torch.from_numpy(pixels).to(next(self.model.parameters()).device)
            return np.asarray(self.features(given).cpu().numpy())

    def use_gpu(self) -> None:
        self.model.to("cuda")

    def features(self, pixels: Any) -> Any:
        """`forward`, on PyTorch's tensors."""
        output = self.model(pixel_values=pixels)
        pooled = getattr(output, "pooler_output", None) if self._has_pooler else None
        return output.last_hidden_state if pooled is None else pooled


def _pooled(features: NDArray[Any]) -> NDArray[Any]:
    """Take a transformer's class token, or the mean of a convolution's map."""
    if features.ndim == 3:
        return features[:, 0].copy()
    return np.asarray(features.mean(axis=(2, 3))) if features.ndim == 4 else features
