"""Images to vectors of unit length, through transformers or onnxruntime, and to their colours."""

from __future__ import annotations

import inspect
import math
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from memhead.encoders import dinov2, int8
from memhead.encoders.base import Encoded, to_unit_length
from memhead.encoders.colours import N_COLOURS, colours_of
from memhead.encoders.hub import DEFAULT_IMAGE, Place
from memhead.encoders.identity import QUANTIZATIONS, ImageOptions
from memhead.encoders.image_preparation import preparation, quiet_transformers
from memhead.encoders.onnx_session import (
    has_cuda,
    move_to_gpu,
    open_session,
    session_in_memory,
    usable_cores,
)
from memhead.errors import MemheadError, choices_hint, import_extra

_BATCH_IMAGES = 16


class _Seen(NamedTuple):
    values: NDArray[Any]
    """A picture's prepared pixels, or the network's features of them."""
    colours: NDArray[np.float32]
    problem: str | None = None
    """Why both mean nothing, if it could not be read."""


def image_recipe(place: Place) -> tuple[str, list[str], ImageOptions]:
    """Return the backend, the files that it reads, and its options."""
    has_weights = (place.folder / "model.safetensors").is_file() and Path(place.name).is_dir()
    graph = [] if has_weights else place.onnx_files()
    files, options = graph or place.torch_files(), preparation(place)
    if graph:
        side = open_session(place, place.folder / graph[0], 1).get_inputs()[0].shape[-1]
        options = replace(options, image_size=side) if type(side) is int else options
    if place.name != DEFAULT_IMAGE:
        options = _tried(place, OnnxImage if graph else weights_backend, files, options)
    return "image-onnx" if graph else "image-torch", files, options


def weights_backend(
    place: Place, files: list[str], options: ImageOptions
) -> Dinov2Image | TorchImage:
    """Load the safetensors of a transformers model, without PyTorch if that can be done."""
    if options.quantization is not None and options.quantization not in QUANTIZATIONS:
        hint = choices_hint(options.quantization, QUANTIZATIONS)
        raise MemheadError(f"There is no quantization {options.quantization!r}. {hint}")
    if dinov2.can_build(place, files):
        return Dinov2Image(place, files, options)
    if options.quantization == "int8":
        raise MemheadError(
            f"The encoder {place.name} cannot run in int8: only a small or base DINOv2 can. "
            "Leave quantization out."
        )
    return TorchImage(place, files, options)


def _tried(
    place: Place, make: Callable[..., _ImageBackend], files: list[str], options: ImageOptions
) -> ImageOptions:
    """Settle the pooling, and refuse a network whose vectors differ from one run to the next."""
    from memhead.encoders.pictures import probe_picture

    try:
        first = make(place, files, options)([probe_picture()]).vectors
        backend = make(place, files, options)
        second = backend([probe_picture(), probe_picture()]).vectors
    except Exception:  # The caller loads it with the user's settings, and reports what fails then.
        return options
    if not np.allclose(first, second, atol=1e-3, equal_nan=True):
        raise MemheadError(
            f"The encoder {place.name} gives other vectors each time: it draws random numbers, or "
            "its file lacks weights that are then made up. Choose another."
        )
    if isinstance(backend, TorchImage) and backend.gives_only_patches():
        return replace(options, mean_of_patches=True)
    return options


