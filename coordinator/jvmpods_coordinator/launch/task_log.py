"""What a launch writes to Airflow's task log, where no supervisor reads the JVM's streams for it."""

from __future__ import annotations

import time
from collections import defaultdict, deque
from collections.abc import Callable

from structlog.typing import FilteringBoundLogger

from jvmpods_coordinator.jars.describe import combined_fingerprint
from jvmpods_coordinator.launch.task import JvmTask
from jvmpods_link.protocol.messages import Channel, Data

INCOMPLETE = "The JVM's output in this log may be incomplete"
_LONGEST_LINE = 16 * 1024 * 1024
_QUOTED_LINES, _LONGEST_QUOTED_LINE = 20, 1000


class TaskLog:
    """`named` returns the logger of a name. The streams get those that Airflow gives a local JVM's."""

    def __init__(self, named: Callable[[str], FilteringBoundLogger]) -> None:
        self.own = named("jvmpods")
        self._began = time.monotonic()
        self._writers: dict[Channel, Callable[[str], object]] = {
            Channel.STDOUT: named("task.stdout").info,
            Channel.STDERR: named("task.stderr").error,
            Channel.LOGS: named("task").info,
        }
        self._unfinished: defaultdict[Channel, bytearray] = defaultdict(bytearray)
        self._stderr: deque[str] = deque(maxlen=_QUOTED_LINES)

    @property
    def end_of_stderr(self) -> str:
        return "\n".join(self._stderr)

    def write(self, record: Data) -> None:
        if record.channel not in self._writers:
            return
        unfinished = self._unfinished[record.channel]
        *lines, rest = record.payload.split(b"\n")
        for line in lines:
            self._write_line(record.channel, bytes(unfinished) + line)
            unfinished.clear()
        unfinished += rest
        if len(unfinished) >= _LONGEST_LINE:
            self.flush()

    def flush(self) -> None:
        """Write the lines that have no newline."""
        for channel, unfinished in self._unfinished.items():
            if unfinished:
                self._write_line(channel, bytes(unfinished))
                unfinished.clear()

    def started(self, task: JvmTask, submitted_at: float, created_at: float) -> None:
        """The start is timed from this log's creation."""
        status, ready = task.status, time.monotonic()
        self.own.info(
            f"Running in {task.pod}, after a {(status.start or 'cold').lower()} start of "
            f"{ready - self._began:.2f} s",
            node=status.node,
            jars_fingerprint=combined_fingerprint(task.spec.pod.jars),
            find_jars_ms=round((submitted_at - self._began) * 1000),
            submit_ms=round((created_at - submitted_at) * 1000),
            wait_for_jvm_ms=round((ready - created_at) * 1000),
            class_archive=bool(status.class_archive),
            jvm_boot_ms=round((status.boot_seconds or 0) * 1000),
        )

    def _write_line(self, channel: Channel, line: bytes) -> None:
        text = line.decode(errors="replace").removesuffix("\r")
        self._writers[channel](text)
        if channel is Channel.STDERR:
            # Never cut, since half a secret would not be masked.
            self._stderr.append(text if len(text) <= _LONGEST_QUOTED_LINE else "[...]")
