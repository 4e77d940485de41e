"""Letters, beside twins that are written from the definitions."""

import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from memhead import MemheadError
from memhead.heads.growing import GrowingHead, GrowingSettings
from memhead.heads.growing.memory.layout import Layout
from memhead.heads.growing.readout.postings import KeyLetters
from memhead.heads.growing.views.letters import letters_view
from memhead.heads.letters import MOST_CHARACTERS, PLACES, Sparse, as_sparse, letters_of
from memhead.heads.vectors import Vectors
from tests.heads.growing.making import bits, reloaded


def groups_in(text):
    found = Counter()
    for word in ["\x7f", *text.split()]:
        framed = f" {word} "
        found.update(framed[at : at + n] for n in range(1, 6) for at in range(len(framed) - n + 1))
    del found[" "]
    return found


def place_of(group):
    value = 1
    for character in group:
        value = (value + (0 if character == " " else ord(character))) * 1_583_458_089 % (2**31 - 1)
    return value % PLACES


def entries(text):
    own = as_sparse(letters_of([[text]], 1))
    return dict(zip(own.places.tolist(), own.values.tolist(), strict=True))


def as_array(rows, places):
    found = np.zeros((len(rows), len(places)))
    np.add.at(found, (rows.rows, np.searchsorted(places, rows.places)), rows.values)
    return found


@given(st.text("ab c\n你好ก😀-", max_size=40))
def test_a_text_has_the_log_count_of_each_group_within_its_words(text):
    wanted = {place_of(it): 1 + math.log(n) for it, n in groups_in(text).items()}
    assert entries(text) == pytest.approx(wanted, abs=1 / 256)


def test_case_width_spacing_and_composition_change_nothing():
    assert entries("Café  ＡＢ\tΣ") == entries("cafe\u0301 ab ς") != entries("cafe ab σ")


def test_a_long_text_is_read_only_so_far():
    text = "".join(np.random.default_rng(0).choice([*"abcdefg "], 10**6))
    assert entries(text) == entries(text[:MOST_CHARACTERS]) != entries(text[: MOST_CHARACTERS - 99])


def words(n_rows, seed, stems=("kwz", "jxv", "qhy")):
    """Only a few letters within one word tell the label."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(len(stems), size=n_rows)
    noise = ["".join(it) for it in rng.choice([*"aeioubdfg"], (3 * n_rows, 4))]
    texts = [f"{noise.pop()} {noise.pop()}{stems[it]} {noise.pop()}" for it in labels]
    return Vectors(rng.normal(size=(n_rows, 8)).astype("f4"), letters_of([texts], n_rows)), labels


def taught(rows, labels, size=10**6, **settings):
    head = GrowingHead(GrowingSettings(**settings))
    head.layout = Layout(letters=1, texts=1)
    for start in range(0, len(labels), size):
        head.learn(rows[start : start + size], labels[start : start + size])
    return head


def test_distances_are_those_of_tf_idf_also_to_keys_that_came_later():
    letters = words(400, 0)[0].letters
    view, raw = letters_view(letters[:300], 1), as_sparse(letters)
    counts = as_array(raw, places := np.unique(raw.places))
    n_rows_with = np.maximum(np.count_nonzero(counts[:300], axis=0), 1)
    points = counts * (1 + np.log(301 / (1 + n_rows_with)))
    points /= np.linalg.norm(points, axis=1, keepdims=True)
    rows = view.part(None, Vectors(np.empty((400, 0)), letters), 0)
    assert_allclose(as_array(rows, places), points / 2**0.5, atol=1e-3)
    keys = KeyLetters(rows[:300]).laid_out().with_keys(rows[300:320]).with_keys(rows[320:350])
    assert 1 < len(keys.settled.common) < len(keys.settled.places) / 2
    wanted = 1 - points[350:] @ points[:350].T
    assert_allclose(view.distances(keys.products(rows[350:])), wanted, atol=1e-3)
    sketches = view.points(Sparse.joined([rows[350:], rows[:350]]))
    sketched = np.square(sketches[:50, None] - sketches[50:]).sum(axis=2)
    assert np.mean(sketched) == pytest.approx(wanted.mean(), rel=0.05)
    assert np.std(sketched / wanted) < 0.1


def accuracy(head, rows, labels):
    return np.mean(np.array(head.labels)[head.predict(rows).probabilities.argmax(axis=1)] == labels)


def test_they_tell_labels_that_the_vectors_do_not():
    head = taught(*words(150, 0))
    head.align()
    assert accuracy(reloaded(head), *words(200, 1)) > 0.97
    rows, labels = words(200, 1)
    assert accuracy(head.limited_to(0, 0), rows.values, labels) < 0.45
    with pytest.raises(MemheadError, match="letters of 1 column,"):
        head.predict(rows.values)


def test_a_held_fit_finds_a_new_label_by_its_letters():
    head = taught(*words(900, 0, [f"{it}{it}x{it}" for it in "hjklmnpqrstvwyz" + "0123456789"]))
    head.align()
    rows, _ = words(56, 2, ["@#%&"])
    head.learn(rows[:6], [99] * 6)
    held = head.expecting_fit()
    assert accuracy(held, rows[6:], 99) > 0.8
    assert held.answerer().readout.keys.letters.rows.n_rows == 6


@pytest.mark.parametrize("size", [1, 17])
def test_chunks_the_order_of_classes_and_merging_change_no_bit(size):
    rows, labels = words(300, 0)
    wanted, order = bits(taught(rows, labels, max_units=12)), np.argsort(-labels, kind="stable")
    assert bits(reloaded(taught(rows[order], labels[order], size, max_units=12))) == wanted
    first, second = (taught(rows[it], labels[it], max_units=12) for it in (labels < 1, labels > 0))
    second.merge(first)
    assert bits(second) == wanted
