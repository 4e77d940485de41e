"""The compiled read-out of a stream against its NumPy twin, and when a stream is fitted again."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from memhead.heads.growing import GrowingHead, GrowingSettings
from memhead.heads.growing.memory.examples import Examples
from memhead.heads.growing.memory.layout import Layout
from memhead.heads.growing.memory.units import Notes
from memhead.heads.growing.readout.align import fit_plainly
from memhead.heads.growing.readout.readout import Readout, weigh
from memhead.heads.growing.readout.update import with_keys
from memhead.heads.growing.stream import fitting, kernels
from memhead.heads.growing.stream.head import StreamingHead
from memhead.heads.growing.stream.keys import StreamKeys
from memhead.heads.growing.views.time import Drift


def made_up(seed, n_rows=300, width=5, n_labels=4, is_weighted=False, repeats=False, flips=False):
    """Return a head with all but the last rows, and those with their weights."""
    rng, n_all = np.random.default_rng(seed), n_rows + 40
    y = np.arange(n_all) % n_labels
    y[n_labels:] = rng.choice(n_labels, n_all - n_labels, p=rng.dirichlet([2] * n_labels))
    places = (y + flips * (np.arange(n_all) > 0.6 * n_all)) % n_labels
    X = rng.normal(size=(n_labels, width))[places] * 3 / width**0.5 + rng.normal(
        size=(n_all, width)
    )
    X = X.round() if repeats else X
    weights = rng.uniform(0.2, 3, n_all) if is_weighted else np.ones(n_all)
    head = GrowingHead(GrowingSettings())
    head.layout = Layout()
    notes = Notes(None, False, weights[:n_rows] if is_weighted else None, np.arange(n_rows) * 1.0)
    head.memory = head.classes.learned(X[:n_rows], y[:n_rows].tolist(), notes, 1)
    return head, X[n_rows:], np.argsort(head.labels)[y[n_rows:]], weights[n_rows:]


def timed_members(head):
    return replace(members := head.classes.members(), times=members.stamps)


def twin_shares(readout, labels, row):
    readout = readout.in_float64()
    evidence = weigh(readout, [row[None] - readout.fit.dense.centre])
    shares = readout.fit.decision.decide(evidence, labels._replace(rows=readout.rows))[0][0]
    return shares / shares.sum()


CASES = {
    "narrow": {},
    "wide": {"width": 130},
    "many keys": {"n_rows": 1500, "width": 3},
    "few keys": {"n_rows": 9},
    "one class": {"n_labels": 1},
    "small classes": {"n_labels": 40},
    "weights": {"is_weighted": True},
    "repeats": {"repeats": True, "width": 2},
    "means": {},
}


@pytest.mark.parametrize("horizon", [None, 64.0])
@pytest.mark.parametrize("case", CASES)
def test_the_kernels_give_the_probabilities_of_the_read_out(case, horizon):
    head, X, y, weights = made_up(list(CASES).index(case), **CASES[case])
    examples, labels = timed_members(head), head.fitted_labels()
    if case == "means":  # As in a model that was stored with no rows.
        spreads = np.random.default_rng(0).random(len(examples))
        examples = replace(examples, spreads=spreads, variances=np.full((4, 5), 0.1))
    fit = fit_plainly(examples, Layout(), labels).fit
    fit = fit._replace(drift=horizon and Drift(horizon, fit.dense.kernel.width))
    readout, keys = (
        Readout.of(fit, examples, labels.rows),
        StreamKeys(fit, examples, labels.rows, 40),
    )
    keys.weigh_by(fit.one_label.weights)
    keys.calibration = lambda: fit.one_label
    for row, label, weight in zip(X, y.tolist(), weights.tolist(), strict=True):
        shares, guess = keys.probabilities(row := np.frombuffer(row.tobytes()))
        assert_allclose(shares, twin_shares(readout, labels, row), atol=2e-4)
        assert guess == keys.guess(row) == shares.argmax()
        keys.append(row, label, weight)
        added = weight * (np.arange(len(labels.rows)) == label)
        new = Examples.of_rows(row[None], np.array([label]), np.array([weight]))
        aged = readout.keys._replace(lags=readout.keys.lags + np.float32(weight))
        readout = readout._replace(keys=aged, rows=readout.rows + added)
        readout = with_keys(readout, replace(new, times=None), added > 0)


@pytest.mark.parametrize(
    "case",
    [{}, {"flips": True}, {"width": 130}, {"is_weighted": True}, {"repeats": True, "width": 3}],
    ids=str,
)
def test_a_stream_makes_the_choices_of_a_plain_fit(case):
    head, X, _, _ = made_up(0, n_rows=fitting.MOST_HELD, **case)
    labels, drifts = head.fitted_labels(), "flips" in case
    examples = timed_members(head) if drifts else head.classes.examples()
    readout = fit_plainly(examples, Layout(), labels)
    keys, _ = fitting.fitted_keys(head.classes.members(), labels, 0)
    assert (keys.fit.ridge, bool(keys.fit.drift)) == (readout.fit.ridge, drifts)
    for row in X:
        shares, _ = keys.probabilities(np.frombuffer(row.tobytes()))
        assert_allclose(shares, twin_shares(readout, labels, row), atol=2e-3)


@pytest.mark.parametrize("size", [1, 31, 32, 33, 67, 68, 535, 536, 5000])
def test_the_least_values_are_found_in_any_order_and_with_ties(size):
    rng, every = np.random.default_rng(size), np.arange(size)
    for values in (rng.permutation(size), -every, every % 67, every % 4, 0 * every):
        kernels._smallest(values.astype(np.int32), places := np.empty(min(size, 32), np.int64))
        assert places.tolist() == np.argsort(values, kind="stable")[:32].tolist()


def test_a_long_stream_stays_small_and_follows_a_late_change():
    X = np.random.default_rng(0).random((9000, 2))
    stream = StreamingHead(GrowingHead(GrowingSettings(max_units=64)))
    wrong, most_waiting = [], 0
    for at, row in enumerate(np.frombuffer(X.tobytes()).reshape(X.shape)):
        label = int((row[0] > row[1]) == (at < 8500)) if at else 0
        wrong.append(at and stream.guess(row) != label)
        stream.learn(row, label, 1.0)
        most_waiting = max(most_waiting, len(stream.waiting))
    assert most_waiting <= 3 * 2 * 64 * 8  # Two classes, whose units keep 8 rows each.
    assert np.mean(wrong[8000:8500]) < 0.03
    assert np.mean(wrong[8700:]) < 0.12