class _ImageBackend:
    """Decodes, resizes and normalises pictures for a network."""

    _batch_images = _BATCH_IMAGES

    def __init__(self, options: ImageOptions) -> None:
        self.options, self._side = options, options.image_size
        self._mean = 255 * np.array(options.mean, np.float32).reshape(-1, 1, 1)
        self._std = 255 * np.array(options.std, np.float32).reshape(-1, 1, 1)

    def __call__(self, images: Sequence[Any]) -> Encoded:
        from memhead.encoders.pictures import warn_of_dark

        dark: list[Any] = []
        # Explaining a text's words asks about the picture beside it many times.
        given = list(images)
        distinct = {id(image): image for image in given}
        seen = dict(zip(distinct, self._features([*distinct.values()], dark), strict=True))
        features, colours, reasons = zip(*(seen[id(image)] for image in given), strict=True)
        if dark:
            warn_of_dark(dark)
        problems = {row: why for row, why in enumerate(reasons) if why}
        return Encoded(to_unit_length(np.stack(features)), problems, inner=np.stack(colours))

    def _features(self, images: Sequence[Any], dark: list[Any]) -> Iterable[_Seen]:
        size, decode = self._batch_images, partial(self._pixels, dark=dark)
        with ThreadPoolExecutor(usable_cores()) as pool:
            upcoming = pool.map(decode, images[:size])
            for start in range(0, len(images), size):
                pixels, colours, reasons = zip(*upcoming, strict=True)
                # The next batch is decoded while this one is encoded.
                upcoming = pool.map(decode, images[start + size : start + 2 * size])
                yield from map(_Seen, _pooled(self.forward(np.stack(pixels))), colours, reasons)

    def forward(self, pixels: NDArray[np.float32]) -> NDArray[Any]:
        """Run the bare network on prepared pixels, of shape (images, 3, side, side)."""
        raise NotImplementedError

    def prepared(self, squares: NDArray[np.uint8]) -> NDArray[np.float32]:
        """Turn pictures of shape (images, side, side, 3) into what `forward` takes."""
        channels = squares.transpose(0, 3, 1, 2).astype(np.float32, order="C")
        scaled = (channels - self._mean) / self._std
        return np.ascontiguousarray(scaled[:, ::-1] if self.options.bgr else scaled)

    def _pixels(self, image: Any, dark: list[Any]) -> _Seen:
        from memhead.encoders.pictures import UnreadablePictureError, read_square

        try:
            square = np.asarray(read_square(image, self._side, dark))
        except UnreadablePictureError as error:
            blank = np.zeros((3, self._side, self._side), np.float32)
            return _Seen(blank, np.zeros(N_COLOURS, np.float32), str(error))
        (colours,) = colours_of(square[None], self._side)
        return _Seen(self.prepared(square[None])[0], colours)


class OnnxImage(_ImageBackend):
    """A graph with one float input of shape (images, 3, side, side)."""

    def __init__(self, place: Place, files: list[str], options: ImageOptions) -> None:
        super().__init__(options)
        # The files are in no order, and the graph's weights may have any name.
        named = Path(place.name).name
        graph = min(files, key=lambda file: (file != named, not file.endswith(".onnx"), len(file)))
        self.place, self.graph = place, place.folder / graph
        self._session = open_session(place, self.graph, usable_cores())
        self._input = self._session.get_inputs()[0]
        if self._input.shape[0] == 1:
            self._batch_images = 1
        outputs = [output.name for output in self._session.get_outputs()]
        self.output = next((n for n in outputs if "embed" in n or "pooler" in n), outputs[0])

    def forward(self, pixels: NDArray[np.float32]) -> NDArray[Any]:
        return np.asarray(self._session.run([self.output], {self._input.name: pixels})[0])

    def use_gpu(self) -> None:
        move_to_gpu(self._session)


class Dinov2Image(_ImageBackend):
    """DINOv2 on onnxruntime, through a graph that is built from its weights."""

    def __init__(self, place: Place, files: list[str], options: ImageOptions) -> None:
        super().__init__(options)
        self._in_int8 = options.quantization == "int8"
        self._build = partial(dinov2.graph, place, self._side)
        is_signed = self._in_int8 and int8.signed_is_exact()
        self._graph = self._build("int8") if is_signed else self.portable_graph()
        self._in_torch = partial(TorchImage, place, files, options)
        self._sessions: dict[int, Any] = {}
        self._opening = threading.Lock()
        self._on_gpu: Callable[[NDArray[np.float32]], NDArray[Any]] | None = None

    def forward(self, pixels: NDArray[np.float32]) -> NDArray[Any]:
        return self._on_gpu(pixels) if self._on_gpu else self._run(usable_cores(), pixels)

    def portable_graph(self) -> bytes:
        """The graph in the form that is right on every processor."""
        return self._build("uint8" if self._in_int8 else "float32")

    def use_gpu(self) -> None:
        if has_cuda() or self._in_int8 or not (find_spec("torch") and find_spec("transformers")):
            move_to_gpu(self._session(1))
            self._on_gpu = partial(self._run, 1)
        else:  # PyTorch's usual build has CUDA, and onnxruntime's has not.
            backend = self._in_torch()
            backend.use_gpu()
            self._on_gpu = backend.forward

    def _features(self, images: Sequence[Any], dark: list[Any]) -> Iterable[_Seen]:
        """Each core decodes and encodes whole pictures, so that none waits for another."""
        if self._on_gpu:
            return super()._features(images, dark)
        cores = usable_cores()
        is_few = 2 * len(images) <= cores  # Most cores would idle, so all share each picture.

        def encode(image: Any) -> _Seen:
            seen = self._pixels(image, dark)
            return seen._replace(values=self._run(cores if is_few else 1, seen.values[None])[0])

        with ThreadPoolExecutor(1 if is_few else cores) as pool:
            return list(pool.map(encode, images))

    def _run(self, threads: int, pixels: NDArray[np.float32]) -> NDArray[Any]:
        return np.asarray(self._session(threads).run(None, {dinov2.INPUT: pixels})[0])

    def _session(self, threads: int) -> Any:
        """A session's threads are fixed when it is opened."""
        with self._opening:
            if threads not in self._sessions:
                self._sessions[threads] = session_in_memory(self._graph, threads)
            return self._sessions[threads]


