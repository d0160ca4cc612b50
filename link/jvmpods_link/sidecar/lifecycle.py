"""The sidecar: boots one JVM, carries one task's streams, and stops the JVM when nobody wants it.

It needs nothing from the operator to stop: each way of being forgotten has a deadline here. Only the result
of a durable task, which runs nothing, waits for as long as the operator keeps its pod.
"""

from __future__ import annotations

import binascii
import contextlib
import json
import math
import os
import signal
import time
from typing import Any

from jvmpods_link.protocol.constants import (
    DUMPS_THREADS,
    JVM_RUNS,
    KEEPS_MASKS,
    NEVER_STARTED,
    RUN_DIR,
    STOP_GRACE,
    TERMINATION_LOG,
    Cause,
    Role,
    Stage,
    Topic,
)
from jvmpods_link.protocol.messages import MAX_PAYLOAD, Action, Channel, Data, Report
from jvmpods_link.protocol.session import Session
from jvmpods_link.protocol.sidecar_report import SidecarReport, without_output
from jvmpods_link.sidecar.excerpt import Excerpt
from jvmpods_link.sidecar.jars import Jar, first_mismatch
from jvmpods_link.sidecar.jvm import Jvm, Phase
from jvmpods_link.sidecar.picked_up import PickedUpFilter
from jvmpods_link.sidecar.preparation import NotPrepared
from jvmpods_link.sidecar.settings import Settings
from jvmpods_link.sidecar.stop import Stop
from jvmpods_link.sidecar.streams import Streams
from jvmpods_link.sidecar.thread_dumps import ThreadDumps
from jvmpods_link.sidecar.trust import read_ca, read_token
from jvmpods_link.transport.poller import Poller
from jvmpods_link.transport.relay_address import RelayAddress
from jvmpods_link.transport.session_driver import SessionDriver

_TURN = 0.5
_END_OF_OUTPUT_TIMEOUT = 5.0
"""Seconds for the channels to end after the JVM has. Its children hold them until their container goes."""
_HOLD_TIMEOUT = 60.0
"""Seconds for which the output of a failed boot waits for a worker to ask for it."""
_FINAL_REPORT_TIMEOUT = 2.0
"""Seconds for which a sidecar that has nothing more to deliver tries to get its last report out."""
_OWN_ENDS = (None, Cause.TASK_TIMEOUT, *NEVER_STARTED)
"""After which there is an outcome for the next worker."""


