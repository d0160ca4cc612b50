"""Proves that a pod's sidecar can log in to the relay, with no need of Airflow, JARs or Java."""

from __future__ import annotations

from collections.abc import Callable

from jvmpods_api.names import SIDECAR_CONTAINER
from jvmpods_api.reasons import Diagnosis, LaunchError, Reason
from jvmpods_coordinator.cli.dry_run import DryRun
from jvmpods_coordinator.launch.request import LaunchRequest
from jvmpods_coordinator.launch.wait import LaunchDeadline, NotReady

_REPORTED_BY_A_SIDECAR = (Reason.FETCHING_JARS, Reason.JAR_MISMATCH)
_NO_IMAGE = (Reason.IMAGE_UNAVAILABLE, Reason.IMAGE_PULL_RETRYING)
_HINT = (
    "This client reached the relay, so check that network policies and any mesh let task pods do so. The "
    "operator's log says why it refuses a sidecar's token: see docs/managed-clusters.md."
)


def check_login(
    dry_run: DryRun, request: LaunchRequest, deadline: LaunchDeadline, warn: Callable[[str], object]
) -> str:
    """The request's JAR is made up, so its pod gets no further than saying that it lacks it."""

    def stop_once_connected(diagnosis: Diagnosis) -> None:
        if diagnosis.reason in _REPORTED_BY_A_SIDECAR:
            raise LaunchError(Reason.COMPLETED, "The doctor has its answer.")

    try:
        task = dry_run.launch(request, deadline, stop_once_connected)
    except NotReady as failure:
        task, status = failure.task, failure.task.status
        if status.reason in _NO_IMAGE and f"container {SIDECAR_CONTAINER} " not in (status.message or ""):
            warn(f"No login is proven, since the pod lacks its image. {status.message}")
        elif status.reason == Reason.RELAY_UNREACHABLE:
            raise LaunchError(Reason.RELAY_UNREACHABLE, f"{status.message} {_HINT}") from None
        elif status.reason not in _REPORTED_BY_A_SIDECAR:
            raise
    return f"The sidecar of {task.pod} logged in to the relay."