class TorchImage(_ImageBackend):
    """A vision model of transformers, without its classifier."""

    def __init__(self, place: Place, files: list[str], options: ImageOptions) -> None:
        super().__init__(options)
        self._torch = import_extra("torch", "images")
        with quiet_transformers() as transformers:  # It would list the classifier as unused.
            model, loading = transformers.AutoModel.from_pretrained(
                place.folder,
                use_safetensors=True,
                trust_remote_code=False,
                local_files_only=True,
                output_loading_info=True,
            )
        self.model = getattr(model, "vision_model", model).float().eval()
        if place.tuning:
            place.tuning.apply_to_network(self.model)
        self._name, self._has_run = place.name, False
        # The image half of CLIP and its like is a plain module before transformers 5.
        takes = inspect.signature(self.model.forward).parameters
        if "pixel_values" not in takes:
            raise MemheadError(f"The encoder {place.name} does not take images. Choose another.")
        config = getattr(self.model, "config", model.config)
        self._own_side = np.max(getattr(config, "image_size", None) or self._side)
        self._arguments: dict[str, Any] = {}
        if "interpolate_pos_encoding" in takes and self._side != self._own_side:
            self._arguments["interpolate_pos_encoding"] = True
        self._masks = config.model_type == "vit_mae"
        if self._masks:
            config.mask_ratio = 0.0
        # A classifier's checkpoint has no pooler, and transformers then makes a random one.
        self._has_pooler = not any("pooler" in key for key in loading["missing_keys"])

    def forward(self, pixels: NDArray[np.float32]) -> NDArray[Any]:
        # BEiT caches tensors, which could not be traced for export if made in inference mode.
        with self._torch.no_grad():
            given = self._torch.from_numpy(pixels).to(next(self.model.parameters()).device)
            try:
                features = self.features(given)
            except (RuntimeError, ValueError) as error:
                if self._has_run or self._side == self._own_side:
                    raise
                raise MemheadError(
                    f"The encoder {self._name} does not work at an image_size of {self._side} "
                    f"({error}). Set it to {self._own_side}, the size that it was made for."
                ) from error
        self._has_run = True
        return np.asarray(features.cpu().numpy())

    def use_gpu(self) -> None:
        self.model.to("cuda")

    def gives_only_patches(self) -> bool:
        """Whether the output is a square of tokens, none of which is a class token."""
        names = [name for name, _ in self.model.named_parameters()]
        if any("cls" in name or "class" in name for name in names):
            return False
        shape = self.forward(np.zeros((1, 3, self._side, self._side), np.float32)).shape
        return len(shape) == 3 and math.isqrt(shape[1]) ** 2 == shape[1]

    def features(self, pixels: Any) -> Any:
        """`forward`, on PyTorch's tensors."""
        arguments = dict(self._arguments)
        if self._masks:  # Even with none masked, the patches are shuffled by their noise.
            n_patches = (self._side // self.model.config.patch_size) ** 2
            order = self._torch.arange(n_patches, device=pixels.device).float()
            arguments["noise"] = order.expand(pixels.shape[0], -1)
        output = self.model(pixel_values=pixels, **arguments)
        if self.options.mean_of_patches:
            return output.last_hidden_state.mean(dim=1)
        pooled = getattr(output, "pooler_output", None) if self._has_pooler else None
        return output.last_hidden_state if pooled is None else pooled


def _pooled(features: NDArray[Any]) -> NDArray[Any]:
    """Take a transformer's class token, or the mean of a convolution's map."""
    if features.ndim == 3:
        return features[:, 0].copy()
    return np.asarray(features.mean(axis=(2, 3))) if features.ndim == 4 else features
