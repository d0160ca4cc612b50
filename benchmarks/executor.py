"""An executor that gives some tasks a worker process of their own. Runs in Airflow's scheduler."""

from __future__ import annotations

from multiprocessing import SimpleQueue
from typing import Any

from airflow.executors.local_executor import LocalExecutor


class Executor(LocalExecutor):
    """Each task of a Dag named `*_new_worker` gets a new worker, forked as LocalExecutor forks any."""

    def _put_workload(self, workload: Any) -> BaseException | None:
        if not workload.ti.dag_id.endswith("_new_worker"):
            return super()._put_workload(workload)
        shared, self.activity_queue = self.activity_queue, SimpleQueue()
        try:
            self.activity_queue.put(workload)
            self.activity_queue.put(None)  # Ends the worker.
            self._spawn_workers_with_gc_freeze(1)
        finally:
            self.activity_queue = shared
        return None
