"""`Model`, and the internal modules behind it: a `State`, a module for each verb, a transaction."""

from memhead.model.lesson import Lesson
from memhead.model.model import Model
from memhead.model.predictions import Predictions

__all__ = ["Lesson", "Model", "Predictions"]
