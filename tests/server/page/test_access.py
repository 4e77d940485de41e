import os
import re
import shutil
import socket
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests import tiny

AXE = Path(os.environ.get("MEMHEAD_AXE", "no such file"))
NGINX = """
daemon off; master_process off; pid nginx.pid; events {{}}
http {{
    access_log off; {temporary_paths}
    server {{
        listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
        location /team/labels/ {{ proxy_pass {url}; }}
    }}
}}
"""


def sign_in(studio, token):
    studio.page.get_by_label("Token", exact=True).fill(token)
    studio.keys.press("Enter")


def test_a_token_may_have_any_letter(start, visit, teach):
    teach()
    studio = visit(start(token="clé-à-密"), waits=False)
    for wrong in ("é", "密"):
        sign_in(studio, wrong)
        expect(studio.shown("dialog .notice")).to_have_text("That token is wrong. Try again.")
    studio.keys.press("Escape")
    sign_in(studio, "clé-à-密")
    studio.expect_saved("3 labels · 36 examples")
    studio.page.reload()
    studio.expect_saved("3 labels · 36 examples")


@pytest.mark.parametrize("shows", [False, True])
def test_a_read_only_page_shows_kept_texts_only_if_told(start, visit, teach, shows):
    teach([*tiny.texts("cards", "refunds"), ("pin Amara", "cards")])
    studio = visit(start(read_only=True, show_inputs=shows))
    studio.try_text("pin Amar")
    expect(studio.shown(".evidence")).to_contain_text("pin Amara" if shows else "does not show")
    expect(studio.shown(".search")).to_have_count(0)
    studio.try_text("income tax")
    expect(studio.shown(".why")).to_have_text(re.compile(r"^It is unlike .* is “\w+”\.$"))
    studio.go("Label a file")
    expect(studio.shown(".empty")).to_contain_text("you can download its answers")
    studio.go("Labels")
    expect(studio.shown(".examples li")).to_have_count(13)
    expect(studio.shown("#bar button, .split .card > .row button")).to_have_count(0)
    assert ("Amara" in studio.page.content()) == shows


@pytest.fixture
def behind_nginx(tmp_path):
    """With TLS, a path prefix, and nginx's own limit of 1 MB a request."""
    if not (shutil.which("nginx") and shutil.which("openssl")):
        pytest.skip("needs nginx and openssl on PATH")
    started = []

    def put(server):
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        certify = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -keyout key.pem"
        subprocess.run([*certify.split(), "-out", "cert.pem"], cwd=tmp_path, check=True)
        kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        paths = " ".join(f"{kind}_temp_path {kind};" for kind in kinds)
        settings = NGINX.format(port=port, url=server.url, temporary_paths=paths)
        (tmp_path / "nginx.conf").write_text(settings)
        command = ["nginx", "-p", tmp_path, "-c", "nginx.conf", "-e", "errors.log"]
        started.append(subprocess.Popen(command))
        while not (tmp_path / "nginx.pid").exists():
            assert started[0].poll() is None
            time.sleep(0.02)
        return SimpleNamespace(url=f"https://127.0.0.1:{port}/team/labels/")

    yield put
    for process in started:
        process.terminate()
        process.wait()


def test_the_page_works_behind_nginx(start, visit, behind_nginx, image_encoder, tmp_path):
    files = [tmp_path / f"{n}.bmp" for n in range(4)]
    for file, side in zip(files, (450, 451, 700, 452), strict=True):
        Image.fromarray(np.full((side, side, 3), side % 256, np.uint8)).save(file)
    server = start(image_encoder, "secret")
    studio = visit(behind_nginx(server), waits=False)
    sign_in(studio, "secret")
    studio.expect_saved("0 labels · 0 examples")
    studio.page.set_input_files(".try [data-kind=photos]", files)
    expect(studio.shown(".reading")).to_have_text("Read 3 photos")
    expect(studio.shown(".aside li")).to_contain_text("2.bmp: it is too large for the proxy")
    studio.page.get_by_label("Label for the selected").first.fill("grey")
    studio.keys.press("Enter")
    studio.confirm("Keep them")
    studio.expect_saved("1 label · 3 examples")
    studio.go("Labels")
    expect(studio.shown(".examples img[src]")).to_have_count(3)
    studio.button("Undo").click()  # The lesson went in three parts.
    studio.expect_saved("0 labels · 0 examples")
    server.stop()
    expect(studio.shown("#trouble")).to_contain_text("The proxy gets no answer from the server")


@pytest.mark.skipif(not AXE.is_file(), reason="needs axe.min.js, named by MEMHEAD_AXE")
@pytest.mark.parametrize(("scheme", "width"), [("light", 1100), ("dark", 360)])
def test_axe_finds_nothing_serious(start, visit, text_encoder, tmp_path, scheme, width):
    studio, faults = visit(start(text_encoder), width), []
    studio.page.evaluate(f"document.documentElement.style.colorScheme = '{scheme}'")
    studio.page.evaluate(AXE.read_text() + "; null")

    def check(selector):
        expect(studio.shown(selector).first).to_be_visible()
        found = studio.page.evaluate("axe.run({ resultTypes: ['violations'] })")["violations"]
        serious = [it for it in found if it["impact"] in ("serious", "critical")]
        faults.extend((selector, it["id"], it["nodes"][0]["html"]) for it in serious)
        assert studio.page.evaluate("document.documentElement.scrollWidth") <= width

    check(".steps")
    for screen in ("Labels", "Upkeep", "Label a file"):
        studio.go(screen)
        check(".empty")
    rows = [*tiny.texts("cards", "refunds", n_rows=6), ("refund money", "cards"), ("", "")]
    rows += [(text, "") for text, _ in tiny.texts("taxes", n_rows=8)]
    studio.drop(tiny.write_csv(tmp_path / "in.csv", rows))
    check(".columns")
    studio.page.get_by_label("labels already").select_option("Yes, in label")
    studio.button("Start labelling").click()
    check("dialog")
    studio.confirm("Keep them")
    check(".quotes")
    studio.button("All rows").click()
    check(".rows .tag[data-tone=warn]")
    studio.go("Try and teach")
    studio.try_text("lost card")
    check(".quotes")
    studio.go("Labels")
    check(".labels td > progress + span")
    for part, selector in (
        ("Wrong labels", ".suspects"),
        ("New topics", ".topics"),
        ("Accuracy", ".asking"),
        ("History", "time"),
    ):
        studio.go("Upkeep", part)
        check(selector)
    assert faults == []
