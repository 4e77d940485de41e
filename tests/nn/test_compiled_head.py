"""One definition of the mathematics: MemoryLinear under SGD beside the compiled head."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from torch.nn import functional
from torch.testing import assert_close

from memhead.errors import MemheadError
from memhead.estimators import MemoryHeadClassifier
from memhead.nn import MemoryLinear, protect_idle_units

RULES = {"n_units": 6, "top_k": 3, "sharpness": 4, "key_rate": 0.05, "min_uses": 25, "max_age": 10}
THRESHOLDS = {"cosine": 0.7, "dot": 0.5, "rbf": 0.2}


def drifting_stream(rows=240):
    generator = np.random.default_rng(0)
    centres = generator.normal(size=(8, 5)).repeat(rows // 8, axis=0)
    vectors = (centres + 0.5 * generator.normal(size=(rows, 5))).astype(np.float32)
    return vectors, generator.integers(4, size=rows)


@pytest.mark.parametrize("weight_decay", [0, 0.1])
@pytest.mark.parametrize("batch_size", [1, 7])
@pytest.mark.parametrize("similarity", THRESHOLDS)
@pytest.mark.parametrize("form", ["paper", "authors"])
def test_sgd_matches_the_compiled_head_step_for_step(form, similarity, batch_size, weight_decay):
    is_scaled = (form, similarity) == ("authors", "cosine")
    threshold = THRESHOLDS[similarity] / (5**0.5 if is_scaled else 1)
    layer = MemoryLinear(5, 4, similarity=similarity, match_threshold=threshold, form=form, **RULES)
    classifier = layer.to_classifier(
        learning_rate=0.3, weight_decay=weight_decay, batch_size=batch_size
    )
    optimizer = torch.optim.SGD(layer.parameters(), 0.3, weight_decay=weight_decay)
    if weight_decay and form == "paper":
        protect_idle_units(optimizer, layer)
    (vectors, labels), scrambles = drifting_stream(), 0
    for start in range(0, len(labels), batch_size):
        X, y = vectors[start : start + batch_size], labels[start : start + batch_size]
        classifier.partial_fit(X, y)
        before = layer.weight.clone()
        functional.cross_entropy(layer(torch.tensor(X)), torch.tensor(y)).backward()
        scrambles += not torch.equal(layer.weight, before)
        optimizer.step()
        optimizer.zero_grad()
        compiled = MemoryLinear.from_classifier(classifier)
        assert_close(layer.state_dict(), compiled.state_dict(), rtol=0, atol=1e-5)
    assert 3 <= scrambles < len(labels) / batch_size


@pytest.mark.parametrize(("keys_per_neuron", "bound"), [(False, 1 / 10), (True, 1 / 5)])
def test_the_authors_first_values_shrink_with_their_number(keys_per_neuron, bound):
    options = {"similarity": "dot", "n_units": 99, "keys_per_neuron": keys_per_neuron}
    layer = MemoryLinear(24, 4, form="authors", **options)
    assert 0.99 * bound < layer.weight.abs().max() <= bound
    assert 0.99 * 24**-0.5 < layer.keys.abs().max() <= 24**-0.5


def test_ties_go_to_the_first_unit_in_both():
    layer = MemoryLinear(5, 4, n_units=40, top_k=3, scramble=False)
    layer.keys[:] = layer.keys[0].clone()
    vectors = drifting_stream()[0]
    expected = layer.eval()(torch.tensor(vectors)).softmax(dim=1).detach()
    assert_allclose(layer.to_classifier().predict_proba(vectors), expected, atol=1e-6)


def test_a_classifier_goes_to_a_layer_and_back_with_its_classes_in_order():
    vectors, slots = drifting_stream()
    labels = np.array(["pear", "fig", "apple", "lime"])[slots]
    classifier = MemoryHeadClassifier(learning_rate=0.3, **RULES).fit(vectors, labels)
    expected = classifier.predict_proba(vectors)
    layer = MemoryLinear.from_classifier(classifier).eval()
    assert_allclose(layer(torch.tensor(vectors)).softmax(dim=1).detach(), expected, atol=1e-5)
    back = layer.to_classifier(classifier.classes_)
    assert_array_equal(back.classes_, classifier.classes_)
    assert_allclose(back.predict_proba(vectors), expected, atol=1e-6)


@pytest.mark.parametrize("options", [{"bias": False}, {"keys_by_gradient": True}], ids=str)
def test_a_layer_goes_to_a_classifier_that_shares_no_memory_with_it(options):
    layer, vectors = MemoryLinear(5, 3, **options).eval(), drifting_stream()[0]
    if layer.settings.keys_by_gradient:
        layer.keys.data *= torch.rand(10, 1) + 0.5
    expected = layer(torch.tensor(vectors)).softmax(dim=1).detach()
    classifier = layer.to_classifier(["b", "c", "a"])
    layer.reset_parameters()
    assert_allclose(classifier.predict_proba(vectors), expected[:, [2, 0, 1]], atol=1e-5)
    assert classifier.partial_fit(vectors[:1], ["d"]).classes_.tolist() == ["a", "b", "c", "d"]


def declared():
    return MemoryHeadClassifier().partial_fit([[1.0], [2.0]], [0, 1], classes=[0, 1, 2])


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: MemoryLinear.from_classifier(MemoryHeadClassifier()), "call its fit"),
        (lambda: MemoryLinear.from_classifier(declared()), "class 2 was declared"),
        (lambda: MemoryLinear(5, 2, projection="sign").to_classifier(), "has no equal"),
        (lambda: MemoryLinear(5, 2, keys_per_neuron=True).to_classifier(), "has no equal"),
        (lambda: MemoryLinear(5, 2).to_classifier(["a", "a"]), "2 different labels"),
        (lambda: MemoryLinear(5, 2).to_classifier(top_k=1), "taken from the layer"),
        (lambda: MemoryLinear(5, 2).to_classifier(learn_rate=1), "Did you mean 'learning_rate'"),
    ],
)
def test_bad_input_is_explained(attempt, message):
    with pytest.raises(MemheadError, match=message):
        attempt()
