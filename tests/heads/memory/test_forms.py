"""Declared classes, the authors' form, and the paper's ablations."""

import dataclasses

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks.memory_forms import SETTINGS, thirty_classes
from memhead import MemoryHeadClassifier
from memhead.heads.memory import MemoryHead, MemorySettings
from memhead.heads.memory.forms import Form
from tests.heads.memory.test_memory_head import (
    SIMILARITIES,
    assert_agrees,
    memories,
    small_settings,
    stream,
    twin_of,
)
from tests.heads.memory.twin import AuthorsTwin, softmax
from tests.shared_data import shared_file


def batches(rows, slots, size):
    return [
        (rows[i : i + size].astype(float), slots[i : i + size]) for i in range(0, len(rows), size)
    ]


@pytest.mark.parametrize("n_classes", [4, 6, 9])
def test_declared_classes_compete_from_the_first_row(n_classes):
    rows, slots = stream(1)
    settings = small_settings(n_classes=n_classes)
    head, twin = MemoryHead(settings), twin_of(settings, rows, slots)
    head.learn(rows, slots)
    for x, slot in zip(rows.astype(float), slots, strict=True):
        twin.algorithm_1(x, slot)
    assert_agrees(head, twin)
    among_taught = [softmax(twin.output(x)[:6]) for x in rows.astype(float)]
    assert_allclose(head.predict(rows).probabilities, among_taught, atol=1e-4)


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize(("batch_size", "threshold"), [(1, 0.3), (1, 0.8), (7, 0.8)])
def test_the_kernel_follows_the_authors_form(similarity, batch_size, threshold):
    rows, slots = stream(2)
    own = {"batch_size": batch_size, "match_threshold": threshold, "n_classes": 6}
    settings = small_settings(similarity, form="authors", **own)
    head, twin = MemoryHead(settings), twin_of(settings, rows, slots, AuthorsTwin)
    head.learn(rows, slots)
    for batch in batches(rows, slots, batch_size):
        twin.step(*batch)
    assert twin.scrambles > 1
    if similarity == "cosine":  # What is unknown goes by plain cosines in both forms.
        twin.matches = np.sqrt(5) * np.array(twin.matches)
    assert_agrees(head, twin)
    expected = [twin.probabilities(x) for x in rows.astype(float)]
    assert_allclose(head.predict(rows).probabilities, expected, atol=1e-4)


def test_the_authors_first_values_shrink_with_their_number():
    still = {"key_rate": 0, "learning_rate": 0, "min_uses": 0, "similarity": "dot"}
    head = MemoryHead(MemorySettings(form="authors", n_classes=10, **still))
    head.learn(np.ones((1, 9)), ["a"])
    arrays = head.to_state()[0]
    assert 0.099 < np.abs(memories(arrays)).max() <= 0.1 + 1e-8
    assert 0.33 < np.abs(arrays["keys"]).max() <= 1 / 3


@pytest.mark.parametrize("similarity", SIMILARITIES)
@pytest.mark.parametrize("switches", [(True, False), (False, True), (True, True)], ids=str)
@pytest.mark.parametrize("batch_size", [1, 5])
def test_the_kernel_follows_the_ablations(similarity, switches, batch_size):
    rows, slots = stream(3, n_rows=18, n_classes=3, width=3)
    settings = small_settings(similarity, n_units=4, key_rate=0.5, batch_size=batch_size)
    head = MemoryHead(settings, Form(keys_by_gradient=switches[0], all_memories=switches[1]))
    twin = twin_of(settings, rows, slots)
    first_keys = twin.keys.copy()
    head.learn(rows, slots)
    for batch in batches(rows, slots, batch_size):
        twin.ablated_step(*batch, *switches)
    assert np.abs(twin.keys - first_keys).max() > 1e-3
    assert_agrees(head, twin)


@pytest.mark.parametrize("form", ["paper", "authors"])
def test_declaring_a_head_s_classes_leaves_it_as_it_was(form):
    rows, slots = stream(4)
    head = MemoryHead(small_settings(form=form))
    declared, by_setting = head.declaring(8), MemoryHead(small_settings(form=form, n_classes=8))
    for it in (head, declared, by_setting):
        it.learn(rows, slots)
    assert [it.to_state()[0]["biases"].shape[1] for it in (head, declared)] == [6, 8]
    assert_array_equal(memories(declared.to_state()[0]), memories(by_setting.to_state()[0]))


@pytest.mark.parametrize("form", ["paper", "authors"])
def test_a_head_with_classes_to_come_aligns_and_is_stored(form):
    rows, slots = stream(5)
    head = MemoryHead(small_settings(form=form, n_classes=9))
    head.learn(rows, slots)
    unaligned = head.predict(rows).probabilities
    assert head.align()
    aligned = MemoryHead.from_state(*head.to_state()).predict(rows).probabilities
    assert_array_equal(aligned, head.predict(rows).probabilities)
    assert np.mean(aligned.argmax(axis=1) == slots) > np.mean(unaligned.argmax(axis=1) == slots)


def test_a_gradient_for_another_optimiser_is_that_of_the_sgd_step():
    rows, slots = stream(6)
    settings = small_settings(weight_decay=0.0, n_classes=6, min_uses=0)
    head = MemoryHead(settings)
    head.learn(rows, slots)
    stepped, before = head.copy(), memories(head.to_state()[0])
    slopes = {"weights": np.zeros((7, 6, 5), "f4"), "biases": np.zeros((7, 6), "f4")}
    stepped.learn(rows[:1], [5])
    head.differentiate(rows[:1], [5], slopes)
    assert_array_equal(memories(head.to_state()[0]), before)
    assert_allclose(before - 0.3 * memories(slopes), memories(stepped.to_state()[0]), atol=1e-6)
    with pytest.raises(ValueError, match="'weights' does not fit"):
        head.differentiate(rows[:1], ["a seventh class"], slopes)


def test_the_authors_form_flags_rows_by_their_plain_cosine():
    head = MemoryHead(dataclasses.replace(MemorySettings(), form="authors"))
    head.learn(np.tile([[1.0, 0.1, 0, 0], [1.0, -0.1, 0, 0]], (5, 1)), ["east"] * 10)
    assert head.predict(np.eye(4)[:2]).unknown.tolist() == [False, True]


def test_the_authors_form_scores_as_their_own_layer_does():
    """Their layer's accuracies were measured with sailab-code/memory_head."""
    split = thirty_classes(shared_file("features/cifar100-dinov2"))
    for settings, theirs in zip(SETTINGS, (0.420, 0.414, 0.551), strict=True):
        classifier = MemoryHeadClassifier(form="authors", **settings).fit(*split[:2])
        assert classifier.score(*split[2:]) == pytest.approx(theirs, abs=0.03)
