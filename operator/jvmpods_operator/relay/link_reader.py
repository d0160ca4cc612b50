"""Reads a link's messages once aiohttp has shaken hands, and forwards each in the turn in which it came.

aiohttp's reader would hand each to a task, which costs a second turn of the loop and most of the time.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable

from jvmpods_link.protocol.messages import Kind, kind_of
from jvmpods_link.transport.websocket_frames import BINARY, CLOSE, PING, PONG, Unwrapper
from jvmpods_operator.observability import metrics
from jvmpods_operator.relay.connection import Connection

_FOR_THE_OPERATOR = (Kind.NOTICE, Kind.REPORT)


class LinkReader(asyncio.Protocol):
    """Takes the transport over. `ended` raises what a message has raised."""

    def __init__(
        self,
        transport: asyncio.Transport,
        connection: Connection,
        take_report: Callable[[Connection, bytes], None],
    ) -> None:
        self.ended: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._connection = connection
        self._take_report = take_report
        self._unwrapper = Unwrapper(from_client=True)
        self._forwarded = metrics.RELAY_BYTES.labels(connection.role)
        self._http = transport.get_protocol()
        transport.set_protocol(self)

    def data_received(self, data: bytes) -> None:
        if self.ended.done():
            return
        try:
            if not self._connection.closed and (payload := self._unwrapper.lone(data)) is not None:
                self._take(BINARY, payload)
                return
            self._unwrapper.feed(data)
            for opcode, payload in self._unwrapper.messages():
                if self._connection.closed or opcode == CLOSE:
                    self._connection.send(payload[:2], CLOSE)
                    self.ended.set_result(None)
                    return
                self._take(opcode, payload)
        except Exception as error:
            self.ended.set_exception(error)

    def connection_lost(self, error: Exception | None) -> None:
        if not self.ended.done():
            self.ended.set_result(None)
        self._http.connection_lost(error)

    def _take(self, opcode: int, payload: bytes) -> None:
        connection = self._connection
        if opcode == BINARY:
            if kind_of(payload) in _FOR_THE_OPERATOR:
                self._take_report(connection, payload)
            elif connection.partner is not None:
                connection.partner.send(payload)
                self._forwarded.inc(len(payload))
        elif opcode == PING:
            connection.send(payload, PONG)
        connection.heard_at = time.monotonic()
