"""DINOv2 (Oquab et al., 2023) as an ONNX graph, built from its safetensors weights."""

from __future__ import annotations

import hashlib
import json
import math
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load

from memhead.encoders import graph_cache, int8
from memhead.encoders.hub import Place
from memhead.errors import MemheadError

WeightType: TypeAlias = Literal["float32", "int8", "uint8"]

INPUT, OUTPUT = "pixels", "features"
_VERSION = 1
"""Raise it with any change to the graph, or the cache will give the old one."""
_WEIGHTS = "model.safetensors"
_MOST_BYTES = 2**29  # A graph is in memory several times over. The small and base models fit.
_SIZES = {"num_hidden_layers", "num_attention_heads", "layer_norm_eps"}
_PATCHES = "embeddings.patch_embeddings.projection"
_LAYER_PARTS = (
    "norm1 norm2 mlp.fc1 mlp.fc2 attention.output.dense "
    "attention.attention.query attention.attention.key attention.attention.value"
)
_CUBIC = -0.75  # The slope of PyTorch's bicubic kernel at a distance of 1.


def can_build(place: Place, files: list[str]) -> bool:
    """Whether this is a plain DINOv2. Its variants are left to transformers."""
    config, path = place.settings("config.json"), place.folder / _WEIGHTS
    is_plain = config.get("model_type") == "dinov2" and config.get("hidden_act") == "gelu"
    if not (is_plain and config.keys() >= _SIZES and _WEIGHTS in files):
        return False
    parts = [_PATCHES, "layernorm"]
    for layer in range(config["num_hidden_layers"]):
        parts += [f"encoder.layer.{layer}.{part}" for part in _LAYER_PARTS.split()]
    with safe_open(path, "np") as file:
        names = file.keys()
        types = {file.get_slice(name).get_dtype() for name in names}
    has_all = {f"{part}.{kind}" for part in parts for kind in ("weight", "bias")} <= set(names)
    return has_all and types <= {"F32", "F16"} and path.stat().st_size <= _MOST_BYTES


def graph(place: Place, side: int, weights: WeightType) -> bytes:
    """Return the graph from (rows, 3, side, side) pixels to class tokens. It is built once."""
    if place.tuning:  # These weights have seen the user's rows, and stay out of a shared cache.
        return _Builder(place, side, weights).build()
    hashes = place.hashes(["config.json", _WEIGHTS])
    key = hashlib.sha256(json.dumps([_VERSION, hashes]).encode()).hexdigest()[:32]
    name = f"dinov2-{side}-{weights}-{key}"
    return graph_cache.cached(name, lambda: _Builder(place, side, weights).build())


