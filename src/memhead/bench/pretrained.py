"""A pretrained network, on a GPU if there is one."""

from __future__ import annotations

import torch
from torch import nn

from memhead.errors import import_extra
from memhead.nn import load_backbone


def load_pretrained(name: str, image_size: int) -> nn.Module:
    reports = import_extra("transformers", "bench").logging
    reports.disable_progress_bar()
    verbosity = reports.get_verbosity()
    reports.set_verbosity_error()  # It would list a checkpoint's classifier as unused.
    try:
        backbone = load_backbone(name, image_size)
    finally:
        reports.set_verbosity(verbosity)
    return backbone.to("cuda" if torch.cuda.is_available() else "cpu")
