"""A model's encoder as a PyTorch module, which can be tuned where the encoder itself cannot."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Self, TypeAlias, cast

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from memhead.encoders import Encoder, hub, probe_input
from memhead.encoders.identity import ImageOptions
from memhead.encoders.image import OnnxImage, TorchImage
from memhead.encoders.image_preparation import quiet_transformers
from memhead.encoders.text import OnnxText, TextBackend, as_read
from memhead.encoders.text_torch import StaticText, TorchText
from memhead.errors import MemheadError, import_extra
from memhead.nn._runtime import has_fast_bfloat16

Item: TypeAlias = NDArray[Any]
"""One cell, ready for the network: a text's tokens, or a picture's pixels."""

_MOST_TOKENS = 128
"""A longer text gives one window of this length each time, so that it costs no more than others."""
_TEXTS_AT_ONCE = 64
_PADDING = -1


class Twin(nn.Module, ABC):
    """From a batch of rows, each of one or more cells, to their unit vectors side by side."""

    most_rows: int
    """Of so many rows, all items fit in memory."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network.float().eval().requires_grad_(False)

    @abstractmethod
    def items(self, cells: Sequence[Any]) -> list[Item]:
        """Read cells as the encoder does."""

    @abstractmethod
    def stacked(self, items: Sequence[Item], rng: np.random.Generator | None) -> NDArray[Any]:
        """Return items as one array. With `rng`, it may show them a little otherwise each time."""

    @abstractmethod
    def vectors(self, stacked: Tensor) -> Tensor:
        """Run the network on one column of a batch."""

    def batch(self, rows: Sequence[Sequence[Item]], rng: np.random.Generator | None) -> Tensor:
        stacked = self.stacked([item for row in rows for item in row], rng)
        return torch.from_numpy(stacked.reshape(len(rows), -1, *stacked.shape[1:]))

    def forward(self, batch: Tensor) -> Tensor:
        is_fast = torch.is_grad_enabled() and has_fast_bfloat16(batch.device)
        with torch.autocast(batch.device.type, torch.bfloat16, enabled=is_fast):
            columns = [self.vectors(column) for column in batch.unbind(1)]
        return torch.cat([functional.normalize(it.float()) for it in columns], dim=1)

    def train(self, mode: bool = True) -> Self:
        """Dropout stays off: so few steps do not need it, and it is slow on a processor."""
        return super().train(False)

    @torch.no_grad()
    def agrees_with(self, encoder: Encoder) -> bool:
        batch = self.batch([self.items([probe_input(encoder.identity.kind)])], None)
        return encoder.identity.agrees_with(
            self(batch.to(next(self.parameters()).device))[0].tolist()
        )


