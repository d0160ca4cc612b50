"""The socket through which a task's process logs. What is in it is lost if the supervisor dies."""

from __future__ import annotations

import contextlib
import fcntl
import termios
import time
from typing import Any

import structlog

_TIMEOUT = 60.0


def wait_until_read() -> None:
    """Return at once if the supervisor has gone, or the log is not a socket, as in `airflow dags test`."""
    logger: Any = structlog.get_config()["logger_factory"]()
    deadline = time.monotonic() + _TIMEOUT
    with contextlib.suppress(AttributeError, OSError):
        while any(fcntl.ioctl(logger._file, termios.TIOCOUTQ, bytes(4))) and time.monotonic() < deadline:
            time.sleep(0.01)
