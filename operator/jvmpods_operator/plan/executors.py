"""When a Spark driver's executors must go, and what its task's status says of them."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from datetime import datetime

from jvmpods_api.models import ExecutorProblem
from jvmpods_api.reasons import Diagnosis
from jvmpods_operator.diagnosis.executors import LOSSES, diagnose_executor_wait
from jvmpods_operator.objects import PodState
from jvmpods_operator.plan.fence import jvm_known_stopped
from jvmpods_operator.plan.task_facts import TaskFacts, TaskPlan

PACE = 30.0
"""Seconds for which a problem stays as it is. That bounds the status writes and the task log."""
_SETTLE = 3.0
"""Seconds in which a new executor's wait is no news. A first complaint often passes by itself."""
_MAX_MESSAGE = 1000


def executors_due_in(driver: PodState, now: datetime) -> float | None:
    """The seconds until they are deleted, if that is known. A driver's shutdown hooks may still need them.

    The garbage collector leaves them while the driver's pod is kept, holds a result or is on a lost node.
    """
    if driver.gone or driver.pod.stopped or jvm_known_stopped(driver):
        return 0
    return max(0, (driver.pod.delete_by - now).total_seconds()) if driver.pod.delete_by else None


def with_executor_problems(plan: TaskPlan, facts: TaskFacts) -> TaskPlan:
    """One entry for each reason. The relay sends the status to each worker that comes."""
    found: defaultdict[str, list[Diagnosis]] = defaultdict(list)
    unsettled = False
    for executor in facts.executors:
        if wait := diagnose_executor_wait(executor):
            unsettled = True
            if (facts.now - executor.pod.created).total_seconds() >= _SETTLE:
                found[wait.reason].append(wait)
    for loss in facts.lost_executors:
        found[loss.reason].append(loss)
    before = {problem.reason: problem for problem in plan.status.executor_problems or ()}
    problems = [
        problem
        for reason in sorted({*before, *found})
        if (problem := _next_problem(before.get(reason), found[reason], facts))
    ]
    wake_in = min(plan.wake_in or _SETTLE, _SETTLE) if problems or unsettled else plan.wake_in
    status = plan.status.model_copy(update={"executor_problems": problems or None})
    return replace(plan, status=status, wake_in=wake_in)


def _next_problem(
    last: ExecutorProblem | None, found: list[Diagnosis], facts: TaskFacts
) -> ExecutorProblem | None:
    if last and (facts.now - last.since).total_seconds() < PACE:
        return last
    unheard = last if last and last.reason in LOSSES and not facts.worker.connected else None
    if not found:
        return unheard
    reason, message = found[0].reason, found[0].message[:_MAX_MESSAGE]
    count = len(found) + (unheard.executors if unheard else 0)
    if last and reason not in LOSSES and (last.message, last.executors) == (message, count):
        return last
    return ExecutorProblem(reason=reason.value, message=message, executors=count, since=facts.now)