class _TextTwin(Twin):
    most_rows = 200_000

    def __init__(self, backend: OnnxText | TorchText, place: hub.Place, files: list[str]) -> None:
        if isinstance(backend, TorchText):
            backend = TorchText(place, files, backend.options)  # Other models share the first.
            network = backend.model
        else:
            import_extra("transformers", "torch")
            with quiet_transformers() as transformers:
                network = transformers.AutoModel.from_pretrained(
                    place.folder,
                    use_safetensors=True,
                    trust_remote_code=False,
                    local_files_only=True,
                )
        super().__init__(network)
        self._backend = backend

    def items(self, cells: Sequence[str]) -> list[Item]:
        backend, found = self._backend, []
        read = [as_read(text, backend.options)[0][: backend.max_characters] for text in cells]
        for start in range(0, len(read), _TEXTS_AT_ONCE):
            ids, lengths = backend.tokens(read[start : start + _TEXTS_AT_ONCE])
            found += [row[:n].astype(np.int32) for row, n in zip(ids, lengths, strict=True)]
        return found

    def stacked(self, items: Sequence[Item], rng: np.random.Generator | None) -> NDArray[Any]:
        windows = [self._window(ids, rng) for ids in items]
        stacked = np.full((len(items), max(1, *map(len, windows))), _PADDING, np.int64)
        for row, ids in zip(stacked, windows, strict=True):
            row[: len(ids)] = ids
        return stacked

    def vectors(self, stacked: Tensor) -> Tensor:
        width = max(int((stacked != _PADDING).sum(dim=1).max()), 1)
        ids, mask = stacked[:, :width].clamp(min=0), stacked[:, :width] != _PADDING
        if isinstance(backend := self._backend, TorchText):
            return cast(Tensor, backend.forward(ids, mask.long()))
        hidden: Tensor = self.network(input_ids=ids, attention_mask=mask.long())[0]
        hidden = hidden[..., : backend.width]
        if backend.options.pooling == "cls":
            return hidden[:, 0]
        if backend.options.pooling == "max":
            return hidden.masked_fill(~mask[..., None], -1e9).amax(dim=1)
        return (hidden * mask[..., None]).sum(dim=1)

    def _window(self, ids: Item, rng: np.random.Generator | None) -> Item:
        """Half of a long text's windows are its start, which most often says what it is about."""
        windows = self._backend.windows
        length = min(_MOST_TOKENS, windows.max_tokens)
        if (spare := min(len(ids), windows.longest) - length) < 0 or len(ids) == length:
            return ids
        start = windows.n_opening + (max(int(rng.integers(-spare, spare + 1)), 0) if rng else 0)
        body = ids[start : start + length - windows.n_opening - windows.n_closing]
        return np.concatenate([ids[: windows.n_opening], body, ids[len(ids) - windows.n_closing :]])


class _ImageTwin(Twin):
    def __init__(self, place: hub.Place, files: list[str], options: ImageOptions) -> None:
        backend = TorchImage(place, files, options)
        super().__init__(backend.model)
        self._backend, self.most_rows = backend, 2**31 // (3 * options.image_size**2)

    def items(self, cells: Sequence[Any]) -> list[Item]:
        from memhead.encoders.pictures import read_square

        return [np.asarray(read_square(it, self._backend.options.image_size)) for it in cells]

    def stacked(self, items: Sequence[Item], rng: np.random.Generator | None) -> NDArray[Any]:
        """No picture is flipped or cropped, since that would change some users' labels."""
        return self._backend.prepared(np.stack(items))

    def vectors(self, stacked: Tensor) -> Tensor:
        found: Tensor = self._backend.features(stacked)
        if found.ndim == 4:
            return found.mean(dim=(2, 3))
        return found[:, 0] if found.ndim == 3 else found


def twin_of(encoder: Encoder) -> Twin:
    """Return one that is proved to give the vectors of an encoder that is not tuned."""
    identity, backend = encoder.identity, encoder.load()
    if identity.backend == "callable":
        raise refusal(encoder, "it is a function")
    if isinstance(backend, StaticText):
        raise refusal(encoder, "it only looks words up, and has no layers")
    if isinstance(backend, TorchText) and not backend.takes_ids:
        raise refusal(encoder, "it does more to a text than tokenize it")
    place, files = encoder.place(), list(identity.files)
    if isinstance(backend, OnnxImage):
        raise refusal(encoder, "it is an ONNX graph")
    if identity.backend == "text-onnx":
        if not (source := hub.for_pytorch(place, identity.name)):
            raise refusal(encoder, "it is an ONNX graph, and its safetensors are not beside it")
        place = source
    twin: Twin
    if isinstance(backend, TextBackend):
        assert isinstance(backend, OnnxText | TorchText)
        twin = _TextTwin(backend, place, files)
    else:
        assert isinstance(identity.options, ImageOptions)
        twin = _ImageTwin(place, files, identity.options)
    if not twin.agrees_with(encoder):
        raise refusal(encoder, "its safetensors give other vectors than its ONNX graph")
    return twin


def refusal(encoder: Encoder, cause: str) -> MemheadError:
    return MemheadError(
        f"The encoder {encoder.identity.name} cannot be tuned: {cause}. Rebuild the model with "
        "the default encoder, or with another that is a transformer in safetensors."
    )
