"""Why Kubernetes has not started a pod's containers."""

from __future__ import annotations

import re

from jvmpods_api.models import Json
from jvmpods_api.names import FILES_CONTAINER, SIDECAR_CONTAINER, TASK_CONTAINER
from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_operator.objects import Pod, PodState, PodWarning

REFERENCE_GRACE = 10.0

_NO_SUCH_IMAGE = r"code = NotFound|manifest unknown|name unknown|\S: not found|no match for platform"
_NO_SUCH_REFERENCE = (
    r'(?i)(secret|configmap|persistentvolumeclaim)s? \\?"[^"]+" not found'
    r"|couldn't find key|non-existent (config|secret) key"
)
_WITH_THE_TASKS_IMAGE = (TASK_CONTAINER, FILES_CONTAINER)
_NO_SHELL = r"executable file .*not found|/bin/sh.*no such file"
_FIX_IMAGE = "Correct {image}, or make that image available to the cluster."
_FIX_REFERENCE = "Create it in the pod's namespace, or correct its name in `pod_template` or `jar_volumes`."
_PULL = "ErrImagePull|ImagePullBackOff"

# A container's waiting reason, a pattern for its message, our reason and the hint. The first match wins.
_WAITING = [
    ("InvalidImageName|ErrImageNeverPull", "", Reason.IMAGE_UNAVAILABLE, _FIX_IMAGE),
    (_PULL, _NO_SUCH_IMAGE, Reason.IMAGE_UNAVAILABLE, _FIX_IMAGE),
    (_PULL, "", Reason.IMAGE_PULL_RETRYING, "If this lasts, check {image}, the registry and pull secrets."),
    ("CreateContainerConfigError", _NO_SUCH_REFERENCE, Reason.WAITING_FOR_REFERENCE, _FIX_REFERENCE),
    (
        "CreateContainerConfigError",
        "runAsNonRoot|non-root policy",
        Reason.CONTAINER_CANNOT_START,
        "Set a numeric, non-zero runAsUser in {user}.",
    ),
    ("CreateContainerError|RunContainerError", _NO_SHELL, Reason.CONTAINER_CANNOT_START, "{command}"),
]
_UNREMARKABLE = ("ContainerCreating", "PodInitializing", None)
_BEFORE_SANDBOX = ("FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox", "NetworkNotReady")

# The scheduler counts the nodes that each cause rules out, so several may apply.
_SCHEDULING_CURES = [
    (r"Insufficient", "Add a node, or ask for less in `resources`."),
    (r"Too many pods|no nodes available", "Add a node."),
    (r"taint", "To use a tainted node, add a toleration to `pod_template`."),
    (r"were unschedulable", "Uncordon a node."),
    (
        r"Pod's node affinity|pod (anti-)?affinity|topology spread",
        "Correct the node selector, affinity or spread in `pod_template`, or add a node that matches.",
    ),
    (r"(?i)volume", "Check that its claims are bound, and that a node can reach their volumes."),
]


def diagnose_wait(pod_state: PodState) -> Diagnosis | None:
    return _waiting_container(pod_state) or _unscheduled(pod_state) or _warned(pod_state)


def rests_on_event(diagnosis: Diagnosis) -> bool:
    """Such a diagnosis may be out of date, so the mere passing of time must not make it final."""
    return "is waiting: FailedMount: " in diagnosis.message


def describe_container(pod: Pod, name: str) -> str:
    return f"The container {name} (image {pod.images.get(name)}) of {pod}"


def command_hint(name: str, message: str) -> str:
    """For a container that the runtime could not start, in those words."""
    if "argument list too long" in message.lower():
        return "Move large values from `env` or `jvm_args` into `files`."
    if "error mounting" in message:
        return "Correct that mount in `pod_template`, `files` or `jar_volumes`."
    if re.search(r"OOM-killed|memory limit too low", message):
        return f"Raise its memory limit in {_settings_of(name)['resources']}."
    if name in _WITH_THE_TASKS_IMAGE and re.search(_NO_SHELL, message):
        return "If the image has no /bin/sh, set `image_has_shell` to false."
    return f"Check {_settings_of(name)['image']}, and that container's command and user."


