"""The papers' layers for PyTorch networks, and the slow learner that fine-tunes with them."""

from memhead.errors import import_extra

import_extra("torch", "torch")

from memhead.nn._backbones import load_backbone  # noqa: E402
from memhead.nn._conv import MemoryConv2d  # noqa: E402
from memhead.nn._costs import costs  # noqa: E402
from memhead.nn._learner import SlowLearner  # noqa: E402
from memhead.nn._linear import MemoryLinear  # noqa: E402
from memhead.nn._optimizers import protect_idle_units  # noqa: E402
from memhead.nn._projections import Resize  # noqa: E402

__all__ = [
    "MemoryConv2d",
    "MemoryLinear",
    "Resize",
    "SlowLearner",
    "costs",
    "load_backbone",
    "protect_idle_units",
]
