"""The growing head as a scikit-learn classifier."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from numbers import Integral
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from memhead.errors import MemheadError
from memhead.estimators.base import HeadClassifier, unchanged_if_refused
from memhead.estimators.checks import FLOATS, Weights, indicator_matrix, with_weight
from memhead.heads.base import Answer, Head, check_vectors, dense_chunks
from memhead.heads.growing import GrowingHead, GrowingSettings

_GROWING = GrowingSettings()


class GrowingHeadClassifier(HeadClassifier):
    """A scikit-learn classifier that learns in one pass, forgets nothing, and needs no tuning.

    Each class keeps a bounded number of units. A unit stands for one row, or for several that are
    alike, and a new row is answered from the units near it. A class's units depend on its own rows
    alone, so neither the order of the classes nor the size of the calls to `partial_fit` changes
    anything. Features need no scaling.

    Call `align` after learning, since `fit` does not: in a pipeline, as `pipeline[-1].align()`. It
    fits what tells the classes apart, which can gain several points of accuracy.

    For several labels a row, give `y` as an indicator matrix, and `predict` gives one back. A later
    matrix may have more columns. Rows from before a column's first 1 do not count against it.

    Parameters
    ----------
    max_units : int, default 256
        The most units that a class keeps, however many rows it sees.
    growth : float, default 7.0
        A class of N rows may keep growth × max(√N, N/7) units, up to `max_units`.
    priors : {"auto", "seen", "equal"} or dict, default "auto"
        How common each class is taken to be, as `Model.priors` explains. A new value needs no new
        fit.
    n_jobs : int, optional
        How many classes are learned at once. None and -1 mean one for each core, and -2 one fewer.

    Attributes
    ----------
    classes_ : numpy.ndarray
        The classes, sorted. For an indicator matrix, they are the numbers of its columns.
    n_features_in_ : int
        The number of features.
    feature_names_in_ : numpy.ndarray
        The features' names, if it was fitted to a data frame that has them.

    Examples
    --------
    Learn the digits 0 to 4, and then 5 to 9 without the first rows:

    >>> from sklearn.datasets import load_digits
    >>> from memhead import GrowingHeadClassifier
    >>> digits = load_digits()
    >>> X, y = digits.data[:500], digits.target[:500]
    >>> classifier = GrowingHeadClassifier().partial_fit(X[y < 5], y[y < 5])
    >>> classifier = classifier.partial_fit(X[y >= 5], y[y >= 5])
    >>> classifier.score(digits.data[500:], digits.target[500:]) > 0.85
    True
    """

    __module__ = "memhead"  # A pickle records this, and only the public name is sure to stay.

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
        """Learn more rows. Any call may bring new classes.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Their labels, or an indicator matrix, in the same form as in the first call.
        classes : array-like, optional
            Never needed. Classes that are named here join `classes_` at once, with a probability
            of zero until they have rows. With an indicator matrix, this is ignored.
        sample_weight : array-like of shape (n_samples,), optional
            A row counts as so many rows, and one of weight 0 is skipped. Weights whose mean is
            under 1 are scaled up to a mean of 1.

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
        >>> from memhead import GrowingHeadClassifier
        >>> X, y = [[30], [40], [150], [160]], ["plum", "plum", "apple", "apple"]
        >>> classifier = GrowingHeadClassifier().fit(X, y)
        >>> classifier.partial_fit([[900]], ["melon"]).predict([[35], [850]]).tolist()
        ['plum', 'melon']
        """
        return self._learn(X, y, classes, not hasattr(self, "head_"), sample_weight)

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Start afresh, and learn the rows in one pass, in the order given.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Their labels, or an indicator matrix of 0 and 1 for several labels a row.
        sample_weight : array-like of shape (n_samples,), optional
            A row counts as so many rows, and one of weight 0 is skipped. Weights whose mean is
            under 1 are scaled up to a mean of 1.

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
        >>> from memhead import GrowingHeadClassifier
        >>> X, y = [[30], [150], [900]], ["plum", "apple", "melon"]
        >>> GrowingHeadClassifier().fit(X, y, sample_weight=[1, 2, 0]).classes_.tolist()
        ['apple', 'plum']
        """
        self._learn(X, y, None, True, sample_weight)
        named = self.priors.keys() if isinstance(self.priors, Mapping) else set()
        if strangers := list(named - set(self.classes_.tolist())):
            note = (
                f"The priors name {strangers[0]!r}, but no row has that label. "
                "Check its spelling and its type: 1 and '1' are different labels."
            )
            warnings.warn(note, stacklevel=2)
        return self

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return the best guess for each row, even if the row is unknown.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        numpy.ndarray
            One of `classes_` for each row, or an indicator matrix if it was fitted with one.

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
        >>> classifier.predict([[35], [155]]).tolist()
        ['plum', 'apple']
        """
        if not self._is_multi_label():
            return super().predict(X)
        shares = self._answer(X).probabilities
        return self._by_class(shares >= self.head_.answerer().threshold).astype(int)

    def calibrate(self, X: ArrayLike, y: ArrayLike, keep: float = 0.95) -> Self:
        """Fit the probabilities, and the threshold for unknown, to held-out rows.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            Rows that the classifier has not learned. It does not learn them now.
        y : array-like of shape (n_samples,)
            Their labels.
        keep : float, default 0.95
            The share of such rows that are not to be called unknown.

        Returns
        -------
        Self
            The classifier itself.

        Raises
        ------
        NotFittedError
            If the classifier has learned nothing yet.
        ValueError
            If the rows are invalid or were all learned before, or the classifier gives several
            labels a row. Such a classifier calibrates itself.

        Examples
        --------
        >>> from sklearn.datasets import load_iris
        >>> from memhead import GrowingHeadClassifier
        >>> X, y = load_iris(return_X_y=True)
        >>> classifier = GrowingHeadClassifier().fit(X[::2], y[::2])
        >>> classifier = classifier.calibrate(X[1::2], y[1::2], keep=0.8)
        >>> print(classifier.predict_unknown(X[1::2]).mean().round(1))
        0.2
        """
        check_is_fitted(self)
        if self._is_multi_label():
            raise MemheadError(
                "This classifier gives a row several labels, and such a classifier calibrates "
                "itself. Leave out the call of `calibrate`."
            )
        rows, labels = self._checked_lesson(X, y, afresh=False)
        self.head_.priors = self.priors
        rows = check_vectors(rows.toarray() if issparse(rows) else rows, None)
        self.head_.calibrate(rows, labels.tolist(), keep)
        return self

    def forget(self, *labels: Any) -> Self:
        """Remove classes, so that the classifier is as if it had never seen them.

        Parameters
        ----------
        *labels
            The classes to remove. For an indicator matrix, give the numbers of its columns. A
            column that is forgotten keeps its place, and is all 0.

        Returns
        -------
        Self
            The classifier itself.

        Raises
        ------
        NotFittedError
            If the classifier has learned nothing yet.
        MemheadError
            If it lacks one of these classes.

        Examples
        --------
        >>> from memhead import GrowingHeadClassifier
        >>> X, y = [[30], [40], [150], [160]], ["plum", "plum", "apple", "apple"]
        >>> classifier = GrowingHeadClassifier().fit(X, y)
        >>> classifier.forget("plum").classes_.tolist()
        ['apple']
        """
        check_is_fitted(self)
        labels = tuple(np.ravel(labels).tolist())
        if self._is_multi_label() and not set(labels) <= set(self.classes_.tolist()):
            raise MemheadError(
                f"Not all of {labels} are in `classes_`. This classifier was fitted with an "
                "indicator matrix, so give the numbers of the columns to forget, counted from 0."
            )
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
        marks = indicator_matrix(y)
        if not afresh and (marks is not None) != self._is_multi_label():
            form = "an indicator matrix" if self._is_multi_label() else "one label for each row"
            raise MemheadError(
                f"The classifier was fitted with {form}, and this `y` has another form. "
                "Give `y` in the same form, or call `fit` to start again."
            )
        if marks is None:
            return super()._learn(X, y, declared, afresh, weights)
        with unchanged_if_refused(self):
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
                f"`y` has {marks.shape[1]} columns, but the classifier has {n_known} labels. Give "
                "a column for each of `classes_`, in that order, and any new labels after them."
            )
        classes = np.arange(marks.shape[1])
        X = validate_data(self, X, reset=afresh, dtype=FLOATS, accept_sparse="csr")
        check_consistent_length(X, marks)
        X, marks, weights = with_weight(X, marks, weights)
        head.begin_lesson()
        for rows, vectors in dense_chunks(X) if issparse(X) else [(slice(None), X)]:
            labels = [classes[own].tolist() for own in marks[rows]]
            head.learn(vectors, labels, weights=None if weights is None else weights[rows])
        self.head_, self.classes_ = head, classes

    def _new_head(self) -> Head:
        return GrowingHead(GrowingSettings(self.max_units, self.growth))

    def _teach(self, head: Any, vectors: Any, labels: list[Any], weights: Weights) -> None:
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs):
            raise MemheadError(
                f"n_jobs must be a whole number other than 0, not {self.n_jobs!r}. "
                "Give None to use all cores."
            )
        head.threads = None if self.n_jobs in (None, -1) else effective_n_jobs(self.n_jobs)
        head.priors = self.priors
        head.learn(vectors, labels, weights=weights)


# Doctest passes over a class that names another module as its own.
__test__ = {"GrowingHeadClassifier": GrowingHeadClassifier}
