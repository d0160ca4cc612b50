"""Why a Spark executor waits, or was lost. Its output is never quoted, since only Airflow can mask that."""

from __future__ import annotations

from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_operator.diagnosis.evidence import DELETED, KILLED, disruption, loss_hint
from jvmpods_operator.diagnosis.waiting import describe_container, diagnose_wait
from jvmpods_operator.objects import Pod, PodState

LOSSES = (Reason.OOM_KILLED, Reason.HEAP_EXHAUSTED, Reason.POD_LOST, Reason.JVM_EXITED)

_SPARK_OOM_CODE = 52
# The hints name a task pod's settings. These are an executor's, in the order in which they are put in.
_SETTINGS = {
    "its image in `pod_template`": "its image in `image` or `executor_pod_template`",
    "`pod_template` or `jar_volumes`": "`executor_pod_template` or `conf`",
    "`pod_template`": "`executor_pod_template`",
    "ephemeral-storage in `resources`": "ephemeral-storage in `executor_pod_template`",
    "the memory request in `resources`": "spark.executor.memoryOverhead in `conf`",
    "`resources`": "`executor_memory` or `executor_cores`",
}


def diagnose_executor_wait(executor: PodState) -> Diagnosis | None:
    pod = executor.pod
    diagnosis = diagnose_wait(executor) if pod.phase == "Pending" and not pod.delete_by else None
    return diagnosis and Diagnosis(diagnosis.reason, _in_sparks_terms(diagnosis.message))


def diagnose_executor_loss(pod: Pod) -> Diagnosis | None:
    """A mere deletion is none: that is how Spark lets an executor go."""
    ends = {name: state for name in pod.states if (state := pod.terminated(name))}
    for name, state in ends.items():
        if state.get("reason") == "OOMKilled":
            return Diagnosis(
                Reason.OOM_KILLED,
                f"The kernel killed {pod} on the node {pod.node} for lack of memory (limit: "
                f"{pod.memory_limits.get(name) or 'none'}). Raise spark.executor.memoryOverhead in `conf`, "
                "which is the room beside the heap, for Python and native code too.",
            )
    if (why := disruption(PodState(pod))) and why != DELETED:
        hint = _in_sparks_terms(loss_hint(why) or "")
        return Diagnosis(Reason.POD_LOST, f"{pod} on the node {pod.node} was lost: {why}. {hint}".strip())
    for name, state in () if pod.delete_by else ends.items():
        code, container = state.get("exitCode"), describe_container(pod, name)
        if code == _SPARK_OOM_CODE:
            return Diagnosis(Reason.HEAP_EXHAUSTED, f"{pod} ran out of heap. Raise `executor_memory`.")
        if state.get("reason") in ("StartError", "ContainerCannotRun"):
            return Diagnosis(Reason.JVM_EXITED, f"{container} cannot run: {state.get('message', '')}")
        # A kubelet names an eviction only once the whole pod has stopped.
        if code and (code not in KILLED or pod.phase == "Failed"):
            return Diagnosis(
                Reason.JVM_EXITED,
                f"{container} exited with code {code}. To keep such a pod and its log while the driver runs, "
                "set spark.kubernetes.executor.deleteOnTermination to false in `conf`.",
            )
    return None


def _in_sparks_terms(message: str) -> str:
    for ours, sparks in _SETTINGS.items():
        message = message.replace(ours, sparks)
    return message
