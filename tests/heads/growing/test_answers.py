"""Best guesses, probabilities, unknown and calibration."""

import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_moons

from memhead.heads.growing import GrowingHead
from memhead.heads.growing.decision.confidence import fit_curve
from tests.heads.growing.making import SMALL, blobs, by_label, guesses, reloaded, taught

both_states = pytest.mark.parametrize("align", [False, True])


def overconfidence(head, vectors, labels):
    confidence = head.predict(vectors).probabilities.max(axis=1)
    return confidence.mean() - np.mean(guesses(head, vectors) == labels)


@both_states
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_probabilities_are_positive_and_sum_to_one_however_far_the_row(align, dtype):
    vectors, labels = blobs(300, classes=30, apart=50)
    head = taught(vectors * 1e-9, labels, align=align)
    rows = np.vstack([vectors[:5] * 1e-9, vectors[:5] * 1.01e-9, np.full((1, 6), 1e14)])
    probabilities, unknown = head.predict(rows.astype(dtype))
    assert probabilities.dtype == dtype
    assert probabilities.min() > 0
    assert_allclose(probabilities.sum(axis=1), 1, rtol=1e-5)
    assert unknown[-1]


@both_states
@pytest.mark.parametrize(("width", "classes"), [(3, 3), (260, 20)])
def test_rows_alone_and_in_a_batch_agree(align, width, classes):
    head = taught(*blobs(400, width, classes, apart=0.3), align=align)
    vectors, _ = blobs(4200, width, classes, seed=1, apart=0.3)  # More than one chunk.
    batch = head.predict(vectors)
    for row in (0, 1, 2000, 4199):
        alone = head.predict(vectors[[row]])
        assert_allclose(alone.probabilities[0], batch.probabilities[row], atol=1e-9)
        assert alone.unknown[0] == batch.unknown[row]
    singles = head.predict(vectors.astype(np.float32)).probabilities
    assert np.quantile(np.abs(singles - batch.probabilities).max(axis=1), 0.99) < 1e-4


@both_states
def test_saved_pickled_and_copied_heads_answer_alike(align):
    head = taught(*blobs(300, apart=1), SMALL, align=align)
    head.calibrate(*blobs(100, seed=1, apart=1))
    vectors, _ = blobs(50, seed=2, apart=1)
    wanted = head.predict(vectors)
    for twin in (reloaded(head), pickle.loads(pickle.dumps(head)), copy.deepcopy(head)):
        assert (twin.aligned, twin.calibration) == (align, "fresh")
        assert_array_equal(twin.predict(vectors).probabilities, wanted.probabilities)
        assert_array_equal(twin.predict(vectors).unknown, wanted.unknown)


def test_predicting_leaves_the_pickle_alone():
    vectors, labels = blobs(100)
    head = taught(vectors, labels)
    before = pickle.dumps(head)
    head.predict(vectors)
    assert pickle.dumps(head) == before


def test_threads_predict_at_once_from_a_fresh_head():
    vectors, labels = blobs(600, classes=20)
    head = taught(vectors, labels, align=True)
    wanted = head.predict(vectors + 1).probabilities
    with ThreadPoolExecutor(8) as pool:
        for answer in pool.map(reloaded(head).predict, [vectors + 1] * 16):
            assert_allclose(answer.probabilities, wanted, atol=1e-9)


def test_predicting_imports_nothing_heavy():
    script = (
        "import pickle, sys; pickle.load(sys.stdin.buffer).predict([[0.0] * 6]);"
        "print(sorted({'numba', 'scipy', 'sklearn'} & sys.modules.keys()))"
    )
    head = pickle.dumps(taught(*blobs(60), align=True))
    assert subprocess.check_output([sys.executable, "-c", script], input=head).strip() == b"[]"


@both_states
def test_curved_classes(align):
    head = taught(*make_moons(1500, noise=0.1, random_state=0), align=align)
    vectors, labels = make_moons(500, noise=0.1, random_state=1)
    assert np.mean(guesses(head, vectors) == labels) > 0.99


