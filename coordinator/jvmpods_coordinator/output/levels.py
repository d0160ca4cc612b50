"""The level that a logging library has given a line. It is read only from where the layout puts it."""

from __future__ import annotations

import json
import re
from typing import Any, Literal

Level = Literal["debug", "info", "warning", "error", "critical"]

_LEVELS: dict[str, Level] = {
    **dict.fromkeys(("TRACE", "DEBUG", "FINEST", "FINER", "FINE"), "debug"),
    **dict.fromkeys(("INFO", "CONFIG"), "info"),
    **dict.fromkeys(("WARN", "WARNING"), "warning"),
    **dict.fromkeys(("ERROR", "SEVERE"), "error"),
    **dict.fromkeys(("FATAL", "CRITICAL", "EMERGENCY"), "critical"),
}
_SYSLOG = dict(enumerate(("FATAL", "FATAL", "FATAL", "ERROR", "WARN", "INFO", "INFO", "DEBUG")))
_START = 512
"""Characters of a line that any pattern sees, so that a long one costs no more."""
_LONGEST_JSON = 1024 * 1024

COLOUR = re.compile(r"\x1b\[[\d;]*+[A-Za-z]")
_TIME = r"(?:\d{2,4}[-/]\d\d[-/]\d\d[ T])?\d\d:\d\d:\d\d(?:[.,]\d++)?(?:Z|[+-]\d\d:?\d\d)?"
_THREAD = r"\[(?:[^\[\]]++|\[[^\[\]]*+\])*+\]"
_UNCONFIGURED_LOG4J = r"[\d-]{10}T[\d:]{8}\.\d++Z \S++ "
_LAYOUT = re.compile(
    rf"(?:{_TIME} ++(?:{_THREAD} ++)?|{_UNCONFIGURED_LOG4J})(TRACE|DEBUG|INFO|WARN|ERROR|FATAL) "
)
"""Logback and Log4j 2 name the thread before the level. Spring Boot and Spark do not."""
_PYTHON = re.compile(r"(DEBUG|INFO|WARNING|ERROR|CRITICAL):[\w.]++:")
JUL_HEADING = re.compile(r"[A-Z][a-z]{2} \d\d, \d{4} \d\d?:\d\d:\d\d\s[AP]M \S")
"""The first of the two lines of java.util.logging. The second has the level."""


def plain_start(line: str) -> str:
    start = line[:_START]
    return COLOUR.sub("", start) if "\x1b" in start else start


def level_of(line: str) -> Level | None:
    start = plain_start(line)
    if found := _LAYOUT.match(start) or _PYTHON.match(start):
        return _LEVELS[found[1]]
    return _json_level(fields) if start.startswith("{") and (fields := json_fields(line)) else None


def jul_level(start: str) -> Level | None:
    """Of the line after a heading."""
    return _LEVELS.get(start.partition(": ")[0])


def json_fields(line: str) -> dict[str, Any] | None:
    try:
        fields = json.loads(line) if len(line) <= _LONGEST_JSON else None
    except (ValueError, RecursionError):
        return None
    return fields if isinstance(fields, dict) else None


def _json_level(fields: dict[str, Any]) -> Level | None:
    name = fields.get("level", fields.get("log.level", fields.get("severity")))
    if name is None and isinstance(log := fields.get("log"), dict):
        name = log.get("level")
    elif isinstance(name, int) and "short_message" in fields:  # GELF
        name = _SYSLOG.get(name)
    return _LEVELS.get(name.upper()) if isinstance(name, str) else None
