"""What a user sees of alignment: tables, priors, wrong labels and the inner layer."""

import hashlib
import itertools
import json
import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from memhead import GrowingHeadClassifier, MemheadError, Model
from memhead.encoders.text_recipe import _INNER_OUTPUTS
from memhead.heads.growing.decision.priors import automatic
from memhead.model.lesson import judge
from memhead.model.model import state_of
from tests import tiny
from tests.heads.growing.making import blobs
from tests.model.test_model import file_of


def taught(*lesson, **settings):
    model = Model(**settings)
    model.learn(*lesson)
    return model


def churn(n_rows, seed):
    """One in ten leaves, and the columns say only a little about who."""
    rng = np.random.default_rng(seed)
    leaves = rng.random(n_rows) < 0.1
    calls, spend = rng.normal(leaves * 1.0), rng.lognormal(size=n_rows)
    return pd.DataFrame({"calls": calls, "spend": spend, "label": np.where(leaves, "yes", "no")})


def share_of(label, model, rows):
    return np.mean(np.array(model.predict(rows).labels) == label)


def test_one_huge_value_does_not_blind_its_column():
    rows, new = (pd.DataFrame(np.random.default_rng(n).random((400, 2))) for n in (0, 1))
    labels = rows[0] > 0.5
    rows.iloc[7, 0] = 1e12
    for align in (True, False):
        model = Model(columns={"0": "number"})
        model.learn(rows.rename(columns=str), labels, align=align)
        assert model.evaluate(new.rename(columns=str), new[0] > 0.5)["accuracy"] > 0.9


def test_categories_whose_signs_collide_are_told_apart():
    seen = {}
    for name in map("town {}".format, itertools.count()):
        if (other := seen.setdefault(hashlib.sha256(name.encode()).digest()[:2], name)) != name:
            break
    rows = [{"town": town, "size": size} for size in range(30) for town in (name, other)]
    model = taught(rows, ["a", "b"] * 30, columns={"town": "category"})
    new = [{"town": town, "size": size} for size in (3, 7.5) for town in (name, other)]
    assert_array_equal(*np.sign(model.embed(new[:2])))
    assert model.predict(new).labels == ["a", "b"] * 2
    assert model.predict(new).confidence.min() > 0.9


def test_a_gap_can_be_evidence():
    rows = churn(600, seed=0).assign(calls=np.random.default_rng(0).normal(size=600))
    rows.loc[rows["label"] == "yes", "spend"] = np.nan
    assert taught(rows[:400]).evaluate(rows[400:])["accuracy"] == 1


def test_all_new_categories_are_alike_and_a_forgotten_labels_are_new_again(tmp_path):
    rows = [{"town": town, "size": size} for size in range(9) for town in ("Rome", "Oslo", "Lima")]
    model = taught(rows, ["a", "b", "c"] * 9)
    model.forget("c")
    found = model.predict([{"town": town, "size": 2.5} for town in ("Lima", "Kyiv", "Rome")])
    assert found.confidence[0] == found.confidence[1] < found.confidence[2]
    assert b"lima" not in file_of(model, tmp_path)


def test_priors_change_at_any_time_with_nothing_learned_again(tmp_path):
    model, new = taught(churn(1500, seed=0)), churn(1500, seed=1)
    assert model.evaluate(new)["accuracy"] >= model.evaluate(new)["commonest_share"] - 0.005
    alignment, before = state_of(model).head._derived.fit, file_of(model, tmp_path)

    def odds(priors):
        model.priors = priors
        found = model.predict(new[:50])
        sure = found.confidence / (1 - found.confidence)
        return np.where(np.array(found.labels) == "yes", sure, 1 / sure)

    rows = model.info()["labels"]
    # But for the small share of labels that are taken to be noise.
    assert_allclose(odds("equal") / odds("seen"), rows["no"] / rows["yes"], rtol=0.05)
    assert_allclose(odds({"yes": 3, "no": 1}) / odds("equal"), 3, rtol=0.05)
    assert share_of("yes", model, new) > 0.25
    assert state_of(model).head._derived.fit is alignment
    assert pickle.loads(pickle.dumps(model)).info()["settings"]["priors"] == "equal"
    model.priors = "auto"
    assert file_of(model, tmp_path) == before


@pytest.mark.parametrize("width", [4, 200])
def test_a_new_label_of_five_rows_is_found_beside_thousands(width):
    apart = 2.0 if width == 4 else 0.45
    scores = []
    for seed in range(6):  # Five rows make a recall that varies by a tenth.
        (vectors, labels), test = (
            blobs(3000, width, seed=2 * seed + n, apart=apart) for n in (0, 1)
        )
        kept = (labels < 2) | (np.cumsum(labels == 2) <= 5)
        scores.append(taught(vectors[kept], labels[kept]).evaluate(*test)["labels"]["2"])
    assert np.mean([it["recall"] for it in scores]) > 0.8
    assert np.mean([it["precision"] for it in scores]) > 0.9


