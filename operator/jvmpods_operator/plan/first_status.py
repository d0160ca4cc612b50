"""A cold start that goes well needs no status until Ready, and a write competes with the pod's own."""

from __future__ import annotations

from jvmpods_api.models import Start
from jvmpods_api.reasons import Reason
from jvmpods_operator.objects import WorkerLink
from jvmpods_operator.plan.task_facts import TaskPlan

_LONGEST_DELAY = 0.9
"""After 2 s, a worker says that no operator has taken up its task."""
_TIME_TO_DIAL = 0.05
"""A worker that has not met the relay before learns its address from the status."""


def first_status_delay(plan: TaskPlan, worker: WorkerLink, age: float) -> float:
    """Return the seconds for which this plan can wait, for a task that was first seen `age` seconds ago."""
    status = plan.status
    ordinary = status.start is Start.COLD and status.reason == Reason.POD_STARTING and status.pod_uid
    if not ordinary or plan.step or plan.to_delete:
        return 0
    return max(0, (_LONGEST_DELAY if worker.connected else _TIME_TO_DIAL) - age)
