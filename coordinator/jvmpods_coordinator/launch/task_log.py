"""What a launch writes to Airflow's task log, where no supervisor reads the JVM's streams for it."""

from __future__ import annotations

import itertools
import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from contextvars import copy_context
from functools import partial
from queue import SimpleQueue
from typing import Any, Protocol, cast

from structlog.typing import FilteringBoundLogger

from jvmpods_coordinator.jars.describe import combined_fingerprint
from jvmpods_coordinator.launch.task import JvmTask
from jvmpods_link.protocol.constants import LONGEST_LINE
from jvmpods_link.protocol.lines import start_of_character
from jvmpods_link.protocol.messages import Channel, Data

INCOMPLETE = "The JVM's output in this log may be incomplete"
_QUOTED_LINES, _LONGEST_QUOTED_LINE = 20, 1000


class Masker(Protocol):
    """Has the secrets that the loggers mask."""

    def known(self) -> set[str]: ...

    def add(self, secrets: Iterable[str]) -> None: ...

    def redact(self, text: str) -> str: ...


class TaskLog:
    """`named` returns the logger of a name. The streams get those that Airflow gives a local JVM's."""

    def __init__(self, named: Callable[[str], FilteringBoundLogger], masker: Masker | None = None) -> None:
        self.own = cast(FilteringBoundLogger, _OffMainThread(named("jvmpods")))
        self._masker = masker
        self._began = time.monotonic()
        self._writers: dict[Channel, Callable[[str], object]] = {
            Channel.STDOUT: named("task.stdout").info,
            Channel.STDERR: named("task.stderr").error,
            Channel.LOGS: named("task").info,
        }
        self._unfinished: defaultdict[Channel, bytearray] = defaultdict(bytearray)
        self._cut: set[Channel] = set()
        self._stderr: deque[str] = deque(maxlen=_QUOTED_LINES)

    @property
    def end_of_stderr(self) -> str:
        return "\n".join(self._stderr)

    def failure_excerpt(self) -> str:
        """What the output says of why the job has failed. It is masked, and may be empty."""
        return self.end_of_stderr

    @property
    def line_is_cut(self) -> bool:
        """Whether a part of an unfinished line has been logged."""
        return bool(self._cut)

    def secrets(self) -> set[str]:
        return self._masker.known() if self._masker else set()

    def mask(self, secrets: Iterable[str]) -> None:
        if self._masker:
            self._masker.add(secrets)

    def write(self, record: Data) -> None:
        if record.channel in self._writers:
            _off_main_thread(self._write, record.channel, record.payload)

    def flush(self) -> None:
        """Write the lines that have no newline."""
        for channel, unfinished in self._unfinished.items():
            if unfinished:
                _off_main_thread(self._write_line, channel, bytes(unfinished))
                unfinished.clear()

    def broken_off(self) -> None:
        """The rest of the unfinished lines will not come, so one may end in the first half of a secret."""
        for secret, line in itertools.product(self._encoded_secrets(), self._unfinished.values()):
            starts = range(max(len(line) - len(secret) + 1, 0), len(line))
            start = next(
                (at for at in starts if line[at] == secret[0] and secret.startswith(line[at:])), None
            )
            if start is not None:
                line[start:] = b"***"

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

    def _write(self, channel: Channel, data: bytes) -> None:
        unfinished = self._unfinished[channel]
        *lines, rest = data.split(b"\n")
        for line in lines:
            self._write_line(channel, bytes(unfinished) + line)
            unfinished.clear()
        if lines:
            self._cut.discard(channel)
        unfinished += rest
        if len(unfinished) > LONGEST_LINE:
            self._write_start(channel, unfinished)

    def _write_start(self, channel: Channel, line: bytearray) -> None:
        """Cut neither a character nor a secret, whose halves would not be masked."""
        secrets = self._encoded_secrets()
        for secret in secrets:
            line[:] = line.replace(secret, b"***")
        # The last bytes may be the start of one.
        if (end := len(line) - max(map(len, secrets), default=1)) > 0:
            end = start_of_character(line, end)
            self._cut.add(channel)
            self._write_line(channel, bytes(line[:end]))
            del line[:end]

    def _encoded_secrets(self) -> list[bytes]:
        return sorted((text.encode(errors="replace") for text in self.secrets()), key=len, reverse=True)

    def _write_line(self, channel: Channel, line: bytes) -> None:
        text = line.decode(errors="replace").removesuffix("\r")
        if self._masker:
            # The supervisor masks the task log, but not the copy that it writes to the worker's stdout.
            text = self._masker.redact(text)
        self._writers[channel](text)
        if channel is Channel.STDERR:
            # Never cut, since half a secret would not be masked.
            self._stderr.append(text if len(text) <= _LONGEST_QUOTED_LINE else "[...]")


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
