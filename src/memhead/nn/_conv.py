"""The convolutional layer of Continual Memory Neurons (Appendix E of its supplement)."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self, TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional

from memhead.errors import MemheadError
from memhead.nn import _state
from memhead.nn._layer import MemoryLayer
from memhead.nn._projections import Projection, Resize
from memhead.nn._settings import check_count

Size: TypeAlias = int | tuple[int, int]

_GEOMETRY = ("kernel_size", "stride", "padding", "dilation", "groups", "padding_mode")
_FOUR_BY_FOUR = Resize(4, 4)


class MemoryConv2d(MemoryLayer):
    """In place of `nn.Conv2d`: banks of filters, of which each image blends the nearest few.

    It works as `MemoryLinear` does, but a unit's memory is a whole bank of filters. An image is
    matched with the keys once, so one blended bank slides over all of it. With `keys_per_neuron`,
    each output channel has its own blend.

    Parameters
    ----------
    in_channels, out_channels : int
        The numbers of channels in the input and the output.
    kernel_size, stride, padding, dilation : int or tuple of int
        As in `nn.Conv2d`. `padding` may also be "same" or "valid".
    groups : int, default 1
        As in `nn.Conv2d`. A layer with several groups cannot `add_outputs`.
    bias : bool, default True
        Whether each memory has a bias.
    padding_mode : {"zeros", "reflect", "replicate", "circular"}, default "zeros"
        What the padding is filled with.
    device : torch.device or str, optional
        Where the tensors are made.
    dtype : torch.dtype, optional
        The type of the weights.
    projection : str or callable, default Resize(4, 4)
        What the keys are compared with, as in `MemoryLinear`. A function is given a batch of shape
        (images, channels, height, width).
    input_size : int or tuple of int, optional
        The inputs' height and width. It is needed only if the size of the projection's output
        depends on them, as that of "identity" does.
    **options
        The keywords of `MemoryLinear`: `n_units`, `top_k`, `sharpness`, `key_rate`,
        `match_threshold`, `min_uses`, `max_age`, `similarity`, `rbf_width`, `form`,
        `keys_per_neuron`, `keys_by_gradient`, `winner_only` and `scramble`.
        Here, uses and ages count images.

    Raises
    ------
    MemheadError
        If an option does not exist, its value is invalid, or `input_size` is needed.

    Examples
    --------
    >>> import torch
    >>> from memhead.nn import MemoryConv2d
    >>> layer = MemoryConv2d(3, 16, 3, padding=1, n_units=4)
    >>> layer(torch.randn(8, 3, 32, 32)).shape
    torch.Size([8, 16, 32, 32])
    >>> layer.keys.shape  # Each key is 3 channels of 4 by 4.
    torch.Size([4, 48])
    """

    kernel_size: tuple[int, int]
    stride: tuple[int, int]
    padding: tuple[int, int] | str
    dilation: tuple[int, int]
    groups: int
    padding_mode: str

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Size,
        stride: Size = 1,
        padding: Size | str = 0,
        dilation: Size = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: Any = "zeros",
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        projection: str | Projection = _FOUR_BY_FOUR,
        input_size: Size | None = None,
        **options: Any,
    ) -> None:
        channels = (
            check_count("in_channels", in_channels),
            check_count("out_channels", out_channels),
        )
        classic = nn.Conv2d(
            *channels,
            kernel_size,
            stride,
            padding,
            dilation,
            groups,
            bias,
            padding_mode,
            "meta",
            dtype,
        )
        shapes = [(channels[0], *size) for size in _sizes_to_probe(input_size)]
        super().__init__(classic, device, projection, shapes, options)
        for name in _GEOMETRY:
            setattr(self, name, getattr(classic, name))
        self._margins = classic._reversed_padding_repeated_twice

    @property
    def in_channels(self) -> int:
        """The number of channels in the input.

        Examples
        --------
        >>> from memhead.nn import MemoryConv2d
        >>> MemoryConv2d(3, 16, 3).in_channels
        3
        """
        return self.weight.shape[2] * self.groups

    @property
    def out_channels(self) -> int:
        """The number of channels in the output, which `add_outputs` raises.

        Examples
        --------
        >>> from memhead.nn import MemoryConv2d
        >>> layer = MemoryConv2d(3, 16, 3)
        >>> layer.add_outputs(4)
        >>> layer.out_channels
        20
        """
        return self.weight.shape[1]

    @classmethod
    def from_conv2d(cls, conv: nn.Conv2d, **options: Any) -> Self:
        """Make a layer whose output starts equal to that of a trained `nn.Conv2d`.

        Parameters
        ----------
        conv : torch.nn.Conv2d
            The layer whose filters and bias are copied into every unit.
        **options
            `projection`, `input_size`, and the options of `MemoryConv2d`, such as `n_units`.

        Returns
        -------
        MemoryConv2d
            The new layer, with the geometry, device and dtype of `conv`.

        Raises
        ------
        MemheadError
            If `conv` is no `nn.Conv2d`, or an option is invalid.

        Examples
        --------
        >>> import torch
        >>> from memhead.nn import MemoryConv2d
        >>> trained, images = torch.nn.Conv2d(3, 8, 3), torch.rand(2, 3, 8, 8)
        >>> layer = MemoryConv2d.from_conv2d(trained, n_units=4)
        >>> torch.allclose(layer(images), trained(images), atol=1e-4)
        True
        """
        if not isinstance(conv, nn.Conv2d):
            raise MemheadError(f"from_conv2d takes an nn.Conv2d, not {type(conv).__name__}.")
        layer = cls(
            conv.in_channels,
            conv.out_channels,
            bias=conv.bias is not None,
            device=conv.weight.device,
            dtype=conv.weight.dtype,
            **{name: getattr(conv, name) for name in _GEOMETRY},
            **options,
        )
        _state.copy_classic(layer, conv)
        return layer

    def extra_repr(self) -> str:
        geometry = ", ".join(f"{name}={getattr(self, name)!r}" for name in _GEOMETRY)
        return f"{self.in_channels}, {self.out_channels}, {geometry}, {super().extra_repr()}"

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Let `.to(memory_format=torch.channels_last)` pass: it refuses a 5-D tensor."""
        return super()._apply(
            lambda t: fn(t.detach().flatten(2)).view(t.shape) if t.ndim == 5 else fn(t), recurse
        )

    def _check_shape(self, input: Tensor) -> None:
        if input.ndim not in (3, 4) or input.shape[-3] != self.in_channels:
            raise MemheadError(
                f"This layer takes inputs of shape (images, {self.in_channels}, height, width), "
                f"not {tuple(input.shape)}. Put the channels second, or change in_channels."
            )

    def _as_batch(self, input: Tensor) -> Tensor:
        return input if input.ndim == 4 else input[None]

    def _output(self, input: Tensor, learn: bool) -> Tensor:
        images = self._as_batch(input)
        if self.training:
            self._check_size(images)
        learning, resting = self._attention(images, learn).spread(self.settings.n_units)
        filters = _blend(learning, resting, self.weight)
        biases = None if self.bias is None else _blend(learning, resting, self.bias)
        maps = self._convolve(images, filters, biases)
        return maps if input.ndim == 4 else maps[0]

    @torch.no_grad()
    def _check_size(self, images: Tensor) -> None:
        """Try an empty batch, so that the keys do not learn from one that the filters refuse."""
        try:
            self._convolve(images[:0], self.weight[:0], None)
        except RuntimeError as error:
            raise MemheadError(
                f"This layer cannot convolve maps of size {tuple(images.shape[2:])}. Use larger "
                f"inputs, or change kernel_size or padding. The cause: {error}"
            ) from error

    def _convolve(self, images: Tensor, filters: Tensor, biases: Tensor | None) -> Tensor:
        """Convolve each image with its own filters, as one group of one large convolution."""
        padding, count = self.padding, images.shape[0]
        if self.padding_mode != "zeros":
            images, padding = functional.pad(images, self._margins, self.padding_mode), (0, 0)
        if count == 0:
            # Sums over no images give every parameter a gradient, for which other replicas wait.
            bias = None if biases is None else biases.sum(0)
            return functional.conv2d(
                images, filters.sum(0), bias, self.stride, padding, self.dilation, self.groups
            )
        maps = functional.conv2d(
            images.flatten(0, 1)[None],
            filters.flatten(0, 1),
            None if biases is None else biases.flatten(),
            self.stride,
            padding,
            self.dilation,
            count * self.groups,
        )
        return maps.view(count, self.out_channels, *maps.shape[2:])


def _blend(learning: Tensor, resting: Tensor, memory: Tensor) -> Tensor:
    """Eq. 3, from (b, s, m) shares and an (m, n, ...) memory, as (b, n, ...).

    A filter is used at every position, so here blending first is far cheaper than δ convolutions.
    """
    by_set = memory.reshape(len(memory), learning.shape[1], -1)
    shares = torch.cat([learning, resting], dim=2).to(memory.dtype)
    blended = torch.einsum("bsm,msw->bsw", shares, torch.cat([by_set, by_set.detach()]))
    return blended.reshape(shares.shape[0], *memory.shape[1:])


def _sizes_to_probe(input_size: Any) -> list[tuple[int, ...]]:
    """Two unlike sizes, if none is given, show whether ψ's output depends on the size."""
    if input_size is None:
        return [(32, 32), (64, 96)]
    sides = input_size if isinstance(input_size, tuple | list) else (input_size, input_size)
    if len(sides) != 2:
        raise MemheadError(f"input_size must be (height, width), not {input_size!r}.")
    return [tuple(check_count("A side of input_size", side) for side in sides)]
