"""Weights to and from the compiled head, through its scikit-learn classifier."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from memhead.errors import MemheadError
from memhead.heads.memory import MemoryHead, MemorySettings
from memhead.nn._projections import identity, normalize
from memhead.nn._settings import LayerSettings, parse_options

if TYPE_CHECKING:
    from memhead.estimators import MemoryHeadClassifier
    from memhead.nn._layer import MemoryLayer

_SHARED_OPTIONS = sorted(vars(LayerSettings()).keys() & vars(MemorySettings()).keys())


def read_classifier(classifier: Any) -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Return the options and the state dict of the layer that equals `classifier`."""
    head = getattr(classifier, "head_", None)
    if not isinstance(head, MemoryHead):
        raise MemheadError(
            f"from_classifier takes a fitted MemoryHeadClassifier, and this "
            f"{type(classifier).__name__} is not one. Make one and call its fit() first."
        )
    arrays, meta = head.to_state()
    slots = {label: slot for slot, label in enumerate(meta["labels"])}
    classes = classifier.classes_.tolist()
    if untaught := [label for label in classes if label not in slots]:
        raise MemheadError(
            f"The class {untaught[0]!r} was declared but has no rows yet, so it has no output. "
            "Teach it, or leave it out of `classes`."
        )
    order = [slots[label] for label in classes]
    state = {name: arrays[name] for name in ("keys", "uses", "ages")}
    answering = head.readout()  # The aligned memories, if it has them.
    state |= {"weight": answering.weights[:, order], "bias": answering.biases[:, order]}
    options = {name: meta["settings"][name] for name in _SHARED_OPTIONS}
    return options, {name: torch.tensor(array) for name, array in state.items()}


def write_classifier(
    layer: MemoryLayer, classes: Sequence[Any] | None, options: Mapping[str, Any]
) -> MemoryHeadClassifier:
    from memhead.estimators import MemoryHeadClassifier

    if layer.settings.keys_per_neuron or layer.projection is not identity:
        raise MemheadError(
            "MemoryHeadClassifier matches one set of keys with the input itself, so a layer with "
            "keys_per_neuron or a projection has no equal there. Keep it in PyTorch."
        )
    n_units, n_classes, n_features = layer.weight.shape
    labels = np.arange(n_classes) if classes is None else np.asarray(classes)
    if labels.shape != (n_classes,) or len(np.unique(labels)) != n_classes:
        raise MemheadError(f"classes must be {n_classes} different labels, one for each output.")
    if fixed := sorted(options.keys() & _SHARED_OPTIONS):
        raise MemheadError(f"{fixed[0]} is taken from the layer. Leave it out.")
    shared = {name: getattr(layer.settings, name) for name in _SHARED_OPTIONS}
    if not layer.settings.scramble:
        shared["min_uses"] = 0  # No unit is ever weak.
    settings = dataclasses.asdict(parse_options(MemorySettings, shared | dict(options)))

    keys = layer.keys.detach()
    if layer.settings.similarity == "cosine" and layer.settings.keys_by_gradient:
        keys = normalize(keys.float())
    bias = torch.zeros(n_units, n_classes) if layer.bias is None else layer.bias
    floats = {"keys": keys, "weights": layer.weight, "biases": bias}
    arrays = {name: tensor.float().numpy(force=True) for name, tensor in floats.items()}
    arrays |= {"uses": layer.uses.numpy(force=True), "ages": layer.ages.numpy(force=True)}
    # The head gathers these two from labelled rows, and a layer never sees a label.
    arrays |= {"rows": np.zeros(n_classes, np.int64), "match_moments": np.zeros(3)}
    _, meta = MemoryHead(MemorySettings(**settings)).to_state()
    head = MemoryHead.from_state(arrays, meta | {"labels": labels.tolist()})

    parameters = {"random_state" if name == "seed" else name: v for name, v in settings.items()}
    classifier = MemoryHeadClassifier(**parameters)
    classifier.head_, classifier.classes_ = head, np.sort(labels)
    classifier.n_features_in_ = n_features
    return classifier
