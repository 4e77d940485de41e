"""Metrics, readiness, the log, and the version in each answer."""

import logging
import re
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from memhead import Model
from memhead.heads.growing import GrowingHead
from memhead.server import output
from memhead.server import served as serving
from memhead.server.routes import create_app
from tests import tiny
from tests.model.test_tables import orders
from tests.server.test_inbox_routes import client_of, post
from tests.server.test_studio_routes import Tab

KINDS = {"note": "text", "day": "date"}
ODD = 'a "b" \\n\\ {c}\nmemhead_ready 7 é'


@pytest.fixture
def path(tmp_path, text_encoder, monkeypatch):
    monkeypatch.setattr(serving, "_PAUSE_SECONDS", 600)
    with Model.edit(tmp_path / "m", encoder=text_encoder) as model:
        model.learn(*zip(*tiny.texts("cards", "refunds"), strict=True))
    return tmp_path / "m"


def scrape(client):
    """Give each sample's value under its name, or in a dict by the values of its labels."""
    found = {}
    for family in text_string_to_metric_families(client.get("/metrics").text):
        for name, labels, value, *_ in family.samples:
            name = name.removeprefix("memhead_").removesuffix("_total")
            if labels:
                found.setdefault(name, {})[" ".join(labels[it] for it in sorted(labels))] = value
            else:
                assert name not in found
                found[name] = value
    return found


def test_answers_are_counted_by_label_as_long_as_the_model_has_it(path):
    client, other = client_of(path), client_of(path)
    post(client, "/rename", old="cards", new=ODD)
    post(client, "/predict", texts=["lost card pin", "card stolen", "income tax form"])
    post(client, "/predict", rows=[{"text": "refund money back"}])
    post(client, "/predict", 422, texts=3)
    found = scrape(client)
    assert found["label_answers"] == {ODD: 2, "refunds": 1}
    assert (found["answers"], found["unknown_answers"], found["review_answers"]) == (4, 1, 0)
    assert found["requests"] == {
        "POST /rename 200": 1,
        "POST /predict 200": 2,
        "POST /predict 422": 1,
    }
    assert found["request_duration_seconds_count"]["/predict"] == 3
    assert found["request_duration_seconds_sum"]["/predict"] > 0
    assert scrape(other)["label_answers"] == {ODD: 0, "refunds": 0}

    post(client, "/predict", texts=["lost card pin"])
    post(client, "/forget", labels=[ODD])
    post(client, "/rename", old="refunds", new="money")
    assert scrape(client)["label_answers"] == {"money": 0, "": 1}


def test_the_series_stay_bounded(path, monkeypatch):
    monkeypatch.setattr("memhead.server.metrics.MOST_NAMED_LABELS", 1)
    client = client_of(path)
    post(client, "/learn", texts=["refund repay"], labels=["refunds"])
    post(client, "/predict", texts=["lost card pin", "card stolen", "refund money back"])
    assert scrape(client)["label_answers"] == {"refunds": 1, "": 2}
    post(client, "/learn", texts=["card pin", "lost card"], labels=["cards"] * 2)
    assert scrape(client)["label_answers"] == {"refunds": 1, "": 2}
    client = client_of(path)
    for name in "ab":
        client.get(f"/inboxes/{name}")
        client.request(f"ODD{name.upper()}", f"/{name}")
    for name in ("api.js", "dom.js"):
        client.get(f"/page/{name}")
    assert scrape(client)["requests"] == {
        "GET /inboxes/{name} 200": 2,
        "OTHER other 404": 2,
        "GET /page/{file} 200": 2,
    }


def test_each_of_several_labels_counts_and_so_does_review(tmp_path, text_encoder):
    texts, labels = zip(*tiny.texts("cards", "refunds", "taxes"), strict=True)
    with Model.edit(tmp_path / "m", encoder=text_encoder) as model:
        model.learn(texts, [[it, "any"] for it in labels], multi_label=True)
        model.calibrate(precision=0.7)
    client = client_of(tmp_path / "m")
    answers = post(client, "/predict", texts=["lost card pin", "tax form", ""])["predictions"]
    found = scrape(client)
    assert found["label_answers"] == {"any": 2, "cards": 1, "refunds": 0, "taxes": 1}
    assert found["review_answers"] == sum(it["review"] for it in answers) > 0


def test_lessons_are_counted_once_saved_and_accepted_guesses_are_no_test(path):
    tab = Tab(path)
    texts = ["lost card stolen", "money back repay", "refund return back"]
    tested = post(tab.client, "/learn", texts=texts, labels=["cards", "refunds", "cards"])["tested"]
    assert tested["accuracy"] == pytest.approx(2 / 3)
    post(tab.client, "/learn", 400, texts=["hi"], labels=[" "])
    for _ in range(2):
        tab.teach(("plastic pin", "cards"), key="sent twice")
    tab.teach(("repay money", "refunds"), source="file.csv")
    found = scrape(tab.client)
    names = ("lessons", "learned_rows", "tested_rows", "tested_right_rows", "model_rows")
    assert [found[it] for it in names] == [3, 5, 4, 3, 29]


