"""What a launch writes to Airflow's task log, where no supervisor reads the JVM's streams for it."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, Protocol, cast

from structlog.typing import FilteringBoundLogger

from jvmpods_coordinator.jars.describe import combined_fingerprint
from jvmpods_coordinator.launch.task import JvmTask
from jvmpods_coordinator.output.lines import Lines
from jvmpods_link.protocol.messages import Channel, Data

INCOMPLETE = "The JVM's output in this log may be incomplete"
STREAMS = {Channel.STDOUT: "task.stdout", Channel.STDERR: "task.stderr"}
"""The names of their loggers."""


class Masker(Protocol):
    """Has the secrets that the loggers mask."""

    def known(self) -> set[str]: ...

    def add(self, secrets: Iterable[str]) -> None: ...

    def redact(self, text: str) -> str: ...


class TaskLog:
    """`named` returns the logger of a name. The streams get those that Airflow gives a local JVM's."""

    def __init__(self, named: Callable[[str], FilteringBoundLogger], masker: Masker | None = None) -> None:
        self.own = cast(FilteringBoundLogger, _OffMainThread(named("jvmpods")))
        self._named = named
        self._masker = masker
        self._began = time.monotonic()
        self._writers: dict[Channel, Callable[[str], object]] = {
            Channel.STDOUT: named(STREAMS[Channel.STDOUT]).info,
            Channel.STDERR: named(STREAMS[Channel.STDERR]).error,
            Channel.LOGS: named("task").info,
        }
        self._lines = {channel: Lines(self.secrets) for channel in self._writers}

    def secrets(self) -> set[str]:
        return self._masker.known() if self._masker else set()

    def mask(self, secrets: Iterable[str]) -> None:
        if self._masker:
            self._masker.add(secrets)

    def write(self, record: Data) -> None:
        if lines := self._lines.get(record.channel):
            _off_main_thread(self._write_lines, record.channel, lines.feed(record.payload))

    def flush(self) -> None:
        """Write the lines that have no newline."""
        _off_main_thread(self._flush)

    def other_container(self, name: str, line: bytes) -> str:
        """Log a whole line of a container that is not the task's, and return it masked."""
        text = self._redact(line.decode(errors="replace").removesuffix("\r"))
        _off_main_thread(self._named(f"container.{name}").info, text)
        return text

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

    def _flush(self) -> None:
        for channel, lines in self._lines.items():
            self._write_lines(channel, lines.end())

    def _write_lines(self, channel: Channel, lines: list[str]) -> None:
        for line in lines:
            self._writers[channel](self._redact(line))

    def _redact(self, text: str) -> str:
        """The supervisor masks the task log, but not the copy that it writes to the worker's stdout."""
        return self._masker.redact(text) if self._masker else text


class _OffMainThread:
    def __init__(self, logger: FilteringBoundLogger) -> None:
        self._logger = logger

    def __getattr__(self, name: str) -> Callable[..., None]:
        return partial(_off_main_thread, getattr(self._logger, name))


def _off_main_thread(log: Callable[..., object], /, *args: Any, **kwargs: Any) -> None:
    """Airflow's handler of `execution_timeout` logs. It would deadlock if it interrupted a log call."""
    if threading.current_thread() is not threading.main_thread():
        log(*args, **kwargs)
        return
    ended: SimpleQueue[Exception | None] = SimpleQueue()

    def call() -> None:
        try:
            log(*args, **kwargs)
        except Exception as error:
            ended.put(error)
        else:
            ended.put(None)

    threading.Thread(target=copy_context().run, args=(call,), daemon=True).start()
    if error := ended.get():
        raise error