def test_new_labels_count_as_usual_ones_and_those_of_a_long_tail_as_rare():
    late = automatic(rows := np.array([900.0] * 8 + [3, 4, 5]))
    assert late[-3:].min() > 0.75 * rows.mean()
    tail = automatic(rows := np.array([900.0] * 8 + [*range(1, 25)]))
    assert tail[8:].max() < 0.12 * rows.mean()


def test_weights_follow_their_labels():
    model = taught(*tiny.blobs("abcd"), priors={"a": 1, "b": 2, "c": 4, "d": 8})
    model.rename("a", "first")
    model.join("b", "c", into="both")
    model.forget("d")
    assert model.priors == {"first": 1, "both": 6}


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ("even", "auto, seen, equal"),
        ({}, "a weight for each label"),
        ({"a": 0}, "above 0"),
        ({"a": float("nan")}, "above 0"),
        ({"a": "1"}, "above 0"),
        ({"z": 1}, "no such label"),
    ],
)
def test_bad_priors_are_named(priors, message):
    model = taught(*tiny.blobs("ab"))
    with pytest.raises(MemheadError, match=message):
        model.priors = priors
    assert model.priors == "auto"


def test_the_memory_head_has_no_priors():
    with pytest.raises(MemheadError, match="growing head"):
        Model("memory", priors="seen")


def test_the_command_sets_priors_with_or_without_a_lesson(memhead):
    def priors():
        return json.loads(memhead("info", "m", "--json").out)["priors"]

    for seed in (0, 1):
        churn(200, seed).to_csv(f"{seed}.csv", index=False)
    memhead("learn", "m", "0.csv", "--set", "priors=equal")
    memhead("learn", "m", "1.csv", "--set", "priors=seen", "--dry-run")
    assert priors() == "equal"
    memhead("learn", "m", "--set", 'priors={"yes": 2, "no": 1}')
    assert priors() == {"yes": 2, "no": 1}
    memhead("undo", "m")
    assert priors() == "equal"
    memhead("learn", "m", "1.csv", "--set", "priors=seen")
    assert priors() == "seen"
    assert "no DATA" in memhead("learn", "m", code=2).err
    assert "commonest label" in memhead("eval", "m", "1.csv").out


def test_the_classifier_takes_new_priors_without_a_fit():
    rows = churn(600, seed=0)
    X, new = rows[["calls", "spend"]], churn(300, seed=1)[["calls", "spend"]]
    classifier = GrowingHeadClassifier().fit(X, rows["label"]).align()
    rare = np.mean(classifier.predict(new) == "yes")
    assert np.mean(classifier.set_params(priors="equal").predict(new) == "yes") > rare + 0.1


@pytest.mark.parametrize("is_telling", [False, True])
def test_learn_warns_of_a_model_that_is_no_better_than_the_commonest_label(memhead, is_telling):
    rows = churn(500, seed=0)
    rows["calls"] = np.random.default_rng(1).normal(4 * is_telling * (rows["label"] == "yes"))
    rows.to_csv("t.csv", index=False)
    assert ("always answering 'no'" in memhead("learn", "m", "t.csv").err) != is_telling


@pytest.mark.parametrize("spoil", ["at random", "shifted", "all one"])
def test_clean_rows_mend_the_confidence_after_a_fifth_of_the_labels_were_wrong(spoil):
    (vectors, labels), test = (blobs(2000, 130, 20, seed, apart=0.4) for seed in (0, 1))
    bad = labels[1600:]
    wrong = {"at random": np.roll(bad, 1), "shifted": (bad + 1) % 20, "all one": 0 * bad}[spoil]
    model = taught(vectors, np.append(labels[:1600], wrong))
    model.calibrate(*blobs(500, 130, 20, seed=2, apart=0.4))
    report = model.evaluate(*test)
    assert report["accuracy"] > 0.85
    assert report["ece"] < 0.08


def test_a_check_fails_on_the_log_loss_alone(tmp_path):
    model, held_out = taught(*blobs(300, apart=2)), blobs(300, seed=1, apart=2)
    check = tmp_path / "held-out.npz"
    np.savez(check, X=held_out[0], y=held_out[1])
    vectors, labels = blobs(200, seed=2, apart=2)
    lesson = model.learn(vectors, (labels + 1) % 3, check=check, margin=0.01, dry_run=True)
    assert lesson.after["log_loss"] > lesson.before["log_loss"] + 0.1
    level = replace(lesson, after=lesson.after | {"accuracy": lesson.before["accuracy"]})
    for margin, passes in ((0.01, False), (1, True)):
        judge(level, margin)
        assert level.passed == passes
    assert model.learn(vectors, labels, check=check).passed


