"""The JavaScript example answers as `Model.predict` does, in Node and in Chromium."""

import functools
import http.server
import json
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from memhead import Model
from memhead.export import export_onnx
from tests import tiny
from tests.model.test_tables import orders

EXAMPLE = Path(__file__).parents[1] / "examples/javascript"
TEXTS = ["Lost CARD, money back", " pin ", "", "cafe\u0301 🙂 hello", "tax form " * 400, "a\nb"]
QUICK_START = "--liftoff-only"  # V8 would spend seconds on optimising WebAssembly for a few rows.
IN_PAGE = """async ([file, rows]) => {
    const { Classifier } = await import("./classifier.js");
    const graph = new Uint8Array(await (await fetch(file)).arrayBuffer());
    const notes = await (await fetch(`${file}.json`)).json();
    return (await Classifier.load(graph, notes)).predict(rows);
}"""


def program(name):
    return shutil.which(name) or pytest.skip(f"needs {name} on PATH")


def table():
    frame = orders(gaps=0.1)
    days = frame["label"].map({"big": 1, "express": 9, "gift": 17}) + frame.index % 9
    frame["Placed on"] = [f"2025-03-{day:02}T23:30:00+02:00" for day in days]
    frame["note"] = [text for text, _ in tiny.texts("cards", "taxes", "refunds", n_rows=30)]
    return json.loads(frame.to_json(orient="records"))


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    if not (EXAMPLE / "node_modules").exists():
        pytest.skip("needs `npm install` in examples/javascript")
    folder = tmp_path_factory.mktemp("site")
    for name in ("index.html", "page.js", "classifier.js", "node_modules"):
        (folder / name).symlink_to(EXAMPLE / name)
    return folder


@pytest.fixture(scope="module")
def cases(site, text_encoder):
    """Each exported file, with some rows and its model's answers for them."""
    of_texts, of_rows, rows = Model(encoder=text_encoder), Model(encoder=text_encoder), table()
    both = [("card lost money back", "cards;refunds")] * 6
    of_texts.learn(*zip(*tiny.texts(*tiny.TOPICS), *both, strict=True), multi_label=True)
    of_rows.learn(rows[::2], text="note")
    of_rows.calibrate(rows[1::2], precision=0.8)
    assert {*of_rows.info()["columns"].values()} == {"text", "number", "date", "category"}
    odd = [{"delivery": "Sea"}, {"Price": "dear"}, {"Placed on": None}, {"Placed on": "soon"}]
    rows = [*rows[1::4], *(rows[0] | it for it in odd), dict.fromkeys(rows[0])]
    found = {"model.onnx": (of_texts, TEXTS), "orders.onnx": (of_rows, rows)}
    for file, (model, _) in found.items():
        export_onnx(model, site / file)
    return {file: (rows, model.predict(rows).to_dict()) for file, (model, rows) in found.items()}


def check(answers, expected):
    assert [it["confidence"] for it in answers] == pytest.approx(expected["confidence"], abs=1e-4)
    for name in expected.keys() & {"unknown", "review", "labels"}:
        assert [it[name] for it in answers] == expected[name]
    for answer, label in zip(answers, expected["label"], strict=True):
        assert answer["label"] == label or not answer["confidence"]  # That row was not read.


def test_no_other_file_is_lost_to_the_metadata(memhead):
    memhead("learn", "m", tiny.write_npz("t.npz", ["a", "b"]))
    Path("rows.json").write_text("[]")
    assert "rows.json exists" in memhead("export", "m", "rows", code=2).err
    memhead("export", "m", "rows.onnx")
    assert json.loads(Path("rows.onnx.json").read_text())["labels"] == ["a", "b"]


def test_in_node(site, cases):
    for file, (rows, expected) in cases.items():
        command = [program("node"), QUICK_START, EXAMPLE / "predict.js", site / file]
        lines = "\n".join(map(json.dumps, rows))
        out = subprocess.check_output(command, input=lines, encoding="utf-8", timeout=120)
        check([json.loads(it) for it in out.splitlines()], expected)


def test_in_chromium(site, cases):
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    chromium = program("chromium")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            with sync_playwright() as playwright:
                flags = [f"--js-flags={QUICK_START}"]
                page = playwright.chromium.launch(executable_path=chromium, args=flags).new_page()
                page.goto(f"http://127.0.0.1:{server.server_port}/")
                page.get_by_label("input").fill("tax form deadline")
                page.get_by_role("button").click()
                expect(page.get_by_role("status")).to_contain_text("taxes (", timeout=20_000)
                for file, (rows, expected) in cases.items():
                    check(page.evaluate(IN_PAGE, [file, rows]), expected)
        finally:
            server.shutdown()
