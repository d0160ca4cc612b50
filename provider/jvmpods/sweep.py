"""In the scheduler and the API server: stops the JVM of a task that has ended while no worker held it.

Tasks write the state store, so it is not trusted here. It does not choose the credentials, since a
kubeconfig can run a command, and a JvmTask is released only if its own spec names the task that has ended.
"""

from __future__ import annotations

import json
import re
import threading
import time
from typing import Any

import structlog

from jvmpods_api.kube.errors import ApiError
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.airflow.entries import configured_accesses
from jvmpods_coordinator.airflow.leftovers import UNWANTED, find_running
from jvmpods_coordinator.launch.client import ClusterAccess
from jvmpods_coordinator.launch.durable import TASK_KEY, StoredTask, load_task
from jvmpods_coordinator.launch.lifetime import is_wanted

_REFERENCE = re.compile(r"[a-z0-9-]+/[a-z0-9-]+/[a-z0-9-]+")
_POLL_INTERVAL = 2.0
_PATIENCE = 600.0
"""Seconds to wait for a worker to stop its own JVM, or for the operator to notice that it has died."""

Ids = tuple[str, str, str]
log = structlog.get_logger("jvmpods")


def sweep(entries: list[tuple[Any, Any]]) -> None:
    """Takes task instances with rows of the state store. The cluster must not hold up their transaction."""
    unwanted = [
        (stored, (ti.dag_id, ti.run_id, ti.task_id))
        for ti, row in entries
        if row.key == TASK_KEY and not is_wanted(ti.state, retry_joins=True) and (stored := _load(row.value))
    ]
    if unwanted:
        threading.Thread(target=_stop_all, args=(unwanted, configured_accesses()), daemon=True).start()


def _load(value: str) -> StoredTask | None:
    try:
        stored = load_task(json.loads(value))
        return stored if stored and _REFERENCE.fullmatch(stored.reference) else None
    except (TypeError, ValueError):
        return None


def _stop_all(unwanted: list[tuple[StoredTask, Ids]], accesses: list[ClusterAccess]) -> None:
    deadline = time.monotonic() + _PATIENCE
    while unwanted := [(stored, ids) for stored, ids in unwanted if not _stop(stored, ids, accesses)]:
        if time.monotonic() > deadline:
            log.warning(
                "Cannot stop these JVMs, which end at their detach_timeout",
                tasks=[ids for _, ids in unwanted],
            )
            return
        time.sleep(_POLL_INTERVAL)


def _stop(stored: StoredTask, ids: Ids, accesses: list[ClusterAccess]) -> bool:
    """Return whether there is no more to do."""
    try:
        task = find_running(stored, accesses)
    except (ApiError, LaunchError) as error:
        if isinstance(error, ApiError) and error.transient:
            return False
        hint = "List this process's account in the jvmpods chart's airflow.serviceAccounts."
        log.warning(f"Cannot stop the JVM of {stored.reference}, whose task has ended: {error} {hint}")
        return True
    owner = task and task.spec.instance
    if not (task and owner) or (owner.dag_id, owner.run_id, owner.task_id) != ids:
        return True
    # A worker that is alive stops the JVM itself, and a release would cut off its last output.
    if task.status.reason in (Reason.DETACHED, Reason.OUTPUT_WAITING):
        task.release(UNWANTED, log.warning)
    return False
