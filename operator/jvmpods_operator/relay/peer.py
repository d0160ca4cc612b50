"""One connection to the relay."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections import deque
from typing import Any

from aiohttp import web

from jvmpods_link.contract import Role, Topic
from jvmpods_link.frames import Notice, encode
from jvmpods_link.session import WINDOW
from jvmpods_operator import metrics

# Ends that keep to their window stay far below this, even when they resend after a redial.
_BACKLOG_LIMIT = 4 * WINDOW
_MESSAGE_COST = 64


class Peer:
    """Sending never waits, so messages keep the order of the decisions, and a slow end holds up nobody."""

    def __init__(
        self, role: Role, uid: str, socket: web.WebSocketResponse, transport: asyncio.Transport
    ) -> None:
        self.role = role
        self.uid = uid
        """Of the pod for a sidecar, and of the JvmTask for a worker."""
        self.partner: Peer | None = None
        self.heard_at = time.monotonic()
        self.told: object = None
        self.closed = False
        self._socket = socket
        self._transport = transport
        self._outbox: deque[bytes] = deque()
        self._backlog = 0
        self._writer: asyncio.Task[None] | None = None

    def notify(self, topic: Topic, **details: Any) -> None:
        self.send(encode(Notice({"topic": topic, **details})))

    def send(self, message: bytes) -> None:
        if self.closed:
            return
        self._backlog += len(message) + _MESSAGE_COST
        if self._backlog > _BACKLOG_LIMIT:
            metrics.RELAY_REFUSALS.labels("backlog").inc()
            self.close()
            return
        self._outbox.append(message)
        if self._writer is None:
            self._writer = asyncio.create_task(self._write())

    def close(self) -> None:
        self.closed = True
        self._outbox.clear()
        self._transport.abort()

    async def _write(self) -> None:
        with contextlib.suppress(ConnectionError):
            while self._outbox:
                message = self._outbox.popleft()
                await self._socket.send_bytes(message)
                self._backlog -= len(message) + _MESSAGE_COST
        self._writer = None