class _Builder:
    """It uses only standard operators, so that an exported model runs anywhere.

    onnxruntime's MultiHeadAttention is no faster, and it fuses the GELU by itself.
    """

    def __init__(self, place: Place, side: int, weights: WeightType) -> None:
        from memhead.encoders.graph_builder import GraphBuilder

        self._config, self._weight_type = place.settings("config.json"), weights
        stored = load(place.content(place.folder / _WEIGHTS).tobytes())
        self._weights = {name: it.astype(np.float32, copy=False) for name, it in stored.items()}
        self._width, *_, self._patch = self._weights[f"{_PATCHES}.weight"].shape
        if side < self._patch:
            raise MemheadError(
                f"The encoder {place.name} does not work at an image_size of {side}, which is "
                f"less than one patch. Set it to {self._patch} or more."
            )
        self._n_across = side // self._patch
        self._graph = GraphBuilder(INPUT, ["rows", 3, side, side])
        self._op = self._graph.op

    def build(self) -> bytes:
        op, tokens, n_layers = self._op, self._embedded(), self._config["num_hidden_layers"]
        for number in range(n_layers):
            layer = f"encoder.layer.{number}"
            normed = asking = self._normed(f"{layer}.norm1", tokens)
            if number == n_layers - 1:  # Nothing reads what the last layer makes of the patches.
                tokens, asking = (op("Gather", it, [0], axis=1) for it in (tokens, normed))
            tokens = op("Add", tokens, self._attention(layer, asking, normed))
            tokens = op("Add", tokens, self._mlp(layer, self._normed(f"{layer}.norm2", tokens)))
        features = op("Flatten", self._normed("layernorm", tokens))
        return self._graph.finish(features, OUTPUT, ["rows", self._width])

    def _embedded(self) -> str:
        """The class token and the patches, with their positions: (rows, tokens, width)."""
        op, weights = self._op, self._weights
        positions = weights["embeddings.position_embeddings"][0]
        first = weights["embeddings.cls_token"][0] + positions[:1]
        patches = op("Conv", INPUT, *self._part(_PATCHES), strides=[self._patch] * 2)
        patches = op("Reshape", patches, [0, self._width, self._n_across**2])
        tokens = op("Pad", op("Transpose", patches, perm=[0, 2, 1]), [0, 1, 0, 0, 0, 0])
        return op("Add", tokens, np.vstack([first, _resized(positions[1:], self._n_across)]))

    def _attention(self, layer: str, asking: str, normed: str) -> str:
        op, n_heads = self._op, self._config["num_attention_heads"]
        size, name = self._width // n_heads, f"{layer}.attention"

        def heads(values: str, order: list[int]) -> str:
            return op("Transpose", op("Reshape", values, [0, 0, n_heads, size]), perm=order)

        query, query_bias = self._linear(f"{name}.attention.query", size**-0.5)
        # A softmax ignores the keys' bias. Its shares sum to 1, so the values' bias can wait.
        key, _ = self._linear(f"{name}.attention.key")
        value, value_bias = self._linear(f"{name}.attention.value")
        if asking == normed:
            queries, keys, values = self._products(normed, query, key, value)
        else:
            (queries,) = self._products(asking, query)
            keys, values = self._products(normed, key, value)
        queries = op("Add", queries, query_bias)
        scores = op("MatMul", heads(queries, [0, 2, 1, 3]), heads(keys, [0, 2, 3, 1]))
        mixed = op("MatMul", op("Softmax", scores), heads(values, [0, 2, 1, 3]))
        mixed = op("Reshape", op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, self._width])
        scale = self._weights[f"{layer}.layer_scale1.lambda1"]
        out, bias = self._linear(f"{name}.output.dense", scale)
        # The sum is NumPy's own, since the last bits of a BLAS product depend on its threads.
        return self._affine(mixed, out, bias + (value_bias[:, None] * out).sum(axis=0))

    def _mlp(self, layer: str, normed: str) -> str:
        op, scale = self._op, self._weights[f"{layer}.layer_scale2.lambda1"]
        hidden = self._affine(normed, *self._linear(f"{layer}.mlp.fc1"))
        gate = op("Add", op("Erf", op("Div", hidden, math.sqrt(2))), 1.0)
        gelu = op("Mul", op("Mul", hidden, gate), 0.5)
        return self._affine(gelu, *self._linear(f"{layer}.mlp.fc2", scale))

    def _normed(self, name: str, tokens: str) -> str:
        epsilon = float(self._config["layer_norm_eps"])
        return self._op("LayerNormalization", tokens, *self._part(name), epsilon=epsilon)

    def _affine(self, tokens: str, weight: NDArray[Any], bias: NDArray[Any]) -> str:
        return self._op("Add", *self._products(tokens, weight), bias)

    def _products(self, tokens: str, *weights: NDArray[Any]) -> list[str]:
        if self._weight_type == "float32":
            return [self._op("MatMul", tokens, weight) for weight in weights]
        return int8.products(self._graph, tokens, weights, signed=self._weight_type == "int8")

    def _linear(self, name: str, scale: Any = 1.0) -> tuple[NDArray[Any], NDArray[Any]]:
        """The W and b of xW + b, with a scale of the result folded in."""
        weight, bias = self._part(name)
        return weight.T * scale, bias * scale

    def _part(self, name: str) -> tuple[NDArray[Any], NDArray[Any]]:
        return self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]


def _resized(grid: NDArray[Any], n_across: int) -> NDArray[Any]:
    """Resize a square grid of vectors, given row by row, as PyTorch's bicubic `interpolate` does.

    >>> _resized(np.array([[0.0], [8.0], [0.0], [8.0]]), 3)[:3, 0].round(2).tolist()
    [-0.69, 4.0, 8.69]
    """
    n_given = math.isqrt(len(grid))
    centres = (np.arange(n_across)[:, None] + 0.5) * n_given / n_across - 0.5
    sources = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(centres - sources)
    near, far = ((_CUBIC + 2) * d - _CUBIC - 3) * d**2 + 1, _CUBIC * (((d - 5) * d + 8) * d - 4)
    shares, nearest = np.where(d <= 1, near, far), sources.clip(0, n_given - 1)
    square = grid.reshape(n_given, n_given, -1)
    for _ in range(2):  # The rows, then the columns.
        square = np.einsum("ik,ikjc->jic", shares, square[nearest])
    return square.reshape(n_across**2, -1)
