"""River's classifier follows drift and takes strings. Both growing classifiers take weights."""

import pickle

import numpy as np
import pytest
from sklearn.ensemble import AdaBoostClassifier

from memhead import GrowingHeadClassifier, MemheadError, river
from tests.decisions.making import overlapping


def errors(model, rows):
    found = []
    for x, y in rows:
        found.append(model.predict_one(x) != y)
        model.learn_one(x, y)
    return np.array(found)


def test_a_flipped_rule_is_followed_and_a_pickle_goes_on_alike():
    X = np.random.default_rng(0).random((1300, 2))
    rows = [({"a": a, "b": b}, bool((a > b) == (at < 800))) for at, (a, b) in enumerate(X)]
    model = river.GrowingHeadClassifier()
    assert errors(model, rows[:1100])[500:800].mean() < 0.06
    twin = pickle.loads(pickle.dumps(model))
    assert (late := errors(model, rows[1100:])).mean() < 0.12
    assert (errors(twin, rows[1100:]) == late).all()


def test_strings_are_categories_and_their_rule_may_change_too():
    rng = np.random.default_rng(0)
    cells = zip(
        rng.choice(["red", "green", "blue"], 900), rng.choice(["S", "M", "L"], 900), strict=True
    )
    rows = [
        ({"colour": str(colour), "size": str(size)}, colour == "red" if at < 500 else size == "L")
        for at, (colour, size) in enumerate(cells)
    ]
    found = errors(model := river.GrowingHeadClassifier(), rows)
    assert (found[200:500].sum(), found[750:].sum()) == (0, 0)
    assert model.predict_one({"colour": "never seen", "size": "L"})


def test_rows_that_come_label_by_label_are_no_drift():
    (X, y), (test, truth) = overlapping(600, 0), overlapping(600, 1)
    rows = [(dict(enumerate(X[at].tolist())), y[at]) for at in np.argsort(y, kind="stable")]
    errors(model := river.GrowingHeadClassifier(), rows)
    found = [model.predict_one(dict(enumerate(it))) for it in test.tolist()]
    batch = GrowingHeadClassifier().fit(X, y).score(test, truth)
    assert np.mean(np.array(found) == truth) >= batch - 0.02


def test_rivers_weights():
    model = river.GrowingHeadClassifier()
    for x in np.linspace(0, 1, 20).tolist():
        model.learn_one({"x": x}, "light", w=1)
        model.learn_one({"x": x}, "heavy", w=4)
    model.learn_one({"x": 0.5}, "nothing", w=0)
    shares = pickle.loads(pickle.dumps(model)).predict_proba_one({"x": 0.51})
    assert shares.keys() == {"light", "heavy"}
    assert shares["heavy"] > 0.65
    for weight in (-1, float("nan"), "1"):
        with pytest.raises(MemheadError, match="weight"):
            model.learn_one({"x": 0.5}, "light", w=weight)


@pytest.mark.parametrize("is_multi_label", [False, True])
def test_rows_of_little_weight_count_little(is_multi_label):
    (X, y), (test, truth) = overlapping(400, 0), overlapping(500, 1)
    wrong = [{"a": "b", "b": "c", "c": "a"}[it] for it in y[150:]]
    y, truth = np.array([*y[:150], *wrong]), np.array(truth)
    if is_multi_label:
        y, truth = (it[:, None] == np.array([*"abc"]) for it in (y, truth))
    weights = np.where(np.arange(400) < 150, 1, 0.01)
    plain, weighted = (GrowingHeadClassifier().fit(X, y, it).align() for it in (None, weights))
    assert plain.score(test, truth) < 0.4 < 0.75 < weighted.score(test, truth)
    twin = pickle.loads(pickle.dumps(weighted))
    assert (twin.predict_proba(test) == weighted.predict_proba(test)).all()


def test_a_heavy_class_is_answered_more_often_and_no_more_surely():
    (X, y), (test, truth) = overlapping(400, 0), overlapping(2000, 1)
    weights = np.where(np.array(y) == "a", 5, 1)
    plain, weighted = (GrowingHeadClassifier().fit(X, y, it).align() for it in (None, weights))
    assert np.mean(weighted.predict(test) == "a") > np.mean(plain.predict(test) == "a") + 0.03
    heavy = GrowingHeadClassifier().fit(X, y, np.full(400, 5)).align()
    assert heavy.predict_proba(test).max(axis=1).mean() == pytest.approx(
        heavy.score(test, truth), abs=0.03
    )


def test_weights_may_come_in_parts_and_add_up_to_one():
    X, y = overlapping(200, 0)
    weights = np.random.default_rng(0).uniform(0.5, 3, 200)
    whole, parts = GrowingHeadClassifier().fit(X, y, weights), GrowingHeadClassifier()
    for rows in (slice(70), slice(70, None)):
        parts.partial_fit(X[rows], y[rows], sample_weight=weights[rows])
    assert (parts.predict_proba(X) == whole.predict_proba(X)).all()
    boosted = AdaBoostClassifier(GrowingHeadClassifier(), n_estimators=2).fit(X, y)
    assert boosted.score(*overlapping(300, 1)) > 0.85
    for bad in ([1], -weights, weights * np.nan, 0 * weights):
        with pytest.raises(MemheadError, match="sample_weight"):
            whole.partial_fit(X, y, sample_weight=bad)
