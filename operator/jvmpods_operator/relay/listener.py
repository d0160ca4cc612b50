"""The relay's port. The Lease's holder serves; a standby pipes the still encrypted bytes to the holder."""

from __future__ import annotations

import asyncio
import contextlib
import socket
import ssl
from collections.abc import Callable, Coroutine
from typing import Any

import structlog
from aiohttp import web

from jvmpods_operator.observability import metrics

log = structlog.get_logger()

_HANDSHAKE_TIMEOUT = 5.0
"""Seconds for each of the TLS handshake, the login and the TLS shutdown."""
_PIPE_CHUNK = 64 * 1024


class Listener:
    """`route` returns our TLS context, the holder's IP, or None when there is nobody to serve."""

    def __init__(
        self,
        host: str,
        port: int,
        server: web.Server,
        route: Callable[[], ssl.SSLContext | str | None],
    ) -> None:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self._socket = socket.create_server((host, port), family=family, backlog=4096)
        self._socket.setblocking(False)
        self._port = port
        self._server = server
        self._route = route
        self._unreachable: str | None = None
        self._tasks: set[asyncio.Task[None]] = set()
        self._unproven: set[web.RequestHandler] = set()

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        with self._socket:
            while True:
                try:
                    client, _ = await loop.sock_accept(self._socket)
                except OSError as error:
                    log.warning("Cannot accept a connection", error=str(error))
                    await asyncio.sleep(0.1)
                    continue
                client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                route = self._route()
                if route is None:
                    client.close()
                else:
                    self._spawn(
                        self._pipe(client, route) if isinstance(route, str) else self._serve(client, route)
                    )

    def proven(self, handler: web.RequestHandler) -> None:
        self._unproven.discard(handler)

    def close_pipes(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _spawn(self, work: Coroutine[Any, Any, None]) -> None:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._ended)

    def _ended(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("Cannot serve a connection", exc_info=error)

    async def _serve(self, client: socket.socket, tls: ssl.SSLContext) -> None:
        loop, handler = asyncio.get_running_loop(), self._server()
        # Before the handshake, since a login that comes with its last bytes can be answered before we resume.
        self._unproven.add(handler)
        try:
            await loop.connect_accepted_socket(
                lambda: handler,
                client,
                ssl=tls,
                ssl_handshake_timeout=_HANDSHAKE_TIMEOUT,
                ssl_shutdown_timeout=_HANDSHAKE_TIMEOUT,
            )
        except OSError as error:
            # Not a warning: each TCP health check of a load balancer ends here.
            log.debug("A TLS handshake failed", error=repr(error))
            metrics.RELAY_REFUSALS.labels("handshake").inc()
        finally:
            loop.call_later(_HANDSHAKE_TIMEOUT, self._cut_off_unless_proven, handler)

    def _cut_off_unless_proven(self, handler: web.RequestHandler) -> None:
        if handler in self._unproven and handler.transport is not None:
            metrics.RELAY_REFUSALS.labels("handshake").inc()
            handler.transport.abort()
        self._unproven.discard(handler)

    async def _pipe(self, client: socket.socket, holder: str) -> None:
        loop = asyncio.get_running_loop()
        family = socket.AF_INET6 if ":" in holder else socket.AF_INET
        with client, socket.socket(family) as upstream:
            upstream.setblocking(False)
            upstream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            try:
                await asyncio.wait_for(loop.sock_connect(upstream, (holder, self._port)), 2)
            except OSError as error:
                # Once, since every end redials until there is a new leader.
                if self._unreachable != holder:
                    log.warning("Cannot reach the leader", address=holder, error=repr(error))
                self._unreachable = holder
                return
            self._unreachable = None
            copies = [asyncio.create_task(_copy(*ends)) for ends in ((client, upstream), (upstream, client))]
            try:
                await asyncio.wait(copies, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for copy in copies:
                    copy.cancel()
                await asyncio.wait(copies)


async def _copy(source: socket.socket, sink: socket.socket) -> None:
    loop = asyncio.get_running_loop()
    # A reset is one of the usual ways for a connection to end.
    with contextlib.suppress(OSError):
        while data := await loop.sock_recv(source, _PIPE_CHUNK):
            await loop.sock_sendall(sink, data)
