import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import httpx
import pytest
from numpy.testing import assert_allclose

from memhead import MemheadError, Model
from memhead.server.guard import MOST_BODY_BYTES
from memhead.server.served import ServedModel
from tests import tiny


@pytest.fixture
def path(tmp_path, text_encoder):
    with Model.edit(tmp_path / "m", encoder=text_encoder) as model:
        model.learn(*zip(*tiny.texts("cards", "refunds"), strict=True))
    return tmp_path / "m"


def post(client, route, status=200, **body):
    response = client.post(route, json=body)
    assert response.status_code == status, response.text
    return response.json()


def test_predict_learn_undo_forget(serve, path):
    client = serve()
    texts = ["lost card pin", "income tax form"]
    expected = Model.load(path).predict(texts, top=2)
    for form in ({"texts": texts}, {"rows": [{"Text": text} for text in texts]}):
        answers = post(client, "/predict", top=2, **form)["predictions"]
        assert [it["label"] for it in answers] == expected.labels
        assert [it["unknown"] for it in answers] == [False, True]
        assert_allclose([it["confidence"] for it in answers], expected.confidence)
        assert answers[0]["runners_up"][0]["label"] == "refunds"
    vectors = Model.load(path).embed(texts).tolist()
    assert post(client, "/predict", vectors=vectors)["predictions"][0]["label"] == "cards"

    before = path.read_bytes()
    assert post(client, "/learn", texts=texts[1:], labels=["taxes"])["new_labels"] == ["taxes"]
    assert "taxes" in Model.load(path).labels
    assert post(client, "/predict", texts=texts)["predictions"][1]["label"] == "taxes"
    for _ in range(300):
        if client.get("/info").json()["aligned"]:
            break
        time.sleep(0.1)
    assert Model.load(path).info()["aligned"]
    assert post(client, "/undo")["action"] == "learn"  # The alignment was no step of its own.
    assert path.read_bytes() == before

    post(client, "/forget", labels=["cards"])
    assert client.get("/info").json()["labels"] == {"refunds": 12}
    assert client.get("/health").json() == {"status": "ok"}
    assert "/learn/images" in client.get("/openapi.json").json()["paths"]


def test_bad_requests_are_named_and_change_nothing(serve, path):
    client, before = serve(), path.read_bytes()
    for route, status, body, message in [
        ("/predict", 400, {}, "just one of"),
        ("/predict", 422, {"text": "hi"}, "body.text"),
        ("/predict", 422, {"texts": ["hi"], "top": 0}, "body.top"),
        ("/predict", 400, {"vectors": [[1, 2]]}, "16 features"),
        ("/learn", 400, {"texts": ["hi", "ho"], "labels": ["a"]}, "more rows than"),
        ("/learn", 400, {"texts": ["hi"], "labels": [" "]}, "label is blank"),
        ("/forget", 400, {"labels": ["card"]}, "Did you mean 'cards'"),
        ("/undo", 400, {}, "nothing to undo"),
    ]:
        assert message in post(client, route, status, **body)["detail"]
    upload = client.post("/predict/images", files={"images": b"not text"})
    assert "reads text" in upload.json()["detail"]
    too_large = b" " * (MOST_BODY_BYTES + 1)
    for content in (too_large, iter([too_large])):
        headers = {"Content-Type": "application/json"}
        assert client.post("/predict", content=content, headers=headers).status_code == 413
    assert path.read_bytes() == before


def test_clients_predict_while_two_teach_and_a_kill_loses_no_acknowledged_lesson(serve, path):
    client, acknowledged, killed = serve(), [], threading.Event()

    def until_killed(action):
        number = 0
        while number < 5000:
            try:
                action(number := number + 1)
            except httpx.TransportError:
                assert killed.is_set()
                return number
        pytest.fail("The teachers never finished.")

    def predict(number):
        (answer,) = post(client, "/predict", texts=["lost card pin"], top=1 + number % 2)[
            "predictions"
        ]
        assert (answer["label"], len(answer["runners_up"])) == ("cards", number % 2)

    def teach(_):
        label = f"{threading.get_ident()} {len(acknowledged)}"
        post(client, "/learn", texts=["hello hi"], labels=[label])
        acknowledged.append(label)
        if len(acknowledged) >= 20:
            killed.set()
            client.process.kill()

    with ThreadPoolExecutor(10) as pool:
        n_calls = list(pool.map(until_killed, [predict] * 8 + [teach] * 2))
    assert min(n_calls) > 1
    assert set(acknowledged) <= set(Model.load(path).labels)


