import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from memhead import MemheadError, MemoryHeadClassifier, Model
from memhead.heads.memory import MemoryHead, MemorySettings
from memhead.heads.memory.alignment import GROUPS, gaussians


def class_by_class(seed, rows_a_class=80):
    """Classes so near each other that the last ones overwrite the first in shared units."""
    y = np.repeat(np.arange(6), rows_a_class)
    X = 1 + 1.5 * np.eye(8)[y] + 0.3 * np.random.default_rng(seed).normal(size=(len(y), 8))
    return X.astype(np.float32), y


X, Y = class_by_class(0)
TEST, TRUTH = class_by_class(1)


def taught(rows=X, labels=Y, **settings):
    head = MemoryHead(MemorySettings(**{"n_units": 2} | settings))
    head.learn(rows, labels.tolist())
    return head


def accuracy(head, rows=TEST):
    return (head.predict(rows).probabilities.argmax(axis=1) == TRUTH).mean()


def test_a_sketch_is_the_means_of_rows_dealt_in_turn():
    order = np.random.default_rng(0).permutation(len(Y))
    head = taught(X[order], Y[order])
    for label, sketch in zip(head.labels, head.to_state()[0]["sketches"], strict=True):
        own = X[order][Y[order] == label]
        assert_allclose(sketch, [own[i::GROUPS].mean(axis=0) for i in range(GROUPS)], atol=1e-6)


@pytest.mark.parametrize("count", [1, 2, 20, GROUPS])
def test_a_small_class_has_its_exact_gaussian(count):
    arrays, _ = taught(X[:count], Y[:count]).to_state()
    (mean,), (factor,) = gaussians(arrays["sketches"], arrays["sketched"])
    assert_allclose(mean, X[:count].mean(axis=0), atol=1e-6)
    assert_allclose(factor.T @ factor, np.cov(X[:count].T, ddof=int(count > 1)), atol=1e-6)


def test_a_large_class_s_covariance_is_right_on_average():
    mixing, labels = np.array([[2.0, 1.0], [0.0, 0.5]]), np.repeat(np.arange(300), 75)
    rows = 5 + np.random.default_rng(0).normal(size=(len(labels), 2)) @ mixing
    arrays, _ = taught(rows, labels).to_state()
    means, factors = gaussians(arrays["sketches"], arrays["sketched"])
    assert_allclose(means, rows.reshape(300, 75, 2).mean(axis=1), atol=1e-5)
    assert_allclose((factors.mT @ factors).mean(axis=0), mixing.T @ mixing, rtol=0.05)


@pytest.mark.parametrize("similarity", ["cosine", "dot", "rbf"])
def test_alignment_brings_back_forgotten_classes_and_leaves_the_head_s_own_state(similarity):
    head = taught(similarity=similarity, batch_size=2)
    before, unknown = head.copy().to_state()[0], head.predict(-TEST).unknown
    assert accuracy(head) < 0.7
    assert head.align()
    assert not head.align()
    assert accuracy(head) > 0.97
    assert_array_equal(head.predict(-TEST).unknown, unknown)
    for name, array in before.items():
        assert_array_equal(head.to_state()[0][name], array)


def test_a_lesson_goes_on_from_the_unaligned_memories():
    aligned, plain = taught(X[:300], Y[:300]), taught()
    aligned.align()
    aligned.learn(X[:0], [])
    assert aligned.aligned
    aligned.learn(X[300:], Y[300:].tolist())
    assert not aligned.aligned
    assert_array_equal(aligned.predict(TEST).probabilities, plain.predict(TEST).probabilities)
    assert aligned.align()
    assert plain.align()
    assert_array_equal(aligned.predict(TEST).probabilities, plain.predict(TEST).probabilities)


@pytest.mark.parametrize("rows", [X[:1], np.zeros((3, 8)), 1e14 * X[:9]])
def test_odd_heads_align_to_finite_answers(rows):
    head = taught(rows, np.arange(len(rows)) % 2, learning_rate=1e-3)
    head.align()
    assert_allclose(head.predict(rows).probabilities.sum(axis=1), 1)


def test_an_aligned_head_widens():
    head = taught()
    head.align()
    before = head.predict(TEST).probabilities
    head.widen(9)
    assert_allclose(head.predict(np.pad(TEST, [(0, 0), (0, 1)])).probabilities, before, atol=1e-5)
    head.learn(np.ones((1, 9)), [0])
    assert head.align()


def test_a_head_stored_without_sketches_aligns_once_every_label_has_new_rows():
    arrays, meta = taught().to_state()
    del arrays["sketches"], arrays["sketched"], meta["was_aligned"]
    head = MemoryHead.from_state(arrays, meta)
    head.learn(X[:400], Y[:400].tolist())
    with pytest.raises(MemheadError, match=r"no statistics of 5 .* Teach it some rows"):
        head.align()
    head.learn(X[400:], Y[400:].tolist())
    head.align()
    assert accuracy(head) > 0.97


def test_aligned_memories_of_another_shape_are_refused():
    head = taught()
    head.align()
    arrays, meta = head.to_state()
    with pytest.raises(ValueError, match=r"'aligned\.biases' does not fit"):
        MemoryHead.from_state(arrays | {"aligned.biases": arrays["aligned.biases"][:1]}, meta)


def test_the_estimator_keeps_its_alignment_in_a_pickle_and_in_a_layer():
    classifier = MemoryHeadClassifier(2).fit(X, -Y).align()
    assert classifier.score(TEST, -TRUTH) > 0.97
    expected = classifier.predict_proba(TEST)
    assert_array_equal(pickle.loads(pickle.dumps(classifier)).predict_proba(TEST), expected)
    torch = pytest.importorskip("torch")
    from memhead.nn import MemoryLinear

    layer = MemoryLinear.from_classifier(classifier).eval()
    assert_allclose(layer(torch.tensor(TEST)).softmax(dim=1).detach(), expected, atol=1e-4)


def test_the_command_aligns_only_when_asked_and_from_then_on(memhead):
    def is_aligned():
        return json.loads(memhead("info", "m", "--json").out)["aligned"]

    for number, rows in enumerate(np.split(np.arange(len(Y)), 3)):
        np.savez(f"{number}.npz", X=X[rows], y=Y[rows])
    memhead("learn", "m", "0.npz", "--head", "memory", "--set", "n_units=2")
    assert not is_aligned()
    memhead("align", "m")
    assert is_aligned()
    memhead("learn", "m", "1.npz", "--no-align")
    assert not is_aligned()
    memhead("learn", "m", "2.npz")
    memhead("rename", "m", "0", "zero")
    assert is_aligned()
    names = np.array(["zero", *"12345"])
    assert (Model.load("m").predict(TEST).labels == names[TRUTH]).mean() > 0.97
