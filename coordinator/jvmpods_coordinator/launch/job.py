"""A plain `main` in a pod whose JVM is ready: sends its inputs, and follows it to its end."""

from __future__ import annotations

import contextlib
import math
import time
from dataclasses import dataclass

from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.launch.run import Run
from jvmpods_link.protocol.constants import LAST_DUMP_TIMEOUT
from jvmpods_link.protocol.messages import Action, Channel, Data
from jvmpods_link.proxy.values import Detached, ExitReport, Lost, Outcome
from jvmpods_link.proxy.worker_link import TURN

_LONGEST_ENTRY = 128 * 1024 - 4
"""Linux's limit for one argument or variable, less `-D` and the NUL."""
_LARGEST_INPUT = 1024 * 1024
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


def own_exit_code(outcome: Outcome) -> int | None:
    """The code with which the job chose to exit, if it did. For any other end, `Run.explain` says why."""
    if not isinstance(outcome, ExitReport) or outcome.cause:
        return None
    # That code is the JVM's own, and must not pass for one of `skip_on_exit_code`.
    return None if outcome.heap_exhausted and outcome.code == _OOM_EXIT_CODE else outcome.code


class JobLink:
    """The sidecar keeps the job's result until `close`, so that a next try can still get it."""

    def __init__(self, run: Run) -> None:
        self.xcom = bytearray()
        self._run = run
        self._link = run.open_link()
        self._exited = self._stop_asked = self._stopping = False
        self._collected = 0

    def stop(self) -> None:
        """Safe to call from a signal handler."""
        self._stop_asked = self._stopping = True

    def follow(self, encoded_input: bytes, time_limit: type[BaseException], *, defer: bool) -> Outcome:
        """With `defer` it detaches as soon as the job has its input and no output waits.

        An exception stops the job, and one of the class `time_limit` gets a thread dump first.
        """
        session = self._link.session
        session.write(Channel.COMM, encoded_input)
        try:
            outcome = self._follow(defer=defer)
        except BaseException as error:
            self._stopping, grace = True, float(self._run.task.spec.pod.termination_grace_seconds)
            if isinstance(error, time_limit) and session.peer:
                session.write(Channel.TIME_LIMIT, b"!")
                grace += LAST_DUMP_TIMEOUT
            else:
                self.stop()
            # What the shutdown hooks print belongs in the log.
            self._run.finish(self._follow(time.monotonic() + grace))
            raise
        self._run.finish(outcome)
        return outcome

    def close(self) -> None:
        """Let the pod go, if the job has ended."""
        deadline = time.monotonic() + _ACKNOWLEDGE_TIMEOUT
        with contextlib.closing(self._link) as link:
            if self._exited:
                # The link may have lapsed while Airflow stored the result. Look first: the sidecar leaves
                # as soon as it has the acknowledgement, which would then look like a lapse.
                link.wait(0)
                while not (link.session.live or link.loss()) and time.monotonic() < deadline:
                    link.wait()
                link.session.consume()

    def _follow(self, until: float = math.inf, *, defer: bool = False) -> Outcome:
        session, since, collected = self._link.session, time.monotonic(), 0
        while (outcome := self._step()) is None and time.monotonic() < until:
            if not session.live or self._collected - collected > _BACKLOG_SIZE:
                since, collected = time.monotonic(), self._collected
            paused = time.monotonic() - since >= TURN or self._collected > _MOST_COLLECTED
            if defer and paused and session.live and session.drained and not self._stopping:
                return Detached(session.delivered)
            self._link.wait()
        return outcome or Lost("the JVM did not stop in time")

    def _step(self) -> Outcome | None:
        link = self._link
        if link.orphaned:
            return link.leave()
        if self._stop_asked:
            self._stop_asked = False
            link.session.signal(Action.TERM)
        while (record := link.session.peek()) is not None:
            if record.channel is Channel.EXIT:
                self._exited = True
                return ExitReport.decode(record.payload)
            self._take(record)
            link.session.consume()
        if change := link.state_change():
            getattr(self._run.log.own, change[0])(change[1])
        return link.loss()

    def _take(self, record: Data) -> None:
        self._collected += len(record.payload)
        if record.channel is Channel.XCOM:
            self.xcom += record.payload
        else:
            self._run.log.write(record)
