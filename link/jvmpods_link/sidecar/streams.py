"""The JVM's streams to and from whichever worker has its task."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING

from jvmpods_link.protocol.constants import KEEPS_MASKS
from jvmpods_link.protocol.messages import Channel, Data, Hello
from jvmpods_link.protocol.session import Session
from jvmpods_link.protocol.sidecar_report import SidecarReport
from jvmpods_link.sidecar.outbox import Outbox

if TYPE_CHECKING:
    from jvmpods_link.sidecar.durable import DurableTask

DISK_LIMIT = 256 * 1024 * 1024
"""Bytes of output kept for a JVM that no worker holds just now. Past them it waits."""


class Streams:
    def __init__(self, session: Session, folder: str, clock: Callable[[], float]) -> None:
        self._session = session
        self._folder = folder
        self._clock = clock
        self._outbox = Outbox(session, f"{folder}/outbox-{os.urandom(8).hex()}")
        self._durable: DurableTask | None = None
        session.on_new_holder = self._holder_changed

    @property
    def durable(self) -> DurableTask | None:
        if self._session.peer and "detachTimeout" in self._session.peer.options:
            return self._make_durable()
        return None

    @property
    def detach_timeout(self) -> float:
        """For how long the JVM outlasts its present worker."""
        peer, durable = self._session.peer, self.durable
        return float(peer.options["detachTimeout"]) if peer and durable and durable.joinable else 0

    @property
    def has_room(self) -> bool:
        """A JVM must not wait for a worker in order to boot, or while it is detached."""
        unheld = not self._session.peer or (self.detach_timeout > 0 and not self._session.live)
        return self._outbox.writable or (unheld and self._outbox.size < DISK_LIMIT)

    @property
    def drained(self) -> bool:
        return (self.durable or self._outbox).drained

    def write(self, channel: Channel, data: bytes) -> None:
        (self.durable or self._outbox).write(channel, data)

    def refill(self) -> None:
        (self.durable or self._outbox).refill()

    def report(self) -> SidecarReport:
        """What the operator needs to know of a durable task."""
        if not self.durable:
            return {}
        return {
            "holder": self._session.holder,
            "detachTimeout": self.detach_timeout,
            "outputWaiting": self._outbox.size >= DISK_LIMIT // 2,
            # Not while a worker takes it, or each line would cost a report.
            "hasOutput": not (self._session.live or self.drained),
        }

    def _make_durable(self) -> DurableTask:
        if self._durable is None:
            # Late, since msgspec would be a third of the imports that a cold JVM waits for.
            from jvmpods_link.sidecar.durable import DurableTask

            self._durable = DurableTask(self._session, self._outbox, self._folder, self._clock)
            self._session.on_acknowledged = self._durable.acknowledged
        return self._durable

    def _holder_changed(self, hello: Hello, unacknowledged: list[Data]) -> None:
        holder, delivered = hello.options.get("predecessor") or (None, None)
        saved = delivered if holder == self._session.holder else None
        self._make_durable().holder_changed(unacknowledged, saved, takes_masks=KEEPS_MASKS in hello.options)
