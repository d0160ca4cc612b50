"""A durable task between two workers. Its sidecar says who holds it, and the status remembers that."""

from __future__ import annotations

from typing import NamedTuple

from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_operator.diagnosis.evidence import exit_report
from jvmpods_operator.objects import PodState, Task
from jvmpods_operator.plan.task_facts import TaskFacts


class Hold(NamedTuple):
    holder: int | None
    detach_timeout_seconds: float | None


def current_hold(task: Task, facts: TaskFacts) -> Hold:
    report = facts.pod_state.sidecar.report if facts.pod_state else None
    if report and report.holder is not None:
        return Hold(report.holder, report.detach_timeout)
    return Hold(task.status.holder, task.status.detach_timeout_seconds)


def replaced_by(task: Task, facts: TaskFacts) -> Diagnosis | None:
    """Invariant `nobody will come`: a later try that has a JvmTask of its own is not going to join."""
    for other in () if facts.worker.connected else facts.other_tries:
        later = _try_number(other) > _try_number(task)
        if later and other.namespace == task.namespace and not other.status.phase.terminal:
            return Diagnosis(Reason.CANCELLED, f"{task} was detached, and {other} starts the task afresh.")
    return None


def detachment(task: Task, facts: TaskFacts, pod_state: PodState, timeout: float) -> Diagnosis | None:
    """Return None while a worker holds the task, or may only be redialling."""
    if facts.worker.connected:
        return None
    report, limit = pod_state.sidecar.report, f"It is stopped if none is heard from for {timeout:g} s."
    if exit_report(pod_state) or (report and report.output_waiting):
        return Diagnosis(Reason.OUTPUT_WAITING, f"{pod_state.pod} holds output for a worker. {limit}")
    known = task.status.reason in (Reason.DETACHED, Reason.OUTPUT_WAITING)
    if known or facts.worker.silent_for >= facts.worker_grace:
        return Diagnosis(Reason.DETACHED, f"{pod_state.pod} runs the task, and no worker holds it. {limit}")
    return None


def _try_number(task: Task) -> int:
    return task.spec.instance.try_number if task.spec and task.spec.instance else 0
