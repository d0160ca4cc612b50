"""A job's task log, in which each line has its own level and a stack trace is one record."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable

import structlog
from structlog.processors import CallsiteParameterAdder
from structlog.typing import FilteringBoundLogger

from jvmpods_coordinator.launch.task_log import STREAMS, Masker, TaskLog
from jvmpods_coordinator.output.excerpt import excerpt
from jvmpods_coordinator.output.lines import Lines
from jvmpods_coordinator.output.records import Records
from jvmpods_link.protocol.messages import Channel, Data
from jvmpods_link.sidecar import tail

JOIN_TIME = 0.3
"""Seconds for which a record waits for more of its lines."""
PROGRESS_INTERVAL = 2.0
"""Well below `SAVE_TIME`, after which the sidecar forgets what a worker has taken."""
_GROUP, _END_GROUP, _MOST_GROUPS = "::group::", "::endgroup::", 1000


def _as_printed(name: str) -> FilteringBoundLogger:
    """The job has chosen its levels itself, and a line of our source says nothing about its output."""
    steps = [
        step for step in structlog.get_config()["processors"] if type(step) is not CallsiteParameterAdder
    ]
    every_level = structlog.make_filtering_bound_logger(0)
    logger: FilteringBoundLogger = structlog.wrap_logger(None, steps, every_level, logger_factory_args=[name])
    return logger.bind()


class JobLog(TaskLog):
    """It holds text back, so its owner calls `write_due` after `due_in`, and `flush` or `hand_over` last."""

    def __init__(
        self,
        masker: Masker,
        format_output: Callable[[str], str | None] | None = None,
        named: Callable[[str], FilteringBoundLogger] | None = None,
    ) -> None:
        """`format_output` rewrites each masked line of the job's, or leaves it out with None."""
        super().__init__(named or structlog.get_logger, masker)
        self._format_output = format_output
        self._loggers = {channel: (named or _as_printed)(name) for channel, name in STREAMS.items()}
        self._records = Records()
        self._progress_at: dict[Channel, float] = {}
        self._spent_logging = 0.0
        self._open_groups = 0
        self._lock = threading.Lock()
        self._tail = tail.Tail()
        self._pods_tail = b""
        self._whole = True
        self._ended_at: float | None = None

    @property
    def due_in(self) -> float:
        """Seconds until `write_due` has something to write."""
        progress = min(self._progress_at.values(), default=math.inf) - time.monotonic()
        return max(min(self._records.held_since + JOIN_TIME - self._clock(), progress), 0)

    @property
    def line_is_cut(self) -> bool:
        """Whether a part of an unfinished line has been logged, which the next worker would log again."""
        return any(lines.is_cut for lines in self._lines.values())

    def write(self, record: Data) -> None:
        channel = record.channel
        if channel is Channel.TAIL:
            self._pods_tail += record.payload
        elif channel in STREAMS:
            self._tail.add(channel, record.payload, time.monotonic())
            super().write(record)
            if self._lines[channel].has_progress:
                self._progress_at.setdefault(channel, time.monotonic() + PROGRESS_INTERVAL)

    def write_due(self) -> None:
        """Not for the main thread."""
        for channel, due in list(self._progress_at.items()):
            if due <= time.monotonic():
                del self._progress_at[channel]
                if self._lines[channel].has_progress:
                    self._write_lines(channel, self._lines[channel].progress())
        self._write_records(self._clock() - JOIN_TIME)

    def hand_over(self) -> None:
        """Write all that the sidecar will not give the next worker again. Not for the main thread."""
        for channel in STREAMS:
            self._write_lines(channel, self._lines[channel].progress(last=True))
        self._write_rest()

    def broken_off(self) -> None:
        """The rest of the unfinished lines will not come."""
        self._whole = False
        for lines in self._lines.values():
            lines.broken_off()

    def failure_excerpt(self) -> str:
        """What the output says of why the job has failed. It is masked, and may be empty."""
        if self._pods_tail and self._whole:
            chunks = tail.decode(self._pods_tail)
        else:
            chunks = self._tail.chunks(self._ended_at or time.monotonic())
        streams = {channel: Lines(self.secrets) for channel in STREAMS}
        printed = [(age, channel, streams[channel].feed(data)) for age, channel, data in chunks]
        for channel, stream in streams.items():
            if not self._whole or self._ended_at is None:
                stream.broken_off()
            printed.append((0, channel, stream.end()))
        return excerpt(
            ((age, channel, self._formatted(lines)) for age, channel, lines in printed), self._redact
        )

    def _formatted(self, lines: list[str]) -> list[str]:
        if self._format_output is None or not lines:
            return lines
        masked = self._redact("\n".join(lines)).split("\n")
        return [line for line in map(self._format_output, masked) if line is not None]

    def _flush(self) -> None:
        self._ended_at = time.monotonic()
        super()._flush()
        self._write_rest()

    def _write_rest(self) -> None:
        self._write_records(math.inf)
        # Airflow's page would fold all that follows into such a group, even why the task has failed.
        for _ in range(min(self._open_groups, _MOST_GROUPS)):
            self.own.info(_END_GROUP)
        self._open_groups = 0

    def _clock(self) -> float:
        """It stands still while the log is slow, since the rest of a trace cannot be read meanwhile."""
        return time.monotonic() - self._spent_logging

    def _write_lines(self, channel: Channel, lines: list[str]) -> None:
        if lines:
            with self._lock:
                self._records.add(channel, lines, self._clock())
            self._write_records(-math.inf)

    def _write_records(self, begun_by: float) -> None:
        # An interrupted worker flushes while another thread may still write.
        with self._lock:
            began = time.monotonic()
            for record in self._records.take(begun_by):
                if lines := self._formatted(record.lines):
                    text = self._redact("\n".join(lines))
                    getattr(self._loggers[record.channel], record.level)(text)
                    if _GROUP in text:
                        self._open_groups += 1
                    elif self._open_groups and _END_GROUP in text:
                        self._open_groups -= 1
            self._spent_logging += time.monotonic() - began
