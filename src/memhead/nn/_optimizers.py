"""A guard that keeps any optimiser from moving the units that did not win."""

from __future__ import annotations

from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from memhead.errors import MemheadError
from memhead.nn._layer import MemoryLayer
from memhead.nn._state import memories

AnyOptimizer = TypeVar("AnyOptimizer", bound=Optimizer)


def protect_idle_units(optimizer: AnyOptimizer, model: nn.Module) -> AnyOptimizer:
    """Keep an optimiser from changing the units that had no gradient in a step.

    Momentum, Adam and weight decay move a weight whose gradient is zero, and so undo what an idle
    unit knows. With this guard, such a unit and its part of the optimiser's state come through a
    step unchanged. It costs a copy of both at each step. Plain SGD and Adagrad need no guard.

    Parameters
    ----------
    optimizer : torch.optim.Optimizer
        The optimiser, which is changed in place.
    model : torch.nn.Module
        The network that it trains. All its memory layers are guarded.

    Returns
    -------
    torch.optim.Optimizer
        The same optimiser.

    Raises
    ------
    MemheadError
        If the arguments are no optimiser and module, or the optimiser is L-BFGS.

    Examples
    --------
    AdamW would decay all ten units, but only the winner changes:

    >>> import torch
    >>> from memhead.nn import MemoryLinear, protect_idle_units
    >>> layer = MemoryLinear(4, 2)
    >>> optimizer = protect_idle_units(torch.optim.AdamW(layer.parameters()), layer)
    >>> layer(torch.ones(1, 4)).sum().backward()
    >>> before = layer.weight.detach().clone()
    >>> _ = optimizer.step()
    >>> int((layer.weight != before).flatten(1).any(dim=1).sum())
    1
    """
    if not isinstance(optimizer, Optimizer) or not isinstance(model, nn.Module):
        raise MemheadError("protect_idle_units takes an optimiser, and then the model it trains.")
    if isinstance(optimizer, torch.optim.LBFGS):
        raise MemheadError("L-BFGS mixes all parameters, so it cannot be guarded. Use SGD or Adam.")
    guard = _Guard(optimizer, model)
    optimizer.register_step_pre_hook(guard.before_step)
    optimizer.register_step_post_hook(guard.after_step)
    return optimizer


class _Guard:
    def __init__(self, optimizer: Optimizer, model: nn.Module) -> None:
        self.optimizer, self.model = optimizer, model
        self.kept: list[tuple[Tensor, Tensor, Tensor]] = []

    def before_step(
        self, optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]] | None:
        closure = args[1] if len(args) > 1 else kwargs.get("closure")
        if closure is None:
            self._keep_idle_units()
            return None

        def closure_then_keep() -> Any:
            loss = closure()  # The gradients do not exist until it has run.
            self._keep_idle_units()
            return loss

        return args[:1], kwargs | {"closure": closure_then_keep}

    @torch.no_grad()
    def after_step(self, optimizer: Optimizer, args: Any, kwargs: Any) -> None:
        for tensor, idle, values in self.kept:
            tensor[idle] = values
        self.kept = []

    @torch.no_grad()
    def _keep_idle_units(self) -> None:
        self.kept = []
        for layer in self.model.modules():
            if isinstance(layer, MemoryLayer):
                for parameter, idle in _idle_parts(layer):
                    state = self.optimizer.state.get(parameter, {}).values()
                    self.kept += [
                        (tensor, idle, tensor[idle])
                        for tensor in (parameter, *state)
                        if isinstance(tensor, Tensor)
                        and tensor.ndim == parameter.ndim
                        and tensor.shape[: idle.ndim] == idle.shape
                    ]


def _idle_parts(layer: MemoryLayer) -> list[tuple[Tensor, Tensor]]:
    """Pair each parameter with a mask, over its leading dimensions, of what has no gradient."""
    parts: list[tuple[Tensor, Tensor]] = []
    trained = [(memory, memory.grad) for memory in memories(layer) if memory.grad is not None]
    if trained:
        by_output = [grad.reshape(*grad.shape[:2], -1).any(dim=2) for _, grad in trained]
        busy = torch.stack(by_output).any(dim=0)
        idle = ~busy if layer.settings.keys_per_neuron else ~busy.any(dim=1)
        parts += [(memory, idle) for memory, _ in trained]
    if layer.keys.grad is not None:
        parts.append((layer.keys, ~layer.keys.grad.any(dim=-1)))
    return parts
