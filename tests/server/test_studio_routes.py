"""The page's own routes: labels by id, changes that apply once, and undo at any depth."""

import itertools
import json
import shutil
import threading
from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

from memhead import Model
from memhead.model.model import state_of
from memhead.server.batching import Batcher
from memhead.server.studio import editing, turning
from memhead.storage import upkeep
from tests import tiny
from tests.server.test_inbox_routes import client_of, post

FIXTURES = Path(__file__).parents[1] / "fixtures"
KEYS = (f"key-{it}" for it in itertools.count())


class Tab:
    def __init__(self, path, encoder=None, name="tab"):
        self.client, self.name = client_of(path, encoder), name
        self.model = self.view()["id"]

    def view(self):
        return self.client.get("/studio/model", params={"tab": self.name}).json()

    def do(self, kind, status=200, **body):
        own = {"kind": kind, "key": next(KEYS), "model": self.model, "tab": self.name}
        return post(self.client, "/studio/changes", status, **own | body)

    def teach(self, *rows, **body):
        """Each is a text, which in lower case is its id, and its labels."""
        rows = [
            {"id": text.lower(), "cells": {"input": text}, "labels": own} for text, *own in rows
        ]
        return self.do("teach", rows=rows, columns={"input": "text"}, **body)

    def turn(self, kind, status=200):
        return self.do(kind, status, step=self.view()[kind][-1])

    def labels(self, *ids):
        return post(self.client, "/studio/labels", ids=ids)

    def steps(self):
        return self.client.get("/studio/steps").json()["steps"]

    def bury(self):
        """Make so many changes elsewhere that the log has no copy from before."""
        for _ in range(upkeep.MOST_UNDOS):
            post(self.client, "/learn", texts=["hello hi"], labels=["greetings"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m"


@pytest.fixture
def make(path, text_encoder):
    def make(**options):
        with Model.edit(path, options.pop("head", None), text_encoder) as model:
            model.learn(*zip(*tiny.texts("cards", "refunds", n_rows=4), strict=True), **options)
        return Tab(path)

    return make


def held(path):
    return sorted((it["id"], it["label"], it["input"]) for it in Model.load(path).examples())


def is_on_disk(path, text):
    return any(text.encode() in it.read_bytes() for it in path.parent.rglob("*") if it.is_file())


def test_a_change_that_comes_again_is_not_applied_again(make, path):
    tab = make()
    first = tab.teach(("tax", "taxes"), key="once")
    assert tab.teach(("tax", "taxes"), key="idle")["step"] is None
    tab.teach(("tax", "cards"))
    tab.teach(("tax", "taxes"), key="idle")
    assert (
        Tab(path).teach(("tax", "taxes"), key="once")["step"]["change"] == first["step"]["change"]
    )
    assert tab.labels("tax") == [["cards"]]
    step = tab.view()["undo"][-1]
    tab.do("undo", step=step, key="undoing")
    tab.turn("redo")
    tab.do("undo", step=step, key="undoing")
    assert tab.labels("tax") == [["cards"]]
    assert "nothing to redo" in tab.do("redo", 400, step=step)["detail"]
    assert "note" not in json.dumps(Model.history(path))


def test_a_change_is_only_for_the_model_that_it_names(path, text_encoder):
    old = Tab(path, text_encoder)
    old.teach(("tax", "taxes"))
    assert old.view()["id"] == old.model
    path.unlink()
    new = Tab(path, text_encoder)
    old.client = new.client
    assert "another model" in old.teach(("tax", "taxes"), status=412)["detail"]
    assert new.labels("tax") == [None]


def test_a_model_that_came_without_its_log_stays_the_same_one(make, path, tmp_path):
    make()
    (tmp_path / "copy").write_bytes(path.read_bytes())
    tab = Tab(tmp_path / "copy")
    for label in ("cards", "refunds"):
        tab.teach(("tax", label))
    assert tab.view()["labels"] == {"cards": 4, "refunds": 5}


def test_a_cancel_stops_a_change_that_is_under_way(make, monkeypatch):
    tab, edit, answers = make(), editing.edit, []
    cancelling = threading.Thread(target=lambda: answers.append(tab.do("cancel", key="late")))
    is_queued = threading.Event()

    def slowly(*given):
        submit = "memhead.server.batching.Batcher.submit"
        real = Batcher.submit
        monkeypatch.setattr(submit, lambda *job: (real(*job), is_queued.set())[0])
        cancelling.start()
        assert is_queued.wait(20)
        return edit(*given)

    monkeypatch.setattr(editing, "edit", slowly)
    assert "cancelled" in tab.do("forget", 400, key="late", old="cards")["detail"]
    cancelling.join()
    assert answers[0]["step"] is None
    assert tab.view()["labels"] == {"cards": 4, "refunds": 4}


@pytest.mark.parametrize("is_buried", [False, True])
@pytest.mark.parametrize("multi_label", [False, True])
def test_every_step_is_undone_and_redone_at_any_depth(make, path, multi_label, is_buried):
    tab = make(record="inputs", multi_label=multi_label)
    ids = [it for it, label, _ in held(path) if label == "refunds"]
    changes = [
        lambda: tab.teach(("tax", "taxes"), ("form", "taxes"), ("pin", "cards")),
        lambda: tab.do("rename", old="taxes", new="dues"),
        lambda: tab.teach(("tax", "taxes"), ("income", "dues")),
        lambda: tab.do("remove", old="cards"),
        lambda: tab.do("move", rows=[{"id": it, "labels": ["cards"]} for it in ids[:2]]),
        lambda: tab.do("join", old="dues", new="refunds"),
    ]

    def own():
        return [it for it in held(path) if it[1] != "greetings"]

    states = [own()]
    for change in changes:
        change()
        states.append(own())
    assert tab.labels("tax", "form") == [["taxes"], ["refunds"]]
    if is_buried:
        tab.bury()
    before = Model.load(path).info()["labels"]
    for kind, expected in (("undo", states[-2::-1]), ("redo", states[1:])):
        for state in expected:
            assert tab.turn(kind)["remark"] == ""
            assert own() == state
        assert tab.view()[kind] == []
    assert Model.load(path).info()["labels"] == before
    assert len([it for it in tab.steps() if it["kind"] != "lesson"]) == len(changes)


@pytest.mark.parametrize("label", ["cards", "refunds"])
def test_a_label_that_comes_back_answers_as_it_did(make, path, label):
    tab, texts = make(none_label="refunds"), ["lost pin", "money back", "card refund"]
    for name in ("cards", "refunds"):
        tab.do("remove", old=name, key=name)
    tab.bury()
    for name in sorted(("cards", "refunds"), key=label.__eq__):
        tab.do("undo", step=name)
    model = Model.load(path)
    assert (model.info()["none_label"], model.info()["none_rows"]) == ("refunds", 4)
    rebuilt = model.rebuild()
    for it in (model, rebuilt):
        it.align()
    assert model.predict(texts).labels[0] == "cards"
    assert_allclose(model.predict(texts).confidence, rebuilt.predict(texts).confidence, atol=1e-5)


def test_the_only_label_comes_back(path, text_encoder):
    tab = Tab(path, text_encoder)
    tab.teach(("tax", "taxes"), ("form", "taxes"))
    tab.do("remove", old="taxes", key="removal")
    tab.teach(("pin", "cards"))
    tab.do("remove", old="cards")
    tab.do("undo", step="removal")
    assert Model.load(path).predict(["tax"]).labels == ["taxes"]
    tab.teach(("pin", "cards"))
    assert Model.load(path).predict(["pin"]).labels == ["cards"]


def test_only_a_files_own_labels_test_the_model(make, path):
    tab = make()
    tab.teach(("pin pin", "cards"), ("repay", "refunds"))
    tab.teach(("lost", "cards"), ("back", "cards"), source="march.csv")
    for _ in range(2):
        lessons = tab.client.get("/studio/report").json()["lessons"]
        tested = [(it["source"], it["accuracy"]) for it in lessons if it["tested"]]
        assert tested == [("march.csv", 0.5)]
        tab.turn("undo")
        tab.turn("redo")


def test_undo_leaves_what_was_changed_again(make, path):
    mine = make()
    other = Tab(path, name="other")
    mine.teach(("tax", "taxes"), ("form", "taxes"))
    other.teach(("tax", "cards"))
    assert "changed again: 1" in mine.turn("undo")["remark"]
    assert mine.labels("tax", "form") == [["cards"], None]
    mine.teach(("pin", "cards"))
    other.teach(("pin", "refunds"))
    assert "changed again" in mine.turn("undo", 400)["detail"]
    assert mine.labels("pin") == [["refunds"]]


def test_undo_follows_later_names(make, path):
    mine = make()
    other = Tab(path, name="other")
    mine.teach(("tax", "cards"))
    mine.teach(("tax", "refunds"))
    for old, new in (("cards", "spare"), ("refunds", "cards"), ("spare", "refunds")):
        other.do("rename", old=old, new=new)
    assert mine.labels("tax") == [["cards"]]
    mine.turn("undo")
    assert mine.labels("tax") == [["refunds"]]


def test_without_its_first_lesson_a_model_is_open_again(path, text_encoder):
    tab = Tab(path, text_encoder)
    tab.teach(("tax", "taxes", "dues"), multi_label=True)
    tab.teach(("pin",))
    for _ in range(2):
        tab.turn("undo")
    assert (tab.view()["columns"], tab.view()["multi_label"]) == ({}, False)
    for _ in range(2):
        tab.turn("redo")
    assert tab.labels("tax", "pin") == [["dues", "taxes"], []]
    tab.teach(("tax",), ("pin", "dues"))
    assert tab.labels("tax", "pin") == [[], ["dues"]]
    for _ in range(3):
        tab.turn("undo")
    tab = Tab(path)  # A table takes no encoder.
    tab.do(
        "teach", rows=[{"id": "a", "cells": {"id": 1}, "labels": ["x"]}], columns={"id": "number"}
    )
    assert (tab.view()["columns"], tab.view()["id_column"]) == ({"id": "number"}, None)
    assert tab.labels("a") == [["x"]]
    assert "no longer reads" in tab.do("redo", 400, step=tab.steps()[2]["key"])["detail"]


def test_a_text_that_the_page_teaches_makes_the_model_that_a_list_does(path, text_encoder):
    rows = tiny.texts("cards", "refunds", n_rows=3)
    Tab(path, text_encoder).teach(*rows)
    (plain := Model(encoder=text_encoder)).learn(*zip(*rows, strict=True))
    taught = Model.load(path)
    assert editing.shape_of(state_of(taught)) == editing.shape_of(state_of(plain))
    assert_allclose(taught.predict(["pin back"]).confidence, plain.predict(["pin back"]).confidence)


@pytest.mark.parametrize(
    "final", [{"kind": "erase", "ids": ["pin"]}, {"kind": "forget", "old": "cards"}]
)
def test_what_is_kept_for_undo_goes_with_an_erase(make, path, final):
    tab = make(record="inputs")
    tab.teach(("Amara", "taxes"), ("pin", "cards"))
    tab.do("remove", old="taxes", key="removal")
    tab.teach(("Bogdan", "refunds"))
    tab.turn("undo")
    tab.bury()
    assert is_on_disk(path, "Amara")
    assert is_on_disk(path, "Bogdan")
    tab.do(**final)
    assert [it for it in ("Amara", "Bogdan") if is_on_disk(path, it)] == []
    assert (tab.view()["undo"], tab.view()["redo"]) == ([], [])
    assert "erased for good" in tab.do("undo", 400, step="removal")["detail"]


def test_a_row_that_only_redo_has_can_be_erased_and_lapses(make, path, monkeypatch):
    tab = make(record="inputs")
    monkeypatch.setattr(turning, "REDO_CHANGES", 2)
    for name, end in (("Amara", tab.bury), ("Bogdan", lambda: tab.do("erase", ids=["bogdan"]))):
        step = tab.teach((name, "cards"))["step"]["key"]
        tab.turn("undo")
        end()
        assert [
            it["input"]
            for step in tab.steps()
            for group in step["groups"]
            for it in group["examples"]
            if name in str(it["input"])
        ] == []
        assert "no longer keeps" in tab.do("redo", 400, step=step)["detail"]
    assert not is_on_disk(path, "ogdan")


def test_the_command_and_the_page_share_one_history(make, path):
    tab = make(record="inputs")
    tab.teach(("tax", "taxes"))
    Model.undo(path)
    assert [it["undone"] for it in tab.steps()] == [True, False]
    assert tab.labels("tax") == [None]
    before, lesson = held(path), tab.steps()[1]["key"]
    tab.teach(("form", "taxes"))
    tab.do("undo", step=lesson)
    assert Model.history(path)[0]["undone"]
    tab.bury()
    tab.do("redo", step=lesson)
    assert [it for it in held(path) if it[1] in ("cards", "refunds")] == before


@pytest.mark.parametrize("options", [{"record": "none"}, {"head": "memory"}])
def test_a_model_with_no_record_still_knows_its_rows(make, options):
    tab = make(**options)
    tab.teach(("tax", "cards"))
    tab.teach(("tax", "refunds"))
    tab.teach(("form", "cards"))
    tab.do("rename", old="cards", new="plastic")
    assert tab.labels("tax", "form", "pin") == [["refunds"], ["plastic"], None]
    assert tab.view()["labels"] == {"plastic": 5, "refunds": 5}
    assert "still counts" in tab.teach(("tax", "plastic"))["remark"]
    for _ in range(3):
        tab.turn("undo")
    assert tab.labels("tax", "form") == [["refunds"], None]
    assert [it["may_turn"] for it in tab.steps()[:3]] == [False, True, False]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_model_of_an_earlier_release_is_taught_and_undone(tmp_path, version):
    folder = shutil.copytree(FIXTURES / f"format-{version}", tmp_path / "f")
    tab = Tab(folder / "text-growing.memhead", folder / "text-encoder")
    before, n_steps = tab.view()["labels"], len(tab.steps())
    tab.teach(("tax", "dues"))
    tab.do("remove", old=min(before))
    assert tab.labels("tax") == [["dues"]]
    for _ in range(2):
        tab.turn("undo")
    assert (tab.view()["labels"], len(tab.steps())) == (before, n_steps + 2)


def test_a_tables_cells_are_read_from_its_vectors(path):
    rows = [
        {"day": f"2025-03-0{n} 14:30", "sum": n + 0.25, "shop": "ab"[n % 2]} for n in range(1, 7)
    ]
    with Model.edit(path, columns={"day": "date"}) as model:
        model.learn([it | {"id": f"p{n}"} for n, it in enumerate(rows)], [*"xyxyxy"])
    found = post(client_of(path), "/studio/cells", ids=["p0"])
    assert found == {"p0": {"day": "2025-03-01 14:30:00", "sum": "1.25", "shop": "b"}}
    assert client_of(path).get("/studio/categories").json() == {"shop": ["a", "b"]}
    closed = client_of(path, read_only=True)
    assert (
        post(closed, "/studio/cells", ids=["p0"]) == closed.get("/studio/categories").json() == {}
    )
    assert "2025" not in closed.get("/studio/steps").text


@pytest.mark.parametrize(
    ("content", "has_header"),
    [
        ("TESCO;-7,99;food\nShell;-40,00;fuel\nTESCO;-7,99;food\n", False),
        ("2025-01-03,Ana\n2025-01-04,Bo\n2025-01-05,Cy\n", False),
        (
            "I lost my card today,cards\nPlease pay it back to me,refunds\nHi there to you,hi\n",
            False,
        ),
        ("My bank\n\nAna,1,x\nBo,2,y\nCy,3,z\n", False),
        ("My bank\n\nWho,Sum,Why\nBo,2,y\nCy,3,z\n", True),
        ("refund\nlost card\nhello\n", False),
        ("Ticket body\nlost card\nhello\n", True),
        ("Shop,Sum\nTESCO,7.99\nShell,40\n", True),
        (
            "Who,What did you make of it?\nAna,It was all very good\nBo,I did not like it much\n",
            True,
        ),
    ],
)
def test_a_file_with_no_header_keeps_its_first_row(path, content, has_header):
    client, upload = client_of(path), {"table": ("a.csv", content)}
    found = client.post("/studio/table", files=upload).json()
    assert (found["has_header"], len(found["rows"])) == (has_header, 3 - has_header)
    other = client.post(f"/studio/table?has_header={not has_header}", files=upload).json()
    assert other["has_header"] != has_header
    assert (len(other["rows"]) == 3) == has_header


def test_a_sheet_with_no_header_keeps_its_first_row(path, tmp_path):
    pd.DataFrame([["TESCO", 7.5], ["Shell", 40]]).to_excel(
        tmp_path / "a.xlsx", header=False, index=False
    )
    upload = {"table": ("a.xlsx", (tmp_path / "a.xlsx").read_bytes())}
    found = client_of(path).post("/studio/table", files=upload).json()
    assert found["rows"] == [["TESCO", "7.5"], ["Shell", "40"]]


def test_an_inbox_of_one_text_takes_it_in_any_form(path, text_encoder):
    client = client_of(path, text_encoder)
    post(client, "/inboxes/a", rows=[{"body": "lost card"}], columns={"body": "text"})
    post(client, "/learn", texts=["pin", "tax"], labels=["cards", "taxes"])
    post(client, "/inboxes/a?start=1", texts=["income tax"])
    found = post(client, "/inboxes/a/predict", rows=[0, 1])["predictions"]
    assert [it["label"] for it in found] == ["cards", "taxes"]


@pytest.mark.parametrize("way", ["moved", "moved back", "joined back", "removed", "undone"])
def test_no_id_outlasts_a_row_that_went_for_good(make, path, way):
    tab = make(record="inputs")
    tab.teach(("Zorro", "cards" if way == "moved" else "private"))
    if way.startswith("moved"):
        tab.teach(("Zorro", "private" if way == "moved" else "cards"))
    elif way == "joined back":
        tab.do("join", old="private", new="cards")
    elif way == "removed":
        tab.do("remove", old="private")
    tab.bury()
    if way not in ("moved", "removed"):
        tab.turn("undo")
    if way in ("removed", "undone"):
        tab.do("erase", ids=[Model.load(path).examples(label="refunds")[0]["id"]])
    else:
        tab.do("forget", old="private")
    assert not is_on_disk(path, "zorro")
    assert not is_on_disk(path, "Zorro")
    assert way != "removed" or not is_on_disk(path, "private")
