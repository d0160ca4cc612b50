"""Kept-alive connections to the API server. Most do without urllib3, which is slow to import."""

from __future__ import annotations

import contextlib
import http.client
import select
import socket
from typing import NamedTuple
from urllib.parse import urlsplit

from jvmpods_api.kube.credentials import Credentials


class Reply(NamedTuple):
    status: int
    body: bytes
    retry_after: str | None


class DirectConnections:
    """`send` raises `OSError` if there is no reply."""

    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials
        self._server = urlsplit(credentials.server)
        self._port = self._server.port or 443
        self._idle: list[http.client.HTTPConnection] = []

    def send(
        self, method: str, path: str, body: str | None, headers: dict[str, str], timeout: float
    ) -> Reply:
        connection = self._take_idle() or self._connect(timeout)
        with contextlib.ExitStack() as on_error:
            on_error.callback(connection.close)
            try:
                connection.sock.settimeout(timeout)
                connection.request(method, self._server.path + path, body, headers)
                response = connection.getresponse()
                reply = Reply(response.status, response.read(), response.headers.get("Retry-After"))
            except http.client.HTTPException as error:
                raise ConnectionError(repr(error)) from None
            on_error.pop_all()
        self._idle.append(connection)
        return reply

    def clear(self) -> None:
        while connection := self._take_idle():
            connection.close()

    def _take_idle(self) -> http.client.HTTPConnection | None:
        with contextlib.suppress(IndexError):
            while _has_ended(connection := self._idle.pop()):
                connection.close()
            return connection
        return None

    def _connect(self, timeout: float) -> http.client.HTTPConnection:
        host, tls = self._server.hostname or "", self._credentials.tls
        connection = http.client.HTTPSConnection(host, self._port, context=tls)
        with socket.create_connection((host, self._port), timeout) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.sock = tls.wrap_socket(plain, server_hostname=self._credentials.tls_name or host)
        return connection


class ProxiedConnections:
    """For a server behind a proxy, or one without TLS, as `kubectl proxy` is."""

    def __init__(self, credentials: Credentials) -> None:
        import urllib3

        tls, self._server = credentials.tls, credentials.server
        options = {"ssl_context": tls, "cert_reqs": tls.verify_mode, "server_hostname": credentials.tls_name}
        self._pool = (
            urllib3.ProxyManager(credentials.proxy, **options)  # type: ignore[arg-type]
            if credentials.proxy
            else urllib3.PoolManager(**options)  # type: ignore[arg-type]
        )

    def send(
        self, method: str, path: str, body: str | None, headers: dict[str, str], timeout: float
    ) -> Reply:
        import urllib3

        try:
            response = self._pool.request(
                method, self._server + path, body=body, headers=headers, timeout=timeout, retries=False
            )
        except urllib3.exceptions.HTTPError as error:
            cause = error.args[0] if error.args else None
            raise cause if isinstance(cause, OSError) else ConnectionError(error) from None
        return Reply(response.status, response.data, response.headers.get("Retry-After"))

    def clear(self) -> None:
        self._pool.clear()


def connections_for(credentials: Credentials) -> DirectConnections | ProxiedConnections:
    direct = credentials.server.startswith("https://") and not credentials.proxy
    return DirectConnections(credentials) if direct else ProxiedConnections(credentials)


def _has_ended(connection: http.client.HTTPConnection) -> bool:
    """An idle connection has nothing to read but its end."""
    if connection.sock is None:
        return True
    poll = select.poll()
    poll.register(connection.sock, select.POLLIN)
    return bool(poll.poll(0))
