"""Why a pod has no ready JVM yet, and whether it ever will."""

from __future__ import annotations

from datetime import datetime

from jvmpods_api.models import JobKind, PodRecipe
from jvmpods_api.names import SIDECAR_CONTAINER
from jvmpods_api.pod.template import is_reserved_container
from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_link.protocol.constants import Cause, Stage
from jvmpods_operator.diagnosis.boot import diagnose_boot_exit, locate_output
from jvmpods_operator.diagnosis.evidence import (
    KILLED,
    disruption,
    exit_report,
    ignored_arguments,
    loss_hint,
    may_be_explained_later,
    never_started,
    node_not_ready,
    oom_kill,
    passed_deadline,
    sidecar_ended,
    sidecar_loss,
)
from jvmpods_operator.diagnosis.waiting import command_hint, describe_container, diagnose_wait
from jvmpods_operator.objects import Pod, PodState, SidecarReport

_SIDECAR_CONNECT_TIMEOUT = 5.0
_QUICK_FETCH = 0.5
_SIDECAR_SILENCE = 30.0


def diagnose_start(pod_state: PodState, recipe: PodRecipe, now: datetime) -> Diagnosis:
    pod = pod_state.pod
    if message := passed_deadline(pod):
        return Diagnosis(Reason.LAUNCH_TIMEOUT, message)
    if message := disruption(pod_state) or _node_loss(pod_state):
        reported = f"{pod} was lost before it had its task: {message}. {loss_hint(message) or ''}"
        return Diagnosis(Reason.POD_LOST, reported.strip())
    if diagnosis := _cannot_start(pod) or oom_kill(pod, recipe, None) or _too_old(pod_state, recipe):
        return diagnosis
    if report := exit_report(pod_state):
        return (
            ignored_arguments(pod, report)
            or never_started(pod, report)
            or _failed_boot(pod_state, report, recipe)
        )
    if diagnosis := sidecar_loss(pod_state):
        return diagnosis
    if pod.stopped:
        return Diagnosis(
            Reason.POD_LOST, f"{pod} stopped before it had its task: {pod.status_message or pod.phase}."
        )
    if sidecar_ended(pod_state):
        return _starting(pod)
    report = pod_state.sidecar.report
    if pod_state.sidecar.connected and report and report.stage == Stage.READY and not pod.jvm_stopped:
        return Diagnosis(Reason.JVM_READY, f"The JVM in {pod} has connected.")
    return diagnose_wait(pod_state) or _waiting_sidecar(pod_state, now)


def _too_old(pod_state: PodState, recipe: PodRecipe) -> Diagnosis | None:
    """A node may have an older image under the operator's tag, whose sidecar would pass over these."""
    pod, report = pod_state.pod, pod_state.sidecar.report
    needed = recipe.job is JobKind.COMMAND or recipe.trees or recipe.content_paths or recipe.working_dir
    if not needed or report is None or report.places_files:
        return None
    return Diagnosis(
        Reason.VERSION_SKEW,
        f"The sidecar of {pod} is older than the operator, and knows no `command`, `files`, `file_contents` "
        f"or `working_dir`. The node {pod.node} has an old copy of {pod.images.get(SIDECAR_CONTAINER)}: give "
        "the chart's `image` a new tag or a digest.",
    )


def _node_loss(pod_state: PodState) -> str | None:
    if pod_state.sidecar.connected:
        return None
    if node_not_ready(pod_state):
        return f"its node {pod_state.pod.node} is not ready"
    if (
        pod_state.sidecar.ever_connected
        and pod_state.sidecar.silent_for > _SIDECAR_SILENCE
        and not exit_report(pod_state)
    ):
        return f"its sidecar on the node {pod_state.pod.node} has been silent for {_SIDECAR_SILENCE:g} s"
    return None


def failed_init_container(pod: Pod) -> str | None:
    return next((name for name in pod.init_containers if (pod.terminated(name) or {}).get("exitCode")), None)


def _cannot_start(pod: Pod) -> Diagnosis | None:
    failed_init = failed_init_container(pod) if pod.stopped else None
    for name in pod.states:
        state = pod.terminated(name) or {}
        never_ran = state.get("reason") in ("StartError", "ContainerCannotRun")
        if name == failed_init and not (never_ran or is_reserved_container(name)):
            # Not its termination message, which may be its output: only the worker can mask that.
            return Diagnosis(
                Reason.INIT_CONTAINER_FAILED,
                f"{describe_container(pod, name)} exited with code {state['exitCode']} "
                f"({state.get('reason')}) before the task's container could start.",
            )
        if never_ran or name == failed_init:
            message = state.get("message") or f"exit code {state.get('exitCode')}"
            hint = command_hint(name, message)
            return Diagnosis(
                Reason.CONTAINER_CANNOT_START,
                f"{describe_container(pod, name)} cannot run: {state.get('reason')}: {message}. {hint}",
            )
    return None


def _failed_boot(pod_state: PodState, report: SidecarReport, recipe: PodRecipe) -> Diagnosis:
    pod = pod_state.pod
    if report.cause == Cause.STARTUP_TIMEOUT:
        return Diagnosis(
            Reason.JVM_STARTUP_TIMEOUT,
            f"The JVM in {pod} did not connect within {recipe.startup_timeout_seconds:g} s. Raise "
            f"`task_startup_timeout` or the CPU in `resources`, or do less in main. {locate_output(report)}",
        )
    if may_be_explained_later(pod_state, report):
        return _starting(pod)
    if report.cause or report.boot_seconds is not None or report.code in KILLED:
        message = report.cause or f"exit code {report.code}"
        return Diagnosis(Reason.POD_LOST, f"The JVM in {pod} was stopped before it had its task ({message}).")
    return diagnose_boot_exit(pod, report, recipe)


def _waiting_sidecar(pod_state: PodState, now: datetime) -> Diagnosis:
    pod, link = pod_state.pod, pod_state.sidecar
    fetching = link.connected and link.report and link.report.stage == Stage.PREPARING
    # Not at once: most JARs arrive sooner than a new status could be written.
    if fetching and link.report_age >= _QUICK_FETCH:
        return Diagnosis(Reason.FETCHING_JARS, f"{pod} is waiting for its JARs to arrive.")
    started = (pod.states.get(SIDECAR_CONTAINER, {}).get("running") or {}).get("startedAt")
    running_for = (now - datetime.fromisoformat(started)).total_seconds() if started else 0
    if not link.connected and min(running_for, link.silent_for) > _SIDECAR_CONNECT_TIMEOUT:
        return Diagnosis(
            Reason.RELAY_UNREACHABLE,
            f"The sidecar of {pod} is running, but is not connected to the operator. Check network "
            f"policies, and `kubectl logs -n {pod.namespace} {pod.name} -c {SIDECAR_CONTAINER}`.",
        )
    return _starting(pod)


def _starting(pod: Pod) -> Diagnosis:
    return Diagnosis(Reason.POD_STARTING, f"{pod} is starting.")
