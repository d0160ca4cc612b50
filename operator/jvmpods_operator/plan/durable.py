"""A durable task between two workers. Its sidecar says who holds it, and the status remembers that."""

from __future__ import annotations

import contextlib
from typing import NamedTuple
from uuid import UUID

from jvmpods_api import names
from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_operator.diagnosis.evidence import exit_report
from jvmpods_operator.objects import PodState, SidecarReport, Task
from jvmpods_operator.plan.task_facts import TaskFacts

_SHRINK_AFTER = 10.0
"""Seconds. Most results have been collected by then."""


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
        later = _order(other) > _order(task)
        if later and other.namespace == task.namespace and not other.status.phase.terminal:
            return Diagnosis(Reason.CANCELLED, f"{task} was detached, and {other} starts the task afresh.")
    return None


def detachment(task: Task, facts: TaskFacts, pod_state: PodState, timeout: float) -> Diagnosis | None:
    """Return None while a worker holds the task, or may only be redialling."""
    if facts.worker.connected:
        return None
    report, limit = pod_state.sidecar.report, f"It is stopped if none is heard from for {timeout:g} s."
    # A new leader has no report until the sidecar has redialled.
    waiting = _output_waits(task, report) if report else task.status.reason == Reason.OUTPUT_WAITING
    if waiting or exit_report(pod_state):
        if _is_kept(task, pod_state):
            limit = f"It waits for {max(timeout, facts.keep_result):.0f} s."
        return Diagnosis(Reason.OUTPUT_WAITING, f"{pod_state.pod} holds output for a worker. {limit}")
    known = task.status.reason in (Reason.DETACHED, Reason.OUTPUT_WAITING)
    if known or facts.worker.silent_for >= facts.worker_grace:
        return Diagnosis(Reason.DETACHED, f"{pod_state.pod} runs the task, and no worker holds it. {limit}")
    return None


def kept_for(task: Task, facts: TaskFacts, pod_state: PodState) -> float:
    """The seconds left for a worker to come, whatever `detach_timeout` says. Its Dag may be paused."""
    if task.status.reason != Reason.OUTPUT_WAITING or not _is_kept(task, pod_state):
        return 0
    return facts.keep_result - _waited(task, facts)


def shrink_in(task: Task, facts: TaskFacts, pod_state: PodState) -> float | None:
    """The seconds until a pod that only holds a result should give its CPU and memory back."""
    if task.status.reason == Reason.OUTPUT_WAITING and pod_state.pod.jvm_stopped:
        return _SHRINK_AFTER - _waited(task, facts)
    return None


def _output_waits(task: Task, report: SidecarReport) -> bool:
    wanted = task.annotations.get(names.OUTPUT_WANTED_ANNOTATION) == str(report.holder)
    return report.output_waiting or (wanted and report.has_output)


def _is_kept(task: Task, pod_state: PodState) -> bool:
    """A trigger's heartbeats end when it fires, also for a job that still runs and has much output."""
    ended = exit_report(pod_state) is not None or task.status.exit_code is not None
    return ended or names.HEARTBEAT_ANNOTATION in task.annotations


def _waited(task: Task, facts: TaskFacts) -> float:
    """By the status, so that a restart of the operator does not begin it again."""
    return (facts.now - (task.status.since or facts.now)).total_seconds()


def _order(task: Task) -> tuple[float, int]:
    """When Airflow made the try, as its UUIDv7 says. A new run with a deleted one's id counts from 1 again.

    The JvmTask's own age is second best, since a worker that Airflow has given up may create one late.
    """
    made = task.created.timestamp()
    if task.spec is None or (instance := task.spec.instance) is None:
        return made, 0
    with contextlib.suppress(ValueError):
        if (uuid := UUID(instance.id)).version == 7:
            made = int.from_bytes(uuid.bytes[:6]) / 1000
    return made, instance.try_number
