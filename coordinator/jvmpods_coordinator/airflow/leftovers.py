"""Stops the JVM of an earlier worker when its task ends before another has joined it."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from structlog.typing import FilteringBoundLogger

from jvmpods_api.kube.errors import ApiError
from jvmpods_api.reasons import Diagnosis, LaunchError, Reason
from jvmpods_coordinator.airflow.entries import configured_accesses
from jvmpods_coordinator.launch.client import ClusterAccess, client_for
from jvmpods_coordinator.launch.durable import StateStore, StoredTask, stored_access, stored_task, uncollected
from jvmpods_coordinator.launch.lifetime import is_wanted
from jvmpods_coordinator.launch.task import JvmTask

UNWANTED = Diagnosis(Reason.CANCELLED, "Airflow ended the task while no worker held it.")


def stop_leftover(
    store: StateStore,
    try_number: int,
    state: Callable[[], str | None],
    log: FilteringBoundLogger,
    *,
    retry_joins: bool = True,
) -> None:
    """For a try that is over. It needs none of the task's settings, which may be what has failed it."""
    try:
        stored = stored_task(store)
        if stored is None or stored.try_number > try_number:
            return
        # After a clear the next try stops it, and takes care not to cut off a worker that is doing so.
        if (now := state()) == "restarting" or is_wanted(now, retry_joins=retry_joins):
            return
        deferred_with = stored_access(store)
        if task := find_running(stored, [deferred_with] if deferred_with else configured_accesses()):
            jvm = f"the JVM of try {stored.try_number} in {task.pod}"
            log.info(f"Stopping {jvm}: no try will join it.{uncollected(task.status)}")
            task.release(UNWANTED, log.warning)
    except Exception as error:  # The try's outcome stands.
        log.warning(f"Cannot look for a JVM that an earlier worker has left: {error}")


def find_running(stored: StoredTask, accesses: Iterable[ClusterAccess]) -> JvmTask | None:
    """Look in each cluster. One that fails matters only if no other has the JvmTask."""
    failure = None
    for access in accesses:
        try:
            task = JvmTask(client_for(access), stored.reference)
            status = task.read()
        except (ApiError, LaunchError) as error:
            failure = error
        else:
            if status is not None:
                task.holder = stored.holder  # So that a release does not end it for a later holder.
                return None if status.phase.terminal else task
    if failure:
        raise failure
    return None
