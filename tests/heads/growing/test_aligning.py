"""The parts of alignment, each beside its plain twin or its definition."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import rankdata

from memhead.heads.codes import NO_CATEGORY, codes_of, numbers_of
from memhead.heads.growing import GrowingHead
from memhead.heads.growing.boosting import fit_trees
from memhead.heads.growing.centres import assign_centres, centres_of
from memhead.heads.growing.column_fitting import fit_columns
from memhead.heads.growing.columns import GAP, features
from memhead.heads.growing.examples import Examples, gather, largest_quota
from memhead.heads.growing.layout import Layout
from memhead.heads.growing.left_out_members import left_out_energies
from memhead.heads.growing.members import unfolded
from memhead.heads.growing.regression import Kernel, scorer_of
from memhead.heads.growing.ridge import fit_regression
from memhead.heads.growing.searching import choose_for_dense, choose_for_table
from memhead.heads.growing.tree_growing import descend, grow
from memhead.heads.growing.trees import laid_out, tree_scores
from tests.heads.growing import twins
from tests.heads.growing.making import SMALL, blobs, taught


def by_class(rows, width=6, **options):
    vectors, labels = blobs(rows, width, **options)
    order = np.argsort(labels, kind="stable")
    return vectors[order].astype(np.float32), labels[order]


def as_examples(points, truth, weights):
    size = len(truth)
    cells, spreads, is_fair = np.empty((size, 0)), np.zeros(size), np.ones(size, bool)
    return Examples(truth, np.arange(size), weights, points, cells, spreads, is_fair)


@pytest.mark.parametrize("width", [5, 130])
def test_the_members_of_a_unit_are_its_rows(width):
    vectors, labels = blobs(40, width, classes=1)
    head = taught(vectors[:15], labels[:15], SMALL)
    head.merge(taught(vectors[15:25], labels[15:25], SMALL))
    (units,), dense = head.plain_readout(float).classes, head.layout.dense(width)
    members = unfolded(units, dense)
    rows = np.hstack([members.vectors + units.origin[:dense], members.cells])
    assert_allclose(sorted(rows[:, 0]), sorted(vectors[:25, 0]), atol=1e-5)
    means = [rows[members.owners == unit].mean(axis=0) for unit in range(12)]
    assert_allclose(means, units.origin + units.keys, atol=1e-5)


def test_a_unit_keeps_its_newest_rows_and_they_stand_for_all():
    rows = np.arange(5000.0)[:, None] % 2 * 1e6 + np.arange(5000.0)[:, None]
    head = taught(rows, [0] * 5000, type(SMALL)(max_units=2))
    examples = gather(head.plain_readout(float))
    assert_array_equal(examples.cells, rows[-64:])
    assert_allclose(examples.weights, 2500 / 32)


def test_an_encoders_vectors_take_half_the_room_and_other_wide_rows_keep_their_digits():
    vectors, labels = blobs(60, 200)
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    halved, whole = (taught(it, labels).to_state()[0] for it in (units, vectors))
    assert (len(halved["keys"]), len(whole["keys"])) == (0, 60)
    assert taught(units, labels).predict(units).probabilities.max(axis=1).min() > 0.95


@pytest.mark.parametrize(("sizes", "total", "quota"), [([9, 2, 9], 12, 5), ([5, 5], 1, 1)])
def test_quotas(sizes, total, quota):
    assert largest_quota(np.array(sizes), total) == quota


@pytest.mark.parametrize("kernel", [Kernel(5.0), Kernel(40.0, 0.01)])
def test_the_regression_and_its_left_out_scores(kernel):
    (points, truth), held = by_class(90, apart=1), np.array([4, 31, 50, 89])
    weights = np.random.default_rng(0).integers(1, 7, 90).astype(float)
    examples = as_examples(points, truth, weights)
    fitted, left_out = fit_regression(examples, held, kernel, 0.1, 40)
    groups = [fitted.assignments == centre for centre in range(40)]
    means = np.array([np.average(points[own], 0, weights[own]) for own in groups])
    squares = np.square(points - means[fitted.assignments]).sum(axis=1)
    rows, owners = np.bincount(fitted.assignments, weights), np.array([truth[g][0] for g in groups])
    centres = (means, rows, np.bincount(fitted.assignments, weights * squares) / rows, owners)

    new = by_class(10, seed=1, apart=1)[0]
    wanted = twins.regression_scores(new, *centres, 3, 0.1, kernel)
    assert_allclose(scorer_of(fitted, examples).scores(new), wanted, atol=3e-3)
    for row, found in zip(held, left_out, strict=True):
        rest = (np.delete(array, fitted.assignments[row], 0) for array in centres)
        wanted = twins.regression_scores(points[[row]], *rest, 3, 0.1, kernel)
        assert_allclose(found, wanted[0], atol=1e-3)


def test_centres_are_made_of_neighbours_of_one_class():
    points = np.repeat(np.arange(8.0), 5)[:, None] * 100 + np.tile(np.arange(5.0), 8)[:, None]
    truth, weights = np.arange(40) // 20, np.ones(40)
    assignments = assign_centres(points, weights, truth, np.array([39]), 9)
    assert assignments.tolist() == [*np.arange(39) // 5, 8]
    assert_allclose(centres_of(as_examples(points, truth, weights), assignments).spreads[:7], 2)


def test_a_member_is_measured_as_if_its_unit_had_never_had_it():
    head = GrowingHead(SMALL)
    head.layout = Layout()
    head.learn(*blobs(75, apart=1))
    readout = head.plain_readout(float)
    examples, constants = gather(readout), readout.constants
    energies = left_out_energies(readout, examples, np.arange(75), None)
    for row, (index, place) in enumerate(zip(examples.truth, examples.places, strict=True)):
        units, point, keys = readout.classes[index], examples.points[row], readout.keys(index)
        counts, unit = units.counts.copy(), units.members.owners[place]
        counts[unit] -= 1
        keys[unit] += (keys[unit] - point) / max(counts[unit], 1)
        error = twins.kriging_error(point, keys[counts > 0], counts[counts > 0], constants)
        wanted = (1 + 1 / 24.5) * np.log(error) - np.log(1 + 5 / 24.5)
        assert energies[row, index] == pytest.approx(wanted, abs=1e-4)


def test_scores_of_thousands_of_centres_keep_their_digits_in_float32():
    """Summed plainly and class by class, they are off by 1e-4 and more."""
    head = taught(*blobs(3000, 200, classes=40, apart=0.3), align=True)
    vectors, _ = blobs(300, 200, classes=40, seed=1, apart=0.3)
    single, double = (
        it.aligned.dense.scores(it.scaling.rows(vectors, it.dtype))
        for it in map(head.readout, (np.float32, np.float64))
    )
    assert single.dtype == np.float32
    assert_allclose(single, double, atol=1e-5, rtol=0)


def test_finely_mixed_classes_get_a_narrow_kernel():
    points = np.random.default_rng(0).standard_normal((900, 2), np.float32)
    halves, stripes = points[:, 0] > 0, np.sin(6 * points[:, 0]) > 0
    wide, narrow = (choose_for_dense(points, it.astype(int), 0).kernel for it in (halves, stripes))
    assert narrow.width < wide.width / 3


def test_smooth_classes_get_the_smooth_kernel_and_scattered_ones_the_peaked():
    rng = np.random.default_rng(0)
    points = rng.standard_normal((900, 2), np.float32)
    noisy_ring = np.linalg.norm(points, axis=1) + rng.normal(0, 0.4, 900) > 1.2
    stripes = np.sin(12 * points[:, 0]) > 0
    smooth, peaked = (
        choose_for_table(points, it.astype(int)).kernel for it in (noisy_ring, stripes)
    )
    assert smooth.blur / smooth.width > 1000 * peaked.blur / peaked.width


def test_the_metric_finds_the_direction_that_matters():
    points = np.random.default_rng(0).standard_normal((600, 12), np.float32)
    metric = choose_for_table(points, (np.abs(points[:, 0] - points[:, 1]) > 1).astype(int)).metric
    across, along = (np.linalg.norm(metric[0] + sign * metric[1]) for sign in (-1, 1))
    assert across > 5 * max(along, *np.linalg.norm(metric[2:], axis=1))


def test_a_number_becomes_its_rank_and_its_standard_score_and_a_category_a_flag():
    numbers = np.random.default_rng(0).lognormal(size=400)
    kinds = np.array([7.25, 7.5, 9.75, NO_CATEGORY])[np.arange(400) % 4]
    cells = np.column_stack([np.append(numbers[:-1], GAP), kinds])
    columns = fit_columns(cells, 1)
    ranks, scores, is_gap, *flags = features(columns, cells).T
    assert np.corrcoef(ranks[:-1], rankdata(numbers[:-1]))[0, 1] > 0.998
    wanted = ((numbers - numbers[:-1].mean()) / numbers[:-1].std()).clip(-6, 6)
    assert_allclose(scores[:-1] * 2**0.5 - 6, wanted[:-1], atol=1e-9)
    assert np.flatnonzero(is_gap).tolist() == [399]
    assert_array_equal(np.transpose(flags), kinds[:, None] == np.unique(kinds))
    older = features(columns, np.array([[1.0, 9.0], [1.0, 7.0]]))[:, 3:]
    assert older.tolist() == [[0, 0, 0, 1], [0, 0, 0, 0]]


def test_a_code_gives_back_its_number():
    numbers = np.append(np.random.default_rng(0).integers(2**36, size=999) / 2**20, NO_CATEGORY)
    codes = codes_of(numbers).astype(np.float64)
    assert_array_equal(numbers_of(codes, np.array([0]))[:, 0], numbers)
    assert_array_equal(np.abs(codes_of(np.floor(numbers[:-1]))), 0.25)


@pytest.mark.parametrize("seed", range(3))
def test_a_tree_grows_as_its_twin_does(seed):
    rng = np.random.default_rng(seed)
    ranks = np.column_stack([rng.integers(-1, 40, (300, 3)), rng.integers(0, 5, 300)])
    is_category, draws = np.arange(4) == 3, rng.random((16, 7, 3))
    # Whole numbers add up exactly, so both find the same ties.
    gradients, hessians = rng.integers(-9, 10, (300, 2)), rng.integers(1, 4, 300)
    terms = np.column_stack([gradients, hessians, np.ones(300)]).astype(np.float32)
    nodes, leaves = np.empty((16, 7), np.int32), np.empty(300, np.intp)
    grow(ranks.astype(np.float32), is_category, terms, np.arange(300), draws, 3, 1.0, nodes)
    descend(ranks.astype(np.float32), nodes, leaves)
    assert len(set(leaves)) > 4
    assert_array_equal(
        leaves, twins.grow_tree(ranks, is_category, gradients, hessians, draws, 3, 1)
    )


def test_stored_trees_find_a_rule_on_numbers_gaps_and_categories():
    def table(seed):
        rng = np.random.default_rng(seed)
        sizes = np.where(rng.random(900) < 0.2, GAP, rng.integers(0, 9, 900) + 1e9)
        kinds = rng.choice([3.5, 3.75, 8.25, NO_CATEGORY], 900)
        truth = np.where(sizes == GAP, 2, (sizes > 1e9 + 4) ^ (kinds == 3.75))
        return np.column_stack([sizes, rng.normal(size=900), kinds]), truth

    (cells, truth), (new, wanted) = table(0), table(1)
    trees, left_out = fit_trees(cells, 2, truth, np.ones(900))
    assert np.mean(left_out.argmax(axis=1) == truth) > 0.99
    assert np.mean(tree_scores(laid_out(trees), new).argmax(axis=1) == wanted) > 0.99


@pytest.mark.parametrize("learns_more", [False, True])
def test_keys_that_stand_in_for_members_do_not_set_the_limit_of_unknown(learns_more):
    """As in a head of format 1 or 2. Such a key would explain itself."""
    arrays, meta = taught(*blobs(3000, 130, apart=0.3)).to_state()
    head = GrowingHead.from_state({k: it for k, it in arrays.items() if "member" not in k}, meta)
    if learns_more:
        head.learn(*blobs(60, 130, seed=2, apart=0.3))
    head.align()
    assert head.predict(blobs(600, 130, seed=1, apart=0.3)[0]).unknown.mean() < 0.12
