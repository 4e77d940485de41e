import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_digits
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.utils.estimator_checks import parametrize_with_checks

from memhead import GrowingHeadClassifier, MemoryHeadClassifier

CLASSIFIERS = [GrowingHeadClassifier, MemoryHeadClassifier]
each_classifier = pytest.mark.parametrize("make", CLASSIFIERS)


def cluster(axis, n_rows=20):
    return np.eye(3)[axis] + 0.05 * np.random.default_rng(axis).normal(size=(n_rows, 3))


@parametrize_with_checks([make() for make in CLASSIFIERS])
def test_scikit_learn_checks_pass_with_no_exemption(estimator, check):
    check(estimator)


@each_classifier
def test_a_late_class_that_sorts_first(make):
    classifier = make()
    for axis, label in enumerate("bca"):
        classifier.partial_fit(cluster(axis), [label] * 20)
    assert classifier.classes_.tolist() == ["a", "b", "c"]
    assert classifier.predict(np.eye(3)).tolist() == ["b", "c", "a"]
    assert classifier.predict_proba(np.eye(3)).argmax(axis=1).tolist() == [1, 2, 0]
    assert classifier.predict_unknown([[1, 0, 0], [-1, -1, -1]]).tolist() == [False, True]


@each_classifier
def test_declared_classes_have_columns_before_they_have_rows(make):
    classifier = make().partial_fit(cluster(0), [5] * 20, classes=[1, 5, 9])
    assert_array_equal(classifier.predict_proba(cluster(0, 1)), [[0, 1, 0]])


@each_classifier
@pytest.mark.parametrize(
    ("X", "y", "message"),
    [
        (np.ones((1, 4)), ["a"], "4 features.*3 features"),
        (np.full((1, 3), np.nan), ["b"], "NaN"),
        (np.ones((1, 3)), [7], "Mix of label input types"),
        (np.ones((2, 3)), ["b"], "inconsistent numbers"),
    ],
)
def test_a_bad_lesson_changes_nothing(make, X, y, message):
    classifier = make().fit(cluster(0), ["a"] * 20)
    with pytest.raises(ValueError, match=message):
        classifier.partial_fit(X, y)
    assert classifier.classes_.tolist() == ["a"]
    assert classifier.head_.label_rows == {"a": 20}


@each_classifier
def test_frames_must_keep_their_columns(make):
    frame = pd.DataFrame(cluster(0), columns=list("xyz"))
    classifier = make().partial_fit(frame, ["a"] * 20)
    with pytest.raises(ValueError, match="feature names"):
        classifier.partial_fit(frame[list("zyx")], ["b"] * 20)


def test_grid_search_over_a_pipeline():
    X, y = load_digits(return_X_y=True)
    pipeline = make_pipeline(Normalizer(), MemoryHeadClassifier(8))
    search = GridSearchCV(pipeline, {"memoryheadclassifier__learning_rate": [0.0, 1.0]}, cv=2)
    assert search.fit(X, y).best_params_ == {"memoryheadclassifier__learning_rate": 1.0}
    assert search.best_score_ > 0.7


def test_the_growing_classifier_aligns_calibrates_and_forgets():
    X, y = load_digits(return_X_y=True)
    classifier = GrowingHeadClassifier().fit(X[::3], y[::3])
    assert not classifier.head_.aligned
    classifier.align().calibrate(X[1::3], y[1::3], keep=0.8)
    assert classifier.head_.aligned
    assert classifier.predict_unknown(X[2::3]).mean() == pytest.approx(0.2, abs=0.05)
    assert classifier.forget(0, 9).classes_.tolist() == list(range(1, 9))
    kept = (y[::3] > 0) & (y[::3] < 9)
    never = GrowingHeadClassifier(n_jobs=-1).fit(X[::3][kept], y[::3][kept])
    assert_array_equal(classifier.predict(X), never.predict(X))
