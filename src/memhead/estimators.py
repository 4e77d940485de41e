"""The heads as scikit-learn classifiers."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any, Self, TypeAlias

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from memhead.errors import MemheadError
from memhead.heads.base import LARGEST_VALUE, Answer, Head, check_vectors, dense_chunks
from memhead.heads.growing import GrowingHead, GrowingSettings
from memhead.heads.memory import MemoryHead, MemorySettings
from memhead.heads.settings import cannot_change, revised
from memhead.storage.heads import from_pickle, to_pickle
from memhead.storage.legacy_pickles import in_format_1

_FLOATS = (np.float64, np.float32)
_GROWING = GrowingSettings()
_MEMORY = MemorySettings()
_Weights: TypeAlias = NDArray[np.float64] | None


class _HeadClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """What both classifiers share: input checks and the scikit-learn calls."""

    head_: Any
    classes_: NDArray[Any]

    def _new_head(self) -> Head:
        raise NotImplementedError

    def _revised_head(self) -> Any:
        """The head to go on with, given any parameters that were set since its last lesson."""
        settings = revised(self.head_.settings, vars(self))
        if settings is self.head_.settings:
            return self.head_
        head = self.head_.copy()  # The lesson may yet be refused.
        head.settings = settings
        return head

    def _teach(self, head: Any, vectors: Any, labels: list[Any], weights: _Weights) -> None:
        head.learn(vectors, labels)

    def _declaring(self, head: Any, n_classes: int) -> Any:
        """The head to teach, now that so many classes are known ahead of their rows."""
        return head

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "head_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | ({"head_": to_pickle(self.head_)} if hasattr(self, "head_") else {})

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if head := state.get("head_"):
            self.head_ = from_pickle(head if isinstance(head, tuple) else in_format_1(head))

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Start afresh, and learn the rows in one pass, in the order given."""
        return self._learn(X, y, (), afresh=True)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn more rows. Any call may bring new classes.

        `classes` is never needed. Those named in it join `classes_` at once, with a
        probability of zero until they have rows. In the Memory Head they also compete in
        learning from then on, as all of y's classes do in `fit`.

        Parameters that were set since the last call apply from this one on. A change to one
        that the units were made for, such as their number, is refused.
        """
        return self._learn(X, y, classes, afresh=not hasattr(self, "head_"))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the best guess for each row."""
        best = self.predict_proba(X).argmax(axis=1)
        guesses: NDArray[Any] = self.classes_[best]
        return guesses

    def predict_proba(self, X: ArrayLike) -> NDArray[Any]:
        """Return each row's probabilities, with columns in the order of `classes_`."""
        shares = self._answer(X).probabilities
        return self._by_class(self._as_probabilities(shares))

    def _as_probabilities(self, shares: NDArray[Any]) -> NDArray[Any]:
        return shares

    def align(self) -> Self:
        """Learn what sets the classes apart, with no old rows. Any change drops the result."""
        check_is_fitted(self)
        self.head_.align()
        return self

    def _by_class(self, found: NDArray[Any]) -> NDArray[Any]:
        probabilities = np.zeros((len(found), len(self.classes_)), found.dtype)
        labels = np.array(self.head_.labels, self.classes_.dtype)
        probabilities[:, np.searchsorted(self.classes_, labels)] = found
        return probabilities

    def predict_unknown(self, X: ArrayLike) -> NDArray[np.bool_]:
        """Return true for each row that fits no class."""
        return self._answer(X).unknown

    def _answer(self, X: Any) -> Answer:
        if not hasattr(self, "head_"):
            check_is_fitted(self)
        if not self._is_plain(X):
            X = validate_data(self, X, reset=False, dtype=_FLOATS, accept_sparse="csr")
        if issparse(X):
            parts = [self.head_.predict(rows) for _, rows in dense_chunks(X)]
            return Answer(*map(np.concatenate, zip(*parts, strict=True)))
        answer: Answer = self.head_.predict(check_vectors(X, None))
        return answer

    def _is_plain(self, X: Any) -> bool:
        """Whether to skip `validate_data`, which costs more than a row. The head checks values."""
        return (
            type(X) is np.ndarray
            and X.dtype in _FLOATS
            and X.shape[1:] == (self.n_features_in_,)
            and len(X) > 0
            and not hasattr(self, "feature_names_in_")
        )

    def _checked_lesson(self, X: Any, y: Any, afresh: bool) -> tuple[Any, NDArray[Any]]:
        if not afresh and self._is_plain(X):
            plain_y = np.asarray(y)
            if plain_y.shape == (len(X),) and plain_y.dtype.kind in "biuU":
                return X, plain_y
        X, y = validate_data(self, X, y, reset=afresh, dtype=_FLOATS, accept_sparse="csr")
        if y.dtype.kind not in "biuU":
            check_classification_targets(y)
        return X, y

    def _learn(self, X: Any, y: Any, declared: Any, afresh: bool, weights: Any = None) -> Self:
        with _unchanged_if_refused(self):
            head = self._new_head() if afresh else self._revised_head()
            X, y = self._checked_lesson(X, y, afresh)
            groups = [] if declared is None else [np.asarray(declared)]
            X, y, weights = _with_weight(X, y, weights)
            labels = y.tolist()
            if afresh:
                groups.append(np.unique(y))
            elif groups or not set(labels) <= set(self.classes_.tolist()):
                groups += [np.unique(y), self.classes_]
            classes = _sorted_union(groups) if groups else self.classes_
            if declared is not None:
                head = self._declaring(head, len(classes))
            # A head refuses a lesson whole, so one that comes in several parts goes to a copy.
            size = getattr(head.settings, "batch_size", 1)
            for rows, vectors in dense_chunks(X, size) if issparse(X) else [(slice(None), X)]:
                if rows.start == 0 and rows.stop < len(labels):
                    head = head.copy()
                self._teach(head, vectors, labels[rows], None if weights is None else weights[rows])
        self.head_, self.classes_ = head, classes
        return self


