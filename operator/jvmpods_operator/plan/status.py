"""Turns a diagnosis into the next status of a JvmTask."""

from __future__ import annotations

from typing import Any

from jvmpods_api.models import Phase, TaskStatus
from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_operator.diagnosis.evidence import exit_report
from jvmpods_operator.diagnosis.waiting import REFERENCE_GRACE, rests_on_event
from jvmpods_operator.objects import Task
from jvmpods_operator.plan.conditions import MAX_MESSAGE, conditions
from jvmpods_operator.plan.fence import first_fence, jvm_known_stopped
from jvmpods_operator.plan.task_facts import TaskFacts, TaskPlan

TICK = 1.0


class StatusPlanner:
    def __init__(self, task: Task, facts: TaskFacts) -> None:
        self._task = task
        self._status = task.status
        self._facts = facts

    def _wait_or_fail(self, diagnosis: Diagnosis, **changes: Any) -> TaskPlan:
        missing = diagnosis.reason is Reason.WAITING_FOR_REFERENCE and not rests_on_event(diagnosis)
        if missing and self._status.reason == diagnosis.reason:
            since = self._status.since or self._facts.now
            if (self._facts.now - since).total_seconds() >= REFERENCE_GRACE:
                diagnosis = Diagnosis(Reason.MISSING_REFERENCE, diagnosis.message)
        if diagnosis.final:
            return self._finish(diagnosis, **changes)
        return TaskPlan(self._with(diagnosis, **changes), wake_in=TICK)

    def _finish(self, diagnosis: Diagnosis, **changes: Any) -> TaskPlan:
        pod_state, spec = self._facts.pod_state, self._task.spec
        report = exit_report(pod_state) if pod_state else None
        changes["exit_code"] = report.code if report else None
        if diagnosis.reason is Reason.COMPLETED:
            return TaskPlan(self._with(diagnosis, Phase.SUCCEEDED, **changes))
        if (
            spec
            and spec.instance
            and self._status.phase is not Phase.PENDING
            and not jvm_known_stopped(pod_state)
        ):
            changes["fenced_until"] = first_fence(pod_state, spec.pod, self._facts.now)
        return TaskPlan(self._with(diagnosis, Phase.FAILED, retryable=diagnosis.retryable, **changes))

    def _with(self, diagnosis: Diagnosis, phase: Phase = Phase.PENDING, **changes: Any) -> TaskStatus:
        status, now = self._status, self._facts.now
        truths = {"Ready": phase in (Phase.READY, Phase.RUNNING), "Finished": phase.terminal}
        image_id = self._facts.pod_state and self._facts.pod_state.pod.image_id
        # Until the task runs, it only goes along with a write that is due anyway.
        if image_id and (phase is not status.phase or phase is Phase.RUNNING):
            changes.setdefault("image_id", image_id)
        return status.model_copy(
            update={
                "phase": phase,
                "reason": diagnosis.reason.value,
                "message": diagnosis.message[:MAX_MESSAGE],
                "since": status.since if status.reason == diagnosis.reason else now,
                "relay": self._facts.relay,
                "conditions": conditions(
                    status.conditions, truths, diagnosis.reason, self._task.generation, now
                ),
                **changes,
            }
        )