def test_the_scale_and_offset_of_columns_hardly_matter():
    (vectors, labels), (new, _) = blobs(900, apart=1), blobs(500, seed=1, apart=1)
    scales, offsets = np.geomspace(1e-4, 1e4, 6), np.array([1e6, 0, -1e9, 0, 1e11, 0])
    moved = guesses(taught(vectors * scales + offsets, labels), new * scales + offsets)
    assert np.mean(moved == guesses(taught(vectors, labels), new)) > 0.97


def test_useless_columns_cost_little():
    (vectors, labels), (new, truth) = blobs(900, 3, 6), blobs(600, 3, 6, seed=1)
    noise = 100 * np.random.default_rng(2).standard_normal((1500, 30))
    clean = np.mean(guesses(taught(vectors, labels), new) == truth)
    head = taught(np.hstack([vectors, noise[:900]]), labels)
    assert np.mean(guesses(head, np.hstack([new, noise[900:]])) == truth) > clean - 0.03


@both_states
@pytest.mark.parametrize("width", [2, 300])
def test_corrections_win_even_inside_another_class(align, width):
    head = taught(*blobs(3000, width, classes=10))
    vectors, labels = blobs(40, width, classes=10, seed=1)
    head.learn(vectors, (labels + 1) % 10, corrects=True)
    if align:
        head.align()
    assert_array_equal(guesses(head, vectors), (labels + 1) % 10)
    assert not head.predict(vectors).unknown.any()
    assert head.predict(vectors).probabilities.max(axis=1).min() > 0.95


@both_states
def test_a_repeat_is_evidence_and_only_a_correction_wins_outright(align):
    vectors, labels = blobs(300)
    other = (labels[0] + 1) % 3
    for corrects, wanted in ((False, labels[0]), (True, other)):
        head = taught(np.vstack([vectors, vectors[:1]]), [*labels, labels[0]])
        head.learn(vectors[:1], [other], corrects=corrects)
        if align:
            head.align()
        assert guesses(head, vectors[:1])[0] == wanted


@pytest.mark.parametrize("n_repeated", [300, 600, 1200])
def test_overlapping_lessons_leave_confidence_as_it_was(n_repeated):
    vectors, labels = blobs(600, apart=0.3)
    rows, asked = np.arange(600 + n_repeated) % 600, blobs(2000, seed=1, apart=0.3)
    once, often = (taught(vectors[it], labels[it], align=True) for it in (rows[:600], rows))
    assert overconfidence(often, *asked) == pytest.approx(overconfidence(once, *asked), abs=0.03)


def test_a_row_taught_often_under_two_labels_gets_their_shares():
    head = taught(np.tile([[0.0], [1.0]], (1000, 1)), ([0, 1] * 7 + [1, 0] * 3) * 100)
    assert_allclose(by_label(head, [[0], [1]]), [[0.7, 0.3], [0.3, 0.7]], atol=0.02)


@both_states
@pytest.mark.parametrize(("rows", "classes"), [(600, 6), (30, 6), (6, 6), (100, 1), (5, 1)])
def test_unknown_needs_no_extra_data(align, rows, classes):
    head = taught(*blobs(rows, 64, classes, apart=2), align=align)
    vectors, labels = blobs(700, 64, classes + 1, seed=1, apart=2)
    unknown = head.predict(vectors).unknown
    assert unknown[labels < classes].mean() < 0.1
    assert unknown[labels == classes].mean() > 0.9


def test_one_row_is_judged_by_its_own_length():
    head = taught([[1.0, 0, 0]], ["a"], align=True)
    answer = head.predict([[1.0, 0, 0], [0.95, 0.3, 0], [0, 1.0, 0]])
    assert answer.unknown.tolist() == [False, False, True]
    same, like, unlike = answer.probabilities[:, 0]
    assert same > like > 0.9 > 0.5 > unlike


