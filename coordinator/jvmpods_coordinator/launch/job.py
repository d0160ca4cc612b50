"""A plain `main` in a pod whose JVM is ready: sends its inputs, and follows it to its end."""

from __future__ import annotations

import contextlib
import json
import math
import os
import time
from dataclasses import dataclass
from typing import Any

from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.launch.proxy_run import ProxyRun
from jvmpods_coordinator.launch.task_log import TaskLog
from jvmpods_link.protocol.constants import DUMPS_THREADS, LAST_DUMP_TIMEOUT
from jvmpods_link.protocol.messages import Action, Channel, Data
from jvmpods_link.proxy.worker_link import WorkerLink
from jvmpods_link.transport.poller import Poller

_LONGEST_ENTRY = 128 * 1024 - 4
"""Linux's limit for one argument or variable, less `-D` and the NUL."""
_LARGEST_INPUT = 1024 * 1024
_TURN = 0.5
_OOM_EXIT_CODE = 3
_BACKLOG_SIZE = 128 * 1024
"""More bytes than this in a turn are a backlog. A steady trickle must not keep a deferrable job's worker."""
_MOST_COLLECTED = 256 * 1024 * 1024
"""Bytes after which it leaves all the same."""
_ACKNOWLEDGE_TIMEOUT = 3.0


@dataclass(frozen=True)
class JobInput:
    args: list[str]
    properties: dict[str, str]
    env: dict[str, str]

    def encode(self) -> bytes:
        """In the form that Job.java reads. The limits are those of a new JVM, which any job may need."""
        entries = {
            **{f"args[{position}]": f"A{value}" for position, value in enumerate(self.args)},
            **{f"properties[{name!r}]": f"D{name}={value}" for name, value in self.properties.items()},
            **{f"env[{name!r}]": f"E{name}={value}" for name, value in self.env.items()},
        }
        hint = "Pass the place of large data, such as a URL, instead of the data."
        for where, entry in entries.items():
            if len(entry.encode()) > _LONGEST_ENTRY:
                raise LaunchError(Reason.INVALID_CONFIG, f"{where} is past Linux's limit of 128 KiB. {hint}")
        data = "".join(f"{entry}\0" for entry in entries.values()).encode()
        if len(data) > _LARGEST_INPUT:
            message = (
                f"args, properties and env have {len(data):,} bytes, and the limit is {_LARGEST_INPUT:,}."
            )
            raise LaunchError(Reason.INVALID_CONFIG, f"{message} {hint}")
        return len(data).to_bytes(4) + data


class Detached(Exception):
    """The job runs on without this worker, which has logged that many of its records."""

    def __init__(self, delivered: int) -> None:
        super().__init__("The job runs on without this worker.")
        self.delivered = delivered


class JobRun:
    """The sidecar keeps the job's result until `close`, so that a next try can still get it."""

    def __init__(self, proxy_run: ProxyRun, log: TaskLog) -> None:
        self.xcom = bytearray()
        self._proxy_run = proxy_run
        self._log = log
        self._poller = Poller()
        self._link = WorkerLink(proxy_run.proxy_dir, self._poller)
        self._parent = os.getppid()
        self._exit: dict[str, Any] | None = None
        self._stop_asked = self._stopping = False
        self._collected = 0

    def stop(self) -> None:
        """Safe to call from a signal handler."""
        self._stop_asked = self._stopping = True

    def run(self, encoded_input: bytes, grace: float, *, defer: bool = False) -> int | None:
        """Return the code of a JVM that ended by itself. For any other end, `ProxyRun.explain` says why.

        With `defer` it raises `Detached` as soon as the job has its input and no output waits.
        """
        self._link.session.write(Channel.COMM, encoded_input)
        try:
            outcome = self._follow(defer=defer)
        except BaseException as error:
            # As at `execution_timeout`. What the shutdown hooks print belongs in the log.
            self._finish(self._follow(time.monotonic() + grace + self._stop_for(error)))
            raise
        self._finish(outcome)
        if outcome.get("detached"):
            raise Detached(self._link.session.delivered)
        if self._exit is None or self._exit["cause"]:
            return None
        # That code is the JVM's own, and must not pass for one of `skip_on_exit_code`.
        return (
            None
            if self._exit["heapExhausted"] and self._exit["code"] == _OOM_EXIT_CODE
            else self._exit["code"]
        )

    def _stop_for(self, error: BaseException) -> float:
        """Return the seconds that may pass before the JVM gets its TERM."""
        session, self._stopping = self._link.session, True
        # By name, since a launch imports nothing of Airflow.
        if type(error).__name__ == "AirflowTaskTimeout" and session.peer:
            if session.peer.options.get(DUMPS_THREADS):
                session.write(Channel.TIME_LIMIT, b"!")
                return LAST_DUMP_TIMEOUT
            self._log.own.warning(
                "The pod's sidecar is too old for a thread dump. Upgrade the jvmpods chart."
            )
        self.stop()
        return 0

    def close(self) -> None:
        """Let the pod go, if the job has ended."""
        link, deadline = self._link, time.monotonic() + _ACKNOWLEDGE_TIMEOUT
        with contextlib.closing(self._poller), contextlib.closing(link.driver.connection):
            if self._exit is not None:
                # The link may have lapsed while Airflow stored the result. Look first: the sidecar leaves
                # as soon as it has the acknowledgement, which would then look like a lapse.
                link.wait(0)
                while not (link.session.live or link.loss()) and time.monotonic() < deadline:
                    link.wait(_TURN)
                link.session.consume()
            link.driver.flush()

    def _finish(self, outcome: dict[str, Any]) -> None:
        self._proxy_run.proxy_dir.set_outcome(outcome)
        if not outcome.get("detached"):
            self._log.flush()
        self._proxy_run.warn_if_output_is_incomplete()
        self._proxy_run.log_usage(self._log.own.info)

    def _follow(self, until: float = math.inf, *, defer: bool = False) -> dict[str, Any]:
        session, since, collected = self._link.session, time.monotonic(), 0
        while (outcome := self._step()) is None and time.monotonic() < until:
            if not session.live or self._collected - collected > _BACKLOG_SIZE:
                since, collected = time.monotonic(), self._collected
            paused = time.monotonic() - since >= _TURN or self._collected > _MOST_COLLECTED
            if defer and paused and session.live and session.drained and not self._stopping:
                return {"detached": True}
            self._link.wait(_TURN)
        return outcome or {"lost": "the JVM did not stop in time"}

    def _step(self) -> dict[str, Any] | None:
        if os.getppid() != self._parent:
            return self._link.leave()
        if self._stop_asked:
            self._stop_asked = False
            self._link.session.signal(Action.TERM)
        while (record := self._link.session.peek()) is not None:
            if record.channel is Channel.EXIT:
                self._exit = json.loads(record.payload)
                return {"exit": self._exit}
            self._take(record)
            self._link.session.consume()
        if change := self._link.state_change():
            getattr(self._log.own, change[0])(change[1])
        return self._link.loss()

    def _take(self, record: Data) -> None:
        self._collected += len(record.payload)
        if record.channel is Channel.XCOM:
            self.xcom += record.payload
        else:
            self._log.write(record)