@contextmanager
def _unchanged_if_refused(classifier: _HeadClassifier) -> Iterator[None]:
    before = dict(vars(classifier))  # The checks set the width and the names of the features.
    try:
        yield
    except BaseException:
        classifier.__dict__ = before
        raise


def _with_weight(X: Any, y: NDArray[Any], given: Any) -> tuple[Any, NDArray[Any], _Weights]:
    """Return the rows whose weight is above zero, with their weights."""
    if given is None:
        return X, y, None
    weights = np.full(len(y), given, float) if isinstance(given, Real) else np.asarray(given, float)
    if weights.shape != (len(y),):
        raise MemheadError(
            f"sample_weight has the shape {weights.shape}. Give one for each of {len(y)} rows."
        )
    if not ((weights >= 0) & (weights <= LARGEST_VALUE)).all():
        raise MemheadError("Each sample_weight must be a finite number of 0 or more.")
    if not (kept := weights.astype(np.float32) > 0).any():
        raise MemheadError("Every sample_weight is zero. Give at least one weight above zero.")
    return X[kept], y[kept], weights[kept]


def _sorted_union(groups: list[NDArray[Any]]) -> NDArray[Any]:
    groups = [group for group in groups if len(group)]  # NumPy gives an empty one floats.
    if len(groups) > 1:
        # This refuses a mix of strings and numbers, which NumPy would turn into strings.
        unique_labels(*(group[:1] for group in groups))
    return np.unique(np.concatenate(groups))


def _indicator_matrix(y: Any) -> NDArray[np.bool_] | None:
    """Any other matrix is left for scikit-learn's checks to refuse."""
    if isinstance(y, list) and len({len(it) for it in y if isinstance(it, list | tuple | set)}) > 1:
        raise MemheadError("Give lists of labels as an indicator matrix, from MultiLabelBinarizer.")
    matrix = y.toarray() if issparse(y) else np.asarray(y)
    is_marks = matrix.ndim == 2 and matrix.shape[1] > 1 and np.isin(matrix, (0, 1)).all()
    return matrix.astype(bool) if is_marks else None


