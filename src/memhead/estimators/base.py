"""What both classifiers share: the calls that scikit-learn expects."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from memhead.estimators.checks import FLOATS, Weights, sorted_union, with_weight
from memhead.heads.base import Answer, Head, check_vectors, dense_chunks
from memhead.heads.settings import revised
from memhead.storage.heads import from_pickle, to_pickle
from memhead.storage.legacy_pickles import in_format_1


class HeadClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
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

    def _teach(self, head: Any, vectors: Any, labels: list[Any], weights: Weights) -> None:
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
        """Start afresh, and learn the rows in one pass, in the order given.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels. All these classes compete in learning from the first row on.

        Returns
        -------
        Self
            The classifier itself.

        Raises
        ------
        ValueError
            If `X` holds NaN or infinity, `y` holds no class labels, their lengths differ, or a
            parameter is invalid. The classifier is then as it was.

        Examples
        --------
        >>> from memhead import MemoryHeadClassifier
        >>> X, y = [[1.0, 0.0], [0.0, 1.0]] * 5, ["east", "north"] * 5
        >>> MemoryHeadClassifier().fit(X, y).predict([[0.9, 0.1]]).tolist()
        ['east']
        """
        return self._learn(X, y, (), afresh=True)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn more rows. Any call may bring new classes.

        Parameters that were set since the last call apply from this one on. A change to one that
        the units were made for, such as their number, is refused.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            Their labels.
        classes : array-like, optional
            Never needed. Classes that are named here join `classes_` at once, with a probability
            of zero until they have rows. They also compete in learning from then on.

        Returns
        -------
        Self
            The classifier itself.

        Raises
        ------
        ValueError
            If `X` holds NaN or infinity, `y` holds no class labels, their lengths differ, or a
            parameter is invalid. The classifier is then as it was.

        Examples
        --------
        >>> from memhead import MemoryHeadClassifier
        >>> classifier = MemoryHeadClassifier().partial_fit([[1.0, 0.0]] * 5, ["east"] * 5)
        >>> classifier.partial_fit([[0.0, 1.0]] * 5, ["north"] * 5).classes_.tolist()
        ['east', 'north']
        """
        return self._learn(X, y, classes, afresh=not hasattr(self, "head_"))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the best guess for each row, even if the row is unknown.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        numpy.ndarray
            One of `classes_` for each row.

        Raises
        ------
        NotFittedError
            If the classifier has learned nothing yet.
        ValueError
            If `X` holds NaN or infinity, or has other features than it was fitted with.

        Examples
        --------
        >>> from memhead import MemoryHeadClassifier
        >>> X, y = [[1.0, 0.0], [0.0, 1.0]] * 5, ["east", "north"] * 5
        >>> MemoryHeadClassifier().fit(X, y).predict([[0.1, 0.9], [0.9, 0.1]]).tolist()
        ['north', 'east']
        """
        best = self.predict_proba(X).argmax(axis=1)
        guesses: NDArray[Any] = self.classes_[best]
        return guesses

    def predict_proba(self, X: ArrayLike) -> NDArray[Any]:
        """Return each row's probability of each class.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        numpy.ndarray
            An array of shape (n_samples, n_classes), with columns in the order of `classes_`. A
            row adds up to 1, unless the classifier gives several labels a row.

        Raises
        ------
        NotFittedError
            If the classifier has learned nothing yet.
        ValueError
            If `X` holds NaN or infinity, or has other features than it was fitted with.

        Examples
        --------
        >>> from memhead import GrowingHeadClassifier
        >>> X, y = [[30], [40], [150], [160]], ["plum", "plum", "apple", "apple"]
        >>> classifier = GrowingHeadClassifier().fit(X, y)
        >>> classifier.classes_.tolist(), classifier.predict_proba([[35]]).round(1).tolist()
        (['apple', 'plum'], [[0.0, 1.0]])
        """
        shares = self._answer(X).probabilities
        return self._by_class(self._as_probabilities(shares))

    def _as_probabilities(self, shares: NDArray[Any]) -> NDArray[Any]:
        return shares

    def align(self) -> Self:
        """Refit what tells the classes apart, from what the classifier holds. It needs no data.

        Unlike `Model`, a classifier aligns only when asked. Any later change drops the result, so
        call this after the last `fit` or `partial_fit`.

        Returns
        -------
        Self
            The classifier itself.

        Raises
        ------
        NotFittedError
            If the classifier has learned nothing yet.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from memhead import GrowingHeadClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> classifier = GrowingHeadClassifier().fit(X[::2], y[::2]).align()
        >>> classifier.score(X[1::2], y[1::2]) > 0.9
        True
        """
        check_is_fitted(self)
        self.head_.align()
        return self

    def _by_class(self, found: NDArray[Any]) -> NDArray[Any]:
        probabilities = np.zeros((len(found), len(self.classes_)), found.dtype)
        labels = np.array(self.head_.labels, self.classes_.dtype)
        probabilities[:, np.searchsorted(self.classes_, labels)] = found
        return probabilities

    def predict_unknown(self, X: ArrayLike) -> NDArray[np.bool_]:
        """Say which rows are like nothing that was taught.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        numpy.ndarray
            True for each row that fits no class.

        Raises
        ------
        NotFittedError
            If the classifier has learned nothing yet.
        ValueError
            If `X` holds NaN or infinity, or has other features than it was fitted with.

        Examples
        --------
        >>> from memhead import GrowingHeadClassifier
        >>> X, y = [[30], [40], [150], [160]], ["plum", "plum", "apple", "apple"]
        >>> classifier = GrowingHeadClassifier().fit(X, y)
        >>> classifier.predict_unknown([[35], [5000]]).tolist()
        [False, True]
        """
        return self._answer(X).unknown

    def _answer(self, X: Any) -> Answer:
        if not hasattr(self, "head_"):
            check_is_fitted(self)
        if not self._is_plain(X):
            X = validate_data(self, X, reset=False, dtype=FLOATS, accept_sparse="csr")
        if issparse(X):
            parts = [self.head_.predict(rows) for _, rows in dense_chunks(X)]
            return Answer(*map(np.concatenate, zip(*parts, strict=True)))
        answer: Answer = self.head_.predict(check_vectors(X, None))
        return answer

    def _is_plain(self, X: Any) -> bool:
        """Whether to skip `validate_data`, which costs more than a row. The head checks values."""
        return (
            type(X) is np.ndarray
            and X.dtype in FLOATS
            and X.shape[1:] == (self.n_features_in_,)
            and len(X) > 0
            and not hasattr(self, "feature_names_in_")
        )

    def _checked_lesson(self, X: Any, y: Any, afresh: bool) -> tuple[Any, NDArray[Any]]:
        if not afresh and self._is_plain(X):
            plain_y = np.asarray(y)
            if plain_y.shape == (len(X),) and plain_y.dtype.kind in "biuU":
                return X, plain_y
        X, y = validate_data(self, X, y, reset=afresh, dtype=FLOATS, accept_sparse="csr")
        if y.dtype.kind not in "biuU":
            check_classification_targets(y)
        return X, y

    def _learn(self, X: Any, y: Any, declared: Any, afresh: bool, weights: Any = None) -> Self:
        with unchanged_if_refused(self):
            head = self._new_head() if afresh else self._revised_head()
            X, y = self._checked_lesson(X, y, afresh)
            groups = [] if declared is None else [np.asarray(declared)]
            X, y, weights = with_weight(X, y, weights)
            labels = y.tolist()
            if afresh:
                groups.append(np.unique(y))
            elif groups or not set(labels) <= set(self.classes_.tolist()):
                groups += [np.unique(y), self.classes_]
            classes = sorted_union(groups) if groups else self.classes_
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
def unchanged_if_refused(classifier: HeadClassifier) -> Iterator[None]:
    before = dict(vars(classifier))  # The checks set the width and the names of the features.
    try:
        yield
    except BaseException:
        classifier.__dict__ = before
        raise
