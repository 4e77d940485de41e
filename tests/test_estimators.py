import functools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer
from sklearn.utils.estimator_checks import parametrize_with_checks

from memhead import GrowingHeadClassifier, MemheadError, MemoryHeadClassifier
from tests import tiny
from tests.model.test_values import classes_in_pickle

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


@pytest.mark.parametrize("form", ["paper", "authors"])
def test_fit_and_declared_classes_and_their_number_are_one_thing(form):
    X, y = np.vstack([cluster(axis) for axis in range(3)]), np.repeat([7, 3, 5], 20)
    make = functools.partial(MemoryHeadClassifier, 4, form=form)
    declared, counted, untold = make(), make(n_classes=3), make()
    for rows in np.split(np.arange(60), 3):
        declared = pickle.loads(pickle.dumps(declared.partial_fit(X[rows], y[rows], [3, 5, 7])))
        counted.partial_fit(X[rows], y[rows])
        untold.partial_fit(X[rows], y[rows])
    whole = make().fit(X, y)
    assert whole.classes_.dtype == y.dtype
    assert_array_equal(declared.predict_proba(X), whole.predict_proba(X))
    assert_array_equal(counted.predict_proba(X), whole.predict_proba(X))
    assert not np.allclose(untold.predict_proba(X), whole.predict_proba(X), atol=0.01)


def test_a_refused_lesson_declares_no_classes():
    refused, usual = (MemoryHeadClassifier(4).fit(cluster(0), [0] * 20) for _ in range(2))
    with pytest.raises(ValueError, match="NaN"):
        refused.partial_fit(np.full((1, 3), np.nan), [1], classes=range(9))
    assert_array_equal(
        *(it.partial_fit(cluster(1), [1] * 20).predict_proba(np.eye(3)) for it in (refused, usual))
    )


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


@each_classifier
@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.full((2, 5), 1e30), ["x", "y"]),
        (pd.DataFrame({"u": [1, np.nan]}), ["x", "y"]),
        (np.ones((2, 5)), [0.5, 1.5]),
        (sparse.csr_array((2, 20_001)), ["x", "y"]),
    ],
)
def test_a_refused_fit_changes_nothing(make, X, y):
    for classifier in (make().fit(cluster(0), ["a"] * 20), make()):
        before = pickle.dumps(classifier)
        for method in (classifier.fit, classifier.partial_fit):
            with pytest.raises(ValueError, match=r"1e\+30|NaN|continuous|20,000|features"):
                method(X, y)
            assert pickle.dumps(classifier) == before


@pytest.mark.parametrize(
    ("settings", "n_rows"),
    [
        ({"learning_rate": 1e20}, 4),  # An output overflows midway.
        ({"learning_rate": 1e30}, 1),  # The last step leaves a weight infinite.
        ({"similarity": "dot", "key_rate": 1e30}, 1),
    ],
)
def test_a_lesson_that_overflows_changes_nothing(settings, n_rows):
    classifier = MemoryHeadClassifier(1, **settings).fit(np.zeros((2, 3)), ["a", "b"])
    before, rows = pickle.dumps(classifier), np.full((n_rows, 3), 1e14)
    with pytest.raises(ValueError, match="overflowed"):
        classifier.partial_fit(rows, list("cdcd")[:n_rows])
    assert pickle.dumps(classifier) == before


def test_a_sparse_lesson_whose_last_part_is_refused_changes_nothing(monkeypatch):
    monkeypatch.setattr("memhead.heads.base._DENSE_VALUES", 6)
    classifier = GrowingHeadClassifier().fit(cluster(0), ["a"] * 20)
    with pytest.raises(ValueError, match=r"Row 21 holds 1e\+30"):
        classifier.partial_fit(sparse.csr_array([*cluster(1), [1e30, 0, 0]]), ["b"] * 21)
    assert classifier.head_.label_rows == {"a": 20}


