"""What `MemoryLinear` and `MemoryConv2d` share: the way to an attention."""

from __future__ import annotations

import dataclasses
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from memhead.errors import MemheadError
from memhead.nn import _keys, _runtime, _state
from memhead.nn._projections import Projection, lengths, project, resolve_projection
from memhead.nn._settings import LayerSettings, check_count, parse_options


class MemoryLayer(_state.Units):
    """Units that an input attends to, and whose keys learn from it."""

    def __init__(
        self,
        classic: nn.Linear | nn.Conv2d,
        device: torch.device | str | None,
        projection: str | Projection,
        input_shapes: Sequence[tuple[int, ...]],
        options: Mapping[str, Any],
    ) -> None:
        """`classic` lends its shapes and dtype. ψ must give one width for all `input_shapes`."""
        super().__init__()
        self.settings = settings = parse_options(LayerSettings, options)
        if settings.keys_by_gradient and settings.attended == 1:
            warnings.warn(
                "With one attended unit the attention is always 1, so keys_by_gradient gives the "
                "keys no gradient. Raise top_k.",
                stacklevel=3,
            )
        m, shape = settings.n_units, classic.weight.shape
        self.weight = nn.Parameter(
            torch.empty(m, *shape, device=device, dtype=classic.weight.dtype)
        )
        has_bias = classic.bias is not None
        bias = nn.Parameter(self.weight.new_empty(m, shape[0])) if has_bias else None
        self.register_parameter("bias", bias)

        self.projection = resolve_projection(projection)
        if isinstance(self.projection, nn.Module):
            self.projection.to(self.weight)
        units = (shape[0], m) if settings.keys_per_neuron else (m,)
        keys = self.weight.new_empty(*units, self._key_width(input_shapes))
        if settings.keys_by_gradient:
            self.keys = nn.Parameter(keys)
        else:
            self.register_buffer("keys", keys.to(_matching_dtype(keys)))
        self.register_buffer("uses", keys.new_empty(units, dtype=torch.int64))
        self.register_buffer("ages", keys.new_empty(units, dtype=torch.int64))
        self._last_lesson: tuple[Tensor, Tensor] | None = None
        self.register_forward_pre_hook(_forbid_fusing)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Start afresh: draw each memory as PyTorch draws the classic layer, and free every key.

        Examples
        --------
        >>> import torch
        >>> from memhead.nn import MemoryLinear
        >>> layer = MemoryLinear(4, 2)
        >>> _ = layer(torch.ones(1, 4))
        >>> layer.reset_parameters()
        >>> int(layer.uses.sum())
        0
        """
        _state.reset(self)

    def add_outputs(
        self, count: int, optimizer: Optimizer | Sequence[Optimizer] | None = None
    ) -> None:
        """Add outputs to every memory, as for new classes. The earlier outputs do not change.

        The parameters grow in place, so an optimiser goes on training them.

        Parameters
        ----------
        count : int
            How many outputs or channels to add.
        optimizer : torch.optim.Optimizer or list of them, optional
            The optimisers of this layer. Pass any that keeps state, as momentum and Adam do, so
            that its state grows too.

        Raises
        ------
        MemheadError
            If `count` is no whole number above 0, or the layer is a grouped convolution.

        Examples
        --------
        >>> import torch
        >>> from memhead.nn import MemoryLinear
        >>> layer, rows = MemoryLinear(4, 2).eval(), torch.randn(5, 4)
        >>> before = layer(rows)
        >>> layer.add_outputs(3)
        >>> layer(rows).shape, torch.allclose(layer(rows)[:, :2], before, atol=1e-5)
        (torch.Size([5, 5]), True)
        """
        optimizers = optimizer if isinstance(optimizer, Sequence) else [optimizer]
        _state.grow(self, check_count("count", count), [it for it in optimizers if it is not None])

    def forward(self, input: Tensor) -> Tensor:
        """Return the layer's output. Call the layer itself, as with any module.

        In training mode this also moves the winning keys, even under `torch.no_grad`, as batch norm
        updates its statistics. In eval mode it changes nothing.

        Parameters
        ----------
        input : torch.Tensor
            Of shape (..., in_features) for `MemoryLinear`. For `MemoryConv2d` it is
            (images, in_channels, height, width), or one image without the first dimension.

        Returns
        -------
        torch.Tensor
            Of the shape that `nn.Linear` or `nn.Conv2d` would give.

        Raises
        ------
        MemheadError
            If the input has the wrong shape or dtype, or in training holds NaN or infinity.

        Examples
        --------
        >>> import torch
        >>> from memhead.nn import MemoryLinear
        >>> layer = MemoryLinear(4, 2)
        >>> layer(torch.ones(1, 4)).shape, int(layer.uses.sum())
        (torch.Size([1, 2]), 1)
        """
        self._check_type(input)
        if input.is_nested:
            return self._nested_output(input)
        self._check_shape(input)
        if not self.training:
            return self._output(input, learn=False)
        if torch.compiler.is_exporting():
            raise MemheadError("A memory layer learns in training mode. Call eval() to export it.")
        output: Tensor = self._learning_output(input)
        return output

    def train(self, mode: bool = True) -> Self:
        """Set training or eval mode. A projection that is a module always stays in eval mode.

        Parameters
        ----------
        mode : bool, default True
            Whether calls move the keys. `eval()` is the same as `train(False)`.

        Returns
        -------
        Self
            The layer itself.

        Examples
        --------
        >>> import torch
        >>> from memhead.nn import MemoryLinear
        >>> layer = MemoryLinear(4, 2).train(False)
        >>> keys = layer.keys.clone()
        >>> _ = layer(torch.randn(8, 4))
        >>> torch.equal(layer.keys, keys)
        True
        """
        super().train(mode)
        if isinstance(self.projection, nn.Module):
            self.projection.eval()
        return self

    def extra_repr(self) -> str:
        usual = vars(LayerSettings()) | {"n_units": None, "top_k": None}
        shown = [f"{k}={v!r}" for k, v in vars(self.settings).items() if v != usual[k]]
        if not isinstance(self.projection, nn.Module):
            shown.append(f"projection={getattr(self.projection, '__name__', self.projection)}")
        return ", ".join([f"bias={self.bias is not None}", *shown])

    def _check_type(self, input: object) -> None:
        """The products would refuse it too, but only after the keys had learned from it."""
        if not isinstance(input, Tensor):
            raise MemheadError(
                f"This layer takes a tensor, not {type(input).__name__}. Use torch.tensor()."
            )
        given, own = (_runtime.autocast_dtype(t) or t.dtype for t in (input, self.weight))
        if given != own or not input.is_floating_point():
            raise MemheadError(
                f"This layer's weights are {self.weight.dtype}, but the input is {input.dtype}. "
                "Convert one of them with .to()."
            )

    def _check_shape(self, input: Tensor) -> None:
        raise NotImplementedError

    def _as_batch(self, input: Tensor) -> Tensor:
        """`input` with one first dimension, for the things that each have an attention."""
        raise NotImplementedError

    def _output(self, input: Tensor, learn: bool) -> Tensor:
        raise NotImplementedError

    def _nested_output(self, input: Tensor) -> Tensor:
        raise MemheadError("This layer cannot take this nested tensor. Pad it to a plain one.")

    # Whether a unit is scrambled, whether this is checkpointing's second run, and how many rows
    # the other replicas have are known only as it runs, so a traced graph would get them wrong.
    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _learning_output(self, input: Tensor) -> Tensor:
        settings = self.settings
        if settings.keys_by_gradient or not settings.switches.answers_first:
            return self._output(input, learn=True)
        if _runtime.is_recomputing():
            raise MemheadError(
                f"Activation checkpointing cannot repeat a call of a layer with form="
                f"{settings.form!r}, whose keys have moved since it answered. Keep the layer "
                "outside the checkpoint."
            )
        output = self._output(input, learn=False)
        with _runtime.without_autocast(self.weight):
            self._learn(self._queries(self._as_batch(input).detach()))
        return output

    def _attention(self, batch: Tensor, learn: bool) -> _keys.Attention:
        """Attend, after a step of Algorithm 2 if `learn`. No gradient reaches `batch` this way."""
        # Matching in bfloat16 changes many of the winners.
        with _runtime.without_autocast(self.weight):
            queries, settings = self._queries(batch.detach()), self._in_paper_terms()
            repeating = learn and _runtime.is_recomputing()
            if learn and not repeating:
                queries, winners = self._learn(queries)
            else:
                queries, winners = self._as_compared(queries, lengths(queries)), None
            matches = _keys.similarities(queries, self._key_sets().to(queries), settings)
            if winners is not None:
                self._last_lesson = (matches.detach().amax(dim=-1), winners)
            elif repeating and not self.settings.keys_by_gradient:
                winners = self._recall_winners(matches)
            return _keys.attend(matches, winners, settings)

    def _in_paper_terms(self) -> LayerSettings:
        return self.settings.switches.in_paper_terms(self.settings, self.keys.shape[-1])

    def _queries(self, batch: Tensor) -> Tensor:
        queries = project(self.projection, batch.to(self.weight.dtype))
        if queries.shape[1] != self.keys.shape[-1]:
            raise MemheadError(
                f"The keys have {self.keys.shape[-1]} values, but the projection made "
                f"{queries.shape[1]} from an input of shape {tuple(batch.shape[1:])}. Keep inputs "
                "to one size, or use a projection that resizes, such as Resize(4, 4)."
            )
        return queries.detach().to(_matching_dtype(self.keys))

    def _as_compared(self, queries: Tensor, their_lengths: Tensor) -> Tensor:
        return queries / their_lengths if self.settings.similarity == "cosine" else queries

    def _key_sets(self) -> Tensor:
        return self.keys.view(-1, *self.keys.shape[-2:])

    def _recall_winners(self, matches: Tensor) -> Tensor:
        """The last lesson's winners, if `matches` show that this is its batch."""
        if self._last_lesson is not None:
            then, winners = self._last_lesson
            now = matches.amax(dim=-1)
            if then.shape == now.shape and torch.allclose(then, now, rtol=1e-4):
                return winners
        raise MemheadError(
            "Activation checkpointing is repeating a call of a memory layer that has learned "
            "from another batch since, so its gradient would be wrong. Call backward() after "
            "each forward pass. If one pass calls the layer twice, keep it outside the checkpoint."
        )

    @torch.no_grad()
    def _learn(self, own_queries: Tensor) -> tuple[Tensor, Tensor]:
        """Learn from all the replicas' rows. Return our own, as compared, and their winners."""
        queries, own = _runtime.gather_replicas(own_queries)
        keys = self._key_sets()
        if not len(queries):
            return queries, self.uses.new_empty(0, len(keys))
        # One NaN, or a square that overflows, would spread to a key and so to later outputs.
        their_lengths = lengths(queries)
        if not float(their_lengths.max()) <= torch.finfo(queries.dtype).max ** 0.5:
            raise MemheadError(
                "A memory layer was given NaN or infinity in training, or values that overflow, "
                "and learned nothing from this batch. Check the data, or lower the learning rate "
                "of the layers before it."
            )
        queries = self._as_compared(queries, their_lengths)
        uses, ages = self.uses.view(keys.shape[:2]), self.ages.view(keys.shape[:2])
        winners, takeover = _keys.learn_keys(queries, keys.to(queries), uses, ages, self._rules())
        if takeover is not None:
            _state.warm_start(self, takeover)
        return queries[own], winners[own]

    def _rules(self) -> LayerSettings:
        """The settings for one lesson. A scramble writes to the memories, so it must be able to."""
        settings = self._in_paper_terms()
        if not settings.scramble or settings.keys_by_gradient:
            return settings
        if not {"weight", "bias"} <= self._parameters.keys():
            raise MemheadError(
                "This layer's weight or bias is computed from other tensors, as by pruning or "
                "weight_norm, so one unit's weights cannot be copied to another. Build the layer "
                "with scramble=False."
            )
        if all(memory.requires_grad for memory in _state.memories(self)):
            return settings
        return dataclasses.replace(settings, scramble=False)

    @torch.no_grad()
    def _key_width(self, input_shapes: Sequence[tuple[int, ...]]) -> int:
        probes = [self.weight.new_zeros(2, *shape) for shape in input_shapes]
        widths = {project(self.projection, probe).shape[1] for probe in probes}
        if len(widths) > 1:
            raise MemheadError(
                "With this projection, the size of a key depends on the size of the input. Pass "
                "input_size=(height, width), or use a projection such as Resize(4, 4)."
            )
        return widths.pop()

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        """Keep keys in float32 through `.half()` and the like: a step of Eq. 5 would round away."""
        before = self.keys
        super()._apply(fn, recurse)  # type: ignore[no-untyped-call]
        if not self.settings.keys_by_gradient and self.keys.dtype != _matching_dtype(self.keys):
            self.keys = before.to(self.keys.device, torch.float32)
        return self

    def _load_from_state_dict(
        self, state_dict: Mapping[str, Any], prefix: str, *args: Any, **kwargs: Any
    ) -> None:
        _state.grow_to_fit(self, state_dict.get(prefix + "weight"))
        super()._load_from_state_dict(state_dict, prefix, *args, **kwargs)


def _forbid_fusing(layer: nn.Module, inputs: object) -> None:
    """In inference, `nn.TransformerEncoderLayer` bypasses a layer unless it has a hook."""


def _matching_dtype(keys: Tensor) -> torch.dtype:
    return torch.promote_types(keys.dtype, torch.float32)
