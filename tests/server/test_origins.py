"""Which sites' pages may call the server, and how the token is read."""

import pytest
from fastapi.testclient import TestClient

from memhead import MemheadError
from memhead.server.access import read_origin, read_token
from memhead.server.routes import create_app
from memhead.server.served import ServedModel

SITE, ALLOWS = "https://app.example.com", "Access-Control-Allow-Origin"


@pytest.mark.parametrize("token", [None, "secret"])
def test_only_a_named_site_gets_through(tmp_path, token):
    app = create_app(ServedModel(tmp_path / "m"), token, [SITE])
    client = TestClient(app, base_url="http://localhost", headers={"Origin": SITE})
    preflight = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization, content-type",
    }
    response = client.options("/predict", headers=preflight)
    assert (response.status_code, response.headers[ALLOWS]) == (200, SITE)
    assert "authorization" in response.headers["Access-Control-Allow-Headers"]
    response = client.get("/info")
    assert (response.status_code, response.headers[ALLOWS]) == (401 if token else 200, SITE)
    client.headers["Authorization"] = "Bearer secret"
    assert client.get("/info").status_code == 200
    assert client.get("/info", headers={"Host": "other.test"}).is_success == bool(token)
    for other in (f"{SITE}.other.test", SITE.replace("https", "http"), "null"):
        client.headers["Origin"] = other
        assert ALLOWS not in client.options("/predict", headers=preflight).headers
        assert ALLOWS not in (response := client.get("/info")).headers
        assert response.status_code == (200 if token else 403)


def test_an_origin_is_read_as_browsers_send_it():
    assert read_origin("HTTP://LocalHost:3000/") == "http://localhost:3000"
    assert read_origin("http://[0:0::1]:80") == "http://[::1]"
    for given, message in [
        ("app.example.com", f"Did you mean {SITE}"),
        ("localhost:3000", "Did you mean http://localhost:3000"),
        (f"{SITE}/inbox?a=1", f"Give {SITE}"),
        ("*", "is a pattern"),
        ("https://*.example.com", "is a pattern"),
        *((it, "not a site's origin") for it in ("", "null", "htps://a.test", f"{SITE},{SITE}")),
        *((it, "not a site's origin") for it in (f"{SITE}:99999", "https://me@a.test", "https:/a")),
    ]:
        with pytest.raises(MemheadError, match=message):
            read_origin(given)


def test_a_bad_origin_or_token_starts_no_model(memhead, tmp_path):
    sites = ("--allow-origin", SITE, "--allow-origin", "a.test")
    assert "https://a.test?" in memhead("serve", tmp_path / "m", *sites, code=2).err
    for token in ("\n", "one\ntwo"):
        assert "on one line" in memhead("serve", tmp_path / "m", "--token", token, code=2).err
    assert not (tmp_path / "m").exists()
    assert read_token("secret\r\n") == "secret"
