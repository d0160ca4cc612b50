"""Finds and stops a JvmTask of an earlier worker, which may be in any of several clusters."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable

from jvmpods_api.kube.errors import ApiError
from jvmpods_api.models import digest
from jvmpods_api.reasons import Diagnosis, LaunchError, Reason
from jvmpods_coordinator.launch.client import KubeClient
from jvmpods_coordinator.launch.task import JvmTask

LazyClient = Callable[[], KubeClient]
"""Credentials that cannot be loaded must not keep the next ones from being tried."""

_POLL_INTERVAL = 0.5


def cluster_digest(share: str, client: KubeClient) -> str:
    """Tells clusters apart without giving away a part of a connection."""
    return digest(share, client.server)


def find_task(
    reference: str, share: str, cluster: str | None, clients: Iterable[LazyClient]
) -> JvmTask | None:
    """Return None if it has gone, and raise if that cannot be told. `cluster` is its `cluster_digest`."""
    failure: Exception | None = None
    for client in clients:
        try:
            task = JvmTask(client(), reference, share)
            # Whatever the digest says, since a cluster may have several addresses.
            if task.read() is not None:
                return task
            if cluster == cluster_digest(share, task.client):
                return None
        except (ApiError, LaunchError) as error:
            failure = error
    if failure:
        raise failure
    if cluster:
        raise LaunchError(Reason.INVALID_CONFIG, "No credentials at hand lead to the cluster that had it.")
    return None


def stop_and_wait(task: JvmTask, why: Diagnosis, warn: Callable[[str], object], timeout: float) -> None:
    """An operator's fence does not hold back the tries that another operator runs."""
    task.release(why, warn)
    deadline = time.monotonic() + timeout
    while (status := task.read()) and (status.fenced_until or not status.phase.terminal):
        if time.monotonic() > deadline:
            raise LaunchError(Reason.LAUNCH_TIMEOUT, f"It has not stopped within {timeout:g} s.")
        time.sleep(_POLL_INTERVAL)
