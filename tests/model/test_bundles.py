"""A bundle answers alone, as its model did."""

import os
import pickle
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from fastapi.testclient import TestClient

from memhead import MemheadError, Model
from memhead.encoders import hub
from memhead.server.routes import create_app
from memhead.server.served import ServedModel
from memhead.storage import bundles, files
from tests import tiny
from tests.model.test_tables import orders

QUERIES = ["lost card", "money back", "hello"]


@pytest.fixture
def encoder(tmp_path):
    return tiny.text_encoder(tmp_path / "encoder")


@pytest.fixture
def router(memhead, encoder):
    tiny.write_csv("t.csv", [*tiny.texts("cards", "refunds"), ("card of Zebedee", "cards")])
    memhead("learn", "m", "t.csv", "--encoder", encoder, "--record", "inputs")
    return Path("m")


def contents(folder):
    paths = filter(Path.is_file, Path(folder).rglob("*"))
    return {it.relative_to(folder).as_posix(): it.read_bytes() for it in paths}


def test_it_stands_for_the_model_once_moved_and_holds_no_record(memhead, router, encoder):
    commands = [
        ["predict", "t.csv", "--top", 2],
        ["eval", "t.csv", "--json"],
        ["discover", "t.csv"],
    ]
    expected = [memhead(verb, router, *rest).out for verb, *rest in commands]
    memhead("bundle", router, "--out", "made")
    shutil.rmtree(encoder)
    before = contents(Path("made").rename("moved"))
    assert [memhead(verb, "moved", *rest).out for verb, *rest in commands] == expected
    assert "refunds" in memhead("info", "moved").out
    assert pickle.loads(pickle.dumps(Model.load("moved"))).predict(["pin"]).labels == ["cards"]
    assert "a bundle has no record" in memhead("eval", "moved", code=2).err
    assert contents("moved") == before
    assert set(before) == {
        "memhead-bundle.json",
        "model.memhead",
        "encoders/text/model.onnx",
        "encoders/text/tokenizer.json",
    }
    assert b"Zebedee" in b"".join(contents("m.log").values())
    assert b"Zebedee" not in b"".join(before.values())


def test_both_encoders_come_from_the_hubs_links_as_real_files(tmp_path, monkeypatch, encoder):
    snapshot = tmp_path / "commit"
    snapshot.mkdir()
    for file in encoder.iterdir():
        (snapshot / file.name).symlink_to(file)
    monkeypatch.setattr(hub, "_snapshot", lambda *_: snapshot)
    monkeypatch.setattr(hub, "_download", lambda *_: snapshot)
    monkeypatch.setattr(hub, "DEFAULT_IMAGE", str(tiny.image_encoder(encoder / "pool.onnx")))
    rows = [
        {"text": text, "photo": str(photo), "price": len(text), "label": colour}
        for colour, text in (("red", "lost card"), ("blue", "money back"))
        for photo in tiny.write_photos(tmp_path / colour, colour).iterdir()
    ]
    model = Model(encoder="someone/tiny", columns={"photo": "image"})
    model.learn(rows)
    model.bundle(tmp_path / "b")
    shutil.rmtree(encoder)
    monkeypatch.setattr(hub, "_download", None)
    bundled = Model.load(tmp_path / "b")
    assert bundled.predict(rows).to_dict() == model.predict(rows).to_dict()
    assert bundled.info() == model.info()
    assert (tmp_path / "b/encoders/image/pool.onnx").is_file()