@pytest.mark.parametrize(
    "classifier", [GrowingHeadClassifier(), MemoryHeadClassifier(batch_size=7)]
)
@pytest.mark.parametrize("form", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_a_sparse_matrix_gives_what_its_array_gives(classifier, form, monkeypatch):
    monkeypatch.setattr("memhead.heads.base._DENSE_VALUES", 30)
    X, y = np.vstack([cluster(0), cluster(1)]), ["a"] * 20 + ["b"] * 20
    wanted = clone(classifier).fit(X, y).predict_proba(X + 0.1)
    assert_allclose(classifier.fit(form(X), y).predict_proba(form(X + 0.1)), wanted, atol=1e-9)


@each_classifier
def test_a_pipeline_from_texts(make):
    texts, labels = zip(*tiny.texts(*tiny.TOPICS, n_rows=30), strict=True)
    pipeline = make_pipeline(TfidfVectorizer(), make()).fit(texts, labels)
    assert pipeline.score(*zip(*tiny.texts(*tiny.TOPICS, seed=1), strict=True)) > 0.9


@each_classifier
def test_huge_whole_labels_keep_their_columns(make):
    y = np.repeat(np.array([2**63 + 1, 2**63 + 2, 5], np.uint64), 20)
    assert make().fit(X := np.vstack([cluster(0), cluster(1), cluster(2)]), y).score(X, y) == 1


def test_n_jobs_counts_as_in_joblib():
    X, y = load_digits(return_X_y=True)
    wanted = GrowingHeadClassifier(n_jobs=1).fit(X, y).predict_proba(X + 1)
    for n_jobs in (-2, -99, np.int64(3)):
        assert_array_equal(
            GrowingHeadClassifier(n_jobs=n_jobs).fit(X, y).predict_proba(X + 1), wanted
        )
    for n_jobs in (0, 1.5):
        with pytest.raises(ValueError, match="n_jobs must be"):
            GrowingHeadClassifier(n_jobs=n_jobs).fit(X, y)


@each_classifier
def test_a_pickle_holds_plain_arrays_and_a_version(make):
    classifier = make().fit(cluster(0), ["a"] * 20)
    assert classes_in_pickle(classifier) == {f"memhead.{make.__name__}"}
    state = classifier.__getstate__()
    with pytest.raises(ValueError, match="format 99, from a newer memhead"):
        make().__setstate__(state | {"head_": (99, *state["head_"][1:])})


def test_priors_that_name_no_class_get_a_warning():
    with pytest.warns(UserWarning, match="name '10'"):
        GrowingHeadClassifier(priors={"10": 1, 20: 3}).fit(np.eye(2), [10, 20])


@pytest.mark.parametrize(
    "change",
    [
        {"learning_rate": 0.01, "weight_decay": 0.5},
        {"key_rate": 0.5},
        {"top_k": 1},
        {"sharpness": 2.0},
        {"match_threshold": 2.0, "min_uses": 99, "max_age": 0},
        {"batch_size": 7},
    ],
    ids=str,
)
def test_partial_fit_takes_up_parameters_that_were_set(change):
    X, y = tiny.blobs("abc")
    changed, unchanged = (MemoryHeadClassifier(4).fit(X[::2], y[::2]) for _ in range(2))
    before = changed.predict_proba(X)
    with pytest.raises(ValueError, match="features"):
        changed.set_params(**change).partial_fit(X[:, 1:], y)
    assert_array_equal(changed.predict_proba(X), before)
    found, usual = (it.partial_fit(X, y).predict_proba(X) for it in (changed, unchanged))
    assert not np.allclose(found, usual)
    assert changed.head_.settings == clone(changed).fit(X, y).head_.settings


@pytest.mark.parametrize(
    ("classifier", "name", "value", "several"),
    [
        (GrowingHeadClassifier(), "max_units", 3, False),
        (GrowingHeadClassifier(), "growth", 1.0, False),
        (GrowingHeadClassifier(), "max_units", 3, True),
        (MemoryHeadClassifier(), "n_units", 3, False),
        (MemoryHeadClassifier(), "similarity", "rbf", False),
        (MemoryHeadClassifier(), "form", "authors", False),
        (MemoryHeadClassifier(), "n_classes", 5, False),
        (MemoryHeadClassifier(), "rbf_width", 2.0, False),
        (MemoryHeadClassifier(), "random_state", 5, False),
    ],
)
def test_partial_fit_refuses_a_parameter_that_the_units_were_made_for(
    classifier, name, value, several
):
    X, y = tiny.blobs("ab")
    y = np.array(y)[:, None] == ["a", "b"] if several else y
    old, before = classifier.get_params()[name], classifier.fit(X, y).predict_proba(X)
    with pytest.raises(MemheadError, match=f"{name}={old!r}, which cannot change to {value!r}"):
        classifier.set_params(**{name: value}).partial_fit(X, y)
    assert_array_equal(classifier.predict_proba(X), before)
    classifier.set_params(**{name: old}).partial_fit(X, y)
    classifier.set_params(**{name: value}).fit(X, y).partial_fit(X, y)


def test_partial_fit_keeps_a_seed_that_was_drawn_and_checks_new_parameters():
    X, y = tiny.blobs("ab")
    classifier = MemoryHeadClassifier(random_state=None).fit(X, y)
    first = classifier.head_.settings
    assert classifier.partial_fit(X, y).head_.settings == first
    with pytest.raises(MemheadError, match="learning_rate must be a number"):
        classifier.set_params(learning_rate=-1).partial_fit(X, y)


def test_a_huge_whole_label_is_forgotten():
    X, labels = tiny.blobs("abc")[0], np.array([2**63 + 1, 2**63 + 2, 2**63 + 5], np.uint64)
    classifier = GrowingHeadClassifier().fit(X, labels.repeat(20)).forget(labels[1])
    assert classifier.classes_.tolist() == labels[::2].tolist()
