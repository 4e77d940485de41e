"""The Memory Head as a layer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor, nn

from memhead.errors import MemheadError
from memhead.nn import _convert, _state
from memhead.nn._layer import MemoryLayer
from memhead.nn._products import blend_outputs
from memhead.nn._projections import Projection
from memhead.nn._settings import check_count, with_preset

if TYPE_CHECKING:
    from memhead.estimators import MemoryHeadClassifier


class MemoryLinear(MemoryLayer):
    """In place of `nn.Linear`: m linear layers, of which each input blends its nearest few.

    The output is Σ αⱼ(Mⱼx + bⱼ), where α is a softmax over the δ keys most similar to ψ(x).
    Inputs are (..., in_features), and each row is matched by itself. In training mode a call
    also moves the winning keys (Algorithm 2); in eval mode it changes nothing. Only a row's
    winning memory gets its gradient, and none flows through the matching.

    Parameters
    ----------
    in_features, out_features, bias, device, dtype
        As in `nn.Linear`.
    projection : "identity", "unit_length", "sign", `Resize` or a callable on a batch
        ψ, which maps an input to what the keys are compared with.
    preset : "cifar100", "modes" or "ns-imagenet", optional
        The paper's best settings for that data (Table 4), in place of the defaults below.
    n_units : int, default 10
        m, the number of units.
    top_k : int, default 2
        δ, how many units make an output.
    sharpness : float, default 5
        γ, which multiplies similarities before the attention's softmax.
    key_rate : float, default 0.001
        β, the step that a key takes for each row that it wins (Eq. 5).
    match_threshold : float, default 0.7
        τα. A batch's worst matched row takes over a weak unit if it matches less than this.
    min_uses, max_age : int, default 50 and 5000
        τμ and τη. A unit is weak if it has won under `min_uses` rows, and none of the last
        `max_age`. All start weak.
    similarity : "cosine", "dot" or "rbf", default "cosine"
    rbf_width : float, default 1
        σ in exp(−‖x − k‖² / 2σ²).
    keys_per_neuron : bool, default False
        Give each output its own keys, and so its own attention.
    keys_by_gradient : bool, default False
        MH_g: keys are parameters that the loss trains, with no Eq. 5 and no scrambling.
    winner_only : bool, default True
        False is MH_M: all δ memories get a gradient.
    scramble : bool, default True
        Whether weak units are taken over. None is while `weight` or `bias` is frozen.
    form : "paper" or "authors", default "paper"
        "authors" is the layer of the authors' code (sailab-code/memory_head), for settings that
        were chosen with it. It divides cosines by √ũ for keys of width ũ, answers before the keys
        move, and has the RBF exp(−‖x − k‖² / σ√ũ). Keep it outside activation checkpointing.

    Examples
    --------
    >>> MemoryLinear(768, 100, n_units=25, top_k=5)(torch.randn(8, 3, 768)).shape
    torch.Size([8, 3, 100])
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        bias: bool = True,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
        *,
        projection: str | Projection = "identity",
        preset: str | None = None,
        **options: Any,
    ) -> None:
        in_features = check_count("in_features", in_features)
        out_features = check_count("out_features", out_features)
        classic = nn.Linear(in_features, out_features, bias, "meta", dtype)
        super().__init__(
            classic, device, projection, [(in_features,)], with_preset(preset, options)
        )

    @property
    def in_features(self) -> int:
        return self.weight.shape[2]

    @property
    def out_features(self) -> int:
        return self.weight.shape[1]

    @classmethod
    def from_linear(cls, linear: nn.Linear, **options: Any) -> Self:
        """Return a layer whose output starts equal to that of `linear`."""
        if not isinstance(linear, nn.Linear):
            raise MemheadError(f"from_linear takes an nn.Linear, not {type(linear).__name__}.")
        shape = (linear.in_features, linear.out_features, linear.bias is not None)
        layer = cls(*shape, linear.weight.device, linear.weight.dtype, **options)
        _state.copy_classic(layer, linear)
        return layer

    @classmethod
    def from_classifier(cls, classifier: MemoryHeadClassifier) -> Self:
        """Copy a fitted `MemoryHeadClassifier`. Outputs are in the order of its `classes_`."""
        options, state = _convert.read_classifier(classifier)
        _, out_features, in_features = state["weight"].shape
        layer = cls(in_features, out_features, **options)
        layer.load_state_dict(state)
        return layer

    def to_classifier(
        self, classes: Sequence[Any] | None = None, **options: Any
    ) -> MemoryHeadClassifier:
        """Copy this layer into a fitted `MemoryHeadClassifier`, which needs no PyTorch.

        `classes` names the outputs, and is 0, 1, 2, ... by default. `options` are the
        classifier's own, for further learning: `learning_rate`, `weight_decay`, `batch_size`.
        """
        return _convert.write_classifier(self, classes, options)

    def extra_repr(self) -> str:
        return f"{self.in_features}, {self.out_features}, {super().extra_repr()}"

    def _check_shape(self, input: Tensor) -> None:
        if input.ndim == 0 or input.shape[-1] != self.in_features:
            raise MemheadError(
                f"This layer takes inputs of shape (..., {self.in_features}), not "
                f"{tuple(input.shape)}. Flatten them, or change in_features."
            )

    def _nested_output(self, input: Tensor) -> Tensor:
        """`nn.TransformerEncoder` nests its sequences in inference, if it has a padding mask."""
        if input.layout != torch.strided or input.ndim != 3:
            return super()._nested_output(input)
        sequences = torch.unbind(input)
        outputs = torch.split(self.forward(torch.cat(sequences)), [len(s) for s in sequences])
        return torch.nested.as_nested_tensor(list(outputs))

    def _as_batch(self, input: Tensor) -> Tensor:
        return input.reshape(-1, self.in_features)

    def _output(self, input: Tensor, learn: bool) -> Tensor:
        rows = self._as_batch(input)
        attention = self._attention(rows, learn)
        outputs = blend_outputs(rows, self.weight, self.bias, attention)
        return outputs.reshape(*input.shape[:-1], self.out_features)
