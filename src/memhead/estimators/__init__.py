"""The heads as scikit-learn classifiers. Stored pickles look for both names in this module."""

from memhead.estimators.growing import GrowingHeadClassifier
from memhead.estimators.memory import MemoryHeadClassifier

__all__ = ["GrowingHeadClassifier", "MemoryHeadClassifier"]