def test_the_log_loss_is_scikit_learns():
    from sklearn.metrics import log_loss

    lesson, (vectors, labels) = blobs(300, apart=0.5), blobs(200, seed=1, apart=0.5)
    shares = GrowingHeadClassifier().fit(*lesson).align().predict_proba(vectors)
    found = taught(*lesson).evaluate(vectors, labels)["log_loss"]
    assert found == pytest.approx(log_loss(labels, shares), rel=1e-6)


@pytest.fixture
def inner_encoder(tmp_path, monkeypatch):
    """An encoder whose vector is the tanh of an inner layer."""
    folder = tiny.text_encoder(tmp_path / "inner-encoder")
    (file,) = Path(folder).rglob("*.onnx")
    network = onnx.load(file)
    last = network.graph.node[-1]
    name, last.output[0] = last.output[0], "inner"
    network.graph.node.append(onnx.helper.make_node("Tanh", ["inner"], [name]))
    onnx.save(network, file)
    monkeypatch.setitem(_INNER_OUTPUTS, str(folder), "inner")
    return folder


@pytest.fixture
def embedded(inner_encoder, tmp_path, monkeypatch):
    """Texts, and their embed files with and without the inner layer."""
    monkeypatch.chdir(tmp_path)
    tiny.write_csv("texts.csv", tiny.texts("cards", "refunds", "taxes"))
    Model(encoder=inner_encoder).embed_to("new.npz", Path("texts.csv"))
    with np.load("new.npz") as arrays:
        np.savez("old.npz", **{key: arrays[key] for key in arrays if key != "inner"})
    return map(Path, ("texts.csv", "new.npz", "old.npz"))


def test_an_embed_file_has_the_inner_layer_beside_the_encoders_own_vector(
    embedded, inner_encoder, text_encoder
):
    texts, new, _ = embedded
    model = taught(texts, encoder=inner_encoder)
    with np.load(new) as arrays:
        assert_array_equal(arrays["X"], model.embed(texts))
        assert_allclose(arrays["inner"], Model(encoder=text_encoder).embed(texts), atol=1e-6)
    assert (model.info()["features"], state_of(model).head.n_features) == (16, 32)
    assert state_of(taught(new)).head.n_features == 32
    assert state_of(taught(texts, encoder=inner_encoder, head="memory")).head.n_features == 16


@pytest.mark.parametrize(("first", "second"), itertools.product(range(3), repeat=2))
def test_files_and_models_of_either_age_work_together(embedded, inner_encoder, first, second):
    files = list(embedded)
    model = taught(files[0], encoder=inner_encoder)
    model.learn(files[first], again=True)
    assert state_of(model).head.n_features == (16 if first == 2 else 32)
    assert model.evaluate(files[second])["accuracy"] == 1
    assert model.predict(model.embed(["lost card"])).labels == ["cards"]
    other = taught(files[0], encoder=inner_encoder)
    other.learn(files[second])
    other.merge(model)
    assert other.evaluate(files[first])["accuracy"] == 1
    assert state_of(other).head.n_features == (16 if 2 in (first, second) else 32)


def uneven(seed, sizes=(900, 70, 30)):
    rng, labels = np.random.default_rng(seed), np.repeat(list("abc"), sizes)
    return rng.normal(size=(len(labels), 5)) + 2.5 * (labels[:, None] == list("abcde")), labels


def test_a_rare_label_is_not_given_up_as_unknown():
    model = Model()
    model.learn(*uneven(0))
    assert model.predict(uneven(1, (0, 0, 300))[0]).unknown.mean() < 0.25


def test_three_rows_of_a_rare_label_are_no_ground_for_a_warning(caplog):
    rows, labels = uneven(0, (1000, 3, 0))
    model = Model()
    model.learn(rows + 30 * (labels == "b")[:, None], labels)
    model.align()
    assert "no better" not in caplog.text


def test_check_judges_new_priors_with_their_lesson(memhead):
    for seed, name in enumerate(("first", "more", "held")):
        np.savez(name, **dict(zip("Xy", uneven(seed, (60, 30, 30)), strict=True)))
    memhead("learn", "m", "first.npz")
    skewed = ("--set", 'priors={"a": 1, "b": 1, "c": 1e9}')
    memhead("learn", "m", "more.npz", *skewed, "--check", "held.npz", code=1)
    assert "no DATA" in memhead("learn", "m", *skewed, "--check", "held.npz", code=2).err
    memhead("learn", "m", "first.npz", "--set", 'priors={"typo": 1}', code=2)
    assert Model.load("m").priors == "auto"
    assert "are now equal" in memhead("learn", "m", "first.npz", "--set", "priors=equal").out


def test_priors_follow_a_join_and_a_merge(caplog):
    model, other, empty = Model(priors={"a": 1, "b": 3}), Model(priors="equal"), Model()
    for taught in (model, other):
        taught.learn(*uneven(0, (5, 5, 5)))
    model.join("a", "c", into="ac")
    empty.merge(model, other)
    assert empty.priors == {"ac": 3, "b": 3}
    assert "priors differ" in caplog.text
