"""A double of one pod: its kubelet, its sidecar and its JVM, with the deadlines of the real ones."""

from __future__ import annotations

import json
import math
from typing import TYPE_CHECKING

from jvmpods_api.models import Json
from jvmpods_link.protocol.constants import Cause, Role, Stage, Topic
from jvmpods_operator.objects import SidecarReport
from tests.simulation.api_server import Key
from tests.simulation.clock import monotonic, timestamp
from tests.simulation.connection import End

if TYPE_CHECKING:
    from tests.simulation.worker import SimulatedWorker
    from tests.simulation.world import World


class SimulatedPod(End):
    role = Role.SIDECAR

    def __init__(self, world: World, key: Key, body: Json) -> None:
        super().__init__(world, key, body["metadata"]["uid"])
        (sidecar,) = (container for container in body["spec"]["containers"] if container["name"] == "sidecar")
        options, jar = map(json.loads, sidecar["args"])
        self.sha256: str = jar["sha256"]
        self.worker: SimulatedWorker | None = None
        self.exit_code: int | None = None
        self.frozen = self.node_dead = self.finished = False
        self.node_cut_until = 0.0
        self._grace: int = body["spec"]["terminationGracePeriodSeconds"]
        self._reconnect_timeout: float = options["reconnectTimeout"]
        self._ready_at = monotonic() + world.rng.uniform(0.5, 3)
        self._ends_at = self._sidecar_kills_at = self._kubelet_kills_at = math.inf
        self._cause: Cause | None = None
        self._unwanted = self._drained = self._sidecar_ended = False
        self._reported: tuple[object, SidecarReport] | None = None
        self._phase = "Pending"

    @property
    def reachable(self) -> bool:
        return (
            super().reachable and not (self.frozen or self.node_dead) and monotonic() >= self.node_cut_until
        )

    @property
    def runs_a_task(self) -> bool:
        return self.worker is not None and self.exit_code is None and not self.node_dead

    def begin(self, worker: SimulatedWorker) -> None:
        self.worker = worker
        self._ends_at = monotonic() + worker.duration

    def kill_jvm(self, code: int) -> None:
        self.exit_code = code if self.exit_code is None else self.exit_code

    def stop(self, cause: Cause) -> None:
        if self.exit_code is None:
            self._cause = self._cause or cause
            self._sidecar_kills_at = min(self._sidecar_kills_at, monotonic() + self._grace)
            self._terminate_jvm()

    def noticed(self, notice: Json) -> None:
        if notice["topic"] == Topic.STOP:
            self._unwanted |= not notice["drain"]
            self.stop(Cause.DISMISSED)

    def step(self) -> None:
        if self.node_dead:
            return
        if monotonic() >= self._ends_at:
            self.kill_jvm(0)
        if monotonic() >= self._kubelet_kills_at:
            self.kill_jvm(137)
            self._sidecar_ended = True
        if self._sidecar_ended:
            self.hang_up()
        elif self._phase != "Pending" and not self.frozen:
            self._run_sidecar()
        if monotonic() >= self.node_cut_until:
            self._run_kubelet()

    def _terminate_jvm(self) -> None:
        if not (self.worker and self.worker.ignores_term):
            self.kill_jvm(143)

    def _run_sidecar(self) -> None:
        self.keep_link()
        if self.worker is None and self.connected:
            self.paired_at = monotonic()
        forgotten = self._stop_if_forgotten()
        if self.exit_code is not None:
            if self.worker and self.worker.partner() is self:
                self._drained = True
                self.worker.jvm_exited(self.exit_code)
            self._sidecar_ended = self.worker is None or self._drained or forgotten
        if self.connected and self._reported != (report := (self.connection, self._report())):
            self._reported = report
            self.connection.links.take_report(self.connection.connection, report[1])

    def _stop_if_forgotten(self) -> bool:
        """Return whether it is. A JVM that has outlasted its grace is killed, whatever stopped it."""
        forgotten = self._unwanted or self.dismissed or self.apart_for >= self._reconnect_timeout
        if forgotten:
            self.stop(Cause.DISMISSED if self.dismissed else Cause.LINK_LOST)
        if monotonic() >= self._sidecar_kills_at:
            self.kill_jvm(137)
        return forgotten

    def _report(self) -> SidecarReport:
        booted = monotonic() >= self._ready_at
        known = {"used": self.worker is not None, "boot_seconds": 1 if booted else None}
        if self.exit_code is None:
            return SidecarReport(stage=Stage.READY if booted else Stage.BOOTING, **known)
        ending = {"code": self.exit_code, "cause": self._cause, "drained": self._drained}
        return SidecarReport(stage=Stage.EXITED, **known, **ending)

    def _run_kubelet(self) -> None:
        server = self.world.server
        body = server.objects.get(self.key)
        exists = body is not None and body["metadata"]["uid"] == self.uid
        deleted = not exists or "deletionTimestamp" in body["metadata"]
        if (deleted or "activeDeadlineSeconds" in body["spec"]) and self._kubelet_kills_at == math.inf:
            self._kubelet_kills_at = monotonic() + (0 if self._phase == "Pending" else self._grace)
            if self.exit_code is None and not self.frozen:
                self._cause = self._cause or Cause.POD_STOPPING
            self._terminate_jvm()
        self.finished = self._sidecar_ended and deleted
        phase = "Running" if not self._sidecar_ended else "Failed" if self.exit_code else "Succeeded"
        if exists and phase != self._phase:
            self._phase = phase
            status = {"phase": phase, "containerStatuses": self._container_statuses()}
            server.patch(self.key, {"spec": {"nodeName": "node"}, "status": status})
        if exists and self.finished:
            server.delete(self.key, force=True)

    def _container_statuses(self) -> list[Json]:
        states = [{"running": {"startedAt": timestamp()}}] * 2
        if self._sidecar_ended:
            last_words = "" if self.frozen else json.dumps(self._report().dump())
            ends = [{"exitCode": 0, "message": last_words}, {"exitCode": self.exit_code}]
            states = [{"terminated": end} for end in ends]
        return [
            {"name": name, "state": state} for name, state in zip(("sidecar", "task"), states, strict=True)
        ]
