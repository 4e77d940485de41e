"""Rewrite one of timm's plain ViTs as a folder that `load_backbone` reads."""

from __future__ import annotations

import json
import re
from pathlib import Path

import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

_HEAD_WIDTH = 64
_NAMES = {
    r"^cls_token": "embeddings.cls_token",
    r"^pos_embed": "embeddings.position_embeddings",
    r"^patch_embed\.proj": "embeddings.patch_embeddings.projection",
    r"^blocks": "encoder.layer",
    r"^norm": "layernorm",
    r"norm1": "layernorm_before",
    r"norm2": "layernorm_after",
    r"attn\.proj": "attention.output.dense",
    r"mlp\.fc1": "intermediate.dense",
    r"mlp\.fc2": "output.dense",
}


def convert(name: str, folder: Path) -> None:
    """The weights are stored in bfloat16, in which the benchmark computes."""
    weights = {}
    for key, tensor in load_file(hf_hub_download(name, "model.safetensors")).items():
        for pattern, new in _NAMES.items():
            key = re.sub(pattern, new, key)
        if "attn.qkv" in key:
            for part, third in zip(("query", "key", "value"), tensor.chunk(3), strict=True):
                weights[key.replace("attn.qkv", f"attention.attention.{part}")] = third
        elif not key.startswith("head."):
            weights[key] = tensor
    width = len(weights["layernorm.weight"])
    config = {
        "model_type": "vit",
        "hidden_size": width,
        "intermediate_size": 4 * width,
        "num_attention_heads": width // _HEAD_WIDTH,
        "num_hidden_layers": sum(key.endswith("layernorm_before.bias") for key in weights),
        "layer_norm_eps": 1e-6,
        "patch_size": 16,
    }
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text('{"image_mean": 0.5, "image_std": 0.5}')
    halved = {key: tensor.to(torch.bfloat16) for key, tensor in weights.items()}
    save_file(halved, folder / "model.safetensors", {"format": "pt"})
