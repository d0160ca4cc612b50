"""The little of HTTP/1.1 that the relay speaks. Importing http.client would delay each cold start."""

from __future__ import annotations

import io
import ssl
from collections.abc import Iterable, Iterator, Mapping
from typing import Self

from jvmpods_link.transport.relay_address import Refused, RelayAddress

BLOCK = 256 * 1024

_STALL_TIMEOUT = 30
_LONGEST_LINE = 8192
_MOST_HEADERS = 100
_REFUSAL_LIMIT = 2000


class Response:
    """Raises `ConnectionError` if it is malformed or breaks off."""

    def __init__(self, stream: io.BufferedReader) -> None:
        self._stream = stream
        line = self._line()
        if not line.startswith("HTTP/1.1 "):
            raise ConnectionError(f"the relay's answer is not valid: {line[:80]!r}")
        self.status = _number(line[9:12], 10)
        self.headers = self._fields()
        """By their names in lower case."""
        self.ended = self.status == 204 or self.headers.get("content-length") == "0"

    def blocks(self) -> Iterator[bytes]:
        if self.ended:
            return
        if self.headers.get("transfer-encoding") == "chunked":
            while size := _number(self._line(), 16):
                yield from self._exactly(size)
                self._line()
            self._fields()
        elif "content-length" in self.headers:
            yield from self._exactly(_number(self.headers["content-length"], 10))
        self.ended = True

    def read(self) -> bytes:
        return b"".join(self.blocks())

    def _exactly(self, size: int) -> Iterator[bytes]:
        while size:
            if not (block := self._stream.read(min(size, BLOCK))):
                raise ConnectionError("the transfer broke off")
            size -= len(block)
            yield block

    def _fields(self) -> dict[str, str]:
        fields: dict[str, str] = {}
        for _ in range(_MOST_HEADERS):
            if not (line := self._line()):
                return fields
            name, _colon, value = line.partition(":")
            fields[name.lower()] = value.strip()
        raise ConnectionError("the relay's answer has too many headers")

    def _line(self) -> str:
        line = self._stream.readline(_LONGEST_LINE)
        if not line.endswith(b"\n"):
            raise ConnectionError("the transfer broke off")
        return line.decode("latin-1").rstrip()


class Client:
    """One thread's requests. It keeps its connection for as long as each answer is read to the end."""

    def __init__(self, address: RelayAddress) -> None:
        self.address = address
        self._connection: tuple[ssl.SSLSocket, io.BufferedReader] | None = None
        self._identity: dict[str, str] = {}
        self._last: Response | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def request(
        self, method: str, path: str, headers: Mapping[str, str] | None = None, body: Iterable[bytes] = ()
    ) -> Response:
        """A body needs its Content-Length among the headers. Raise `Refused` for any answer but 2xx."""
        try:
            connection, stream = self._connect()
            fields = {"Host": self.address.host, **self._identity, **(headers or {})}
            connection.sendall(request_head(method, path, fields))
            for block in body:
                connection.sendall(block)
            self._last = response = Response(stream)
            if response.status >= 300:
                text = next(response.blocks(), b"")[:_REFUSAL_LIMIT]
                raise Refused(response.status, text.decode(errors="replace"))
        except BaseException:
            self.close()
            raise
        return response

    def close(self) -> None:
        for part in self._connection or ():
            part.close()
        self._connection = self._last = None

    def detach(self) -> ssl.SSLSocket | None:
        """Give the connection away, if there is one that can take another request."""
        self._close_if_spent()
        if self._connection is None:
            return None
        (connection, stream), self._connection, self._last = self._connection, None, None
        stream.close()
        return connection

    def _close_if_spent(self) -> None:
        if self._last and (not self._last.ended or self._last.headers.get("connection") == "close"):
            self.close()

    def _connect(self) -> tuple[ssl.SSLSocket, io.BufferedReader]:
        self._close_if_spent()
        if self._connection is None:
            self._identity = self.address.headers()
            connection = self.address.connect()
            connection.settimeout(_STALL_TIMEOUT)
            self._connection = connection, connection.makefile("rb")
        return self._connection


def request_head(method: str, path: str, headers: Mapping[str, str]) -> bytes:
    lines = [f"{method} {path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode()


def _number(text: str, base: int) -> int:
    try:
        if (number := int(text, base)) >= 0:
            return number
    except ValueError:
        pass
    raise ConnectionError(f"the relay's answer has {text[:80]!r} in place of a number")
