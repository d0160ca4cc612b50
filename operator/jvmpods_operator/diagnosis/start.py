"""Why a pod has no ready JVM yet, and whether it ever will."""

from __future__ import annotations

import re
from datetime import datetime

from jvmpods_api.models import Json, Recipe
from jvmpods_api.names import SIDECAR_CONTAINER, TASK_CONTAINER
from jvmpods_api.reasons import Finding, Reason
from jvmpods_link.contract import Cause, Stage
from jvmpods_operator.diagnosis.evidence import (
    disruption,
    exit_report,
    may_be_explained_later,
    oom_kill,
    sidecar_loss,
)
from jvmpods_operator.objects import Observed, Pod, SidecarReport

_SIDECAR_PATIENCE = 5.0
_SIDECAR_SILENCE = 30.0

_NO_SUCH_IMAGE = r"code = NotFound|manifest unknown|name unknown|\S: not found|no match for platform"
_NO_SUCH_REFERENCE = (
    r'(?i)(secret|configmap|persistentvolumeclaim)s? \\?"[^"]+" not found'
    r"|couldn't find key|non-existent (config|secret) key"
)
_FIX_IMAGE = "Correct `image`, or make that image available to the cluster."
_FIX_REFERENCE = "Create it in the pod's namespace, or correct its name in `pod_template` or `jar_volumes`."
_FIX_COMMAND = "If the image has no /bin/sh, set `image_has_shell` to false."
_PULL = "ErrImagePull|ImagePullBackOff"

# A container's waiting reason, a pattern for its message, our reason and the cure. The first match wins.
_WAITING = [
    ("InvalidImageName|ErrImageNeverPull", "", Reason.IMAGE_UNAVAILABLE, _FIX_IMAGE),
    (_PULL, _NO_SUCH_IMAGE, Reason.IMAGE_UNAVAILABLE, _FIX_IMAGE),
    (_PULL, "", Reason.IMAGE_PULL_RETRYING, "If this lasts, check the name, the registry and pull secrets."),
    ("CreateContainerConfigError", _NO_SUCH_REFERENCE, Reason.WAITING_FOR_REFERENCE, _FIX_REFERENCE),
    (
        "CreateContainerConfigError",
        "runAsNonRoot|non-root policy",
        Reason.CONTAINER_CANNOT_START,
        "Set a numeric, non-zero runAsUser in `pod_template`.",
    ),
    (
        "CreateContainerError|RunContainerError",
        "executable file .*not found|/bin/sh.*no such file",
        Reason.CONTAINER_CANNOT_START,
        _FIX_COMMAND,
    ),
]
_UNREMARKABLE = ("ContainerCreating", "PodInitializing", None)

# A pattern for the output of a JVM that exited before connecting, and the cure.
_BOOT_CURES = [
    (r"java\.instrument|library instrument", "This Java has no agents: set `warm_preload` to false."),
    (r"UnsupportedClassVersionError", "Use an `image` with a newer Java, or compile for an older one."),
    (r"Unrecognized|Invalid (maximum|initial)|Could not create the Java Virtual", "Correct `jvm_args`."),
    (r"Could not find or load main class", "Correct `main_class` or the JAR's Main-Class."),
    (r"NoClassDefFoundError|ClassNotFoundException", "Add the missing JAR to the bundle."),
    (r"^gate: .*(not found|No such file|denied)", "Use an `image` with Java, or set `java_executable`."),
]


def diagnose_start(seen: Observed, recipe: Recipe, now: datetime) -> Finding:
    pod = seen.pod
    if words := disruption(seen) or _node_loss(seen):
        return Finding(Reason.POD_LOST, f"{pod} was lost before it had its task: {words}.")
    if finding := _cannot_start(pod) or oom_kill(pod, recipe, None):
        return finding
    if report := exit_report(seen):
        return _failed_boot(seen, report, recipe)
    if finding := sidecar_loss(pod):
        return finding
    if pod.stopped:
        return Finding(Reason.POD_LOST, f"{pod} stopped before it had its task: {pod.words or pod.phase}.")
    report = seen.sidecar.report
    if seen.sidecar.connected and report and report.stage == Stage.READY and not pod.jvm_stopped:
        return Finding(Reason.JVM_READY, f"The JVM in {pod} has connected.")
    return _waiting_container(seen) or _waiting_pod(seen) or _waiting_sidecar(seen, now)


def _node_loss(seen: Observed) -> str | None:
    if seen.sidecar.connected:
        return None
    if any(warning.reason == "NodeNotReady" for warning in seen.warnings):
        return f"its node {seen.pod.node} is not ready"
    if seen.sidecar.seen and seen.sidecar.silent_for > _SIDECAR_SILENCE and not exit_report(seen):
        return f"its sidecar on the node {seen.pod.node} has been silent for {_SIDECAR_SILENCE:g} s"
    return None


def _cannot_start(pod: Pod) -> Finding | None:
    for name in pod.states:
        state = pod.terminated(name) or {}
        failed_init = name in pod.init_containers and state.get("exitCode") and pod.stopped
        if state.get("reason") in ("StartError", "ContainerCannotRun") or failed_init:
            words = state.get("message") or f"exit code {state.get('exitCode')}"
            cure = _FIX_COMMAND if name == TASK_CONTAINER else "Check that container's image and command."
            return Finding(
                Reason.CONTAINER_CANNOT_START,
                f"{_container(pod, name)} cannot run: {state.get('reason')}: {words}. {cure}",
            )
    return None


