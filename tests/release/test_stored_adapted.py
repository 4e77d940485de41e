"""Adapted models of every format open, answer, go on learning and keep their tuning."""

import json
import pickle
import shutil
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal

from memhead import Model
from memhead.model.model import state_of
from memhead.storage.migrations import FORMAT
from tests import tiny

pytest.importorskip("sentence_transformers", reason="needs the torch extra")

from tests.release.stored_adapted import KINDS, said

FOLDERS = sorted((Path(__file__).parents[1] / "fixtures").glob("adapted-*"))
FIRST_FORMAT = 4
each_kind = pytest.mark.parametrize("kind", KINDS)


@pytest.fixture(params=FOLDERS, ids=lambda it: it.name)
def then(request, tmp_path, monkeypatch):
    """Work in a copy of one format's files. Gives what their maker answered."""
    monkeypatch.chdir(shutil.copytree(request.param, tmp_path / "stored"))
    return json.loads(Path("adapted.json").read_text())


def n_tuned_rows(model):
    """Those of its rows that the head knows to be no test."""
    examples = state_of(model).head._examples()
    return examples.copies[~examples.can_test].sum()


def test_there_are_files_of_every_format_that_has_them():
    wanted = {f"adapted-{number}" for number in range(FIRST_FORMAT, FORMAT + 1)}
    assert {it.name for it in FOLDERS} == wanted


@each_kind
def test_it_answers_as_it_did_also_when_stored_again(then, kind):
    model, wanted = Model.load(f"{kind}.memhead", kind), then[kind]
    model.save("again")
    for twin in (model, Model.load("again", kind), pickle.loads(pickle.dumps(model))):
        found = said(twin, then["texts"])
        assert found["info"] == wanted["info"]
        assert_allclose(found["vectors"], wanted["vectors"], atol=1e-4)
        shares = (it["answers"]["probabilities"] for it in (found, wanted))
        assert_allclose(*shares, atol=2e-3)
        for name in ("labels", "unknown"):
            assert found["answers"][name] == wanted["answers"][name]


@each_kind
def test_it_goes_on_learning_with_its_tuning(then, kind):
    path, info = f"{kind}.memhead", then[kind]["info"]
    with Model.edit(path, encoder=kind) as model:
        vectors = model.embed(then["texts"])
        model.learn(*zip(*tiny.texts("taxes", n_rows=30), strict=True))
    model = Model.load(path, kind)
    assert model.info()["labels"] == info["labels"] | {"taxes": 30}
    assert model.info()["adapted"] == info["adapted"]
    assert_array_equal(model.embed(then["texts"]), vectors)
    assert model.evaluate(*zip(*tiny.texts("taxes", seed=1), strict=True))["accuracy"] > 0.7
    assert n_tuned_rows(model) == info["adapted"]["rows"]


def test_its_record_tests_only_held_out_rows_and_rebuilds_it(then):
    model, notes = Model.load("graph.memhead", "graph"), then["graph"]["info"]["adapted"]
    for twin in (model, model.rebuild()):
        assert twin.evaluate()["rows"] == notes["held_out"]
        assert_allclose(twin.embed(then["texts"][:3]), then["graph"]["vectors"], atol=1e-4)
