"""HTTP requests to the relay. Each fault of the connection or of an answer is an `OSError`."""

from __future__ import annotations

import contextlib
import http.client
import socket
import ssl
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from jvmpods_link.transport.relay_address import Refused, RelayAddress
from jvmpods_link.transport.tls import DIAL_TIMEOUT

BLOCK = 256 * 1024

_STALL_TIMEOUT = 30
_REFUSAL_LIMIT = 2000


class Response:
    def __init__(self, answer: http.client.HTTPResponse) -> None:
        self.status = answer.status
        self.headers = answer.headers
        self._answer = answer

    def blocks(self) -> Iterator[bytes]:
        with _as_connection_error():
            while block := self._answer.read(BLOCK):
                yield block
        # http.client lets a body that is read in parts fall short of its Content-Length.
        if self._answer.length:
            raise ConnectionError("the transfer broke off")

    def read(self) -> bytes:
        return b"".join(self.blocks())


class Client:
    """One thread's requests. It keeps its connection for as long as each answer is read to the end."""

    def __init__(self, address: RelayAddress) -> None:
        self.address = address
        self._http = http.client.HTTPConnection("relay")
        self._last: http.client.HTTPResponse | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def request(
        self,
        method: str,
        path: str,
        headers: Mapping[str, str] | None = None,
        body: Iterable[bytes] | None = None,
    ) -> Response:
        """A body needs its Content-Length among the headers. Raise `Refused` for any answer but 2xx."""
        if self._last and self._last.length == 0 and self._http.sock:
            self._last.close()
        else:
            self.close()
            self._http.sock = self.address.connect()
            self._http.sock.settimeout(_STALL_TIMEOUT)
        try:
            self._last = _ask(self._http, self.address, method, path, headers or {}, body)
            if self._last.status >= 300:
                raise _refusal(self._last)
        except BaseException:
            self.close()
            raise
        return Response(self._last)

    def close(self) -> None:
        if self._last:
            self._last.close()
        self._http.close()
        self._last = None


def upgrade(connection: ssl.SSLSocket, address: RelayAddress, path: str, headers: Mapping[str, str]) -> None:
    """Have the relay switch protocols, or raise its refusal. What follows its consent is left unread."""
    connection.settimeout(DIAL_TIMEOUT)
    client = http.client.HTTPConnection("relay")
    client.sock, client.response_class = connection, _UnbufferedAnswer
    with _ask(client, address, "GET", path, {"Connection": "Upgrade", **headers}) as answer:
        if answer.status != http.client.SWITCHING_PROTOCOLS:
            raise _refusal(answer)


class _UnbufferedAnswer(http.client.HTTPResponse):
    def __init__(self, sock: socket.socket, **options: Any) -> None:
        super().__init__(sock, **options)
        self.fp.close()
        self.fp = sock.makefile("rb", buffering=1)


def _ask(
    client: http.client.HTTPConnection,
    address: RelayAddress,
    method: str,
    path: str,
    headers: Mapping[str, str],
    body: Iterable[bytes] | None = None,
) -> http.client.HTTPResponse:
    with _as_connection_error():
        client.request(method, path, body, {"Host": address.host, **address.headers(), **headers})
        return client.getresponse()


def _refusal(answer: http.client.HTTPResponse) -> Refused:
    with _as_connection_error():
        return Refused(answer.status, answer.read(_REFUSAL_LIMIT).decode("utf-8", errors="replace"))


@contextlib.contextmanager
def _as_connection_error() -> Iterator[None]:
    try:
        yield
    except http.client.RemoteDisconnected:
        raise ConnectionError("the relay closed the connection without an answer") from None
    except http.client.HTTPException as error:
        raise ConnectionError(f"the relay's answer is not valid: {error!r:.200}") from None
