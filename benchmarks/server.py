"""Single texts from 16 clients on localhost, beside a plain loop over `Model.predict`."""

from __future__ import annotations

import http.client
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.measuring import data_folder, print_table, seconds, texts
from memhead import Model

CLIENTS = 16


def send(port: int, route: str, bodies: list[Any], pause: float = 0) -> list[float]:
    """Post the bodies one after another on one connection, and return the time that each took."""
    connection, times = http.client.HTTPConnection("127.0.0.1", port, timeout=60), []
    for body in bodies:
        start = time.perf_counter()
        connection.request(
            "POST", route, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        response = connection.getresponse()
        if (answer := response.read()) and response.status != 200:
            raise RuntimeError(answer)
        times.append(time.perf_counter() - start)
        time.sleep(pause)
    return times


def load(port: int, messages: list[str], lessons: list[Any]) -> tuple[float, list[float]]:
    """Return the rate of answers and their times, while one more client sends any lessons."""
    shares = [[{"texts": [text]} for text in messages[n::CLIENTS]] for n in range(CLIENTS)]
    with ThreadPoolExecutor(CLIENTS + 1) as pool:
        teaching = pool.submit(send, port, "/learn", lessons, 0.5)
        start = time.perf_counter()
        times = [
            t for part in pool.map(lambda it: send(port, "/predict", it), shares) for t in part
        ]
        rate = len(times) / (time.perf_counter() - start)
        if lessons and teaching.done():
            raise RuntimeError("The lessons ended before the predictions.")
        teaching.result()
    return rate, times


def main() -> None:
    data = data_folder(__doc__)
    messages, labels = texts(data / "banking77/test.csv")
    first_texts, first_labels = texts(data / "banking77/train.csv")
    model = Model()
    model.learn(first_texts[:1], first_labels[:1])
    with np.load(data / "features/banking77/train.npz") as train:
        model.learn(train["X"][1:], first_labels[1:])
    messages = list(np.random.default_rng(0).permutation(messages[::3]))
    model.predict(messages)
    loop = len(messages) / seconds(lambda: [model.predict([text]) for text in messages])
    rows = [("A plain loop", f"{loop:.0f}", "", "", "")]

    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder, "m.memhead"))
        command = [sys.executable, "-m", "memhead", "serve", str(path), "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                assert server.stderr is not None
                port = int(server.stderr.readline().rpartition(":")[2].strip("/\n"))
                lessons = [{"texts": [text], "labels": labels[:1]} for text in messages[:30]]
                load(port, messages, [])
                for name, taught in (("The server", []), ("While it is taught", lessons)):
                    send(port, "/learn", taught[:1])  # The first lesson loads the compiler.
                    rate, times = load(port, messages, taught)
                    median, slow = (f"{1e3 * t:.0f}" for t in np.quantile(times, [0.5, 0.99]))
                    rows.append((name, f"{rate:.0f}", f"{rate / loop:.2f}", median, slow))
            finally:
                server.terminate()
    print_table(("", "Texts a second", "Ratio", "Median, ms", "99th percentile, ms"), rows)


if __name__ == "__main__":
    main()
