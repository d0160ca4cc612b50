"""Gives each of a job's lines its level, and joins those of a stack trace."""

from __future__ import annotations

import math
import re
from collections import deque
from dataclasses import dataclass
from enum import Enum, auto

from jvmpods_coordinator.output.levels import JUL_HEADING, Level, jul_level, level_of, plain_start
from jvmpods_link.protocol.messages import Channel

MOST_HELD = 256 * 1024
"""Characters that may wait for a trace to end. A longer one goes on in a new record."""

FRAME = re.compile(
    r"\s++(?:at [^\s(]++\(|\.\.\. \d++ (?:more|common frames omitted)|java\.lang\.Thread\.State: )"
)
_MENTION = re.compile(r"(?:Exception|Error|Throwable)(?::|$)")
_UNCAUGHT = 'Exception in thread "'
CAUSE = "Caused by: "
TRACEBACK = "Traceback (most recent call last):"
_LAST_WORDS = (_UNCAUGHT, "Exception: java.lang.OutOfMemoryError", "Terminating due to java.lang.")
_HEADER = re.compile(r"(?:Caused by: )?(?:[\w$]++\.)++[\w$]*(?:Exception|Error|Throwable)(?::|$)")
_BETWEEN_FRAMES = ("", "Driver stacktrace:")
"""Spark puts an executor's trace into the message of the driver's."""
_BETWEEN_TRACEBACKS = re.compile(
    r"During handling of the above exception|The above exception was the direct cause"
    r"|An exception was thrown from the Python worker"
)


@dataclass(slots=True, eq=False)
class Record:
    channel: Channel
    level: Level
    lines: list[str]
    since: float
    by_logger: bool = False
    """Whether it has a level of its own from a logging library."""
    is_trace: bool = False

    @property
    def text(self) -> str:
        return "\n".join(self.lines)


class Records:
    """They leave in the order of their first lines, so one that may still grow holds up those behind it."""

    def __init__(self) -> None:
        self._queue: deque[Record] = deque()
        self._size = 0
        self._streams = {each: _Stream(each, self._queue) for each in (Channel.STDOUT, Channel.STDERR)}

    @property
    def held_since(self) -> float:
        return self._queue[0].since if self._queue else math.inf

    def add(self, channel: Channel, lines: list[str], now: float) -> None:
        stream = self._streams[channel]
        for line in lines:
            stream.add(line, now)
        self._size += sum(map(len, lines)) + len(lines)

    def take(self, begun_by: float = -math.inf) -> list[Record]:
        """Those that are complete, and those that have waited since that time."""
        taken, queue = [], self._queue
        while queue:
            record, stream = queue[0], self._streams[queue[0].channel]
            if record is stream.open:
                if record.since > begun_by and self._size <= MOST_HELD:
                    break
                stream.close()
            if queue.popleft().lines:
                self._size -= sum(map(len, record.lines)) + len(record.lines)
                taken.append(record)
        return taken


class _After(Enum):
    """What a stream's last line was, which decides what can follow it in the same record."""

    PLAIN = auto()
    LOGGED = auto()
    JUL_HEADING = auto()
    MENTION = auto()
    """Of an exception. If frames follow, the lines up to them are its message."""
    THROWN = auto()
    """The same, but frames are so sure to follow that another exception's name is part of the message."""
    FRAME = auto()
    PYTHON_FRAME = auto()


class _Stream:
    def __init__(self, channel: Channel, queue: deque[Record]) -> None:
        self.open: Record | None = None
        self._channel = channel
        self._queue = queue
        self._after = _After.PLAIN
        self._undecided: list[Record] = []
        """Lines since the open record. Each stays a record of its own unless the trace goes on."""
        self._level: Level = "info"
        self._level_before: Level = "info"

    def close(self) -> None:
        self.open = None
        self._undecided.clear()

    def add(self, line: str, now: float) -> None:
        # A progress bar leaves the rest of its line to whatever is printed next.
        _, progress, shown = line.rpartition("\r")
        start = plain_start(shown)
        if level := level_of(line) or (level_of(shown) if progress else None):
            self._begin(line, level, now).by_logger = True
            self._after = _After.MENTION if _MENTION.search(start) else _After.LOGGED
            if line.endswith(TRACEBACK):
                self._after = _After.PYTHON_FRAME
        elif self._after is _After.JUL_HEADING and (level := jul_level(plain_start(line))):
            record = self._join(line, now)
            record.level, record.by_logger, self._level, self._after = level, True, level, _After.LOGGED
        elif start.startswith(_LAST_WORDS):
            self._begin(line, "error", now).is_trace = True
            self._after = _After.THROWN
        elif after := self._in_trace(start):
            if self._after is _After.PLAIN and self.open:
                # Only now is that line known for an exception's.
                self._level = "error" if _UNCAUGHT in self.open.lines[0] else self._level_before
                self.open.level = self._level
            self._join(line, now).is_trace = True
            self._after = after
        else:
            self._add_other(line, start, now)

    def _in_trace(self, start: str) -> _After | None:
        if self._after is _After.PYTHON_FRAME:
            return _After.PYTHON_FRAME if start.startswith(" ") else _After.MENTION
        if FRAME.match(start):
            return _After.FRAME
        if self.open and self._after is _After.FRAME:
            if start.lstrip().startswith((CAUSE, "Suppressed: ", "Wrapped by: ")):
                return _After.THROWN
            if start.startswith("\t") and not self._undecided:
                return _After.FRAME
        if start == TRACEBACK and self.open:
            before = (record.lines[-1] for record in [self.open, *self._undecided[-2:]][-2:])
            if any(_BETWEEN_TRACEBACKS.search(plain_start(line)) for line in before):
                return _After.PYTHON_FRAME
        return None

    def _add_other(self, line: str, start: str, now: float) -> None:
        after = self._after if self.open else _After.PLAIN
        if after is not _After.THROWN and start == TRACEBACK:
            self._begin(line, "error", now).is_trace = True
            self._after = _After.PYTHON_FRAME
        elif after is not _After.THROWN and _HEADER.match(start):
            self._begin(line, self._level, now)
            self._after = _After.MENTION
        elif JUL_HEADING.match(start):
            self._begin(line, "info", now)
            self._after = _After.JUL_HEADING
        elif after in (_After.MENTION, _After.THROWN) or (after is _After.FRAME and start in _BETWEEN_FRAMES):
            self._undecided.append(record := Record(self._channel, "info", [line], now))
            self._queue.append(record)
        else:
            level = self._level
            self._begin(line, "info", now)
            self._after = _After.PLAIN
            if not start:
                self._level = level  # Spring Boot leaves a line free before a trace.

    def _begin(self, line: str, level: Level, now: float) -> Record:
        self._undecided.clear()
        self._level_before, self._level = self._level, level
        self.open = Record(self._channel, level, [line], now)
        self._queue.append(self.open)
        return self.open

    def _join(self, line: str, now: float) -> Record:
        if self.open is None:
            return self._begin(line, self._level, now)
        for record in self._undecided:
            self.open.lines.append(record.lines.pop())
        self._undecided.clear()
        self.open.lines.append(line)
        return self.open
