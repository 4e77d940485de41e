"""Rows that were taught more than once, because files overlap or because such rows recur."""

import logging

import numpy as np
import pandas as pd
import pytest

from memhead import Model
from memhead.model.model import state_of


def noisy_rows(n_rows, seed):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(n_rows, 4))
    labels = np.where(values[:, 0] + rng.normal(size=n_rows) > 0, "up", "down")
    return pd.DataFrame(values, columns=[*"abcd"]).assign(label=labels)


@pytest.mark.parametrize("align", [False, True])
@pytest.mark.parametrize("times", [2, 6])
def test_a_file_taught_again_makes_new_rows_neither_unknown_nor_certain(times, align):
    rows, model = noisy_rows(200, 0), Model()
    for _ in range(times):
        model.learn(rows, align=False)
    if align:
        model.align()
    scores = model.evaluate(noisy_rows(1000, 1))
    assert scores["unknown_rate"] < 0.12
    assert scores["ece"] < 0.15
    assert scores["accuracy"] > 0.65


@pytest.mark.parametrize("times", [2, 3])
def test_a_file_taught_again_counts_as_kept_whole(times):
    model = Model()
    model.learn(pd.concat([noisy_rows(200, 0)] * times), align=False)
    assert state_of(model).growing.memory.examples().n_kept == 200 * times


def test_a_few_rows_that_come_equally_often_are_trusted():
    bits = np.arange(8)[:, None] >> np.arange(3) & 1
    parity, model = bits.sum(axis=1) % 2, Model()
    model.learn(np.tile(bits, (25, 1)), np.tile(parity, 25))
    scores = model.evaluate(bits, parity)
    assert scores["accuracy"] == 1
    assert scores["ece"] < 0.05


def test_a_lesson_of_repeats_says_so(caplog):
    caplog.set_level(logging.INFO, "memhead")
    model = Model()
    model.learn(noisy_rows(60, 0))
    model.learn(noisy_rows(60, 1))
    assert "repeat" not in caplog.text
    model.learn(noisy_rows(60, 1))
    assert "100% of these rows repeat" in caplog.text


def test_rows_that_recur_are_trusted_though_their_neighbours_mislead():
    bits = np.random.default_rng(0).integers(2, size=(400, 3))
    parity, model = bits.sum(axis=1) % 2, Model()
    model.learn(bits[:100], parity[:100])
    scores = model.evaluate(bits[100:], parity[100:])
    assert (scores["accuracy"], scores["unknown_rate"]) == (1, 0)
    assert scores["ece"] < 0.05
