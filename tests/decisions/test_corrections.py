"""Corrections carry to near-copies, and no further."""

import numpy as np
import pytest

from memhead import MemheadError, Model
from memhead.heads.growing import GrowingHead, GrowingSettings

PLACES = np.random.default_rng(99).normal(size=(8, 160))
LABELS = np.array(["fuel", "fuel", "food", "food", "fun", "fun", "rent", "rent"])


def shop(place, n_rows, seed):
    return PLACES[place] + 0.6 * np.random.default_rng([place, seed]).normal(size=(n_rows, 160))


def taught(n_rows, **options):
    model = Model()
    X = np.vstack([shop(it, n_rows if it == 0 else 20, 0) for it in range(8)])
    model.learn(X, LABELS.repeat([n_rows, *[20] * 7]), record="vectors", **options)
    return model


def share(model, place, label):
    return np.mean(np.array(model.predict(shop(place, 40, 9)).labels) == label)


@pytest.mark.parametrize("multi_label", [False, True])
@pytest.mark.parametrize("n_old", [6, 600])
def test_three_corrections_move_a_shop_and_no_other(n_old, multi_label):
    model = taught(n_old, multi_label=multi_label)
    model.learn(shop(0, 1, 1), ["food"], correct=True)
    assert share(model, 0, "fuel") >= 0.9 or n_old == 6
    model.learn(shop(0, 2, 2), ["food"] * 2, correct=True)
    assert share(model, 0, "food") >= 0.9
    assert [share(model, it, LABELS[it]) for it in (1, 2, 4)] == [1, 1, 1]
    model.align()
    assert share(model, 0, "food") >= 0.9


def test_one_correction_carries_to_a_near_copy():
    model, row = taught(100), shop(0, 1, 1)
    model.learn(row, ["food"], correct=True)
    copy = row + 0.05 * np.random.default_rng(0).normal(size=(5, 160))
    assert model.predict(copy).labels == ["food"] * 5


def test_newer_rows_decide_whether_it_was_a_move_or_an_exception():
    model = taught(100)
    model.learn(exceptions := shop(0, 3, 1), ["food"] * 3, correct=True)
    moved = model.__copy__()
    moved.learn(shop(0, 20, 2), ["food"] * 20)
    assert share(moved, 0, "food") >= 0.9
    model.learn(shop(0, 20, 2), ["fuel"] * 20)
    assert share(model, 0, "fuel") >= 0.9
    assert model.predict(exceptions).labels == ["food"] * 3
    model.erase(model.examples(label="fuel")[0]["id"])  # The class is learned again.
    assert share(model, 0, "fuel") >= 0.9
    model.learn(shop(0, 3, 3), ["food"] * 3, correct=True)
    assert share(model, 0, "food") >= 0.9


def test_where_labels_are_mixed_a_correction_is_one_more_row():
    model = taught(60)
    model.learn(shop(0, 30, 1), ["fun", "rent"] * 15)
    model.learn(shop(0, 3, 2), ["food"] * 3, correct=True)
    assert share(model, 0, "food") < 0.1


@pytest.mark.parametrize("takes_sets", [False, True])
def test_corrections_do_not_fade_as_their_class_grows(takes_sets):
    rng, head = np.random.default_rng(0), GrowingHead(GrowingSettings(16), takes_sets=takes_sets)

    def labels(name, count):
        return [[name] if takes_sets else name] * count

    head.learn(rng.normal(size=(300, 4)), labels("a", 300))
    head.learn(corrected := rng.normal(size=(20, 4)), labels("b", 20), corrects=True)
    head.learn(rng.normal(size=(12000, 4)) + 1.5, labels("b", 12000))
    assert (head.predict(corrected).probabilities[:, head.labels.index("b")] > 0.9).all()


def test_a_merchants_lines_follow_three_corrections():
    rng = np.random.default_rng(0)
    shops = {"QUIKFILL": "fuel", "SHELL OIL": "fuel", "GREENMART": "food", "CINEPLEX": "fun"}

    def lines(name, count):
        numbers = zip(
            *(rng.integers(*it, count) for it in ((1, 13), (1, 29), (1000, 9999))), strict=True
        )
        return [f"POS DEBIT {month:02}/{day:02} {name} #{till}" for month, day, till in numbers]

    model = Model()
    try:
        old = [it for name in shops for it in lines(name, 6)]
        model.learn(old, np.repeat([*shops.values()], 6), record="vectors")
    except MemheadError as error:
        if "could not be fetched" not in str(error):
            raise
        pytest.skip("needs the default encoder from huggingface.co")
    model.learn(lines("QUIKFILL", 3), ["food"] * 3, correct=True)
    assert model.predict(lines("QUIKFILL", 10)).labels.count("food") >= 8
    assert model.predict(lines("SHELL OIL", 10)).labels == ["fuel"] * 10