def test_ready_needs_labels_a_first_answer_and_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(serving, "_PAUSE_SECONDS", 600)
    client = client_of(path := tmp_path / "mistyped")
    assert client.head("/health").status_code == 200
    assert client.head("/ready").status_code == 503
    assert "no labels" in client.get("/ready").json()["detail"]
    post(client, "/learn", vectors=np.eye(4).tolist(), labels=list("aabb"))
    may_answer, real = threading.Event(), GrowingHead.predict
    monkeypatch.setattr(GrowingHead, "predict", lambda *it: may_answer.wait(20) and real(*it))
    assert "preparing" in client.get("/ready").json()["detail"]
    assert scrape(client)["ready"] == 0
    may_answer.set()
    assert settled(client).status_code == 200
    assert (scrape(client)["ready"], scrape(client)["answers"]) == (1, 0)

    path.rename(moved := tmp_path / "moved")
    gone = client.get("/ready")
    assert (gone.status_code, scrape(client)["ready"]) == (503, 0)
    assert "mistyped" not in gone.text
    moved.rename(path)
    assert client.head("/ready").status_code == 200


def settled(client):
    while "preparing" in (response := client.get("/ready")).text:
        pass
    return response


def test_a_model_that_fails_is_not_ready(path, monkeypatch, caplog):
    monkeypatch.setattr(GrowingHead, "predict", lambda *_: 1 / 0)
    assert settled(client_of(path)).status_code == 503
    assert "division by zero" in caplog.text


def test_tables_and_photos_become_ready(tmp_path, text_encoder, image_encoder):
    with Model.edit(tmp_path / "table", encoder=text_encoder) as model:
        model.learn(orders().assign(note="lost card", day="2025-03-31"), columns=KINDS)
    with Model.edit(tmp_path / "photos", encoder=image_encoder) as model:
        photos = [tiny.write_photos(tmp_path / it, it, 1) / "0.png" for it in ("red", "blue")]
        model.learn([it.read_bytes() for it in photos], ["red", "blue"])
    for name in ("table", "photos"):
        client = client_of(tmp_path / name)
        assert settled(client).json() == {"status": "ready"}
    answer = client.post("/predict/images", files={"images": photos[0].read_bytes()}).json()
    assert answer["model_version"] == client.get("/info").json()["model_version"]


def test_a_read_only_server_does_not_start_without_its_model(memhead, tmp_path):
    assert "no model at" in memhead("serve", tmp_path / "typo", "--read-only", code=2).err
    assert not list(tmp_path.glob("*typo*"))


def test_the_version_follows_each_change_and_agrees_between_replicas(path):
    def version(client):
        return post(client, "/predict", texts=["hi"])["model_version"]

    client = client_of(path)
    first = version(client)
    taught = post(client, "/learn", texts=["hello"], labels=["greetings"])["model_version"]
    replica = client_of(shutil.copy(path, path.with_name("copy")), read_only=True)
    assert first != taught == version(client) == version(replica)
    post(client, "/inboxes/a", texts=["hi"])
    assert post(client, "/inboxes/a/predict", rows=[0])["model_version"] == taught
    assert scrape(client)["model_info"] == {taught: 1}
    post(client, "/undo")
    assert version(client) == first
    with Model.edit(path) as model:
        model.priors = "equal"
    assert version(client) not in (first, taught)


def test_an_answer_names_the_model_that_gave_it_though_a_lesson_overtook_it(path, monkeypatch):
    client, real = client_of(path), Model.predict
    before = client.get("/info").json()["model_version"]
    has_begun, may_end = threading.Event(), threading.Event()

    def slowly(*given, **options):
        has_begun.set()
        may_end.wait(20)
        return real(*given, **options)

    monkeypatch.setattr(Model, "predict", slowly)
    with ThreadPoolExecutor(1) as pool:
        asked = pool.submit(post, client, "/predict", texts=["tax form"])
        has_begun.wait(20)
        after = post(client, "/learn", texts=["tax form"], labels=["taxes"])["model_version"]
        may_end.set()
    assert asked.result()["predictions"][0]["label"] != "taxes"
    assert asked.result()["model_version"] == before != after


def test_each_request_has_one_line_and_no_log_has_what_was_sent(serve, tmp_path):
    with Model.edit(tmp_path / "m") as model:
        model.learn([{"x": it + 0.5} for it in range(8)], list("aaaabbbb"))
    client = serve("--token", "private\n")
    assert client.get("/metrics").status_code == 401
    assert client.head("/ready").status_code in (200, 503)
    client.headers["Authorization"] = "Bearer private"
    post(client, "/predict", rows=[{"x": "private"}])
    post(client, "/eval", rows=[{"x": 1}], labels=["private"])
    client.get("/examples?label=private", headers={"X-Forwarded-For": "private"})
    client.get("/inboxes/private%0A2020")
    client.get("/private%0D%0A")
    client.process.terminate()
    client.process.wait(30)
    lines = client.lines.read_text().splitlines()
    found = [re.fullmatch(r"[\d-]{10}T[\d:.]{12}Z (.*) \d{3} \d+\.\dms", it)[1] for it in lines]
    assert found == [
        "GET /metrics",
        "HEAD /ready",
        "POST /predict",
        "POST /eval",
        "GET /examples",
        "GET /inboxes/{name}",
        "GET other",
    ]
    assert " 401 " in lines[0]
    assert "private" not in client.notes.read_text()


def test_a_fault_is_logged_as_500_with_its_place_but_not_its_message(path, monkeypatch):
    def fail(_, data, **options):
        raise KeyError(data[0])

    monkeypatch.setattr(Model, "predict", fail)
    lines, text = [], "private"
    app = create_app(serving.ServedModel(path), log=lines.append)
    try:
        TestClient(app, base_url="http://localhost").post("/predict", json={"texts": [text]})
    except KeyError:
        record = logging.makeLogRecord({"exc_info": sys.exc_info()})
    assert " POST /predict 500 " in lines[0]
    assert output._without_error_message(record)
    shown = logging.Formatter().format(record)
    assert "in fail" in shown
    assert shown.endswith("KeyError")
    assert text not in shown
