"""ψ: the fixed map from a layer's input to the space in which keys are matched."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor, nn
from torch.nn import functional

from memhead.errors import MemheadError, check_choice
from memhead.nn._settings import check_count

Projection: TypeAlias = Callable[[Tensor], Tensor]


class Resize:
    """A `projection` for a memory layer, which shrinks each input by averaging equal windows.

    Smaller keys are cheaper to match, and inputs of any size can be matched with them. Call it on
    a batch to see what the keys are compared with.

    Parameters
    ----------
    *size : int
        `Resize(length)` flattens an input and brings it to that length. `Resize(height, width)`
        brings each of its channels to that size.

    Raises
    ------
    MemheadError
        Unless it is given one or two whole numbers above 0.

    Examples
    --------
    >>> import torch
    >>> from memhead.nn import Resize
    >>> Resize(2)(torch.tensor([[1.0, 3.0, 10.0, 20.0]])).tolist()
    [[2.0, 15.0]]
    >>> Resize(4, 4)(torch.rand(8, 3, 32, 32)).shape
    torch.Size([8, 3, 4, 4])
    """

    def __init__(self, *size: int) -> None:
        if len(size) not in (1, 2):
            raise MemheadError("Resize takes a length, as in Resize(16), or a height and a width.")
        self.size = tuple(check_count("A size in Resize", side) for side in size)

    def __call__(self, inputs: Tensor) -> Tensor:
        if len(self.size) == 1:
            return functional.adaptive_avg_pool1d(inputs.flatten(1), self.size)
        if inputs.ndim < 3:
            raise MemheadError(
                f"{self} needs maps, but these inputs are flat. Use Resize(length), or restore "
                f"their shape: lambda x: {self}(x.unflatten(1, (channels, height, width)))."
            )
        return functional.adaptive_avg_pool2d(inputs, (self.size[0], self.size[1]))

    def __repr__(self) -> str:
        return f"Resize({', '.join(map(str, self.size))})"


def identity(inputs: Tensor) -> Tensor:
    return inputs


def unit_length(inputs: Tensor) -> Tensor:
    # A length overflows float16 long before the values do.
    return normalize(inputs.flatten(1).to(torch.promote_types(inputs.dtype, torch.float32)))


def sign(inputs: Tensor) -> Tensor:
    return inputs.sign()


def lengths(vectors: Tensor) -> Tensor:
    """Lengths along the last dimension, to divide by: that of a vector of zeros is given as 1."""
    norms: Tensor = torch.linalg.vector_norm(vectors, dim=-1, keepdim=True)
    return norms + (norms == 0)


def normalize(vectors: Tensor) -> Tensor:
    return vectors / lengths(vectors)


_BY_NAME: dict[str, Projection] = {"identity": identity, "unit_length": unit_length, "sign": sign}


def resolve_projection(projection: str | Projection) -> Projection:
    if isinstance(projection, nn.Module):
        # ψ is fixed, and freezing the caller's own module would be a surprise.
        return copy.deepcopy(projection).requires_grad_(False).eval()
    if callable(projection):
        return projection
    check_choice("projection", projection, list(_BY_NAME))
    return _BY_NAME[projection]


def project(projection: Projection, inputs: Tensor) -> Tensor:
    """Return ψ(inputs) with one flat row for each input."""
    projected = projection(inputs)
    if not isinstance(projected, Tensor) or projected.shape[:1] != inputs.shape[:1]:
        raise MemheadError(
            "A projection must take a batch and return a tensor with one entry for each of its "
            "inputs. Keep the first dimension as it is."
        )
    return projected.flatten(1) if projected.ndim > 1 else projected[:, None]
