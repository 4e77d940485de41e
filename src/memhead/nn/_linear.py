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
    """In place of `nn.Linear`: several linear layers, of which each input blends the nearest few.

    The layer has m units. Each has a key, which is a point among the inputs, and a memory, which is
    a whole weight and bias. The output is Σ αⱼ(Mⱼx + bⱼ), where α is a softmax over the δ keys that
    are most similar to the input's projection ψ(x). Only the most similar unit, the winner, gets a
    gradient from a row, so learning one kind of input leaves the other units as they were.

    Inputs are (..., in_features), and each row is matched by itself. In training mode a call also
    moves the winning keys (Algorithm 2 of the paper, whose Greek letters these are). With any
    optimiser that has momentum or weight decay, such as Adam, use `protect_idle_units`.

    Parameters
    ----------
    in_features, out_features : int
        The sizes of an input row and an output row.
    bias : bool, default True
        Whether each memory has a bias.
    device : torch.device or str, optional
        Where the tensors are made.
    dtype : torch.dtype, optional
        The type of the weights.
    projection : str or callable, default "identity"
        ψ, which maps an input to what the keys are compared with: "identity", "unit_length",
        "sign", a `Resize`, or any function of a batch. A module is copied and frozen.
    preset : {"cifar100", "modes", "ns-imagenet"}, optional
        The paper's best settings for that data (Table 4), in place of the defaults below. An
        option that you also give wins.
    **options
        With their defaults:

        - `n_units` (10): m, the number of units.
        - `top_k` (2): δ, how many units make an output.
        - `sharpness` (5.0): γ, which multiplies similarities before the softmax.
        - `key_rate` (0.001): β, the step that a key takes for each row that it wins (Eq. 5). Steps
          add up over a batch, so keep β × rows under 1.
        - `match_threshold` (0.7): τα. A batch's worst matched row takes over a weak unit if it is
          less similar than this to every key. The paper calls that a scramble.
        - `min_uses` (50), `max_age` (5000): τμ and τη. A unit is weak if it has won under
          `min_uses` rows, and none of the last `max_age`. All start weak.
        - `scramble` (True): whether weak units are taken over. A frozen layer's never are.
        - `similarity` ("cosine"): how a row is compared with a key, or "dot" or "rbf".
        - `rbf_width` (1.0): σ in the kernel exp(−‖x − k‖² / 2σ²).
        - `keys_per_neuron` (False): whether each output has its own keys.
        - `keys_by_gradient` (False): True is the paper's MH_g, in which the loss trains the keys,
          and nothing is scrambled. It needs `top_k` above 1.
        - `winner_only` (True): False is the paper's MH_M, in which all δ memories get a gradient.
        - `form` ("paper"): "authors" is the layer of the authors' code (sailab-code/memory_head),
          for settings that were chosen with it. It divides cosines by √ũ for keys of width ũ,
          answers before the keys move, and has the kernel exp(−‖x − k‖² / σ√ũ). Keep it outside
          activation checkpointing.

    Attributes
    ----------
    weight, bias : torch.Tensor
        The memories, of shapes (n_units, out_features, in_features) and (n_units, out_features).
    keys : torch.Tensor
        One key for each unit, or with `keys_per_neuron` for each output and unit.
    uses, ages : torch.Tensor
        How many rows each unit has won, and how many have passed since its last win.
    settings : object
        The options, as its attributes.

    Raises
    ------
    MemheadError
        If an option does not exist, or its value is invalid.

    Examples
    --------
    >>> import torch
    >>> from memhead.nn import MemoryLinear
    >>> layer = MemoryLinear(768, 100, n_units=25, top_k=5)
    >>> layer(torch.randn(8, 3, 768)).shape
    torch.Size([8, 3, 100])

    One row gives a gradient to just one of the 25 units:

    >>> layer(torch.randn(1, 768)).sum().backward()
    >>> int(layer.weight.grad.flatten(1).any(dim=1).sum())
    1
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
        """The size of an input row.

        Examples
        --------
        >>> from memhead.nn import MemoryLinear
        >>> MemoryLinear(4, 2).in_features
        4
        """
        return self.weight.shape[2]

    @property
    def out_features(self) -> int:
        """The size of an output row, which `add_outputs` raises.

        Examples
        --------
        >>> from memhead.nn import MemoryLinear
        >>> layer = MemoryLinear(4, 2)
        >>> layer.add_outputs(1)
        >>> layer.out_features
        3
        """
        return self.weight.shape[1]

    @classmethod
    def from_linear(cls, linear: nn.Linear, **options: Any) -> Self:
        """Make a layer whose output starts equal to that of a trained `nn.Linear`.

        Parameters
        ----------
        linear : torch.nn.Linear
            The layer whose weight and bias are copied into every unit.
        **options
            `projection`, `preset`, and the options of `MemoryLinear`, such as `n_units`.

        Returns
        -------
        MemoryLinear
            The new layer, on the device and with the dtype of `linear`.

        Raises
        ------
        MemheadError
            If `linear` is no `nn.Linear`, or an option is invalid.

        Examples
        --------
        >>> import torch
        >>> from memhead.nn import MemoryLinear
        >>> trained, rows = torch.nn.Linear(4, 2), torch.randn(8, 4)
        >>> layer = MemoryLinear.from_linear(trained, n_units=8)
        >>> torch.allclose(layer(rows), trained(rows), atol=1e-5)
        True
        """
        if not isinstance(linear, nn.Linear):
            raise MemheadError(f"from_linear takes an nn.Linear, not {type(linear).__name__}.")
        shape = (linear.in_features, linear.out_features, linear.bias is not None)
        layer = cls(*shape, linear.weight.device, linear.weight.dtype, **options)
        _state.copy_classic(layer, linear)
        return layer

    @classmethod
    def from_classifier(cls, classifier: MemoryHeadClassifier) -> Self:
        """Copy a fitted `MemoryHeadClassifier` into a layer, with its aligned memories if any.

        Parameters
        ----------
        classifier : MemoryHeadClassifier
            The classifier, which does not change.

        Returns
        -------
        MemoryLinear
            A layer whose outputs are in the order of the classifier's `classes_`.

        Raises
        ------
        MemheadError
            If it is no fitted `MemoryHeadClassifier`, or one of its classes has no rows yet.

        Examples
        --------
        >>> import torch
        >>> from memhead import MemoryHeadClassifier
        >>> from memhead.nn import MemoryLinear
        >>> classifier = MemoryHeadClassifier().fit([[1, 0], [0, 1]] * 5, ["east", "north"] * 5)
        >>> layer = MemoryLinear.from_classifier(classifier).eval()
        >>> print(classifier.classes_[int(layer(torch.tensor([0.1, 0.9])).argmax())])
        north
        """
        options, state = _convert.read_classifier(classifier)
        _, out_features, in_features = state["weight"].shape
        layer = cls(in_features, out_features, **options)
        layer.load_state_dict(state)
        return layer

    def to_classifier(
        self, classes: Sequence[Any] | None = None, **options: Any
    ) -> MemoryHeadClassifier:
        """Copy this layer into a fitted `MemoryHeadClassifier`, which needs no PyTorch.

        Parameters
        ----------
        classes : sequence, optional
            A label for each output. By default they are 0, 1, 2 and so on.
        **options
            The classifier's settings for further learning: `learning_rate`, `weight_decay` and
            `batch_size`. The others come from the layer.

        Returns
        -------
        MemoryHeadClassifier
            A classifier that answers as the layer does in eval mode.

        Raises
        ------
        MemheadError
            If the layer has a projection or `keys_per_neuron`, if `classes` are not one different
            label for each output, or if an option is one that comes from the layer.

        Examples
        --------
        >>> import torch
        >>> from memhead.nn import MemoryLinear
        >>> layer, rows = MemoryLinear(4, 2).eval(), torch.eye(4)
        >>> classifier = layer.to_classifier(["ham", "spam"])
        >>> shares = torch.tensor(classifier.predict_proba(rows.numpy())).float()
        >>> torch.allclose(shares, layer(rows).softmax(dim=1), atol=1e-4)
        True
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
