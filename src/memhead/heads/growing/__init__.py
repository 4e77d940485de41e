"""The growing head: each class keeps its own units, so no lesson disturbs another class."""

from memhead.heads.growing.head import GrowingHead
from memhead.heads.growing.settings import GrowingSettings

__all__ = ["GrowingHead", "GrowingSettings"]
