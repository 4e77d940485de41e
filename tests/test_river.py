import copy
import pickle
from collections import defaultdict
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_equal
from river import checks, datasets, evaluate, metrics, preprocessing

import memhead
from memhead import MemheadError
from memhead.heads.growing import GrowingHead, GrowingSettings
from memhead.heads.growing.memory.layout import Layout
from memhead.river import GrowingHeadClassifier, MemoryHeadClassifier
from tests.model.test_values import classes_in_pickle

MODELS = [GrowingHeadClassifier(), MemoryHeadClassifier(n_units=16)]
each_model = pytest.mark.parametrize("model", MODELS, ids=str)


@pytest.mark.parametrize(
    ("model", "check"),
    [
        pytest.param(model, check, id=f"{model}-{check.__name__}")
        for model in MODELS
        for check in checks.yield_checks(model)
    ],
)
def test_rivers_own_checks(model, check):
    check(model.clone())


@pytest.mark.parametrize(("model", "least"), list(zip(MODELS, (0.9, 0.7), strict=True)), ids=str)
def test_progressive_validation_of_a_pipeline(model, least):
    pipeline = preprocessing.StandardScaler() | model.clone()
    score = evaluate.progressive_val_score(datasets.ImageSegments(), pipeline, metrics.Accuracy())
    assert score.get() > least


@each_model
def test_a_new_feature_was_zero_in_the_past(model):
    model = model.clone()
    for x, y in [({"a": 1.0}, "old"), ({"b": 1.0, "a": 0.0}, ("a", "tuple")), ({"c": 1.0}, 3)]:
        for _ in range(20):
            model.learn_one(x, y)
    guesses = [model.predict_one({name: 1.0, "never learned": 9.0}) for name in "abc"]
    assert guesses == ["old", ("a", "tuple"), 3]


@each_model
@pytest.mark.parametrize("value", [["red"], None, float("nan")])
def test_a_bad_value_is_named_and_changes_nothing(model, value):
    model = model.clone()
    model.learn_one({"a": 1}, "x")
    before = copy.deepcopy(model)
    with pytest.raises(MemheadError, match="The feature 'b'"):
        model.learn_one({"a": 1, "b": value}, "y")
    assert model.predict_proba_one({"b": value}) == before.predict_proba_one({})


def clusters(labels, width=3):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(max(labels) + 1, width))[labels] + rng.normal(size=(len(labels), width))
    return X, [(dict(enumerate(x)), y) for x, y in zip(X.tolist(), labels, strict=True)]


STREAMS = {
    "mixed": [0, 1, 2, 3, 4] * 150,
    "class by class": [0] * 400 + [1] * 200 + [2] * 30,
    "many late classes": [0, 1, 2] * 150 + list(range(3, 200)),
}


@pytest.mark.parametrize("labels", STREAMS.values(), ids=STREAMS)
def test_a_stream_guesses_its_likeliest_label_and_learns_the_units_of_one_lesson(labels):
    (X, rows), model = clusters(labels), GrowingHeadClassifier(max_units=20)
    for at, (x, y) in enumerate(rows):
        shares = model.predict_proba_one(x)
        assert list(shares) == list(dict.fromkeys(labels[:at]))
        assert model.predict_one(x) == max(shares, key=shares.get, default=None)
        model.learn_one(x, y)
        if at % 97 == 0:
            reopened = pickle.loads(pickle.dumps(model))
            assert reopened.predict_proba_one(x) == pytest.approx(model.predict_proba_one(x))
    model._head._teach()
    whole = GrowingHead(GrowingSettings(max_units=20))
    whole.layout = Layout()
    whole.learn(X, labels)
    arrays = model._head.head.to_state()[0]
    assert arrays.pop("member_stamps").max() == len(labels) - 1
    assert_equal(arrays, whole.to_state()[0])


def test_neither_questions_nor_pickles_change_what_a_stream_learns():
    asked, silent = GrowingHeadClassifier(), GrowingHeadClassifier()
    for at, (x, y) in enumerate(rows := clusters(STREAMS["mixed"] + [5, 0] * 50)[1]):
        asked.predict_one(x if at % 3 else {0: 9.0})
        for model in (asked, silent):
            model.learn_one(x, y if at < 600 or y == 5 else (y + 1) % 5)
        if at % 41 == 0:
            silent = pickle.loads(pickle.dumps(silent))
    assert_equal(asked.__getstate__(), silent.__getstate__())
    assert asked.predict_proba_one(rows[0][0]) == silent.predict_proba_one(rows[0][0])