def test_a_change_by_the_command_is_picked_up_and_kept(serve, path, memhead):
    client = serve()
    memhead("learn", path, tiny.write_csv("t.csv", tiny.texts("taxes")))
    assert post(client, "/predict", texts=["tax form"])["predictions"][0]["label"] == "taxes"
    memhead("rename", path, "cards", "plastic")
    post(client, "/learn", texts=["hello"], labels=["greetings"])
    assert Model.load(path).labels == ["greetings", "plastic", "refunds", "taxes"]


def test_a_change_is_picked_up_after_a_passing_error(path, monkeypatch):
    served = ServedModel(path)
    with Model.edit(path) as model:
        model.forget("cards")
    with monkeypatch.context() as patch:
        patch.setattr("pathlib.Path.open", Mock(side_effect=OSError("Too many open files")))
        assert served.model().labels == ["cards", "refunds"]
    assert served.model().labels == ["refunds"]


def test_lessons_that_arrive_together_share_a_save_and_fail_alone(path):
    served, started, go = ServedModel(path), threading.Event(), threading.Event()
    first = served.change(lambda _: (started.set(), go.wait()))
    started.wait()
    lessons = [served.change(lambda it, n=name: it.learn(["hi"], [n])) for name in ("a", "", "b")]
    go.set()
    first.result()
    assert [type(lesson.exception()) for lesson in lessons] == [
        type(None),
        MemheadError,
        type(None),
    ]
    assert [change["rows_added"] for change in Model.history(path)] == [24, 2]


def test_a_change_alone_shares_no_save_and_has_its_number(path):
    served, go = ServedModel(path), threading.Event()
    served.change(lambda _: go.wait())
    lessons = [served.change_alone(lambda it, n=name: it.learn(["hi"], [n])) for name in "ab"]
    go.set()
    assert [lesson.result().change for lesson in lessons] == [2, 3]
    served.undo(2)
    assert served.model().labels == ["b", "cards", "refunds"]


def test_a_file_that_is_gone_is_named_and_not_started_anew(serve, path):
    client = serve()
    path.rename(moved := path.with_name("moved"))
    for route in ("/learn", "/predict"):
        body = {"texts": ["hi"]} | ({"labels": ["a"]} if route == "/learn" else {})
        assert "is gone" in post(client, route, 410, **body)["detail"]
    assert client.get("/info").status_code == client.post("/undo").status_code == 410
    assert not path.exists()
    moved.rename(path)
    assert len(client.get("/history").json()["changes"]) == 1


def test_images_are_uploaded_and_never_named(serve, tmp_path, image_encoder):
    client = serve("--encoder", image_encoder)
    photos = [tiny.write_photos(tmp_path / c, c, 1) / "0.png" for c in ("red", "blue")]
    named = {"rows": [{"path": str(photos[0])}]}
    assert "by name" in post(client, "/learn", 400, labels=["a"], **named)["detail"]
    files = [("images", ("../photo.png", photo.read_bytes())) for photo in photos]
    assert client.post("/learn/images", files=files, data={"labels": ["red", "blue"]}).is_success
    answers = client.post("/predict/images", files=files).json()["predictions"]
    assert [it["label"] for it in answers] == ["red", "blue"]
    for body in (named, {"texts": [str(photos[0])]}):
        assert "by name" in post(client, "/predict", 400, **body)["detail"]


def test_an_empty_model_takes_its_columns_from_the_whole_file(serve, text_encoder):
    client = serve("--encoder", text_encoder)
    file = b"ticket_id,subject,body\n7,hi,\n9,hey,tax\n"
    table = client.post("/table", files={"table": file}).json()
    kinds = {column["name"]: column["kind"] for column in table["columns"]}
    row = dict(zip(kinds, table["rows"][0], strict=True))
    post(client, "/learn", rows=[row], labels=[7], columns=kinds)
    assert client.get("/info").json()["columns"] == {"subject": "text", "body": "text"}
    post(client, "/undo")
    assert client.get("/info").json()["columns"] == {}
    assert "line 2" in client.post("/table", files={"table": b"id,text\n1,a,b\n2,c\n"}).text


