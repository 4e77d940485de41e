"""`Model`, and the internal modules behind it."""

from memhead.model.front import Model
from memhead.model.lesson import Lesson
from memhead.model.predictions import Predictions

__all__ = ["Lesson", "Model", "Predictions"]
