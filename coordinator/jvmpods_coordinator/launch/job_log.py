"""A job's task log."""

from __future__ import annotations

from collections.abc import Callable

import structlog

from jvmpods_coordinator.launch.task_log import Masker, TaskLog


class JobLog(TaskLog):
    def __init__(self, masker: Masker, format_output: Callable[[str], str | None] | None = None) -> None:
        super().__init__(structlog.get_logger, masker)
