"""A worker's link to its pod: when it counts as lost, and what the task log says of it."""

from __future__ import annotations

import ssl
import time
from typing import Any

from jvmpods_link.protocol.constants import SAVE_TIME, Role, Topic
from jvmpods_link.protocol.messages import Action
from jvmpods_link.protocol.session import Session, Superseded
from jvmpods_link.proxy.proxy_dir import HEARTBEAT_FAILING, RELAY_DOWN, ProxyDir
from jvmpods_link.transport.poller import Poller
from jvmpods_link.transport.relay_address import RelayAddress
from jvmpods_link.transport.session_driver import SessionDriver

_WARN_AFTER = 5.0


class WorkerLink:
    def __init__(self, proxy_dir: ProxyDir, poller: Poller) -> None:
        self.config = config = proxy_dir.read_config()
        self.session = Session(config["task"], {"taskTimeout": config["taskTimeout"], **config["durable"]})
        address = RelayAddress(
            config["url"], Role.PROXY, proxy_dir.ca, lambda: config["secret"], config["task"]
        )
        self.driver = SessionDriver(address, self.session, poller, self._on_relay_notice, self._link_changed)
        self._proxy_dir = proxy_dir
        self._reconnect_timeout: float = config["reconnectTimeout"]
        self._worker_grace: float | None = config["workerGrace"]
        self._final_status: dict[str, Any] | None = None
        self._warned_of: float | None = None
        self._relay_down = False
        self._acknowledged = 0
        self._acknowledged_at = self._delivered_at = 0.0

    def wait(self, timeout: float) -> None:
        if self.config["durable"]:
            self._acknowledge()
        self.driver.wait(timeout)

    def leave(self) -> dict[str, Any]:
        """For a worker whose supervisor has died. Return the outcome."""
        if self.config["durable"].get("detachTimeout"):
            return {"detached": True}
        self.session.signal(Action.STOP)
        return {"lost": "Airflow's supervisor has gone"}

    def loss(self) -> dict[str, Any] | None:
        """Return the outcome of a link that will bring nothing more."""
        why = self._why_lost()
        return {"lost": why, "status": self._final_status} if why else None

    def state_change(self) -> tuple[str, str] | None:
        """Return a level and a message for the task log, once for each change."""
        limit = self._wait_limit() if self.driver.apart_for >= _WARN_AFTER else None
        if limit == self._warned_of:
            return None
        self._warned_of = limit
        if limit is None:
            return "info", "The link to the pod is back"
        if limit == self._reconnect_timeout:
            return "warning", f"Waiting up to {limit:g} s for the link to the pod: {self._problem()}"
        return "warning", (
            f"Waiting for the link to the pod: {self._problem()}. The worker cannot reach the Kubernetes "
            f"API either, so an operator that is running stops the task after {limit:g} s"
        )

    def _acknowledge(self) -> None:
        """Each second, until the sidecar has seen that we outlived the last output by `SAVE_TIME`."""
        now = time.monotonic()
        if self.session.delivered != self._acknowledged or not self.session.live:
            self._acknowledged, self._delivered_at = self.session.delivered, now
        if now - self._acknowledged_at >= 1 and self._acknowledged_at - self._delivered_at <= SAVE_TIME + 2:
            self._acknowledged_at = now
            self.session.acknowledge()

    def _why_lost(self) -> str | None:
        if isinstance(self.driver.violation, Superseded):
            return str(self.driver.violation)
        if self.driver.violation:
            return f"the pod is not the one that got the task ({self.driver.violation})"
        if self.driver.connection.dismissed:
            return str(self.driver.connection.problem)
        if self._final_status is not None and not self.driver.paired:
            return "the operator has ended the task"
        if self.driver.apart_for >= self._reconnect_timeout:
            return f"no link for {self._reconnect_timeout:g} s (reconnect_timeout): {self._problem()}"
        return None

    def _problem(self) -> str:
        if self.driver.connection.connected:
            return "the relay answers, but the pod's sidecar is not connected to it"
        return f"cannot reach the relay ({self.driver.connection.problem})"

    def _wait_limit(self) -> float:
        """An operator that hears nothing from the worker, in either way, takes it for dead."""
        if self._worker_grace and self._relay_down and self._proxy_dir.flag(HEARTBEAT_FAILING):
            return min(self._worker_grace, self._reconnect_timeout)
        return self._reconnect_timeout

    def _on_relay_notice(self, notice: dict[str, Any]) -> None:
        if notice.get("topic") == Topic.STATUS and notice.get("final"):
            self._final_status = notice["status"]

    def _link_changed(self) -> None:
        if isinstance(self.driver.connection.problem, ssl.SSLCertVerificationError):
            self._proxy_dir.request_ca_refresh()
        if self._relay_down == self.driver.connection.connected:
            self._relay_down = not self._relay_down
            self._proxy_dir.set_flag(RELAY_DOWN, self._relay_down)
