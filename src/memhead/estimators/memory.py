"""The paper's Memory Head as a scikit-learn classifier."""

from __future__ import annotations

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from memhead.errors import MemheadError
from memhead.estimators.base import HeadClassifier
from memhead.heads.base import Head
from memhead.heads.memory import MemoryHead, MemorySettings
from memhead.heads.settings import cannot_change

_MEMORY = MemorySettings()


class MemoryHeadClassifier(HeadClassifier):
    """The Memory Head of Tiezzi, Becattini, Marullo and Melacci (CoLLAs 2024), for scikit-learn.

    It has a fixed number of units. Each has a key, which is a point among the rows, and a linear
    classifier, which is called its memory. A row's output blends the memories of its nearest keys.
    Only the nearest unit, the winner, learns from the row, so the others forget nothing.

    The defaults suit embeddings of about unit length. `GrowingHeadClassifier` needs no tuning, so
    try that first unless you want the paper's method. The Greek letters are the paper's.

    Parameters
    ----------
    n_units : int, default 256
        m, the number of units.
    top_k : int, default 3
        δ, how many units make an output.
    sharpness : float, default 25.0
        γ, which multiplies similarities before the softmax that blends the memories.
    key_rate : float, default 0.03
        β, the step that the winning key takes towards the row (Eq. 5).
    learning_rate : float, default 0.3
        ρ, the SGD step of the winning memory.
    match_threshold : float, default 0.85
        τα. A row that is less similar than this to every key takes over a weak unit. In
        prediction, such a row is unknown.
    min_uses : int, default 8
        τμ. A unit is weak if it has won fewer rows than this, and none of the last `max_age`.
    max_age : int, default 500
        τη, for how many rows a unit must have won none before it can be weak.
    weight_decay : float, default 0.0
        L2 decay, applied to the winning memory alone.
    similarity : {"cosine", "dot", "rbf"}, default "cosine"
        How a row is compared with a key. "dot" is divided by √d, for d features.
    rbf_width : float, default 1.0
        σ in the RBF kernel exp(−‖x − k‖² / 2σ²).
    batch_size : int, default 1
        b, the rows in one step. With 1 this is Algorithm 1, and otherwise Algorithm 2.
    random_state : int, RandomState or None, default 0
        Seeds the first keys and memories.
    form : {"paper", "authors"}, default "paper"
        "paper" follows the printed algorithms. "authors" follows the authors' code
        (sailab-code/memory_head) under SGD, and suits settings that were chosen with that code,
        not the defaults. It divides cosines by √d, answers before the keys move, decays every
        unit, and has the kernel exp(−‖x − k‖² / σ√d).
    n_classes : int, default 0
        At least so many classes compete in learning from the first row, as a layer's outputs do.
        `fit`, and `partial_fit` with `classes`, count them without it. More may come later.

    Attributes
    ----------
    classes_ : numpy.ndarray
        The classes, sorted.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : numpy.ndarray
        The features' names, if it was fitted to a data frame that has them.

    Examples
    --------
    >>> from memhead import MemoryHeadClassifier
    >>> classifier = MemoryHeadClassifier().partial_fit([[1.0, 0.0]] * 5, ["east"] * 5)
    >>> classifier = classifier.partial_fit([[0.0, 1.0]] * 5, ["north"] * 5)
    >>> classifier.predict([[0.9, 0.1], [0.1, 0.9]]).tolist()
    ['east', 'north']
    """

    __module__ = "memhead"  # A pickle records this, and only the public name is sure to stay.

    def __init__(
        self,
        n_units: int = _MEMORY.n_units,
        *,
        top_k: int = _MEMORY.top_k,
        sharpness: float = _MEMORY.sharpness,
        key_rate: float = _MEMORY.key_rate,
        learning_rate: float = _MEMORY.learning_rate,
        match_threshold: float = _MEMORY.match_threshold,
        min_uses: int = _MEMORY.min_uses,
        max_age: int = _MEMORY.max_age,
        weight_decay: float = _MEMORY.weight_decay,
        similarity: str = _MEMORY.similarity,
        rbf_width: float = _MEMORY.rbf_width,
        batch_size: int = _MEMORY.batch_size,
        random_state: int | np.random.RandomState | None = _MEMORY.seed,
        form: str = _MEMORY.form,
        n_classes: int = _MEMORY.n_classes,
    ) -> None:
        self.n_units = n_units
        self.top_k = top_k
        self.sharpness = sharpness
        self.key_rate = key_rate
        self.learning_rate = learning_rate
        self.match_threshold = match_threshold
        self.min_uses = min_uses
        self.max_age = max_age
        self.weight_decay = weight_decay
        self.similarity = similarity
        self.rbf_width = rbf_width
        self.batch_size = batch_size
        self.random_state = random_state
        self.form = form
        self.n_classes = n_classes

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"form": "paper", "n_classes": 0} | state)  # Older pickles lack them.

    def _declaring(self, head: Any, n_classes: int) -> Any:
        return head.declaring(n_classes)

    def _revised_head(self) -> Any:
        seed = self.head_.settings.seed
        if isinstance(self.random_state, Integral) and self.random_state != seed:
            raise MemheadError(cannot_change("random_state", seed, self.random_state))
        return super()._revised_head()

    def _new_head(self) -> Head:
        settings = self.get_params()
        seed = settings.pop("random_state")
        if isinstance(seed, Integral) and int(seed) < 0:
            raise MemheadError(f"random_state is {seed}. Give a seed of 0 or more, or None.")
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        return MemoryHead(MemorySettings(**settings, seed=seed))


# Doctest passes over a class that names another module as its own.
__test__ = {"MemoryHeadClassifier": MemoryHeadClassifier}
