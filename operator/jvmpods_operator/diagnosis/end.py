"""How a JVM that had its task came to its end."""

from __future__ import annotations

from jvmpods_api.models import JobKind, TaskSpec
from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_link.protocol.constants import Cause
from jvmpods_operator.diagnosis.evidence import (
    DELETED,
    disruption,
    exit_report,
    heap_flag,
    ignored_arguments,
    loss_hint,
    may_be_explained_later,
    memory_override,
    never_started,
    oom_kill,
    passed_deadline,
    sidecar_ended,
    sidecar_loss,
)
from jvmpods_operator.objects import PodState, SidecarReport

_REDIAL_TIMEOUT = 4.0
_FIX_DELETION = "Find out who or what deleted it, or give the task retries."
_FIX_NODE_LOSS = "Give the task retries, or keep it off nodes that are reclaimed."

_STOPPED_BY_SIDECAR: dict[str | None, tuple[Reason, str]] = {
    Cause.TASK_TIMEOUT: (Reason.TASK_TIMEOUT, "because it ran past `task_timeout`"),
    Cause.SIGNALLED: (Reason.CANCELLED, "at the request of Airflow's worker"),
    Cause.DISMISSED: (Reason.CANCELLED, "at the operator's request"),
    Cause.LINK_LOST: (Reason.LINK_LOST, "because it had no link to the worker for `reconnect_timeout`"),
}


def diagnose_end(pod_state: PodState, spec: TaskSpec, *, worker_gone: bool) -> Diagnosis | None:
    """Return None while the task runs, or while its last output may still reach the worker."""
    pod, report = pod_state.pod, exit_report(pod_state)
    if not (worker_gone or (report and report.drained) or _sidecar_finished(pod_state)):
        return None
    if (
        report
        and report.code == 0
        and (report.cause is None or (report.cause == Cause.POD_STOPPING and not spec.pod.job))
        and _delivered(pod_state, report)
    ):
        return Diagnosis(Reason.COMPLETED, f"The JVM in {pod} exited with code 0.")
    if diagnosis := oom_kill(pod, spec.pod, spec.instance) or ignored_arguments(pod, report):
        return diagnosis
    if diagnosis := never_started(pod, report):
        return diagnosis
    if report and report.cause in _STOPPED_BY_SIDECAR:
        reason, why = _STOPPED_BY_SIDECAR[report.cause]
        detail = report.detail if report.used else ""  # Until then it may be the JVM's output.
        return Diagnosis(reason, f"The JVM in {pod} was stopped {why}. {detail}".strip())
    if message := passed_deadline(pod):
        return Diagnosis(Reason.TASK_TIMEOUT, message)
    if message := disruption(pod_state):
        return _lost(pod_state, message)
    if report is None:
        return sidecar_loss(pod_state) or (_lost(pod_state, pod.phase) if pod.stopped else None)
    if may_be_explained_later(pod_state, report):
        return None
    return _exited(pod_state, report, spec)


def _delivered(pod_state: PodState, report: SidecarReport) -> bool:
    """A sidecar that is still there has lost only the last acknowledgement, if the worker has left."""
    return report.drained or pod_state.sidecar.connected


def _sidecar_finished(pod_state: PodState) -> bool:
    if pod_state.sidecar.connected and not pod_state.gone:
        return False
    if sidecar_ended(pod_state):
        return True
    return pod_state.pod.delete_by is not None and pod_state.sidecar.silent_for > _REDIAL_TIMEOUT


def _lost(pod_state: PodState, message: str) -> Diagnosis:
    deleted = message == DELETED
    hint = loss_hint(message) or (_FIX_DELETION if deleted else _FIX_NODE_LOSS)
    return Diagnosis(
        Reason.POD_LOST,
        f"{pod_state.pod} on the node {pod_state.pod.node} was lost while the task ran: {message}. {hint}",
    )


def _exited(pod_state: PodState, report: SidecarReport, spec: TaskSpec) -> Diagnosis:
    pod = pod_state.pod
    if report.cause == Cause.POD_STOPPING:
        return _lost(pod_state, "its containers were told to stop")
    if report.code == 0:
        return Diagnosis(Reason.LINK_LOST, f"The JVM in {pod} exited, but its last output was not delivered.")
    if report.heap_exhausted:
        return Diagnosis(
            Reason.HEAP_EXHAUSTED,
            f"The JVM in {pod} ran out of memory: an OutOfMemoryError killed one of its threads (heap: "
            f"{heap_flag(spec.pod)}). If `jvm_args` sets that, raise it. Otherwise the heap follows the "
            f"memory limit. If the error in the task log names another kind of memory, such as Metaspace, "
            f"raise that. {memory_override(pod, spec.pod, spec.instance)}",
        )
    how = "was killed" if report.code is None else f"exited with code {report.code}"
    hint = (
        "Kubernetes reports no OOM kill." if report.code in (None, 137) else "Its output is in the task log."
    )
    what = "command" if spec.pod.job is JobKind.COMMAND else "JVM"
    return Diagnosis(Reason.JVM_EXITED, f"The {what} in {pod} on the node {pod.node} {how}. {hint}")
