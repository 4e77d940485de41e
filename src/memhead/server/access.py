"""Reading the options that say who may use the server."""

from __future__ import annotations

import contextlib
import ipaddress
import re

from memhead.errors import MemheadError

_ORIGIN = re.compile(
    r"(?:(?P<scheme>https?)://)?(?P<host>[a-z0-9_-]+(?:\.[a-z0-9_-]+)*|\[[0-9a-f:.]+\])"
    r"(?::(?P<port>[0-9]{1,5}))?(?P<rest>[/?#][^\s,]*)?"
)
_USUAL_PORTS = {"http": 80, "https": 443}


def read_token(given: str | None) -> str | None:
    """Return it without space at its ends, such as the newline that ends a secret's file."""
    if not given:
        return None
    if not (token := given.strip()) or not token.isprintable():
        raise MemheadError(
            "The token is blank, or has a line break or another control character inside it. "
            "Set MEMHEAD_TOKEN to a long secret on one line."
        )
    return token


def read_origin(given: str) -> str:
    """Return a site as browsers name it in the header Origin.

    >>> read_origin("https://App.Example.com:443/")
    'https://app.example.com'
    """
    fault = f"--allow-origin {given!r}"
    if "*" in given:
        raise MemheadError(
            f"{fault} is a pattern, which would let in sites that you have not named. "
            "Give the option once for each site, as in https://app.example.com."
        )
    found = _ORIGIN.fullmatch(given.strip().lower())
    host = found and _as_browsers_write(found["host"])
    if not (found and host) or found[0] == "null" or int(found["port"] or 0) > 65535:
        raise MemheadError(
            f"{fault} is not a site's origin. Give http:// or https://, the host and any port, as "
            "location.origin shows them on its pages. Repeat the option for each further site."
        )
    scheme = found["scheme"] or ("http" if is_local(host.strip("[]")) else "https")
    port = int(found["port"] or _USUAL_PORTS[scheme])
    origin = f"{scheme}://{host}" + f":{port}" * (port != _USUAL_PORTS[scheme])
    if not found["scheme"]:
        raise MemheadError(f"{fault} lacks http:// or https://. Did you mean {origin}?")
    if found["rest"] not in (None, "/"):
        raise MemheadError(f"{fault} has a path, but only a whole site is let in. Give {origin}.")
    return origin


def is_local(host: str) -> bool:
    """Whether only this machine can reach an address."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _as_browsers_write(host: str) -> str | None:
    if not host.startswith("["):
        return host
    with contextlib.suppress(ValueError):
        return f"[{ipaddress.IPv6Address(host[1:-1])}]"
    return None
