"""A model behind HTTP, with a page to teach it. Internal: use `memhead serve`."""

from __future__ import annotations

import logging
import socket
from collections.abc import Iterable
from pathlib import Path

from memhead.errors import MemheadError, import_extra
from memhead.server.access import is_local, read_origin, read_token

_log = logging.getLogger("memhead")


def serve(
    path: Path,
    host: str,
    port: int,
    token: str | None,
    read_only: bool,
    encoder: str | None,
    show_inputs: bool = False,
    origins: Iterable[str] = (),
) -> None:
    """Serve until interrupted."""
    for module in ("fastapi", "httptools", "prometheus_client", "python_multipart"):
        import_extra(module, "serve")
    uvicorn = import_extra("uvicorn", "serve")
    from prometheus_client import disable_created_metrics

    from memhead.server import output
    from memhead.server.protocol import Protocol
    from memhead.server.routes import create_app
    from memhead.server.served import ServedModel

    token, origins = read_token(token), [*map(read_origin, origins)]
    if not token and not is_local(host):
        raise MemheadError(
            f"Other machines can reach {host}, so the server needs a token. "
            "Set MEMHEAD_TOKEN to a long secret, or leave --host out."
        )
    served = ServedModel(path, encoder, read_only=read_only, show_inputs=show_inputs)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except (OSError, OverflowError) as error:
        raise MemheadError(
            f"The server cannot listen on {host}, port {port} ({error}). Choose another --port."
        ) from error
    # Connections inherit this. Without it, each answer would wait 40 ms to be sent.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    address = f"[{host}]" if ":" in host else host
    _log.info("Serving %s at http://%s:%d/", path, address, listener.getsockname()[1])
    output.keep_inputs_out()
    # The times at which series began would double their number.
    disable_created_metrics()  # type: ignore[no-untyped-call]
    config = uvicorn.Config(
        create_app(served, token, origins, output.print_request),
        http=Protocol,
        ws="none",
        log_level="error",  # It would warn at each offer of HTTP/2.
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=5,
    )
    uvicorn.Server(config).run([listener])
