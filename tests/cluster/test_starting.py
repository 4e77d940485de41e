"""The commands with `--ray`, each of which starts a real Ray with two workers, on localhost."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import pytest

from memhead.cli.options import with_ray_address, workers
from tests import tiny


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


def test_what_ray_prints_stays_out_of_the_answers(monkeypatch, capsys):
    monkeypatch.setattr("memhead.cluster.on_ray", lambda *_, gpu: contextlib.nullcontext())
    with workers("local", gpu=False) as out:
        print("A worker died")
        out.write("id,label")
    assert capsys.readouterr() == ("id,label", "A worker died\n")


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
