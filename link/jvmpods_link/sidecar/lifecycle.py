"""The sidecar: boots one JVM, carries one task's streams, and stops the JVM when nobody wants it.

It needs nothing from the operator to stop: each way of being forgotten has a deadline here.
"""

from __future__ import annotations

import contextlib
import json
import math
import os
import signal
import ssl
import time
from functools import partial
from typing import Any

from jvmpods_link.protocol.constants import (
    DUMPS_THREADS,
    RUN_DIR,
    STOP_GRACE,
    Cause,
    Stage,
    Topic,
)
from jvmpods_link.protocol.messages import Action, Channel, Data, Report
from jvmpods_link.protocol.session import Session
from jvmpods_link.sidecar.boot import Boot
from jvmpods_link.sidecar.excerpt import Excerpt
from jvmpods_link.sidecar.jars import Jar, first_mismatch
from jvmpods_link.sidecar.jvm import Jvm
from jvmpods_link.sidecar.preparation import NotPrepared
from jvmpods_link.sidecar.streams import Streams
from jvmpods_link.sidecar.thread_dumps import ThreadDumps
from jvmpods_link.transport.session_driver import SessionDriver

_TURN = 0.5
_END_OF_OUTPUT_TIMEOUT = 5.0
"""Seconds for the channels to end after the JVM has. Its children hold them until their container goes."""
_HOLD_TIMEOUT = 60.0
"""Seconds for which the output of a failed boot waits for a worker to ask for it."""
_FINAL_REPORT_TIMEOUT = 2.0
"""Seconds for which a sidecar that has nothing more to deliver tries to get its last report out."""
_OUT_OF_MEMORY = b"java.lang.OutOfMemoryError"
_TERMINATION_LOG = "/dev/termination-log"