def test_a_new_label_is_guessed_from_its_first_row():
    model = GrowingHeadClassifier()
    for x, y in clusters(STREAMS["mixed"])[1]:
        model.learn_one(x, y)
    for label in range(5, 105):
        model.learn_one(x := {0: 10.0 * label}, label)
        assert model.predict_one(x) == label


@each_model
def test_any_mapping_of_any_numbers_is_read_and_left_alone(model):
    model = model.clone()
    for x, y in clusters([0, 1] * 10)[1]:
        model.learn_one(x, y)
    wanted, sparse = model.predict_proba_one({0: 1.0, 1: 0.5, 2: 0.0}), defaultdict(lambda: 7)
    sparse.update({1: np.float32(0.5), 0: True})
    for x in (sparse, dict(sparse), {2: np.int64(0), 1: Fraction(1, 2), 0: 1}):
        assert model.predict_proba_one(x) == wanted
    assert len(sparse) == 2


@each_model
def test_a_pickle_holds_plain_arrays_and_goes_on_as_the_original(model):
    model, rows = model.clone(), list(datasets.ImageSegments().take(300))
    for x, y in rows[:205]:
        model.learn_one(x, y)
    assert classes_in_pickle(model) == {f"memhead.river.{type(model).__name__}"}
    twin = pickle.loads(pickle.dumps(model))
    for x, y in rows[205:]:
        assert twin.predict_proba_one(x) == pytest.approx(model.predict_proba_one(x), abs=1e-9)
        model.learn_one(x, y)
        twin.learn_one(x, y)


@pytest.mark.parametrize(
    ("x", "y", "error"), [({"a": 1, "b": 1e14}, "y", MemheadError), ({"b": 0}, [], TypeError)]
)
def test_a_row_that_overflows_or_has_no_label_changes_nothing(x, y, error):
    model = MemoryHeadClassifier(n_units=1, learning_rate=1e30)
    model.learn_one({"a": 1}, "x")
    before = pickle.dumps(model)
    with pytest.raises(error):
        model.learn_one(x, y)
    assert pickle.dumps(model) == before


def assigned(model, change):
    vars(model).update(change)
    return model


def mutated(model, change):
    model.mutate(change)
    return model


def cloned(model, change):
    return model.clone(change, include_attributes=True)


def test_the_authors_form_is_that_of_the_scikit_learn_classifier():
    settings, rows = {"n_units": 4, "form": "authors", "n_classes": 3}, clusters([0, 1] * 10)[1]
    model = pickle.loads(pickle.dumps(taught(MemoryHeadClassifier(**settings))))
    X, y = [[x[name] for name in sorted(x)] for x, _ in rows], [label for _, label in rows]
    wanted = memhead.MemoryHeadClassifier(**settings).fit(X, y).predict_proba(X[:1])[0]
    found = model.predict_proba_one(rows[0][0])
    assert [found[label] for label in sorted(found)] == pytest.approx(wanted)


def taught(model):
    for x, y in clusters([0, 1] * 10)[1]:
        model.learn_one(x, y)
    return model


@pytest.mark.parametrize("changed", [assigned, mutated, cloned])
def test_a_changed_parameter_applies_from_then_on(changed):
    model, row = taught(MemoryHeadClassifier(4, key_rate=0, min_uses=0)), {0: 1.0, 1: 0.5}
    before = model.predict_proba_one(row)
    model = taught(changed(model, {"learning_rate": 0}))
    assert model.predict_proba_one(row) == before
    assert changed(model, {"sharpness": 0.1}).predict_proba_one(row) != before


@pytest.mark.parametrize("changed", [assigned, cloned])
@pytest.mark.parametrize(
    ("make", "name"), [(GrowingHeadClassifier, "growth"), (MemoryHeadClassifier, "n_units")]
)
def test_a_parameter_that_the_units_are_made_for_is_fixed_by_the_first_row(make, name, changed):
    early, wanted = taught(changed(make(), {name: 2})), taught(make(**{name: 2}))
    assert_equal(early.__getstate__(), wanted.__getstate__())
    with pytest.raises(MemheadError, match=f"{name}=.*, which cannot change to 2"):
        taught(changed(taught(make()), {name: 2}))
    with pytest.raises(ValueError, match="not a mutable attribute"):
        early.mutate({name: 3})