class GrowingHeadClassifier(_HeadClassifier):
    """A classifier that learns in one pass, forgets nothing, and needs no tuning.

    Each class keeps a bounded number of units, which depend on its own rows alone. So the order
    of classes and the size of the calls to `partial_fit` change nothing. Features need no
    scaling.

    Given an indicator matrix for y, it gives one back, and `classes_` numbers its columns. A later
    matrix may have more columns. Rows from before a column's first 1 do not count against it.

    Parameters
    ----------
    max_units : int
        The most units that a class holds, however many rows it sees.
    growth : float
        A class of N rows may hold growth·max(√N, N/7) units, up to `max_units`.
    priors : {"auto", "seen", "equal"} or dict
        How common each class is taken to be. A new value needs no new fit.
    n_jobs : int or None
        How many classes are learned at once. None and -1 mean one for each core, and -2 one fewer.

    Examples
    --------
    >>> classifier = GrowingHeadClassifier().fit([[0, 0], [0, 1], [9, 9], [9, 8]], list("bbcc"))
    >>> classifier.partial_fit([[0, 9], [1, 9]], ["a", "a"]).predict([[0, 8], [8, 9]]).tolist()
    ['a', 'c']
    """

    def __init__(
        self,
        *,
        max_units: int = _GROWING.max_units,
        growth: float = _GROWING.growth,
        priors: str | Mapping[Any, float] = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.max_units = max_units
        self.growth = growth
        self.priors = priors
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__({"priors": "auto"} | state)

    def partial_fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Learn more rows. Any call may bring new classes, and `sample_weight` is as in `fit`.

        `classes` is never needed. Those named in it join `classes_` at once, with a probability
        of zero until they have rows.
        """
        return self._learn(X, y, classes, not hasattr(self, "head_"), sample_weight)

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh, and learn the rows in one pass, in the order given.

        A row counts as so many rows as its `sample_weight`, and one of weight 0 is passed over.
        Weights whose mean is under 1 are scaled up to that.
        """
        self._learn(X, y, None, True, sample_weight)
        named = self.priors.keys() if isinstance(self.priors, Mapping) else set()
        if strangers := list(named - set(self.classes_.tolist())):
            note = f"The priors name {strangers[0]!r}, which is no class. Check its type."
            warnings.warn(note, stacklevel=2)
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the best guess for each row, or an indicator matrix."""
        if not self._is_multi_label():
            return super().predict(X)
        shares = self._answer(X).probabilities
        return self._by_class(shares >= self.head_.answerer().threshold).astype(int)

    def calibrate(self, X: ArrayLike, y: ArrayLike, keep: float = 0.95) -> Self:
        """Fit probabilities to held-out rows, and set unknown to keep the share `keep` of them."""
        check_is_fitted(self)
        if self._is_multi_label():
            raise MemheadError("With several labels a row, it calibrates itself. Leave this out.")
        rows, labels = self._checked_lesson(X, y, afresh=False)
        self.head_.priors = self.priors
        rows = check_vectors(rows.toarray() if issparse(rows) else rows, None)
        self.head_.calibrate(rows, labels.tolist(), keep)
        return self

    def forget(self, *labels: Any) -> Self:
        """Become the classifier that never saw these classes."""
        check_is_fitted(self)
        labels = tuple(np.ravel(labels).tolist())
        if self._is_multi_label() and not set(labels) <= set(self.classes_.tolist()):
            raise MemheadError(f"Not all of {labels} are in classes_. Give the columns' numbers.")
        self.head_.forget(
            it for it in labels if it in self.head_.labels or not self._is_multi_label()
        )
        if not self._is_multi_label():  # A matrix's columns keep their places.
            self.classes_ = self.classes_[~np.isin(self.classes_, labels)]
        return self

    def _answer(self, X: Any) -> Answer:
        if hasattr(self, "head_"):
            self.head_.priors = self.priors
        return super()._answer(X)

    def _as_probabilities(self, shares: NDArray[Any]) -> NDArray[Any]:
        """A lone class says how like it a row is, but scikit-learn's rows must add up to 1."""
        return (
            np.ones_like(shares) if shares.shape[1] == 1 and not self._is_multi_label() else shares
        )

    def _is_multi_label(self) -> bool:
        return hasattr(self, "head_") and bool(self.head_.memory.takes_sets)

    def _learn(self, X: Any, y: Any, declared: Any, afresh: bool, weights: Any = None) -> Self:
        marks = _indicator_matrix(y)
        if not afresh and (marks is not None) != self._is_multi_label():
            form = "an indicator matrix" if self._is_multi_label() else "one label for each row"
            raise MemheadError(f"The classifier was fitted with {form}. Give y so, or fit afresh.")
        if marks is None:
            return super()._learn(X, y, declared, afresh, weights)
        with _unchanged_if_refused(self):
            self._learn_marks(X, marks, afresh, weights)
        return self

    def _learn_marks(self, X: Any, marks: NDArray[np.bool_], afresh: bool, weights: Any) -> None:
        head = (
            GrowingHead(self._new_head().settings, takes_sets=True)
            if afresh
            else self._revised_head().copy()
        )
        head.priors = self.priors
        n_known = 0 if afresh else len(self.classes_)
        if marks.shape[1] < n_known:
            raise MemheadError(
                f"y has {marks.shape[1]} columns, and the classifier {n_known} labels. Give one "
                "for each of classes_, in that order, and any new ones after them."
            )
        classes = np.arange(marks.shape[1])
        X = validate_data(self, X, reset=afresh, dtype=_FLOATS, accept_sparse="csr")
        check_consistent_length(X, marks)
        X, marks, weights = _with_weight(X, marks, weights)
        head.begin_lesson()
        for rows, vectors in dense_chunks(X) if issparse(X) else [(slice(None), X)]:
            labels = [classes[own].tolist() for own in marks[rows]]
            head.learn(vectors, labels, weights=None if weights is None else weights[rows])
        self.head_, self.classes_ = head, classes

    def _new_head(self) -> Head:
        return GrowingHead(GrowingSettings(self.max_units, self.growth))

    def _teach(self, head: Any, vectors: Any, labels: list[Any], weights: _Weights) -> None:
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs):
            raise MemheadError(f"n_jobs must be a whole number other than 0, not {self.n_jobs!r}.")
        head.threads = None if self.n_jobs in (None, -1) else effective_n_jobs(self.n_jobs)
        head.priors = self.priors
        head.learn(vectors, labels, weights=weights)