def _failed_boot(seen: Observed, report: SidecarReport, recipe: Recipe) -> Finding:
    pod = seen.pod
    output = f"Its output:\n{report.detail}" if report.detail else "It printed nothing."
    if report.cause == Cause.JAR_MISMATCH:
        cure = "Check `jar_volumes`, and that the deploy has reached the volume."
        return Finding(Reason.JAR_MISMATCH, f"{report.detail}, in {pod}. {cure}")
    if report.cause == Cause.JAR_TRANSFER:
        return Finding(
            Reason.JAR_UNAVAILABLE, f"{report.detail}, in {pod}. Check the node's free disk space."
        )
    if report.cause == Cause.STARTUP_TIMEOUT:
        return Finding(
            Reason.JVM_STARTUP_TIMEOUT,
            f"The JVM in {pod} did not connect within {recipe.startup_timeout_seconds:g} s. Raise "
            f"`task_startup_timeout` or the CPU in `resources`, or do less in main. {output}",
        )
    if may_be_explained_later(seen, report):
        return Finding(Reason.POD_STARTING, f"{pod} is starting.")
    if report.cause or report.boot_seconds is not None or report.code in (None, 137, 143):
        words = report.cause or f"exit code {report.code}"
        return Finding(Reason.POD_LOST, f"The JVM in {pod} was stopped before it had its task ({words}).")
    cures = (cure for pattern, cure in _BOOT_CURES if re.search(pattern, report.detail, re.MULTILINE))
    return Finding(
        Reason.JVM_FAILED_TO_START,
        f"The JVM in {pod} (image {pod.images.get(TASK_CONTAINER)}) exited with code {report.code} before it "
        f"connected. {next(cures, f'Check what {recipe.main_class} does before it serves.')} {output}",
    )


def _waiting_container(seen: Observed) -> Finding | None:
    waiting = ((name, state.get("waiting") or {}) for name, state in seen.pod.states.items())
    findings = [
        _explain(seen, name, state) for name, state in waiting if state.get("reason") not in _UNREMARKABLE
    ]
    return max(findings, key=lambda finding: finding.final, default=None)


def _explain(seen: Observed, name: str, state: Json) -> Finding:
    said, words = state["reason"], state.get("message", "")
    if said == "ImagePullBackOff" and "ErrImagePull" not in words:
        # Older kubelets keep the cause only in an Event.
        image = f'pull image "{seen.pod.images.get(name)}"'
        words = next(
            (warning.message for warning in reversed(seen.warnings) if image in warning.message), words
        )
    told = f"{_container(seen.pod, name)} is waiting: {said}: {words.rstrip('.')}."
    for reasons, pattern, reason, cure in _WAITING:
        if re.fullmatch(reasons, said) and re.search(pattern, words):
            ours = name == SIDECAR_CONTAINER and "Image" in said
            return Finding(reason, f"{told} {'Check the jvmpods chart value image.' if ours else cure}")
    return Finding(Reason.CONTAINER_WAITING, told)


def _waiting_pod(seen: Observed) -> Finding | None:
    pod = seen.pod
    scheduled = pod.conditions.get("PodScheduled", {})
    # The scheduler's Event comes before its condition.
    told = [warning.message for warning in seen.warnings if warning.reason == "FailedScheduling"]
    if scheduled.get("status") == "False":
        told.append(scheduled.get("message") or scheduled.get("reason", ""))
    if told and pod.node is None and not seen.sidecar.seen:
        words = f"{pod} has no node: {told[-1].rstrip('.')}."
        if re.search(_NO_SUCH_REFERENCE, words):
            return Finding(Reason.WAITING_FOR_REFERENCE, f"{words} {_FIX_REFERENCE}")
        return Finding(Reason.UNSCHEDULABLE, f"{words} Add a node, or ask for less in `resources`.")
    if seen.sidecar.seen or any("waiting" not in state for state in pod.states.values()):
        return None
    # Trouble with a volume or the network shows in Events only.
    warnings = [warning for warning in seen.warnings if warning.reason != "FailedScheduling"]
    if not warnings:
        return None
    words = f"{pod} is waiting: {warnings[-1].reason}: {warnings[-1].message.rstrip('.')}."
    if re.search(_NO_SUCH_REFERENCE, words):
        return Finding(Reason.WAITING_FOR_REFERENCE, f"{words} {_FIX_REFERENCE}")
    return Finding(Reason.CONTAINER_WAITING, words)


def _waiting_sidecar(seen: Observed, now: datetime) -> Finding:
    pod, link = seen.pod, seen.sidecar
    if link.connected and link.report and link.report.stage == Stage.PREPARING:
        return Finding(Reason.FETCHING_JARS, f"{pod} is waiting for its JARs to arrive.")
    started = (pod.states.get(SIDECAR_CONTAINER, {}).get("running") or {}).get("startedAt")
    running_for = (now - datetime.fromisoformat(started)).total_seconds() if started else 0
    if not link.connected and min(running_for, link.silent_for) > _SIDECAR_PATIENCE:
        return Finding(
            Reason.RELAY_UNREACHABLE,
            f"The sidecar of {pod} is running, but is not connected to the operator. Check network "
            f"policies, and `kubectl logs -n {pod.namespace} {pod.name} -c {SIDECAR_CONTAINER}`.",
        )
    return Finding(Reason.POD_STARTING, f"{pod} is starting.")


def _container(pod: Pod, name: str) -> str:
    return f"The container {name} (image {pod.images.get(name)}) of {pod}"
