"""The JVM proxy: acts towards Airflow's supervisor as the JVM would, while the JVM runs in a pod."""

from __future__ import annotations

import json
import os
import signal
import time
from collections.abc import Callable

from jvmpods_link.protocol.messages import MAX_PAYLOAD, Action, Channel, Data
from jvmpods_link.proxy.values import ExitReport, Outcome
from jvmpods_link.proxy.worker_link import WorkerLink


class JvmProxy:
    """`comm` and `logs` are the descriptors of the supervisor's sockets."""

    def __init__(
        self, link: WorkerLink, comm: int, logs: int, on_record: Callable[[Data], None] = lambda record: None
    ) -> None:
        self.on_signal: Callable[[], object] = self.stop
        self._link = link
        self._session = link.session
        self._on_record = on_record
        self._sinks = {Channel.COMM: comm, Channel.LOGS: logs, Channel.STDOUT: 1, Channel.STDERR: 2}
        self._exit: ExitReport | None = None
        self._comm_ended = False
        self._signalled = self._stop_asked = self._leaving = False
        self._between_log_lines = True
        self._note = b""

    def run(self) -> Outcome:
        for number in (signal.SIGTERM, signal.SIGINT):
            self._link.poller.on_signal(number, lambda: setattr(self, "_signalled", True))
        for fd in self._sinks.values():
            os.set_blocking(fd, False)
        while (outcome := self._step()) is None:
            self._link.wait()
        self._link.driver.flush()
        for fd in self._sinks.values():
            os.set_blocking(fd, True)
        return outcome

    def stop(self) -> None:
        """From any thread, as is the next."""
        self._stop_asked = True

    def leave(self) -> None:
        self._leaving = True

    def _step(self) -> Outcome | None:
        if self._leaving or self._comm_ended or self._link.orphaned:
            return self._link.leave()
        if self._signalled:
            self._signalled = False
            self.on_signal()
        if self._stop_asked:
            self._stop_asked = False
            self._session.signal(Action.TERM)
        if not self._write_note():
            return None
        self._link.driver.deliver(self._sinks, self._delivered)
        if self._exit is not None:
            return self._exit
        if self._session.peek() is None:
            if lost := self._link.loss():
                return lost
            if self._between_log_lines and (change := self._link.state_change()):
                self._log(*change)
        if self._session.writable:
            self._link.poller.on_readable(self._sinks[Channel.COMM], self._read_comm)
        return None

    def _read_comm(self) -> None:
        try:
            data = os.read(self._sinks[Channel.COMM], MAX_PAYLOAD)
        except BlockingIOError:
            return
        except ConnectionError:
            data = b""
        self._comm_ended = not data
        self._session.write(Channel.COMM, data)

    def _delivered(self, record: Data) -> None:
        if record.channel is Channel.EXIT:
            self._exit = ExitReport.decode(record.payload)
        elif record.channel is Channel.LOGS:
            self._between_log_lines = record.payload.endswith(b"\n")
        self._on_record(record)

    def _log(self, level: str, event: str) -> None:
        line = {
            "event": event,
            "level": level,
            "logger": "jvmpods",
            "timestamp": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        }
        self._note = json.dumps(line).encode() + b"\n"
        self._write_note()

    def _write_note(self) -> bool:
        """Nothing else is delivered meanwhile, since half a line would spoil the JVM's next one."""
        fd = self._sinks[Channel.LOGS]
        try:
            while self._note:
                self._note = self._note[os.write(fd, self._note) :]
        except BlockingIOError:
            self._link.poller.on_writable(fd, lambda: None)
        except ConnectionError:
            self._note = b""
        return not self._note