def test_a_table_is_bundled_with_its_fit_and_is_no_more_open_than_its_model(tmp_path):
    model = Model()
    model.learn(orders(), align=False)
    model.save(tmp_path / "m")
    (tmp_path / "m").chmod(0o600)
    Model.load(tmp_path / "m").bundle(tmp_path / "b")
    bundled = Model.load(tmp_path / "b")
    assert bundled.info()["aligned"]
    assert bundled.evaluate(orders(seed=1))["accuracy"] == 1
    modes = [stat.S_IMODE((tmp_path / it).stat().st_mode) for it in ("b", "b/model.memhead")]
    assert modes == [0o700, 0o600]


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (lambda it: tiny.text_encoder(it / "encoders/text", seed=1), "has changed"),
        (lambda it: (it / "encoders/text/tokenizer.json").unlink(), "Copy the whole bundle"),
        (lambda it: (it / "memhead-bundle.json").write_text("{"), "is damaged"),
        (lambda it: (it / "memhead-bundle.json").write_text('{"format": 2}'), "Upgrade"),
    ],
)
def test_a_harmed_bundle_is_refused(router, harm, message):
    Model.load(router).bundle("b")
    harm(Path("b"))
    with pytest.raises(MemheadError, match=message):
        Model.load("b").predict(QUERIES)


def test_only_the_file_in_it_can_be_taught(memhead, router, encoder):
    memhead("bundle", router, "--out", "b")
    shutil.rmtree(encoder)
    before = contents(".")
    for verb, *rest in (["learn", "t.csv"], ["forget", "cards", "--yes"], ["undo"], ["align"]):
        assert "b is a bundle" in memhead(verb, "b", *rest, code=2).err
    with pytest.raises(MemheadError, match="b is a bundle"):
        Model.load("b").save("b", overwrite=True)
    assert contents(".") == before
    memhead("learn", "b/model.memhead", tiny.write_csv("more.csv", tiny.texts("greetings")))
    assert Model.load("b").predict(QUERIES).labels == ["cards", "refunds", "greetings"]


def test_nothing_is_replaced_and_nothing_is_left_of_a_failure(memhead, router, monkeypatch):
    Path("empty").mkdir()
    Path("link").symlink_to("nowhere")
    before = sorted(Path().iterdir()), contents(".")
    for out in ("empty", "link", "t.csv", "m.log", "."):
        assert "replaces nothing" in memhead("bundle", router, "--out", out, code=2).err
    assert "Make it first" in memhead("bundle", router, "--out", "no/b", code=2).err
    by_function = Model(encoder=lambda texts: [[len(it), 1] for it in texts])
    by_function.learn(QUERIES, list("abc"))
    with pytest.raises(MemheadError, match="holds no code"):
        by_function.bundle("b")

    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("memhead.storage.container.write", interrupt)
    with pytest.raises(KeyboardInterrupt):
        Model.load(router).bundle("b")
    assert (sorted(Path().iterdir()), contents(".")) == before


def test_a_killed_run_is_cleared_away_and_a_running_one_is_left_alone(router):
    left = files.partial_of(Path("b")) / "bundle" / "half"
    left.mkdir(parents=True)
    with bundles.creating(Path("b"), [], ()) as folder:
        with pytest.raises(MemheadError, match="Another program"):
            Model.load(router).bundle("b")
        assert list(folder.iterdir()) == []
    assert not files.partial_of(Path("b")).exists()


@pytest.mark.skipif(sys.platform != "linux", reason="the script uses GNU's tools")
def test_the_server_follows_the_nightly_job_and_refuses_lessons(router, encoder):
    Path("bundles").mkdir()
    Model.load(router).bundle(oldest := Path("bundles/20000101T000000Z"))
    for day in range(2, 8):
        Path(f"bundles/2000010{day}T000000Z").mkdir()
    Path("current").symlink_to(oldest)
    client = TestClient(create_app(ServedModel(Path("current")), None), "http://localhost")
    assert client.post("/learn", json={"texts": ["hi"], "labels": ["a"]}).status_code == 403

    tiny.write_csv("tonight.csv", tiny.texts("greetings"))
    script = Path(__file__).parents[2] / "examples/deploy/nightly.sh"
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    subprocess.run(
        [script, "m", "tonight.csv", "t.csv"], env=os.environ | {"PATH": path}, check=True
    )
    shutil.rmtree(encoder)
    answers = client.post("/predict", json={"texts": QUERIES}).json()["predictions"]
    assert [it["label"] for it in answers] == ["cards", "refunds", "greetings"]
    assert (oldest.exists(), len(list(Path("bundles").iterdir()))) == (False, 7)