@pytest.mark.parametrize("route", ["/predict", "/learn"])
def test_json_that_is_sent_as_a_form_names_the_header(serve, path, route):
    as_curl_sends = {"Content-Type": "application/x-www-form-urlencoded"}
    response = serve().post(route, content=b'{"texts": ["hi"]}', headers=as_curl_sends)
    assert response.status_code == 422
    assert "Content-Type: application/json" in response.json()["detail"]


def test_other_sites_are_refused(serve, path):
    client, lesson = serve(), {"texts": ["hi"], "labels": ["a"]}
    for headers in ({"Origin": "http://other.test"}, {"Origin": "null"}, {"Host": "other.test"}):
        assert client.post("/learn", json=lesson, headers=headers).status_code == 403
    assert "frame-ancestors 'none'" in client.get("/").headers["Content-Security-Policy"]
    own = {"Origin": str(client.base_url).rstrip("/")}
    assert client.post("/learn", json=lesson, headers=own).status_code == 200


def test_a_token_and_read_only(serve, path, memhead):
    assert "needs a token" in memhead("serve", path, "--host", "0.0.0.0", code=2).err
    client = serve("--token", "secret", "--read-only")
    assert client.get("/health").status_code == client.get("/").status_code == 200
    for header in ("", "Bearer wrong", "secret"):
        assert client.get("/info", headers={"Authorization": header}).status_code == 401
    client.headers["Authorization"] = "Bearer secret"
    post(client, "/predict", texts=["hi"])
    post(client, "/learn", 403, texts=["hi"], labels=["a"])
    post(client, "/forget", 403, labels=["cards"])
    post(client, "/undo", 403)


def test_answers_are_bounded(serve, tmp_path):
    model = Model(columns={"x": "number"})
    model.learn([{"x": number + 0.5} for number in range(1000)], range(1000), align=False)
    model.save(tmp_path / "m")
    client = serve()
    refusal = post(client, "/predict", 400, rows=[{"x": 1}] * 20_000, top=1000)["detail"]
    assert "64 MB" in refusal
    assert (
        len(post(client, "/predict", rows=[{"x": 1}], top=10**9)["predictions"][0]["runners_up"])
        == 999
    )
    wide = json.dumps(dict.fromkeys((f"column {n}" for n in range(4000)), 1) | {"x": 1})
    table = client.post("/table", files={"table": (wide + '\n{"x": 1}' * 5000).encode()})
    assert table.json()["cut"]
    assert len(table.content) < 20_000_000


def test_a_column_name_with_half_a_surrogate_pair(serve):
    client, headers = serve(), {"Content-Type": "application/json"}
    lesson = b'{"rows": [{"a\\ud800": 1.5}], "labels": ["a"]}'
    assert client.post("/learn", content=lesson, headers=headers).status_code == 200
    assert client.get("/info").json()["columns"] == {"a?": "number"}
    assert client.post("/table", files={"table": b'{"a\\ud800": 1}\n'}).status_code == 200


def test_an_offer_of_http_2_keeps_its_body_and_headers_are_bounded(serve, path):
    client = serve()
    assert client.get("/health").is_success  # The offer may come on a connection that is in use.
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    for _ in range(2):
        assert client.post("/predict", json={"texts": ["hi"]}, headers=offer).status_code == 200
    start = b"GET /health HTTP/1.1\r\nHost: localhost\r\n"
    for earlier in (b"", start + b"\r\n"):
        with socket.create_connection((client.base_url.host, client.base_url.port), 20) as endless:
            endless.sendall(earlier + start + b"Cookie: ")
            with pytest.raises(ConnectionError):
                endless.sendall(b"a" * 50_000_000)


def test_an_upload_that_stalls_does_not_block_the_shutdown(serve, path):
    client = serve()
    with socket.create_connection((client.base_url.host, client.base_url.port)) as stalled:
        head = "Host: localhost\r\nContent-Type: application/json\r\nContent-Length: 99"
        stalled.sendall(f"POST /learn HTTP/1.1\r\n{head}\r\n\r\n{{".encode())
        assert client.get("/health").is_success
        client.process.terminate()
        client.process.wait(25)
        assert b"408" in stalled.recv(99)