class Sidecar:
    def __init__(self, settings: Settings, jars: list[Jar]) -> None:
        self._settings = settings
        self._jars_on_volumes = [jar for jar in jars if "sha256" not in jar]
        self._poller = Poller()
        address = RelayAddress(settings["relayUrl"], Role.SIDECAR, read_ca, read_token)
        self._jvm = Jvm(settings, jars, RUN_DIR, address, self._poller)
        self._stopping = Stop(self._jvm)
        identity = f"{os.environ['POD_UID']}/{os.urandom(8).hex()}"
        self._session = Session(identity, {DUMPS_THREADS: True, KEEPS_MASKS: True, JVM_RUNS: True})
        self._streams = Streams(self._session, RUN_DIR, time.monotonic)
        self._link = SessionDriver(address, self._session, self._poller, self._on_notice, self._link_changed)
        self._dumps = ThreadDumps(self._jvm, self._link.connection.send)
        self._boot_output = Excerpt()
        filtered = (Channel.STDOUT, Channel.STDERR) if settings["secretOptions"] else ()
        self._picked_up = {channel: PickedUpFilter() for channel in filtered}
        self._boot_seconds: float | None = None
        self._terminating = self._abandoned = False
        self._hold_until = 0.0
        self._task_deadline: float | None = None
        self._connected_at = time.monotonic()
        self._reported: SidecarReport | None = None
        self._logged_problem = ""
        self._poller.on_signal(signal.SIGTERM, self._terminate)

    def run(self) -> None:
        self._run_jvm()
        self._session.set_option(JVM_RUNS, False)
        self._read_to_the_end()
        self._hand_over_the_rest()
        self._send_final_report()
        self._jvm.archive.await_list_sent()

    def _run_jvm(self) -> None:
        while True:
            self._advance()
            if self._jvm.ended:
                return
            self._jvm.watch(self._forward if self._streams.has_room else None)
            self._turn()

    def _read_to_the_end(self) -> None:
        """Whatever the window says: the kernel drops what a dead process's socket holds for too long."""
        channels, deadline = self._jvm.channels, time.monotonic() + _END_OF_OUTPUT_TIMEOUT
        while True:
            channels.drain(self._forward)
            if not channels.output_open or time.monotonic() >= deadline:
                return
            self._jvm.watch(self._forward)
            self._link.wait(_TURN)

    def _hand_over_the_rest(self) -> None:
        for start in range(0, len(self._jvm.xcom), MAX_PAYLOAD):
            self._streams.write(Channel.XCOM, self._jvm.xcom[start : start + MAX_PAYLOAD])
        if not self._streams.drained:
            self._hold_until = time.monotonic() + _HOLD_TIMEOUT
        report: SidecarReport = {
            **self._report(),
            "usage": self._jvm.usage.totals(),
            "refusal": self._jvm.refusal,
            "optionsUnread": self._jvm.options_unread,
            "outlets": binascii.b2a_base64(self._jvm.outlets, newline=False).decode(),
        }
        self._streams.write(Channel.EXIT, json.dumps(report).encode())
        while not self._streams.drained and (self._session.peer or self._holding) and self._peer_may_return():
            self._turn()
        self._hold_until = 0

    def _send_final_report(self) -> None:
        report = self._report()
        # The operator reads this copy if it misses the other.
        with contextlib.suppress(OSError), open(TERMINATION_LOG, "w", encoding="utf-8") as log:
            json.dump(without_output(report), log, ensure_ascii=False)
        deadline = time.monotonic() + _FINAL_REPORT_TIMEOUT
        while not self._link.connection.dismissed and time.monotonic() < deadline:
            self._send_report()
            if self._link.connection.connected and not self._link.connection.congested:
                return
            self._link.wait(0.1)

    @property
    def _holding(self) -> bool:
        """Whether the output of a JVM that never had a task still waits for a worker."""
        return not (self._session.peer or self._terminating) and time.monotonic() < self._hold_until

    def _terminate(self) -> None:
        """In a signal handler, so it leaves the rest to the next turn."""
        self._terminating = True

    def _turn(self) -> None:
        self._deliver()
        self._send_report()
        self._link.wait(min(_TURN, max(self._stopping.kill_at - time.monotonic(), 0.05)))
        # Before the caller decides what to wait for next: this can make room for output, or drain the rest.
        self._deliver()
        if self._link.connection.connected:
            self._connected_at = time.monotonic()
        elif self._holding:
            self._hold_until = time.monotonic() + _HOLD_TIMEOUT

    def _deliver(self) -> None:
        durable, channels = self._streams.durable, self._jvm.channels
        self._link.deliver({} if durable else channels.sinks, self._delivered)
        if durable:
            try:
                durable.deliver(channels.write)
            except BlockingIOError:
                self._poller.on_writable(channels.sinks[Channel.COMM], lambda: None)
            except ConnectionError:
                pass  # The JVM has gone, which the entrypoint reports.
        self._streams.refill()

    def _advance(self) -> None:
        now = time.monotonic()
        if self._terminating or self._jvm.entrypoint.signalled:
            self._stop(Cause.POD_STOPPING, grace=math.inf)
        if self._session.peer_action is Action.TERM:
            self._stop(Cause.SIGNALLED, grace=math.inf)
        elif self._session.peer_action is Action.STOP:
            self._abandoned = True
            self._stop(Cause.SIGNALLED)
        if not self._peer_may_return():
            self._stop(Cause.DISMISSED if self._link.connection.dismissed else Cause.LINK_LOST)
        try:
            self._jvm.advance()
        except NotPrepared as error:
            self._stop(error.cause, str(error))
        if self._boot_seconds is None and self._jvm.started_at is not None:
            self._check_boot(time.monotonic() - self._jvm.started_at)
        if self._task_deadline is not None and now >= self._task_deadline:
            self._dumps.before_stop(lambda: self._stop(Cause.TASK_TIMEOUT))
        self._dumps.advance()
        self._stopping.advance()

    def _peer_may_return(self) -> bool:
        if self._abandoned or self._link.connection.dismissed or self._link.violation:
            return False
        if self._streams.detach_timeout and self._jvm.ended and self._stopping.cause in _OWN_ENDS:
            return True
        # A detached task is the operator's to end, so it needs only the relay.
        if self._session.peer is None or self._streams.detach_timeout:
            return time.monotonic() - self._connected_at < self._settings["reconnectTimeout"]
        return self._link.apart_for < self._settings["reconnectTimeout"]

    def _check_boot(self, elapsed: float) -> None:
        if self._stopping.cause is not None:
            return
        if not self._jvm.ready:
            if elapsed >= self._settings["startupTimeout"]:
                self._stop(Cause.STARTUP_TIMEOUT, grace=0)
        # A deploy may have replaced a JAR between the first check and the JVM's opening it.
        elif mismatch := first_mismatch(self._jars_on_volumes):
            self._stop(Cause.JAR_MISMATCH, mismatch, grace=0)
        else:
            self._boot_seconds = max(round(elapsed, 3), 0.001)

    def _stop(self, cause: Cause, detail: str = "", grace: float | None = None) -> None:
        if cause is Cause.SIGNALLED and (durable := self._streams.durable):
            durable.joinable = False  # Airflow has stopped the task, so the next try starts afresh.
        if grace is None:
            grace = self._settings["terminationGrace"] if self._session.peer else STOP_GRACE
        self._stopping.request(cause, detail, grace)

    def _forward(self, channel: Channel, data: bytes) -> None:
        if channel in self._picked_up and not (data := self._picked_up[channel].feed(data)):
            return
        # What a task prints may hold secrets, which only Airflow can mask.
        if channel in (Channel.STDOUT, Channel.STDERR) and self._session.peer is None:
            self._boot_output.add(data)
        self._dumps.take(channel, data)
        self._streams.write(channel, data)

    def _delivered(self, record: Data) -> None:
        if record.channel is Channel.TIME_LIMIT:
            self._dumps.before_stop(lambda: self._stop(Cause.SIGNALLED))
        elif record.channel in (Channel.COMM, Channel.MASKS) and (durable := self._streams.durable):
            durable.receive(record)
        elif record.channel is Channel.COMM and self._settings["job"]:
            self._jvm.channels.write(record.payload)
        if self._task_deadline is None and self._session.peer is not None:
            timeout = self._session.peer.options.get("taskTimeout")
            self._task_deadline = time.monotonic() + (timeout or math.inf)

    def _on_notice(self, notice: dict[str, Any]) -> None:
        if notice.get("topic") == Topic.STOP:
            # Output is still delivered for as long as the worker listens.
            self._abandoned = self._abandoned or not notice.get("drain")
            self._stop(Cause.DISMISSED)
        elif notice.get("topic") == Topic.DUMP:
            self._dumps.request(notice["request"])

    def _link_changed(self) -> None:
        self._reported = None
        self._dumps.forget_requests()
        problem = str(self._link.connection.problem or "")
        if problem != self._logged_problem:
            self._logged_problem = problem
            event = "No connection to the relay" if problem else "Connected to the relay"
            print(json.dumps({"event": event, "problem": problem or None}), flush=True)

    def _report(self) -> SidecarReport:
        used = self._session.peer is not None
        report: SidecarReport = {"used": used, "placesFiles": True, **self._streams.report()}
        if not self._jvm.ended:
            if self._boot_seconds is None or (self._stopping.cause and not report["used"]):
                fetching = self._jvm.phase is Phase.FETCHING
                return {**report, "stage": Stage.PREPARING if fetching else Stage.BOOTING}
            return {
                **report,
                "stage": Stage.READY,
                "bootSeconds": self._boot_seconds,
                "classArchive": self._jvm.archive.used,
            }
        detail = self._stopping.detail
        if self._stopping.cause is Cause.LINK_LOST:
            detail = str(self._link.violation or self._link.connection.problem or "")[:500]
        return {
            **report,
            "stage": Stage.EXITED,
            "bootSeconds": self._boot_seconds,
            "code": self._jvm.exit_code,
            "cause": self._jvm.cause or self._stopping.cause,
            "detail": detail or ("" if report["used"] else self._boot_output.text()),
            "heapExhausted": self._jvm.heap_exhausted,
            "drained": self._streams.drained,
            "outputComplete": self._jvm.channels.output_complete,
            "outputHeld": self._holding,
        }

    def _send_report(self) -> None:
        if self._link.connection.connected and (report := self._report()) != self._reported:
            self._reported = report
            self._link.connection.send(Report(dict(report)))
