"""One connection to the relay."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import Any

import structlog

from jvmpods_link.protocol.constants import SILENCE_LIMIT, Role, Topic
from jvmpods_link.protocol.messages import Notice, encode
from jvmpods_link.protocol.session import WINDOW
from jvmpods_link.transport.websocket_frames import BINARY, PING, wrap
from jvmpods_operator.observability import metrics

log = structlog.get_logger()

# Ends that keep to their window stay far below this, even when they resend after a redial.
_BACKLOG_LIMIT = 4 * WINDOW


class Connection:
    """Sending never waits, so messages keep the order of the decisions, and a slow end holds up nobody.

    aiohttp can send only from a coroutine, which may wait. So this writes to the transport itself.
    """

    def __init__(self, role: Role, uid: str, name: str, transport: asyncio.Transport) -> None:
        self.role = role
        self.uid = uid
        """Of the pod for a sidecar, and of the JvmTask for a worker."""
        self.partner: Connection | None = None
        self.reported: object = None
        self.closed = False
        self._name = name
        self._transport = transport
        self._heard_at = time.monotonic()
        self._on_answer: Callable[[], None] | None = None
        self._watchdog = asyncio.get_running_loop().call_later(SILENCE_LIMIT, self._check_silence)

    @property
    def heard_at(self) -> float:
        return self._heard_at

    @heard_at.setter
    def heard_at(self, moment: float) -> None:
        self._heard_at = moment
        if (on_answer := self._on_answer) is not None:
            self._on_answer = None
            on_answer()

    def ping(self, on_answer: Callable[[], None]) -> None:
        """Any message counts as the answer."""
        self._on_answer = on_answer
        self.send(b"", PING)

    def notify(self, topic: Topic, **details: Any) -> None:
        self.send(encode(Notice({"topic": topic, **details})))

    def send(self, message: bytes, opcode: int = BINARY) -> None:
        if self.closed or self._transport.is_closing():
            return
        self._transport.write(wrap(opcode, message, from_client=False))
        if self._transport.get_write_buffer_size() > _BACKLOG_LIMIT:
            metrics.RELAY_REFUSALS.labels("backlog").inc()
            self.close()

    def close(self) -> None:
        self.closed = True
        self._watchdog.cancel()
        self._transport.abort()

    def _check_silence(self) -> None:
        if (timeout := self.heard_at + SILENCE_LIMIT - time.monotonic()) > 0:
            self._watchdog = asyncio.get_running_loop().call_later(timeout, self._check_silence)
        else:
            log.info("A connection went silent", subject=self._name, role=self.role.value)
            self.close()
