"""Keeps two tries of a task instance from running at once.

A JVM that is not known to have stopped is waited for until both of those who would stop it have had their
time: its sidecar, which may be frozen, and its kubelet, which may be cut off from the API server.
"""

from __future__ import annotations

from datetime import datetime, timedelta

from jvmpods_api import names
from jvmpods_api.models import Phase, PodRecipe
from jvmpods_link.protocol.constants import SILENCE_LIMIT
from jvmpods_operator.diagnosis.evidence import exit_report
from jvmpods_operator.objects import Pod, PodState
from jvmpods_operator.plan.task_facts import EarlierExecutor, TaskFacts

_SIDECAR_MARGIN = 5.0
_KUBELET_MARGIN = timedelta(seconds=10)
"""For a kubelet to hear of a deletion and carry out the kill."""
_COLLECTOR_TIMEOUT = timedelta(seconds=30)
"""For the garbage collector to delete an executor whose driver's pod has gone."""


def stop_seconds(recipe: PodRecipe) -> float:
    """How long after its last contact a sidecar has stopped its JVM by itself."""
    waiting = SILENCE_LIMIT + recipe.reconnect_timeout_seconds
    return waiting + recipe.termination_grace_seconds + _SIDECAR_MARGIN


def jvm_known_stopped(pod_state: PodState | None) -> bool:
    return pod_state is not None and (pod_state.pod.jvm_stopped or exit_report(pod_state) is not None)


def first_fence(pod_state: PodState | None, recipe: PodRecipe, now: datetime) -> datetime:
    silent_for = pod_state.sidecar.silent_for if pod_state else 0
    by_sidecar = now + timedelta(seconds=stop_seconds(recipe) - silent_for)
    return max(by_sidecar, _killed_by(None, recipe, now))


def extended_fence(pod_state: PodState | None, recipe: PodRecipe, now: datetime) -> datetime | None:
    """For a fence that has run out. The pod may have been deleted late, or not yet."""
    if pod_state is None or (pod_state.pod.delete_by is None and (pod_state.gone or pod_state.pod.stopped)):
        return None
    killed_by = _killed_by(pod_state.pod.delete_by, recipe, now)
    return killed_by if killed_by > now else None


def earlier_try(facts: TaskFacts, recipe: PodRecipe) -> str | None:
    """Name a pod of another try whose JVM may still run."""
    for other in facts.other_tries:
        runs = other.status.phase in (Phase.READY, Phase.RUNNING) and other.status.exit_code is None
        # Even a fence that has run out counts, until its own task's pass has lifted or extended it.
        if runs or other.status.fenced_until:
            return f"Pod {other.namespace}/{other.status.pod_name}"
    return next((str(pod) for pod in facts.orphaned_tries if _may_run(pod, recipe, facts.now)), None)


def earlier_executors(facts: TaskFacts, task_created: datetime) -> list[Pod]:
    """Those to wait for. One on a lost node never goes, and one with an unknown owner may be anyone's."""

    def counts(executor: EarlierExecutor) -> bool:
        if executor.pod.delete_by:
            return facts.now < executor.pod.delete_by + _KUBELET_MARGIN
        return executor.driver_known or facts.now < task_created + _COLLECTOR_TIMEOUT

    return [executor.pod for executor in facts.earlier_executors if counts(executor)]


def _killed_by(delete_by: datetime | None, recipe: PodRecipe, now: datetime) -> datetime:
    return (delete_by or now + timedelta(seconds=recipe.termination_grace_seconds)) + _KUBELET_MARGIN


def _may_run(pod: Pod, recipe: PodRecipe, now: datetime) -> bool:
    if pod.node is None or pod.jvm_stopped:
        return False
    # The new try's settings are only a guess at the old one's, for a pod that does not state them.
    stated = pod.annotations.get(names.STOP_SECONDS_ANNOTATION, "")
    timeout = int(stated) if stated.isdecimal() else stop_seconds(recipe)
    return pod.delete_by is None or (now - pod.delete_by).total_seconds() < timeout
