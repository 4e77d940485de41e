"""Files of every format open, answer, undo their changes and go on learning."""

import json
import pickle
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from memhead import MemheadError, Model
from memhead.storage.migrations import FORMAT
from tests.release import stored
from tests.release.stored import ENCODERS, HEADS, answers, data

FIXTURES = Path(__file__).parents[1] / "fixtures"
FORMATS = sorted(path.parent.name for path in FIXTURES.glob("*/answers.json"))
ONE_READOUT = 4
"""Growing heads from before this format get today's read-out. test_full_size.py measures that."""
each_model = pytest.mark.parametrize(("kind", "head"), [(k, h) for k in ENCODERS for h in HEADS])


@pytest.fixture(params=FORMATS)
def recorded(request, tmp_path, monkeypatch):
    """Work in a copy of one format's files. Gives what their maker answered."""
    monkeypatch.chdir(shutil.copytree(FIXTURES / request.param, tmp_path / "stored"))
    Path("FORMAT").write_text(request.param.removeprefix("format-"))
    return json.loads(Path("answers.json").read_text())


def is_as_stored(head="growing"):
    return head == "memory" or (
        head != "derived" and int(Path("FORMAT").read_text()) >= ONE_READOUT
    )


def assert_shares(found, wanted, head="growing", atol=1e-4):
    """Another read-out must give the same best guess in nearly all rows where that one was sure."""
    found, wanted = np.array(found), np.array(wanted)
    if is_as_stored(head):
        assert_allclose(found, wanted, atol=atol)
    is_sure = wanted.max(axis=1) >= min(0.8, wanted.max())
    assert np.mean((found.argmax(axis=1) == wanted.argmax(axis=1))[is_sure]) >= 0.9


def assert_answers(found, wanted, head="growing"):
    for name in ("ids", "labels", "unknown") if is_as_stored(head) else ("ids",):
        assert found[name] == wanted[name]
    assert_shares(found["probabilities"], wanted["probabilities"], head)


def assert_version(model, kind, version):
    info, then = model.info(), dict(version["info"])
    info["encoder"] = then["encoder"]  # The encoder has moved.
    then |= {} if is_as_stored(info["head"]) else {"calibration": "none"}
    if info["head"] == "memory":  # These two settings came later.
        then["settings"] = {"form": "paper", "n_classes": 0} | then["settings"]
    assert then.items() <= info.items()
    # A table that was stored without a fit makes one, which differs from processor to processor.
    is_derived = kind == "table" and info["head"] == "growing" and not info["aligned"]
    found = answers(model, data(kind, "queries"))
    assert_answers(found, version["answers"], "derived" if is_derived else info["head"])


@each_model
def test_a_model_answers_as_it_did_also_when_saved_again(recorded, kind, head):
    model = Model.load(f"{kind}-{head}.memhead", ENCODERS[kind])
    model.save("again")
    last = recorded[f"{kind}-{head}"]["versions"][-1]
    assert_version(model, kind, last)
    last["info"]["record"] = {"keeps": None, "rows": 0}  # That stays with the first file's log.
    assert_version(Model.load("again"), kind, last)


@each_model
def test_its_changes_are_listed_and_undone(recorded, kind, head):
    path, then = f"{kind}-{head}.memhead", recorded[f"{kind}-{head}"]
    for now, change in zip(Model.history(path), then["history"], strict=True):
        assert change.items() <= now.items()
    for version in then["versions"][-2::-1]:
        Model.undo(path)
        assert_version(Model.load(path, ENCODERS[kind]), kind, version)
    with pytest.raises(MemheadError, match="nothing to undo"):
        Model.undo(path)


@each_model
def test_it_goes_on_learning_and_knows_its_old_rows(recorded, kind, head):
    path = Path(f"{kind}-{head}.memhead")
    before, then = path.read_bytes(), recorded[f"{kind}-{head}"]["versions"]
    if kind != "photo":  # Now only its ids can tell that this file's rows are known.
        data(kind, "first").write_bytes(data(kind, "first").read_bytes() + b"\n")
    with Model.edit(path, encoder=ENCODERS[kind]) as model:
        lesson = model.learn([data(kind, name) for name in ("first", "second", "third")])
    assert lesson.n_known >= then[0]["info"]["rows"]
    assert {label.rstrip("+") for label in lesson.labels} == {"taxes"}
    model = Model.load(path)
    assert model.info()["labels"] == then[-1]["info"]["labels"] | lesson.labels
    if head == "growing":
        assert model.evaluate(data(kind, "third"))["accuracy"] > 0.7
    Model.undo(path)
    assert path.read_bytes() == before
    Model.undo(path)
    assert_version(Model.load(path, ENCODERS[kind]), kind, then[-2])


