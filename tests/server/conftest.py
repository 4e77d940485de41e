import subprocess
import sys

import httpx
import pytest


@pytest.fixture
def serve(tmp_path):
    """Start the real server on a free port of localhost. Gives a client, with its `process`.

    Its stderr goes to the file `client.notes`, and its stdout to `client.lines`.
    """
    started = []

    def start(*options):
        command = [sys.executable, "-m", "memhead", "serve", tmp_path / "m", "--port", "0"]
        log = tmp_path / f"server-{len(started)}.log"
        with log.open("w") as errors, log.with_suffix(".out").open("w") as out:
            process = subprocess.Popen([*command, *options], stdout=out, stderr=errors)
        started.append((process, log))
        while not log.read_text().endswith("/\n"):
            with pytest.raises(subprocess.TimeoutExpired):
                pytest.fail(f"The server ended with {process.wait(0.05)}: {log.read_text()}")
        client = httpx.Client(base_url=log.read_text().split()[-1], timeout=60, trust_env=False)
        client.process, client.notes, client.lines = process, log, log.with_suffix(".out")
        return client

    yield start
    for process, log in started:
        process.kill()
        process.wait()
        assert "Traceback" not in log.read_text()