def _settings_of(container: str) -> dict[str, str]:
    """Where a user changes that container."""
    if container in _WITH_THE_TASKS_IMAGE:
        return {"image": "`image`", "user": "`pod_template`", "resources": "`resources`"}
    if container == SIDECAR_CONTAINER or container.startswith("jvmpods-"):
        values = {"image": "image", "user": "runAsUser", "resources": "sidecar.resources"}
        return {setting: f"the jvmpods chart value {value}" for setting, value in values.items()}
    return {"image": "its image in `pod_template`", "user": "`pod_template`", "resources": "`pod_template`"}


def _waiting_container(pod_state: PodState) -> Diagnosis | None:
    waiting = ((name, state.get("waiting") or {}) for name, state in pod_state.pod.states.items())
    diagnoses = [
        _explain(pod_state, name, state)
        for name, state in waiting
        if state.get("reason") not in _UNREMARKABLE
    ]
    return max(diagnoses, key=lambda diagnosis: diagnosis.final, default=None)


def _explain(pod_state: PodState, name: str, state: Json) -> Diagnosis:
    said, message = state["reason"], state.get("message", "")
    if said == "ImagePullBackOff" and "ErrImagePull" not in message:
        # Older kubelets keep the cause only in an Event.
        image = f'pull image "{pod_state.pod.images.get(name)}"'
        message = next(
            (warning.message for warning in reversed(pod_state.warnings) if image in warning.message), message
        )
    reported = f"{describe_container(pod_state.pod, name)} is waiting: {said}: {message.rstrip('.')}."
    for reasons, pattern, reason, hint in _WAITING:
        if re.fullmatch(reasons, said) and re.search(pattern, message):
            advice = hint.format(**_settings_of(name), command=command_hint(name, message))
            return Diagnosis(reason, f"{reported} {advice}")
    return Diagnosis(Reason.CONTAINER_WAITING, reported)


def _unscheduled(pod_state: PodState) -> Diagnosis | None:
    pod = pod_state.pod
    if pod.node is not None or pod_state.sidecar.ever_connected:
        return None
    if pod.scheduling_gates:
        return Diagnosis(
            Reason.UNSCHEDULABLE,
            f"{pod} is held back by the scheduling gates {', '.join(pod.scheduling_gates)}. Check the "
            "controller that lifts them, such as a job queue, or remove them from `pod_template`.",
        )
    scheduled = pod.conditions.get("PodScheduled", {})
    # The scheduler's Event comes before its condition.
    reported = [warning.message for warning in pod_state.warnings if warning.reason == "FailedScheduling"]
    if scheduled.get("status") == "False" and scheduled.get("reason") != "SchedulingGated":
        reported.append(scheduled.get("message") or scheduled.get("reason", ""))
    if not reported:
        return None
    message = f"{pod} has no node: {reported[-1].rstrip('.')}."
    if re.search(_NO_SUCH_REFERENCE, message):
        return Diagnosis(Reason.WAITING_FOR_REFERENCE, f"{message} {_FIX_REFERENCE}")
    causes = reported[-1].partition("preemption:")[0]
    hints = [hint for pattern, hint in _SCHEDULING_CURES if re.search(pattern, causes)]
    return Diagnosis(Reason.UNSCHEDULABLE, " ".join([message, *hints]))


def _warned(pod_state: PodState) -> Diagnosis | None:
    """Trouble with a volume or the network shows in Events only."""
    pod = pod_state.pod
    if pod_state.sidecar.ever_connected or any("waiting" not in state for state in pod.states.values()):
        return None
    past = ["FailedScheduling", "NodeNotReady"]
    if pod.holds("PodReadyToStartContainers"):
        past += _BEFORE_SANDBOX
    diagnoses = [
        _explain_warning(pod, warning) for warning in pod_state.warnings if warning.reason not in past
    ]
    return max(reversed(diagnoses), key=lambda diagnosis: diagnosis.final, default=None)


def _explain_warning(pod: Pod, warning: PodWarning) -> Diagnosis:
    message = f"{pod} is waiting: {warning.reason}: {warning.message.rstrip('.')}."
    if warning.reason != "FailedMount" or not re.search(_NO_SUCH_REFERENCE, message):
        return Diagnosis(Reason.CONTAINER_WAITING, message)
    if 'volume "jvmpods-trust"' in message:
        hint = "The operator creates that ConfigMap, so read the operator's log."
        return Diagnosis(Reason.CONTAINER_WAITING, f"{message} {hint}")
    lasted = warning.repeated_for >= REFERENCE_GRACE
    reason = Reason.MISSING_REFERENCE if lasted else Reason.WAITING_FOR_REFERENCE
    return Diagnosis(reason, f"{message} {_FIX_REFERENCE}")
