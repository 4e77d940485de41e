"""A real Ray with two workers, on localhost."""

import contextlib
import os
import signal
import socketserver
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pytest

from memhead import Model
from memhead.cli.options import with_ray_address
from tests import tiny
from tests.model.test_model import file_of
from tests.model.test_tables import orders


@pytest.fixture(scope="module")
def outside_requests(tmp_path_factory):
    """What Ray asks of other hosts. A proxy on localhost notes it, and passes nothing on."""
    requests = []

    class Proxy(socketserver.StreamRequestHandler):
        def handle(self):
            requests.append(self.rfile.readline())

    with (
        socketserver.TCPServer(("127.0.0.1", 0), Proxy) as proxy,
        pytest.MonkeyPatch.context() as patch,
    ):
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{proxy.server_address[1]}"
        variables = {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1,localhost"}
        for name, value in variables.items():
            patch.setenv(name, value)
            patch.setenv(name.upper(), value)
        # A cluster's settings in the real home would keep Ray from asking which cloud it is in.
        patch.setenv("HOME", str(tmp_path_factory.mktemp("home")))
        patch.setenv("RAY_OVERRIDE_RESOURCES", '{"CPU": 2, "GPU": 0}')
        yield requests
        proxy.shutdown()


def workers_named(word):
    """The processes below this one whose title, which Ray sets, has the word."""
    import psutil  # It comes with Ray.

    found = []
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            found += [process.pid] * (word in " ".join(process.cmdline()[:1]))
    return found


def test_the_model_is_the_same_though_a_worker_is_killed(
    outside_requests, text_encoder, tmp_path, monkeypatch
):
    from memhead import cluster

    monkeypatch.setattr(cluster, "_ROUND_VALUES", 60_000)  # Each label spans several rounds.
    rows = tiny.texts(*tiny.TOPICS, n_rows=4000)
    np.random.default_rng(0).shuffle(rows)
    texts = tiny.write_csv(tmp_path / "texts.csv", rows)
    table = orders(gaps=0.2).assign(wrapped=True)
    table.loc[:40, "Price"] = np.nan  # The first price of "express" comes in a later lesson.
    killed = []

    def kill_once(*_):
        if not killed:
            killed.extend(workers_named("EncodingActor"))
            os.kill(killed[0], signal.SIGKILL)

    alone, spread = Model(encoder=text_encoder), Model(encoder=text_encoder)
    alone.learn(texts, align=False)
    table_alone, table_spread = (Model(columns={"price": "number"}) for _ in range(2))
    for part in (table[:35], table[35:]):
        table_alone.learn(part, align=False)
    with cluster.on_ray("local", gpu=False):
        spread.learn(texts, align=False, progress=kill_once)
        for part in (table[:35], table[35:]):
            table_spread.learn(part, align=False)
    assert len(killed) == 2
    assert file_of(spread, tmp_path) == file_of(alone, tmp_path)
    assert file_of(table_spread, tmp_path) == file_of(table_alone, tmp_path)
    assert outside_requests == []


def test_the_commands(outside_requests, memhead, image_encoder):
    def on_ray(*arguments):
        command = [sys.executable, "-m", "memhead", *map(str, arguments), "--ray"]
        env = {name: it for name, it in os.environ.items() if name != "ORT_DISABLE_TELEMETRY"}
        return subprocess.run(command, capture_output=True, text=True, check=False, env=env)

    for colour in ("red", "blue"):
        tiny.write_photos(Path("photos", colour), colour, 70)
    Path("photos/red/9.png").write_text("broken")
    options = ("photos", "--encoder", image_encoder, "--skip-bad")
    memhead("learn", "alone", *options)
    assert "Skipped photos/red/9.png" in on_ray("learn", "m", *options).stderr
    assert Path("m").read_bytes() == Path("alone").read_bytes()
    assert "none of its rows is in a record" in memhead("examples", "m", code=2).err
    assert on_ray("predict", "m", "photos").stdout == memhead("predict", "m", "photos").out
    refusal = on_ray("embed", "photos", "--out", "v.npz", "--gpu")
    assert (refusal.returncode, "has no GPU" in refusal.stderr) == (2, True)
    assert outside_requests == []


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("m d.csv --ray", "m d.csv --ray=local"),
        ("--ray m d.csv", "--ray=local m d.csv"),
        ("m --ray auto d.csv", "m --ray auto d.csv"),
        ("m d.csv --ray head:6379", "m d.csv --ray head:6379"),
    ],
)
def test_the_address_may_be_left_out(given, meant):
    assert with_ray_address(given.split()) == meant.split()
