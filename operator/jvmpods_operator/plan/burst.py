"""In a burst, a pool's refill would take CPU from the tasks that start cold, and come too late for them."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timedelta

from jvmpods_api.models import Phase, Start
from jvmpods_operator.objects import Task

_SMALLEST_BURST = 2
_LONGEST_DELAY = timedelta(seconds=5)
"""So that a steady stream of tasks cannot keep a pool empty."""
_LOADING = timedelta(seconds=1)
"""A JVM goes on loading classes for a while after it has its task."""


def burst_start(tasks: Iterable[Task], began: datetime | None, now: datetime) -> datetime | None:
    """Return since when a pool's tasks have been starting cold together. `began` is the last answer."""
    return (began or now) if sum(_is_starting(task, now) for task in tasks) >= _SMALLEST_BURST else None


def delays_refill(began: datetime | None, now: datetime) -> bool:
    return began is not None and now - began < _LONGEST_DELAY


def _is_starting(task: Task, now: datetime) -> bool:
    status = task.status
    if status.reason is None:
        return True  # It has a pod, and its first status is being put off.
    if status.start is not Start.COLD or status.phase.terminal:
        return False
    return status.phase is Phase.PENDING or now - (status.since or now) < _LOADING
