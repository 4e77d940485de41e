"""Single texts from 16 connections of wrk, beside the bare encoder's rate in batches."""

from __future__ import annotations

import contextlib
import http.client
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from benchmarks.measuring import data_folder, print_table, seconds, texts
from memhead import Model
from memhead.model.model import state_of

CONNECTIONS, LEARNED, SECONDS, ROUNDS = 16, 9000, 6, 3
_SCRIPT = """
local bodies, sent = {}, 0
for line in io.lines("bodies") do bodies[#bodies + 1] = line end
function request()
  sent = sent % #bodies + 1
  return wrk.format("POST", "/predict", {["Content-Type"] = "application/json"}, bodies[sent])
end
function done(all, latency)
  local failed = 0
  for _, count in pairs(all.errors) do failed = failed + count end
  print(failed, all.requests / all.duration * 1e6, latency:percentile(50), latency:percentile(99))
end
"""


@contextlib.contextmanager
def serving(path: Path) -> Iterator[int]:
    command = [sys.executable, "-m", "memhead", "serve", str(path), "--port", "0"]
    with (
        path.with_suffix(".requests").open("w") as lines,
        subprocess.Popen(command, stdout=lines, stderr=subprocess.PIPE, text=True) as server,
    ):
        try:
            assert server.stderr is not None
            yield int(server.stderr.readline().rpartition(":")[2].strip("/\n"))
        finally:
            server.terminate()


def teach(port: int, text: str, label: str) -> None:
    body = json.dumps({"texts": [text], "labels": [label]})
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as it:
        it.request("POST", "/learn", body, {"Content-Type": "application/json"})
        if (response := it.getresponse()).status != 200:
            sys.exit(response.read().decode())


def load(folder: Path, port: int, lessons: Iterator[list[str]] | None = None) -> list[float]:
    """Return the rate of answers, their median and 99th percentile in ms, and the lessons."""
    options = ["-t1", f"-c{CONNECTIONS}", f"-d{SECONDS}", "--timeout=30", "--script=script.lua"]
    command, n_lessons = ["wrk", *options, f"http://127.0.0.1:{port}"], 0
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(subprocess.check_output, command, cwd=folder, text=True)
        while lessons and not running.done():
            teach(port, *next(lessons))
            n_lessons += 1
            time.sleep(0.5)
    failed, rate, median, slow = map(float, running.result().splitlines()[-1].split())
    if failed:
        sys.exit(f"{failed:.0f} requests failed.")
    return [rate, median / 1e3, slow / 1e3, n_lessons]


def main() -> None:
    data, model, rng = data_folder(__doc__), Model(), np.random.default_rng(0)
    if not shutil.which("wrk"):
        sys.exit("This needs wrk. Install it, on Debian with: apt install wrk")
    rows = rng.permutation(np.transpose(texts(data / "banking77/train.csv")))
    asked = rng.permutation(texts(data / "banking77/test.csv")[0]).tolist()
    model.learn(*rows[:LEARNED].T.tolist())
    encoder = state_of(model).taught_vectorizer().encoders["text"]
    lessons = iter(rows[LEARNED:].tolist())
    found: dict[str, list[list[float]]] = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model.save(folder / "saved")
        (folder / "script.lua").write_text(_SCRIPT)
        (folder / "bodies").write_text("\n".join(json.dumps({"texts": [it]}) for it in asked))
        for turn in range(ROUNDS):
            with serving(Path(shutil.copy(folder / "saved", folder / f"{turn}"))) as port:
                load(folder, port)  # The first answers build the read-out.
                bare = len(asked) / seconds(lambda: encoder.encode(asked))
                found.setdefault("The bare encoder, in batches", []).append([bare])
                found.setdefault("The server", []).append(load(folder, port))
                teach(port, *next(lessons))  # The first lesson loads the compiler.
                found.setdefault("While it is taught", []).append(load(folder, port, lessons))
    medians = {name: np.median(rounds, axis=0) for name, rounds in found.items()}
    unit = next(iter(medians.values()))[0]
    print_table(
        ("", "Texts a second", "Share", "Median, ms", "99th percentile, ms", "Lessons"),
        (
            (name, f"{rate:.0f}", f"{rate / unit:.0%}", *([f"{it:.0f}" for it in more] or [""] * 3))
            for name, (rate, *more) in medians.items()
        ),
    )


if __name__ == "__main__":
    main()
