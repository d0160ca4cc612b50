"""A pod whose sidecar has the real `Session` and `Streams`, driven as `Sidecar` drives them."""

from __future__ import annotations

import math
from collections import defaultdict
from typing import TYPE_CHECKING

from jvmpods_api.models import Json
from jvmpods_link.protocol.messages import Ack, Channel, Frame, Hello
from jvmpods_link.protocol.session import Session
from jvmpods_link.sidecar.streams import Streams
from jvmpods_operator.objects import SidecarReport
from tests.simulation.api_server import Key
from tests.simulation.clock import monotonic
from tests.simulation.durable.jvm import SimulatedJvm
from tests.simulation.durable.wire import WINDOW, SessionEnd
from tests.simulation.pod import SimulatedPod

if TYPE_CHECKING:
    from tests.simulation.durable.worker import DurableWorker
    from tests.simulation.durable.world import DurableWorld


class DurablePod(SessionEnd, SimulatedPod):
    def __init__(self, world: DurableWorld, key: Key, body: Json) -> None:
        super().__init__(world, key, body)
        self.session = Session(self.uid, window=WINDOW)
        self.streams = Streams(self.session, world.folder, monotonic)
        self.jvm = SimulatedJvm(world.rng, world.broken, sdk=world.sdk)
        self.holders: list[DurableWorker] = []
        self.acks: defaultdict[DurableWorker, list[tuple[float, int]]] = defaultdict(list)
        self.stop_by = math.inf
        self._work_until: float | None = None
        self._exit_written = False

    def noticed(self, notice: Json) -> None:
        self.follow_pairing(notice["topic"])
        super().noticed(notice)

    def received(self, sender: DurableWorker, frame: Frame) -> None:
        self.session.receive(frame)
        if self.session.live and isinstance(frame, Hello):
            self.world.check_holder(sender, self)
            self.worker, sender.pod = self.worker or sender, self
            self.holders += [] if sender in self.holders else [sender]
        elif self.session.live and isinstance(frame, Ack):
            self.acks[sender].append((monotonic(), frame.delivered))

    def _run_sidecar(self) -> None:
        self.keep_link()
        if self.connected:
            self.paired_at = monotonic()
        forgotten = self._stop_if_forgotten()
        while (record := self.session.peek()) is not None:
            self.session.consume()
            self.streams.durable.receive(record)
        if self.exit_code is None:
            self._run_jvm()
        elif not self._exit_written:
            self._exit_written = True
            self.streams.write(Channel.EXIT, b"%d" % self.exit_code)
        self.streams.refill()
        if self._exit_written:
            self._drained = self.streams.drained
            self._sidecar_ended = self.worker is None or self._drained or forgotten
        if self.connected and self._reported != (report := (self.connection, self._report())):
            self._reported = report
            self.connection.links.take_report(self.connection.connection, report[1])
        self.send()

    def _run_jvm(self) -> None:
        if durable := self.streams.durable:
            durable.deliver(self.jvm.read)
        if self.jvm.task is None:
            return
        if self._work_until is None:
            self.world.check_beginning(self)
            self._work_until = monotonic() + self.world.duration
        if monotonic() < self._work_until:
            self.jvm.work()
        elif self.jvm.idle:
            if not self.world.sdk:
                self.streams.write(Channel.XCOM, b"result")
            self.kill_jvm(0)
        if self.streams.has_room:
            self.jvm.write(self.streams.write)

    def _report(self) -> SidecarReport:
        return SidecarReport.model_validate({**super()._report().dump(), **self.streams.report()})
