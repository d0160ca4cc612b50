"""Stops the JVM of an earlier worker when its task ends before another has joined it."""

from __future__ import annotations

from collections.abc import Callable

from structlog.typing import FilteringBoundLogger

from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_coordinator.airflow.entries import configured_clients
from jvmpods_coordinator.launch.durable import StateStore, stored_task, uncollected
from jvmpods_coordinator.launch.elsewhere import LazyClient
from jvmpods_coordinator.launch.lifetime import is_wanted

UNWANTED = Diagnosis(Reason.CANCELLED, "Airflow ended the task while no worker held it.")


def stop_leftover(
    store: StateStore,
    try_number: int,
    state: Callable[[], str | None],
    log: FilteringBoundLogger,
    *,
    retry_joins: bool = True,
    clients: Callable[[], list[LazyClient]] = configured_clients,
) -> None:
    """For a try that is over. It needs none of the pod's settings, which may be what has failed it.

    The store does not choose the `clients`, since a JVM can write it, and a kubeconfig can run a command.
    """
    try:
        stored = stored_task(store)
        if stored is None or stored.try_number > try_number:
            return
        # After a clear the next try stops it, and takes care not to cut off a worker that is doing so.
        if (now := state()) == "restarting" or is_wanted(now, retry_joins=retry_joins):
            return
        if (task := stored.find(clients())) and not task.status.phase.terminal:
            jvm = f"the JVM of try {stored.try_number} in {task.pod}"
            log.info(f"Stopping {jvm}: no try will join it.{uncollected(task.status)}")
            task.release(UNWANTED, log.warning)
    except Exception as error:  # The try's outcome stands.
        log.warning(f"Cannot look for a JVM that an earlier worker has left: {error}")
