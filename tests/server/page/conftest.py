import os
import shutil
import socket
import threading
import time

import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from memhead import Model
from memhead.server.routes import create_app
from memhead.server.served import ServedModel
from tests import tiny
from tests.server.page.studio import Studio

expect.set_options(timeout=20_000)


class Server:
    """The application in a thread, which starts far sooner than the command."""

    def __init__(self, path, encoder=None, token=None, **options):
        self.port, self._arguments = 0, (path, encoder and str(encoder), token, options)
        self.start()

    def start(self):
        path, encoder, token, options = self._arguments
        listener = socket.create_server(("127.0.0.1", self.port))
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.port = listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}/"
        app = create_app(ServedModel(path, encoder, **options), token)
        self._server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        self._thread = threading.Thread(target=self._server.run, args=([listener],))
        self._thread.start()

    def stop(self):
        self._server.should_exit = True
        self._thread.join()

    def dismiss(self):
        """Wait only for the requests that it has, and not for it to end."""
        self._server.should_exit = True
        while self._server.server_state.tasks:
            time.sleep(0.01)


@pytest.fixture(scope="package")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="package")
def browser(downloads):
    """Chromium, or with MEMHEAD_BROWSER the Firefox of that name."""
    name = os.environ.get("MEMHEAD_BROWSER", "chromium")
    if not (program := shutil.which(name)):
        pytest.skip(f"needs {name} on PATH")
    with sync_playwright() as playwright:
        options = {"executable_path": program, "downloads_path": downloads}
        if "firefox" in name:
            yield playwright.firefox.launch(channel="moz-firefox", **options)
        else:
            camera = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
            yield playwright.chromium.launch(args=camera, **options)


@pytest.fixture(scope="package")
def context(browser):
    """One serves all tests, since the page stores everything under its model's path."""
    context = browser.new_context(ignore_https_errors=True)
    context.set_default_timeout(20_000)
    context.new_page()  # While a tab stays open, others open sooner.
    return context


@pytest.fixture
def path(tmp_path):
    return tmp_path / "m"


@pytest.fixture
def start(path, caplog):
    servers = []
    yield lambda *given, **options: servers.append(Server(path, *given, **options)) or servers[-1]
    for server in servers:
        server.dismiss()
    assert [it for it in caplog.get_records("call") if it.exc_info] == []


@pytest.fixture
def visit(context, start, downloads):
    """Open a tab. No script may fail, and no request may go elsewhere."""
    faults = []

    def open_tab(server, width=1100, *, waits=True):
        page, own = context.new_page(), (server.url, "data:", "blob:")
        page.set_viewport_size({"width": width, "height": 740})
        page.on("pageerror", lambda it: faults.append(it))
        page.on("request", lambda it: it.url.startswith(own) or faults.append(it.url))
        page.goto(server.url)
        if waits:
            expect(page.locator("#saving")).to_be_visible()
        return Studio(page, downloads)

    yield open_tab
    for page in context.pages[1:]:
        page.close()
    # Firefox counts half a JPEG among a page's errors.
    assert [it for it in faults if "Image corrupt or truncated" not in str(it)] == []


@pytest.fixture
def teach(path, text_encoder):
    """Make a model of texts that keeps its inputs."""

    def make(rows=None, **options):
        rows = rows or tiny.texts("cards", "refunds", "greetings")
        with Model.edit(path, encoder=text_encoder) as model:
            model.learn(*zip(*rows, strict=True), **{"record": "inputs"} | options)

    return make
