"""Untrained models of the three kinds, saved as a hub would hold them."""

import json

import pytest

MEAN, DEVIATION = [0.4, 0.5, 0.6], [0.2, 0.3, 0.4]
_TRANSFORMER = {
    "hidden_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 16,
    "patch_size": 4,
}
CONFIGS = {
    "vit": _TRANSFORMER | {"intermediate_size": 16},
    "dinov2": _TRANSFORMER,
    "resnet": {"embedding_size": 4, "hidden_sizes": [8], "depths": [1]},
}


def save_classifier(kind, folder):
    transformers = pytest.importorskip("transformers")
    config = transformers.AutoConfig.for_model(kind, **CONFIGS[kind])
    model = transformers.AutoModelForImageClassification.from_config(config)
    model.save_pretrained(folder)
    preparation = {"image_mean": MEAN, "image_std": DEVIATION}
    (folder / "preprocessor_config.json").write_text(json.dumps(preparation))
    return model.eval()
