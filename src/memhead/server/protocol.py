"""uvicorn's fast reader of HTTP, httptools, without the two faults that its slow one lacks."""

from __future__ import annotations

from uvicorn.protocols.http.h11_impl import H11Protocol
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_MOST_HEADER_BYTES = 65_536


class Protocol(HttpToolsProtocol):
    """httptools keeps headers of any size, and drops the body of a request that offers HTTP/2.

    Java's client makes that offer by default. So such a connection is handed over to h11.
    """

    _is_in_request = False
    _header_bytes = 0

    def data_received(self, data: bytes) -> None:
        if not self._is_in_request and (self.cycle is None or self.cycle.response_complete):
            end = data.find(b"\r\n\r\n", 0, _MOST_HEADER_BYTES)
            if end < 0 or b"\nupgrade:" in data[:end].lower():
                return self._hand_over(data)
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > _MOST_HEADER_BYTES:
            self.send_400_response("The request's headers are too large.")
        return None

    def on_message_begin(self) -> None:
        self._is_in_request = True
        super().on_message_begin()

    def on_body(self, body: bytes) -> None:
        self._header_bytes = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._is_in_request, self._header_bytes = False, 0
        super().on_message_complete()

    def _hand_over(self, data: bytes) -> None:
        """As uvicorn does for a WebSocket."""
        if self.timeout_keep_alive_task:
            self.timeout_keep_alive_task.cancel()
        self.connections.discard(self)
        other = H11Protocol(self.config, self.server_state, self.app_state)
        other.connection_made(self.transport)
        self.transport.set_protocol(other)
        other.data_received(data)
