"""The one rule for whether a JVM goes on when its worker does not.

A signal or an error proves nothing: Airflow sends the same TERM to a task that was cleared, to one whose
worker shuts down, and to one that has lost its API. Only the state of the task instance tells them apart.
"""

from __future__ import annotations

NO_ANSWER = "no answer"
"""Stands for the state when Airflow cannot be asked."""
_WAITING = ("scheduled", "queued")
_UNFINISHED = (NO_ANSWER, "running", "deferred", "up_for_reschedule", *_WAITING)


def is_wanted(
    state: str | None,
    *,
    retry_joins: bool,
    defers: bool = False,
    refused: bool = False,
    unfired: bool = False,
) -> bool:
    """Invariant `wanted or stopped`: whether a worker will come for the JVM.

    :param state: that of the task's latest try. None if it has been cleared or deleted.
    :param retry_joins: the task is durable, and has a retry left.
    :param defers: this try goes on with another worker.
    :param refused: a worker has had the JVM's outcome, and the try did not succeed with it.
    :param unfired: the try has deferred, and its trigger has had no cause to fire. A task that waits for a
        worker all the same has been cleared.
    """
    if refused or (unfired and state in _WAITING):
        return False
    if state == "up_for_retry":
        return retry_joins
    return state in _UNFINISHED and (retry_joins or defers)
