"""Faults on Airflow's side. Each gets a try whose JVM is held midway, and says whether it has hit."""

from __future__ import annotations

import contextlib
import time
from collections.abc import Callable

from benchmarks.soak.jobs import Jobs
from benchmarks.soak.monitor import FINISHED, MIDWAY, Jvm, Monitor
from benchmarks.soak.tries import Kind, Try
from devenv.airflow.execution_api import ExecutionApi
from devenv.waiting import wait_for

KINDS: dict[str, tuple[Kind, ...]] = {
    "slow_api": ("job",),
    "absent_api": ("sdk", "job"),
    "term_worker": ("sdk", "job"),
    "flood": ("job", "deferrable"),
    "kill_triggerer": ("deferrable",),
    "reject": ("job", "deferrable"),
}
"""With the tasks that each is for."""

# Past the link's silence and the operator's grace for a worker together.
_STALL_SECONDS = 35
# The first is more than a worker's sockets hold, and the second more than the link's window.
_LINES_DURING_STALL, _FLOOD = 10_000, 200_000
_SECONDS_TO_KILL = 5
_PATIENCE = 120


class Ordeals:
    def __init__(self, api: ExecutionApi, monitor: Monitor, jobs: Jobs) -> None:
        self._api = api
        self._monitor = monitor
        self._jobs = jobs

    def slow_api(self, victim: Try, jvm: Jvm) -> bool:
        """The job logs meanwhile, which blocks its worker."""
        victim.flood(_LINES_DURING_STALL)
        with self._api.slow(victim.task.ti) as outage:
            hit = _comes(lambda: outage.requests, victim) and jvm.alive
            self._monitor.release(jvm)
            time.sleep(_STALL_SECONDS)
        return hit

    def absent_api(self, victim: Try, jvm: Jvm) -> bool:
        """For so long that the supervisor gives up. A call of the task's own would fail it fairly."""
        if not _comes(lambda: MIDWAY in jvm.stages, victim):
            return False
        victim.faults.add("absent_api")
        with self._api.absent(victim.task.ti) as outage:
            hit = jvm.alive
            _comes(lambda: victim.task.done, victim)
        return hit and outage.requests > 0

    def term_worker(self, victim: Try, jvm: Jvm) -> bool:
        """As when its machine is shut down: TERM to each process, and then KILL."""
        victim.faults.add("term_worker")
        hit, worker = jvm.alive and not victim.task.done, victim.task.worker
        worker.terminate_all()
        victim.task.finished.wait(_SECONDS_TO_KILL)
        worker.close()
        return hit

    def flood(self, victim: Try, jvm: Jvm) -> bool:
        victim.flood(_FLOOD)
        self._monitor.release(jvm)
        return _comes(lambda: MIDWAY in jvm.stages, victim)

    def kill_triggerer(self, victim: Try, jvm: Jvm) -> bool:
        """The scheduler then gives the trigger to another."""
        running = _comes(lambda: victim.trigger and victim.trigger.reported_pid, victim)
        if not (running and (trigger := victim.trigger)):
            return False
        trigger.worker.close()
        return jvm.alive and not trigger.outcome

    def reject(self, victim: Try, jvm: Jvm) -> bool:
        """`post_execute` raises."""
        self._jobs.reject(victim.task.ti.id)
        self._monitor.release(jvm)
        _comes(lambda: victim.done, victim)
        return FINISHED in jvm.stages and bool(victim.results)


def _comes(condition: Callable[[], object], victim: Try) -> bool:
    """A try that ends or hangs first is for the counts to judge."""
    with contextlib.suppress(TimeoutError):
        wait_for(lambda: condition() or victim.done, "a fault's moment", _PATIENCE)
    return bool(condition())
