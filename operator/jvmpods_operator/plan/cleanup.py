"""What becomes of a JvmTask and its pod after its final phase, which nothing here changes."""

from __future__ import annotations

from jvmpods_api import names
from jvmpods_api.models import KeepPod, Phase, Purpose
from jvmpods_api.reasons import Reason
from jvmpods_operator.diagnosis.evidence import exit_report, sidecar_ended
from jvmpods_operator.objects import Pod, PodState, Task
from jvmpods_operator.plan.fence import extended_fence, jvm_known_stopped
from jvmpods_operator.plan.status import TICK
from jvmpods_operator.plan.task_facts import Step, TaskFacts, TaskPlan

_STOP_TIMEOUT = 10.0
"""Seconds for a pod to stop by itself, beyond its JVM's grace.

The link comes first, since a mesh may cut it on deletion.
"""
HALTED = 1
"""The activeDeadlineSeconds of a pod that is to stay, and would not stop by itself."""
_HALT_TIMEOUT = 30.0
_READING_TIME = 30.0
"""Seconds for which a final status stays for a worker that has not said that it has read it."""
_UNREADABLE_TTL = 3600.0
_NOTHING_TO_INSPECT = (
    Reason.ABANDONED,
    Reason.CANCELLED,
    Reason.IMAGE_UNAVAILABLE,
    Reason.LAUNCH_TIMEOUT,
    Reason.MISSING_REFERENCE,
    Reason.TASK_TIMEOUT,
    Reason.TOKEN_EXPIRING,
)


def plan_cleanup(task: Task, facts: TaskFacts) -> TaskPlan:
    status, pod_state = task.status, facts.pod_state
    if status.fenced_until and jvm_known_stopped(pod_state):
        return TaskPlan(status.model_copy(update={"fenced_until": None}), wake_in=0)
    if status.fenced_until and status.fenced_until <= facts.now:
        until = extended_fence(pod_state, task.spec.pod, facts.now) if task.spec else None
        return TaskPlan(status.model_copy(update={"fenced_until": until}), wake_in=0)
    if status.output_held:
        if _output_awaited(task, facts):
            return TaskPlan(status, wake_in=TICK)
        return TaskPlan(status.model_copy(update={"output_held": None}), wake_in=0)
    age = (facts.now - (status.since or task.created)).total_seconds()
    ours = pod_state if pod_state and not pod_state.gone and pod_state.pod.task_uid == task.uid else None
    to_delete = [pod for pod in facts.extra_pods if not pod.delete_by]
    if ours and not ours.pod.delete_by:
        if _should_delete(task, ours, age):
            to_delete.append(ours.pod)
        elif not ours.pod.stopped:
            halts = _is_overdue(task, ours, age) and ours.pod.active_deadline != HALTED
            return TaskPlan(status, Step.HALT_POD if halts else Step.STOP_JVM, tuple(to_delete), wake_in=TICK)
    remaining = max(_ttl(task), _reading_time(task)) - age
    if status.fenced_until:
        return TaskPlan(
            status, Step.STOP_JVM, tuple(to_delete), (status.fenced_until - facts.now).total_seconds()
        )
    if remaining > 0:
        unread_for = _reading_time(task) - age
        return TaskPlan(status, None, tuple(to_delete), unread_for if unread_for > 0 else remaining)
    return TaskPlan(status, Step.DELETE_TASK, _with_kept(to_delete, ours))


def _output_awaited(task: Task, facts: TaskFacts) -> bool:
    if names.RELEASED_ANNOTATION in task.annotations or facts.worker.absent_for >= facts.worker_grace:
        return False
    return facts.pod_state is not None and not sidecar_ended(facts.pod_state)


def _with_kept(to_delete: list[Pod], ours: PodState | None) -> tuple[Pod, ...]:
    kept = [ours.pod] if ours and not ours.pod.delete_by and ours.pod not in to_delete else []
    return (*to_delete, *kept)


def _should_delete(task: Task, pod_state: PodState, age: float) -> bool:
    pod = pod_state.pod
    if _is_asked_for(task) and age < _ttl(task):
        # Without a node it cannot be halted, and might yet start. A lost node does not obey.
        unheeded = pod.active_deadline == HALTED and age >= 2 * _grace(task) + _STOP_TIMEOUT + _HALT_TIMEOUT
        return not pod.stopped and (pod.node is None or unheeded)
    if task.status.phase is Phase.SUCCEEDED:
        return True
    worth_keeping = _has_something_to_inspect(task, age)
    if pod.stopped or (exit_report(pod_state) and not worth_keeping):
        return not worth_keeping
    return _is_overdue(task, pod_state, age)


def _is_asked_for(task: Task) -> bool:
    """Whether `keep_pod` wants the pod to stay."""
    keep, failed = task.spec and task.spec.keep_pod, task.status.phase is Phase.FAILED
    return keep is KeepPod.ALWAYS or (keep is KeepPod.ON_FAILURE and failed)


def _has_something_to_inspect(task: Task, age: float) -> bool:
    if task.status.reason == Reason.INIT_CONTAINER_FAILED and age < _reading_time(task):
        return True  # The worker copies that container's output to the task log.
    never = task.spec is not None and task.spec.keep_pod is KeepPod.NEVER
    return not never and task.status.reason not in _NOTHING_TO_INSPECT and age < _ttl(task)


def _is_overdue(task: Task, pod_state: PodState, age: float) -> bool:
    """Whether a pod that has not stopped has had its time to do so by itself."""
    if exit_report(pod_state):
        return age >= _STOP_TIMEOUT
    if not (pod_state.sidecar.connected and (report := pod_state.sidecar.report)):
        return True
    return age >= (_grace(task) if report.used else 0) + _STOP_TIMEOUT


def _grace(task: Task) -> float:
    return task.spec.pod.termination_grace_seconds if task.spec else 0


def _ttl(task: Task) -> float:
    uneventful = task.status.phase is Phase.SUCCEEDED or task.status.reason == Reason.CANCELLED
    if uneventful and not _is_asked_for(task):
        return 0
    return task.spec.ttl_seconds_after_finished if task.spec else _UNREADABLE_TTL


def _reading_time(task: Task) -> float:
    """The worker of a JVM that exited cleanly has heard it from the sidecar."""
    ran = task.spec is not None and task.spec.purpose in (Purpose.TASK, Purpose.PARSE)
    needless = (ran and task.status.phase is Phase.SUCCEEDED) or task.status.reason == Reason.ABANDONED
    return 0 if needless or names.RELEASED_ANNOTATION in task.annotations else _READING_TIME
