"""A session over a connection to the relay: what the JVM proxy and the sidecar have in common."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from typing import Any

from jvmpods_link.protocol.constants import Topic
from jvmpods_link.protocol.messages import Channel, Data, Frame, Notice, ProtocolError
from jvmpods_link.protocol.session import Session
from jvmpods_link.transport.connection import RelayConnection
from jvmpods_link.transport.poller import Poller
from jvmpods_link.transport.relay_address import RelayAddress


class SessionDriver:
    def __init__(
        self,
        address: RelayAddress,
        session: Session,
        poller: Poller,
        on_notice: Callable[[dict[str, Any]], None],
        on_change: Callable[[], None] = lambda: None,
    ) -> None:
        self.session = session
        self.connection = RelayConnection(address, poller, self._received, self._changed)
        self.violation: ProtocolError | None = None
        """Set once the peer has broken the protocol or is not the pinned one. The session is then over."""
        self.paired = False
        self._poller = poller
        self._on_notice = on_notice
        self._on_change = on_change
        self._live_at = time.monotonic()
        self._offset = 0

    @property
    def apart_for(self) -> float:
        """Seconds since the session was last live."""
        return 0.0 if self.session.live else time.monotonic() - self._live_at

    def deliver(self, sinks: Mapping[Channel, int], on_delivered: Callable[[Data], None]) -> None:
        """Write received records to their non-blocking sinks, in order, until one of those is full."""
        while (record := self.session.peek()) is not None:
            if (fd := sinks.get(record.channel)) is not None:
                try:
                    while self._offset < len(record.payload):
                        self._offset += os.write(fd, memoryview(record.payload)[self._offset :])
                except BlockingIOError:
                    self._poller.on_writable(fd, lambda: None)
                    return
                except (BrokenPipeError, ConnectionResetError):
                    pass  # The reader has gone, which the owner learns in its own way.
            self._offset = 0
            self.session.consume()
            on_delivered(record)

    def flush(self) -> None:
        while not self.connection.congested and (frame := self.session.next_frame()) is not None:
            self.connection.send(frame)

    def wait(self, timeout: float) -> None:
        self.flush()
        self.connection.wait(timeout)

    def _unpair(self) -> None:
        if self.session.live:
            self._live_at = time.monotonic()
        self.paired = False
        self.session.unpaired()

    def _changed(self) -> None:
        self._unpair()
        self._on_change()

    def _received(self, frame: Frame) -> None:
        if not isinstance(frame, Notice):
            try:
                if self.violation is None:
                    self.session.receive(frame)
            except ProtocolError as error:
                self.violation = error
                self._unpair()
        elif frame.body.get("topic") == Topic.PAIRED:
            self._unpair()
            self.paired = True
            self.session.paired()
        elif frame.body.get("topic") == Topic.UNPAIRED:
            self._unpair()
        else:
            self._on_notice(frame.body)
