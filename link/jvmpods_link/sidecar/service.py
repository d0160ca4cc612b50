"""The sidecar: boots one JVM, carries one task's streams, and stops the JVM when nobody wants it.

It needs nothing from the operator to stop: each way of being forgotten has a deadline here.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import signal
import time
from typing import Any

from jvmpods_link.background import Background
from jvmpods_link.contract import STOP_GRACE, TRUST_DIR, Cause, Role, Stage, Topic
from jvmpods_link.endpoint import Endpoint
from jvmpods_link.frames import Action, Channel, Data, Report
from jvmpods_link.poller import Poller
from jvmpods_link.relay_address import RelayAddress
from jvmpods_link.session import Session
from jvmpods_link.sidecar.excerpt import Excerpt
from jvmpods_link.sidecar.jars import Jar, first_mismatch
from jvmpods_link.sidecar.jvm import Jvm
from jvmpods_link.sidecar.preparation import NotPrepared, prepare

_TURN = 0.5
_TIMEOUT_GRACE = 30.0
"""Seconds for shutdown hooks after `task_timeout`."""
_FAREWELL = 2.0
"""Seconds for which a sidecar that has nothing more to deliver tries to get its last report out."""
_OUT_OF_MEMORY = b"java.lang.OutOfMemoryError"
_TERMINATION_LOG = "/dev/termination-log"


class Sidecar:
    def __init__(self, settings: dict[str, Any], jars: list[Jar], jvm: Jvm) -> None:
        self._startup_timeout: float = settings["startupTimeout"]
        self._reconnect_timeout: float = settings["reconnectTimeout"]
        self._jars = jars
        self._jvm = jvm
        self._poller = Poller()
        self._session = Session(f"{os.environ['POD_UID']}/{os.urandom(8).hex()}")
        address = RelayAddress(
            settings["relayUrl"], Role.SIDECAR, lambda: _read_trust("ca.crt"), lambda: _read_trust("token")
        )
        self._link = Endpoint(address, self._session, self._poller, self._noticed, self._link_changed)
        self._preparation = None if jvm.released else Background(lambda: prepare(jars, address), self._poller)
        self._boot_output = Excerpt()
        self._boot_seconds: float | None = None
        self._heap_exhausted = False
        self._cause: Cause | None = None
        self._detail = ""
        self._term_sent = False
        self._kill_at = math.inf
        self._task_deadline: float | None = None
        self._connected_at = time.monotonic()
        self._unwanted = False
        self._reported: dict[str, Any] | None = None
        self._logged_problem = ""
        self._poller.on_signal(signal.SIGTERM, lambda: self._stop(Cause.POD_STOPPING, grace=math.inf))

    def run(self) -> None:
        while not self._jvm.ended:
            self._advance()
            if not self._jvm.ended:
                self._jvm.watch(self._poller, self._forward if self._session.writable else None)
                self._turn()
        self._jvm.drain(self._forward)
        self._session.write(Channel.EXIT, json.dumps(self._report()).encode())
        while self._session.peer and not self._session.drained and self._peer_may_return():
            self._turn()
        self._say_farewell()

    def _turn(self) -> None:
        self._link.deliver(self._jvm.sinks, self._delivered)
        self._send_report()
        self._link.wait(min(_TURN, max(self._kill_at - time.monotonic(), 0.05)))
        if self._link.uplink.connected:
            self._connected_at = time.monotonic()

    def _advance(self) -> None:
        now = time.monotonic()
        if self._preparation is not None and self._preparation.done:
            self._finish_preparation(self._preparation)
        if self._boot_seconds is None and self._jvm.started_at is not None:
            self._check_boot(now - self._jvm.started_at)
        if self._session.peer_action is Action.TERM:
            self._stop(Cause.SIGNALLED, grace=math.inf)
        elif self._session.peer_action is Action.STOP:
            self._unwanted = True
            self._stop(Cause.SIGNALLED)
        if self._task_deadline is not None and now >= self._task_deadline:
            self._stop(Cause.TASK_TIMEOUT, grace=_TIMEOUT_GRACE)
        if not self._peer_may_return():
            self._stop(Cause.DISMISSED if self._link.uplink.dismissed else Cause.LINK_LOST)
        if now >= self._kill_at:
            self._jvm.send_signal("KILL")

    def _peer_may_return(self) -> bool:
        if self._unwanted or self._link.uplink.dismissed or self._link.violation:
            return False
        if self._session.peer is None:
            return time.monotonic() - self._connected_at < self._reconnect_timeout
        return self._link.apart_for < self._reconnect_timeout

    def _finish_preparation(self, preparation: Background[None]) -> None:
        self._preparation = None
        try:
            preparation.result()
        except NotPrepared as error:
            self._stop(error.cause, str(error))
        if self._cause is None:
            self._jvm.start()

    def _check_boot(self, elapsed: float) -> None:
        if self._cause is not None:
            return
        if not self._jvm.connected:
            if elapsed >= self._startup_timeout:
                self._stop(Cause.STARTUP_TIMEOUT, grace=0)
        # A deploy may have replaced a JAR between the first check and the JVM's opening it.
        elif mismatch := first_mismatch(self._jars):
            self._stop(Cause.JAR_MISMATCH, mismatch, grace=0)
        else:
            self._boot_seconds = round(elapsed, 3)

    def _stop(self, cause: Cause, detail: str = "", grace: float = STOP_GRACE) -> None:
        if self._jvm.ended:
            return
        if self._cause is None:
            self._cause, self._detail = cause, detail
        self._kill_at = min(self._kill_at, time.monotonic() + grace)
        if not self._term_sent:
            self._term_sent = True
            self._jvm.send_signal("TERM")

    def _forward(self, channel: Channel, data: bytes) -> None:
        if channel in (Channel.STDOUT, Channel.STDERR):
            self._heap_exhausted = self._heap_exhausted or _OUT_OF_MEMORY in data
            # What a task prints may hold secrets, which only Airflow can mask.
            if self._session.peer is None:
                self._boot_output.add(data)
        self._session.write(channel, data)

    def _delivered(self, record: Data) -> None:
        if self._task_deadline is None and self._session.peer is not None:
            timeout = self._session.peer.options.get("taskTimeout")
            self._task_deadline = time.monotonic() + (timeout or math.inf)

    def _noticed(self, notice: dict[str, Any]) -> None:
        if notice.get("topic") == Topic.STOP:
            # Output is still delivered for as long as the worker listens.
            self._unwanted = self._unwanted or not notice.get("drain")
            self._stop(Cause.DISMISSED)

    def _link_changed(self) -> None:
        self._reported = None
        problem = str(self._link.uplink.problem or "")
        if problem != self._logged_problem:
            self._logged_problem = problem
            event = "No connection to the relay" if problem else "Connected to the relay"
            print(json.dumps({"event": event, "problem": problem or None}), flush=True)

    def _report(self) -> dict[str, Any]:
        report: dict[str, Any] = {"used": self._session.peer is not None}
        if not self._jvm.ended:
            if self._boot_seconds is None or (self._cause and not report["used"]):
                return {**report, "stage": Stage.BOOTING if self._jvm.released else Stage.PREPARING}
            return {**report, "stage": Stage.READY, "bootSeconds": self._boot_seconds}
        detail = self._detail
        if self._cause is Cause.LINK_LOST:
            detail = str(self._link.violation or self._link.uplink.problem or "")[:500]
        return {
            **report,
            "stage": Stage.EXITED,
            "bootSeconds": self._boot_seconds,
            "code": self._jvm.exit_code,
            "cause": self._cause,
            "detail": detail or ("" if report["used"] else self._boot_output.text()),
            "heapExhausted": self._heap_exhausted,
            "drained": self._session.drained,
        }

    def _send_report(self) -> None:
        if self._link.uplink.connected and (report := self._report()) != self._reported:
            self._reported = report
            self._link.uplink.send(Report(report))

    def _say_farewell(self) -> None:
        report = self._report()
        # The operator reads this copy if it misses the other.
        with contextlib.suppress(OSError), open(_TERMINATION_LOG, "w", encoding="utf-8") as log:
            json.dump(report, log, ensure_ascii=False)
        deadline = time.monotonic() + _FAREWELL
        while not self._link.uplink.dismissed and time.monotonic() < deadline:
            self._send_report()
            if self._link.uplink.connected and not self._link.uplink.congested:
                return
            self._link.wait(0.1)


def _read_trust(name: str) -> str:
    with open(f"{TRUST_DIR}/{name}", encoding="ascii") as file:
        return file.read().strip()