@both_states
def test_a_change_in_a_feature_that_was_constant_counts_only_where_no_label_is_to_be_told(align):
    vectors, labels = blobs(300)
    vectors[:, 0] = 7
    head, lone = (taught(vectors, own, align=align) for own in (labels, 0 * labels))
    vectors[:, 0] = 30
    assert lone.predict(vectors).unknown.all()
    assert np.mean(guesses(head, vectors) == labels) > 0.95


@both_states
def test_confidence_is_near_accuracy_where_classes_overlap(align):
    head = taught(*blobs(1500, apart=0.7), align=align)
    assert abs(overconfidence(head, *blobs(3000, seed=1, apart=0.7))) < 0.05


@both_states
@pytest.mark.parametrize("keep", [0.8, 0.95])
def test_calibration_mends_confidence_and_unknown_and_no_guess(align, keep):
    def noisier(seed):
        vectors, labels = blobs(3000, seed=seed, apart=1.5)
        return vectors + 1.6 * np.random.default_rng(seed + 9).normal(size=vectors.shape), labels

    head = taught(*blobs(600, apart=1.5), align=align)
    vectors, labels = noisier(1)
    before = guesses(head, vectors)
    assert overconfidence(head, vectors, labels) > 0.03
    head.calibrate(*noisier(2), keep=keep)
    assert abs(overconfidence(head, vectors, labels)) < 0.02
    assert head.predict(vectors).unknown.mean() == pytest.approx(1 - keep, abs=0.025)
    assert_array_equal(guesses(head, vectors), before)


def test_a_calibration_of_the_plain_head_is_stale_once_it_is_aligned():
    lesson, held_out = blobs(300, apart=1), blobs(200, seed=1, apart=1)
    head = taught(*lesson)
    assert head.calibration == "none"
    head.calibrate(*held_out, keep=0.5)
    assert head.calibration == "fresh"
    head.align()
    assert head.calibration == "stale"


def test_confidence_is_fitted_alike_in_either_precision():
    rng = np.random.default_rng(0)
    log_odds, novelty = np.sort(rng.normal(size=(2000, 2)) * 6), rng.normal(size=(2000, 1))
    is_right = rng.random(2000) < 1 / (1 + np.exp(-np.diff(log_odds)[:, 0] / 3))
    for dtype in (np.float32, np.float64):
        rows = (it.astype(dtype) for it in (log_odds, novelty, 0 * novelty))
        log_sharpness = fit_curve(*rows, is_right, np.ones(2000)).log_sharpness
        assert np.exp(log_sharpness) == pytest.approx(1 / 3, abs=0.05)


def test_a_stored_curve_that_takes_no_dissent_into_account_opens():
    head, rows = GrowingHead(), np.random.default_rng(0).normal(size=(40, 3))
    head.learn(rows, (rows[:, 0] > 0).tolist())
    head.align()
    arrays, meta = head.to_state()
    del arrays["aligned.one_label.curve.by_dissent"]
    assert (
        GrowingHead.from_state(arrays, meta).answerer().readout.fit.decision.curve.by_dissent == 0
    )


def test_a_stale_calibration_still_serves_in_both_states():
    flagged = {"plain": [], "aligned": []}
    for seed in (0, 10, 20, 30):  # A plain head sets its limit from a few hundred rows.
        head = taught(*blobs(600, seed=seed, apart=1), align=True)
        vectors, labels = blobs(1000, seed=seed + 1, apart=1)
        head.calibrate(vectors, labels, keep=0.7)
        head.learn(*blobs(30, seed=seed + 2, apart=1))
        for shares in flagged.values():
            assert head.calibration == "stale"
            shares.append(head.predict(vectors).unknown.mean())
            head.align()
    assert np.mean(list(flagged.values()), axis=1) == pytest.approx([0.3, 0.3], abs=0.03)
