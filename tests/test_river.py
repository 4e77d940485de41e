import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose
from river import checks, datasets, evaluate, metrics, preprocessing

from memhead import MemheadError
from memhead.heads.growing.local_kriging import measure_row, scale_row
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
@pytest.mark.parametrize("value", ["red", None, float("nan")])
def test_a_bad_value_is_named_and_changes_nothing(model, value):
    model = model.clone()
    model.learn_one({"a": 1}, "x")
    before = copy.deepcopy(model)
    with pytest.raises(MemheadError, match="The feature 'b'"):
        model.learn_one({"a": 1, "b": value}, "y")
    assert model.predict_proba_one({"b": value}) == before.predict_proba_one({})


def twin(point, keys, owners, noise, slopes, offsets, attended, neighbours, reach):
    """D = bᵀA⁻¹b of ordinary kriging, on each near class's nearest keys."""

    def g(a, b):
        return np.log1p(((a[:, None] - b) ** 2).sum(axis=2) / reach) / (2 * np.log1p(1 / reach))

    distances = ((keys - point) ** 2).sum(axis=1)
    nearest = np.array([distances[owners == owner].min() for owner in range(len(offsets))])
    near, energies = np.argsort(nearest)[:attended], np.full(len(nearest), np.nan)
    for owner in near:
        own = np.flatnonzero(owners == owner)
        own = own[np.argsort(distances[own])[:neighbours]]
        system = np.pad(g(keys[own], keys[own]) - np.diag(noise[own]), (0, 1), constant_values=1)
        system[-1, -1] = 0
        terms = np.append(g(point[None], keys[own]), 1)
        error = terms @ np.linalg.solve(system, terms)
        energies[owner] = slopes[owner] * np.log(error) - offsets[owner]
    beyond = np.nanmax(energies) + np.log((nearest + 1) / (nearest[near].max() + 1))
    return np.where(np.isnan(energies), beyond, energies)


@pytest.mark.parametrize("sizes", [[1], [2, 3], [1, 40, 7, 33, 5, 2]])
@pytest.mark.parametrize("width", [1, 4, 5])
def test_the_kernels_agree_with_their_twins(sizes, width):
    rng = np.random.default_rng(0)
    keys = rng.normal(size=(len(sizes), width, 45)).astype(np.float32)
    noise, by_class = rng.uniform(0.1, 0.6, (len(sizes), 45)), rng.uniform(size=(2, len(sizes)))
    used = np.arange(45) < np.array(sizes)[:, None]
    flat = (keys.transpose(0, 2, 1)[used].astype(float), np.nonzero(used)[0], noise[used])
    centre, factors, point = rng.normal(size=width), rng.uniform(size=width), keys[0, :, 0].copy()
    for row in 3 * rng.normal(size=(10, width)):
        scale_row(point, row, centre, factors, 2.0)
        assert_allclose(point, np.clip((row - centre) * factors, -2, 2), rtol=1e-6)
        found = measure_row(point, keys, np.array(sizes), noise, *by_class, 3, 6, 2.5, 1e-6)
        assert_allclose(found, twin(point, *flat, *by_class, 3, 6, 2.5), atol=1e-5)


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