@each_model
def test_a_rename_changes_none_of_its_answers(recorded, kind, head):
    with Model.edit(f"{kind}-{head}.memhead", encoder=ENCODERS[kind]) as model:
        before = model.predict(data(kind, "queries")).confidence
        model.rename("wallet", "a wallet")
    after = Model.load(f"{kind}-{head}.memhead").predict(data(kind, "queries")).confidence
    assert after.tolist() == before.tolist()


@pytest.mark.parametrize("kind", ENCODERS)
def test_it_merges_with_a_model_of_today(recorded, kind):
    old = Model.load(f"{kind}-growing.memhead", ENCODERS[kind])
    new = Model(encoder=ENCODERS[kind], columns=old.info()["columns"], **HEADS["growing"])
    rows = old.info()["labels"] | new.learn(data(kind, "third")).labels
    new.merge(old)
    assert new.info()["labels"] == rows


@pytest.mark.parametrize("kind", ENCODERS)
def test_its_record_mends_it(recorded, kind):
    path, versions = f"{kind}-growing.memhead", recorded[f"{kind}-growing"]["versions"]
    if "record" not in versions[0]["info"]:
        pytest.skip("models before format 3 have no record")
    model = Model.load(path, ENCODERS[kind])
    assert model.rebuild(ENCODERS[kind]).info()["labels"] == model.info()["labels"]
    Model.undo(path, 2)
    Model.undo(path)
    with Model.edit(path, encoder=ENCODERS[kind]) as model:
        model.erase([it["id"] for it in model.examples(change=2)])
        model.rename("wallet", "cards")
    assert model.info()["labels"] == versions[0]["info"]["labels"]
    assert model.evaluate(data(kind, "first"))["accuracy"] > 0.7


def test_targets_none_and_several_labels_are_kept(recorded):
    if not (then := recorded.get("decisions")):
        pytest.skip("models before format 3 have none of them")
    several = Model.load("several.memhead", ENCODERS["text"])
    for name, model, queries in [
        ("several", several, stored.mixed_rows(4, 2)),
        ("none", Model.load("none.memhead"), stored.vectors(9, seed=2)[0]),
    ]:
        wanted = pytest.approx(then[name]["confidence"], abs=1e-4)
        if is_as_stored():
            assert stored.decided(model, queries) == then[name] | {"confidence": wanted}
        else:  # The target is set again if the record allows that.
            assert model.predict(queries).review.all() == (model.info()["target"]["limit"] > 1)
        assert bool(model.info()["target"]["reason"]) == (model.info()["target"]["limit"] > 1)
    assert several.erase(several.examples(label="big")[0]["id"]) == 1
    assert (several.labels, several.info()["rows"]) == (["big", "cards", "taxes"], 23)
    classifier = pickle.loads(Path("sklearn-several.pickle").read_bytes())
    queries = stored.vectors(9, seed=1)[0]
    assert_shares(classifier.predict_proba(queries), then["sklearn"])


def test_time_scores_and_corrections_are_kept(recorded):
    if not (then := recorded.get("following")):
        pytest.skip("models before format 4 have none of them")
    model = Model.load("following.memhead")
    assert_answers(answers(model, stored.dated(6, 300)), then["answers"])
    assert model.report() == then["report"]
    assert model.learn(stored.dated(40, 220)).tested["accuracy"] > 0.8
    assert model.erase(before="2024-01-11") == 10


def test_letters_dates_and_descriptions_are_kept(recorded):
    if "views" not in recorded:
        pytest.skip("models before format 4 have none of them")
    model = Model.load("views.memhead", ENCODERS["text"])
    assert_answers(answers(model, stored.orders(6, 1)), recorded["views"])
    assert model.rebuild().predict(stored.orders(6, 1)).labels == recorded["views"]["labels"]
    described = Model.load("described.memhead", ENCODERS["text"])
    assert answers(described, stored.TEXTS)["labels"] == recorded["described"]["labels"]
    assert described.learn(stored.orders(20, 0)).rows == 40
    assert [it["description"] for it in described.descriptions()] == ["lost card", "income form"]


