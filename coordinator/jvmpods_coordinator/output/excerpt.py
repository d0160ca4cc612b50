"""What a failed job's output says of the cause: its exception, or else its last lines."""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from jvmpods_coordinator.output.levels import COLOUR, json_fields
from jvmpods_coordinator.output.records import CAUSE, FRAME, TRACEBACK, Record, Records
from jvmpods_link.protocol.messages import Channel

Printed = Iterable[tuple[float, Channel, list[str]]]
"""Lines, with how many seconds before its end the job printed them."""

EARLIER = "An earlier error:"
_RECENT_SECONDS, _RECENT_RECORDS = 60.0, 50
"""A job that has gone on for longer than either after an exception has handled it."""
_LAST_LINES, _LINES_AFTER, _MESSAGE_LINES, _FRAMES = 20, 5, 6, 2
_LONGEST_HELP = 200
_LONGEST_LINE, _LONGEST_PART = 600, 2000
_IN_MAIN = 'Exception in thread "main" '
_MARKUP = re.compile(f"{COLOUR.pattern}|::(?:end)?group::")
"""Airflow's page takes any record that holds such a marker for nothing but the marker."""
_PYTHON_FRAME = re.compile(r'  File "|    |During handling of the above|The above exception was')


def excerpt(printed: Printed, redact: Callable[[str], str]) -> str:
    """Text is masked before any of it is cut."""
    records = _records(printed)
    traces = {record: trace for record in records if (trace := _trace_in(record))}
    stale = {record for record in traces if record.since < -_RECENT_SECONDS}

    def masked(text: str) -> list[str]:
        return redact(_MARKUP.sub("", redact(text))).split("\n")

    def quote(these: list[Record], count: int) -> list[str]:
        kept = [record for record in these if record not in stale and record.text.strip()][-count:]
        parts = (_summary(masked(traces[each])) if each in traces else masked(each.text) for each in kept)
        return _fitting([_shown(line) for part in parts for line in part][-count:])

    recent = [each for each in records[-_RECENT_RECORDS:] if each in traces and each not in stale]
    errors = [record for record in recent if record.level in ("error", "critical")]
    suspects = (
        [record for record, trace in traces.items() if trace.startswith(_IN_MAIN)]
        or [record for record in recent if traces[record].startswith(TRACEBACK)]
        or errors
        or [record for record in recent if record.level == "info" and not record.by_logger]
    )
    if not suspects:
        return "\n".join(quote(_without_help_text(records), _LAST_LINES))
    # What the job said afterwards may be the real cause. A framework's account of its shutdown is not.
    after = records[records.index(suspects[-1]) + 1 :]
    said = [record for record in after if not (record.by_logger and record.level in ("debug", "info"))]
    lines = [*_summary(masked(traces[suspects[-1]])), *quote(said, _LINES_AFTER)]
    if suspects is errors and len(errors) > 1:
        # The last may only be that of an alert, or of a shutdown hook.
        lines += [EARLIER, *_summary(masked(traces[errors[0]]))]
    return "\n".join(lines)


def _without_help_text(records: list[Record]) -> list[Record]:
    """spark-submit and its like follow their one line of error with a hundred of usage."""
    for at in range(max(len(records) - _LONGEST_HELP, 0), len(records) - _LAST_LINES):
        if records[at].text.startswith("Usage: "):
            return records[:at] or records
    return records


def _records(printed: Printed) -> list[Record]:
    """Their times are relative to the job's end."""
    records, found = Records(), []
    for age, channel, lines in printed:
        found += records.take(-age - _RECENT_SECONDS)
        records.add(channel, lines, -age)
    return found + records.take(math.inf)


def _trace_in(record: Record) -> str | None:
    if record.by_logger and not record.is_trace and (fields := json_fields(record.text)):
        return _trace_in_json(fields)
    text = record.text
    if (start := record.lines[0].find(_IN_MAIN)) >= 0 and record.is_trace and not record.by_logger:
        return text[start:]
    # A thread dump has frames too.
    return text if record.is_trace and "java.lang.Thread.State: " not in text else None


def _trace_in_json(fields: dict[str, Any]) -> str | None:
    nested = (value for value in fields.values() if isinstance(value, dict))
    for value in itertools.chain(fields.values(), *(each.values() for each in nested)):
        if isinstance(value, str) and "\n\tat " in value:
            return value
    thrown = fields.get("throwable") or fields.get("thrown") or fields.get("exception")
    return f"\n{CAUSE}".join(_chain(thrown)) or None


def _chain(thrown: Any) -> Iterator[str]:
    """Of an exception as Logback, Log4j 2 and Spark each name its fields."""
    while isinstance(thrown, dict):
        name = thrown.get("className") or thrown.get("name") or thrown.get("class")
        yield f"{name}: {thrown.get('message', thrown.get('msg'))}"
        thrown = thrown.get("cause")


def _summary(trace: list[str]) -> list[str]:
    """The exception and its root cause, each with its first frames."""
    trace[0] = trace[0].removeprefix(_IN_MAIN)
    if any(line.endswith(TRACEBACK) for line in trace):
        trace = [line for line in trace if line != TRACEBACK and not _PYTHON_FRAME.match(line)]
    causes = [number for number, line in enumerate(trace) if number and line.startswith(CAUSE)]
    parts = [trace[: causes[0]], trace[causes[-1] :]] if causes else [trace]
    return [line for part in parts for line in _start_of(part)]


def _start_of(exception: list[str]) -> list[str]:
    message = list(itertools.takewhile(lambda line: not FRAME.match(line), exception))
    frames = itertools.takewhile(FRAME.match, exception[len(message) :][:_FRAMES])
    return [_shown(line) for line in (*[line for line in message if line.strip()][:_MESSAGE_LINES], *frames)]


def _shown(line: str) -> str:
    """What a terminal would be left with, if that is not too long."""
    line = line.rstrip().rpartition("\r")[2]
    return line if len(line) <= _LONGEST_LINE else f"{line[: _LONGEST_LINE - 6]} [...]"


def _fitting(lines: list[str]) -> list[str]:
    while sum(map(len, lines)) > _LONGEST_PART:
        del lines[0]
    return lines