class Sidecar:
    def __init__(self, settings: dict[str, Any], jars: list[Jar], jvm: Jvm, boot: Boot) -> None:
        self._startup_timeout: float = settings["startupTimeout"]
        self._reconnect_timeout: float = settings["reconnectTimeout"]
        self._grace: float = settings["terminationGrace"]
        self._jars_on_volumes = [jar for jar in jars if "sha256" not in jar]
        self._jvm = jvm
        self._boot, self._archive, self._poller = boot, boot.archive, boot.poller
        self._session = Session(f"{os.environ['POD_UID']}/{os.urandom(8).hex()}", {DUMPS_THREADS: True})
        self._streams = Streams(self._session, RUN_DIR, time.monotonic)
        self._link = SessionDriver(
            boot.address, self._session, self._poller, self._on_relay_notice, self._link_changed
        )
        self._dumps = ThreadDumps(jvm, self._link.connection.send)
        self._boot_output = Excerpt()
        self._boot_seconds: float | None = None
        self._heap_exhausted = False
        self._cause: Cause | None = None
        self._detail = ""
        self._term_sent_at: float | None = None
        self._terminating = False
        self._hold_until = 0.0
        self._kill_at = math.inf
        self._task_deadline: float | None = None
        self._connected_at = time.monotonic()
        self._abandoned = False
        self._reported: dict[str, Any] | None = None
        self._logged_problem = ""
        self._poller.on_signal(signal.SIGTERM, self._terminate)

    def run(self, opened: ssl.SSLSocket | None) -> None:
        self._link.connection.dial(opened)
        while not self._jvm.ended:
            self._advance()
            if not self._jvm.ended:
                self._jvm.watch(self._poller, self._forward if self._streams.has_room else None)
                self._turn()
        if self._jvm.signalled:
            self._cause = self._cause or Cause.POD_STOPPING
        self._read_to_the_end()
        if not self._streams.drained:
            self._hold_until = time.monotonic() + _HOLD_TIMEOUT
        self._streams.write(
            Channel.EXIT, json.dumps({**self._report(), "usage": self._jvm.usage.totals()}).encode()
        )
        while not self._streams.drained and (self._session.peer or self._holding) and self._peer_may_return():
            self._turn()
        self._hold_until = 0
        self._send_final_report()
        if self._archive and self._cause is None:
            self._archive.make(self._poller, lambda: self._terminating)

    def _read_to_the_end(self) -> None:
        """Whatever the window says: the kernel drops what a dead process's socket holds for too long."""
        deadline = time.monotonic() + _END_OF_OUTPUT_TIMEOUT
        while True:
            self._jvm.drain(self._forward)
            if not self._jvm.output_open or time.monotonic() >= deadline:
                return
            self._jvm.watch(self._poller, self._forward)
            self._link.wait(_TURN)

    @property
    def _holding(self) -> bool:
        """Whether the output of a JVM that never had a task still waits for a worker."""
        return not (self._session.peer or self._terminating) and time.monotonic() < self._hold_until

    def _terminate(self) -> None:
        self._terminating = True
        self._stop(Cause.POD_STOPPING, grace=math.inf)

    def _turn(self) -> None:
        self._deliver()
        self._send_report()
        self._link.wait(min(_TURN, max(self._kill_at - time.monotonic(), 0.05)))
        # Before the caller decides what to wait for next: this can make room for output, or drain the rest.
        self._deliver()
        if self._link.connection.connected:
            self._connected_at = time.monotonic()

    def _deliver(self) -> None:
        durable = self._streams.durable
        self._link.deliver({} if durable else self._jvm.sinks, self._delivered)
        if durable and (fd := self._jvm.sinks.get(Channel.COMM)) is not None:
            try:
                durable.deliver(partial(os.write, fd))
            except BlockingIOError:
                self._poller.on_writable(fd, lambda: None)
            except ConnectionError:
                pass  # The JVM has gone, which the entrypoint reports.
        self._streams.refill()

    def _advance(self) -> None:
        now = time.monotonic()
        try:
            if self._cause is None:
                self._boot.advance()
        except NotPrepared as error:
            self._stop(error.cause, str(error))
        if self._boot_seconds is None and self._jvm.started_at is not None:
            self._check_boot(now - self._jvm.started_at)
        if self._session.peer_action is Action.TERM:
            self._stop(Cause.SIGNALLED, grace=math.inf)
        elif self._session.peer_action is Action.STOP:
            self._abandoned = True
            self._stop(Cause.SIGNALLED)
        if self._task_deadline is not None and now >= self._task_deadline:
            self._dumps.before_stop(lambda: self._stop(Cause.TASK_TIMEOUT))
        self._dumps.advance()
        if not self._peer_may_return():
            self._stop(Cause.DISMISSED if self._link.connection.dismissed else Cause.LINK_LOST)
        if now >= self._kill_at:
            self._jvm.send_signal("KILL")

    def _peer_may_return(self) -> bool:
        if self._abandoned or self._link.connection.dismissed or self._link.violation:
            return False
        # A detached task is the operator's to end, so it needs only the relay.
        if self._session.peer is None or self._streams.detach_timeout:
            return time.monotonic() - self._connected_at < self._reconnect_timeout
        return self._link.apart_for < self._reconnect_timeout

    def _check_boot(self, elapsed: float) -> None:
        if self._cause is not None:
            return
        if not self._jvm.connected:
            if elapsed >= self._startup_timeout:
                self._stop(Cause.STARTUP_TIMEOUT, grace=0)
        # A deploy may have replaced a JAR between the first check and the JVM's opening it.
        elif mismatch := first_mismatch(self._jars_on_volumes):
            self._stop(Cause.JAR_MISMATCH, mismatch, grace=0)
        else:
            self._boot_seconds = round(elapsed, 3)

    def _stop(self, cause: Cause, detail: str = "", grace: float | None = None) -> None:
        if cause is Cause.SIGNALLED and (durable := self._streams.durable):
            durable.joinable = False  # Airflow has stopped the task, so the next try starts afresh.
        if self._jvm.ended:
            return
        if self._cause is None:
            self._cause, self._detail = cause, detail
        if self._term_sent_at is None:
            self._term_sent_at = time.monotonic()
            self._jvm.send_signal("TERM")
        if grace is None:
            grace = self._grace if self._session.peer else STOP_GRACE
        self._kill_at = min(self._kill_at, self._term_sent_at + grace)

    def _forward(self, channel: Channel, data: bytes) -> None:
        if channel in (Channel.STDOUT, Channel.STDERR):
            self._heap_exhausted = self._heap_exhausted or _OUT_OF_MEMORY in data
            # What a task prints may hold secrets, which only Airflow can mask.
            if self._session.peer is None:
                self._boot_output.add(data)
        self._dumps.take(channel, data)
        self._streams.write(channel, data)

    def _delivered(self, record: Data) -> None:
        if record.channel is Channel.TIME_LIMIT:
            self._dumps.before_stop(lambda: self._stop(Cause.SIGNALLED, grace=math.inf))
        elif record.channel is Channel.COMM and (durable := self._streams.durable):
            durable.receive(record)
        if self._task_deadline is None and self._session.peer is not None:
            timeout = self._session.peer.options.get("taskTimeout")
            self._task_deadline = time.monotonic() + (timeout or math.inf)

    def _on_relay_notice(self, notice: dict[str, Any]) -> None:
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

    def _report(self) -> dict[str, Any]:
        report: dict[str, Any] = {"used": self._session.peer is not None, **self._streams.report()}
        if not self._jvm.ended:
            if self._boot_seconds is None or (self._cause and not report["used"]):
                return {**report, "stage": Stage.PREPARING if self._boot.waiting_for_jars else Stage.BOOTING}
            boot = {
                "bootSeconds": self._boot_seconds,
                "classArchive": bool(self._archive and self._archive.used),
            }
            return {**report, "stage": Stage.READY, **boot, DUMPS_THREADS: True}
        detail = self._detail
        if self._cause is Cause.LINK_LOST:
            detail = str(self._link.violation or self._link.connection.problem or "")[:500]
        return {
            **report,
            "stage": Stage.EXITED,
            "bootSeconds": self._boot_seconds,
            "code": self._jvm.exit_code,
            "cause": self._cause,
            "detail": detail or ("" if report["used"] else self._boot_output.text()),
            "heapExhausted": self._heap_exhausted,
            "drained": self._streams.drained,
            "outputComplete": self._jvm.output_complete,
            "outputHeld": self._holding,
        }

    def _send_report(self) -> None:
        if self._link.connection.connected and (report := self._report()) != self._reported:
            self._reported = report
            self._link.connection.send(Report(report))

    def _send_final_report(self) -> None:
        report = self._report()
        # The operator reads this copy if it misses the other.
        with contextlib.suppress(OSError), open(_TERMINATION_LOG, "w", encoding="utf-8") as log:
            json.dump(report, log, ensure_ascii=False)
        deadline = time.monotonic() + _FINAL_REPORT_TIMEOUT
        while not self._link.connection.dismissed and time.monotonic() < deadline:
            self._send_report()
            if self._link.connection.connected and not self._link.connection.congested:
                return
            self._link.wait(0.1)