def test_a_refusal_or_a_dry_run_leaves_the_log_in_its_format(recorded):
    def contents():
        with closing(sqlite3.connect("text-growing.memhead.log/log.sqlite")) as log:
            return log.execute("PRAGMA user_version").fetchall(), list(log.iterdump())

    before = contents()
    with Model.edit("text-growing.memhead", encoder=ENCODERS["text"]) as model:
        assert model.learn(data("text", "third"), dry_run=True).rows == 12
        with pytest.raises(MemheadError, match="no label"):
            model.forget("absent")
    assert contents() == before


def test_there_are_files_of_every_format():
    assert [f"format-{number}" for number in range(1, FORMAT + 1)] == FORMATS


def test_a_pickled_model(recorded):
    if not Path("model.pickle").exists():
        pytest.skip("models of format 1 could not be pickled")
    model = pickle.loads(Path("model.pickle").read_bytes())
    assert_answers(answers(model, stored.vectors(9, seed=1)[0]), recorded["model"])
    assert model.info()["labels"] == dict.fromkeys("abc", 150)
    assert model.evaluate(*stored.vectors(6000, seed=1))["accuracy"] > 0.72
    assert model.learn([[9, 9, 9]], ["new"]).new_labels == ["new"]


def test_a_model_of_the_default_encoder(recorded):
    try:
        found = answers(Model.load("default-encoder.memhead"), stored.TEXTS)
    except MemheadError as error:
        if "could not be fetched" not in str(error):
            raise
        pytest.skip("needs the default encoder from huggingface.co")
    assert_answers(found, recorded["default-encoder"])


def test_an_embed_file_suits_models_of_any_age(recorded):
    old, new = Model.load("text-growing.memhead", ENCODERS["text"]), Model(encoder=ENCODERS["text"])
    wanted = recorded["text-growing"]["versions"][-1]["answers"]
    assert_answers(answers(old, Path("embedded.npz")) | {"ids": wanted["ids"]}, wanted)
    new.learn(data("text", "first"))
    for model in (old, new):
        assert model.learn(Path("embedded.npz")).rows == 12


def reopened(name):
    """The stored classifier, and the same after it is stored again."""
    classifier = pickle.loads(Path(f"{name}.pickle").read_bytes())
    return classifier, pickle.loads(pickle.dumps(classifier))


@pytest.mark.filterwarnings("ignore:Trying to unpickle estimator")
@pytest.mark.parametrize("name", ["sklearn-growing", "sklearn-aligned", "sklearn-memory"])
def test_a_scikit_learn_pickle(recorded, name):
    queries, then = 2 * stored.vectors(9, seed=1)[0], recorded[name]
    for classifier in reopened(name):
        assert then["parameters"].items() <= classifier.get_params().items()
        assert_shares(classifier.predict_proba(queries), then["probabilities"], name[8:], 1e-6)
        if is_as_stored(name[8:]):
            assert classifier.predict_unknown(queries).tolist() == then["unknown"]
        classifier.partial_fit(np.full((30, 3), -5.0), ["new"] * 30)
        assert classifier.predict([[-5, -5, -5], [6, 0, 0]]).tolist() == ["new", "c"]


@pytest.mark.parametrize("name", ["river-growing", "river-memory"])
def test_a_river_pickle(recorded, name):
    queries = stored.as_dicts(2 * stored.vectors(9, seed=1)[0])
    for classifier in reopened(name):
        answered = (map(classifier.predict_proba_one, queries), recorded[name])
        shares = ([[row[label] for label in "abc"] for row in it] for it in answered)
        assert_shares(*shares, name[6:], 1e-5)
        for _ in range(30):
            classifier.learn_one({"x": -5, "w": 5}, "new")
        assert [classifier.predict_one(x) for x in ({"x": -5, "w": 5}, {"x": 6})] == ["new", "c"]


def test_a_state_dict_and_a_pickled_network(recorded):
    built = stored.network().eval()
    built.load_state_dict(torch.load("state-dict.pt"))
    for network in (built, torch.load("network.pt", weights_only=False)):
        assert_allclose(network(stored.pictures()).detach(), recorded["network"], atol=1e-5)
        uses = network[2].uses.sum()
        network.train()(stored.pictures()).sum().backward()
        assert network[2].uses.sum() > uses


def test_a_checkpoint(recorded):
    learner = stored.learner().load("checkpoint.safetensors")
    assert_allclose(learner(stored.task(1).tensors[0]).detach(), recorded["learner"], atol=1e-5)
    stored.learner().fit([stored.task(n) for n in range(3)], checkpoint="checkpoint.safetensors")
    assert stored.learner().load("checkpoint.safetensors").classes == list(range(9))