class MemoryHeadClassifier(_HeadClassifier):
    """The Memory Head of Tiezzi, Becattini, Marullo and Melacci (CoLLAs 2024).

    Each unit has a key and a linear classifier, its memory. A row's output blends the memories
    of its nearest keys, and only the nearest unit learns from it. The defaults suit embeddings
    of about unit length.

    Parameters
    ----------
    n_units : int
        m, the number of units.
    top_k : int
        δ, how many units make an output.
    sharpness : float
        γ, which multiplies similarities before the attention's softmax.
    key_rate : float
        β, the step of the winning key (Eq. 5).
    learning_rate : float
        ρ, the SGD step of the winning memory.
    match_threshold : float
        τα. A row less similar than this to every key takes over a weak unit. In prediction,
        it is unknown.
    min_uses, max_age : int
        τμ and τη. A unit is weak if it has won under `min_uses` rows, and none of the last
        `max_age`.
    weight_decay : float
        L2 decay, applied to the winning memory alone.
    similarity : {"cosine", "dot", "rbf"}
        How a row is compared with a key. "dot" is divided by the root of the width.
    rbf_width : float
        σ in exp(−‖x − k‖² / 2σ²).
    batch_size : int
        b. With 1 this is Algorithm 1, and otherwise Algorithm 2.
    random_state : int, RandomState or None
        Seeds the first keys and memories.
    form : {"paper", "authors"}
        "paper" follows the printed algorithms. "authors" follows the authors' code
        (sailab-code/memory_head) under SGD, and suits settings that were chosen with that code,
        not the defaults. It divides cosines by the root of the width d, answers before the keys
        move, decays every unit, and has the RBF exp(−‖x − k‖² / σ√d).
    n_classes : int
        At least so many classes compete in learning from the first row, as a layer's outputs do.
        `fit`, and `partial_fit` with `classes`, count them without it. More may come later.

    Examples
    --------
    >>> classifier = MemoryHeadClassifier().partial_fit([[1.0, 0.0]] * 5, ["east"] * 5)
    >>> classifier.partial_fit([[0.0, 1.0]] * 5, ["north"] * 5).predict([[0.1, 0.9]]).tolist()
    ['north']
    """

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
            raise MemheadError(f"random_state must not be negative, as {seed} is.")
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        return MemoryHead(MemorySettings(**settings, seed=seed))
