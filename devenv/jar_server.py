"""An HTTP server on loopback that publishes JARs, and can misbehave as real ones do."""

from __future__ import annotations

import base64
import contextlib
import hashlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, NamedTuple


@dataclass
class Published:
    content: bytes = b""
    status: int = 200
    headers: dict[str, str] | None = None
    """By default an ETag."""
    cuts: list[int] = field(default_factory=list)
    """After how many bytes each of the next downloads breaks off."""
    tells_length: bool = True
    allows_head: bool = True


class Request(NamedTuple):
    method: str
    target: str
    headers: dict[str, str]


class JarServer(ThreadingHTTPServer):
    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files: dict[str, Published] = {}
        """By path and query, or else by path."""
        self.authorization: str | None = None
        self.requests: list[Request] = []

    @property
    def downloads(self) -> int:
        return sum(request.method == "GET" for request in self.requests)

    def publish(self, path: str, content: bytes = b"", **behaviour: Any) -> str:
        self.files[path] = Published(content, **behaviour)
        return self.url + path

    def require_login(self, user: str, password: str) -> None:
        self.authorization = f"Basic {base64.b64encode(f'{user}:{password}'.encode()).decode()}"


@contextlib.contextmanager
def serving(server: JarServer) -> Iterator[JarServer]:
    with server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


class _Handler(BaseHTTPRequestHandler):
    server: JarServer

    def do_HEAD(self) -> None:
        self._answer()

    def do_GET(self) -> None:
        found = self._answer()
        with contextlib.suppress(ConnectionError):
            self.wfile.write(memoryview(found.content)[: found.cuts.pop(0) if found.cuts else None])

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def _answer(self) -> Published:
        server = self.server
        server.requests.append(Request(self.command, self.path, dict(self.headers)))
        found = server.files.get(self.path) or server.files.get(self.path.partition("?")[0])
        if server.authorization not in (None, self.headers["Authorization"]):
            found = Published(status=401)
        elif found is None:
            found = Published(status=404)
        elif self.command == "HEAD" and not found.allows_head:
            found = Published(status=403)
        self.send_response(found.status)
        tag = {"ETag": f'"{hashlib.sha256(found.content).hexdigest()}"'}
        for name, value in (tag if found.headers is None else found.headers).items():
            self.send_header(name, value)
        if found.tells_length:
            self.send_header("Content-Length", str(len(found.content)))
        self.end_headers()
        return found
