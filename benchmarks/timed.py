"""Coordinators that note when they were called and when their runtime had connected. Runs in Airflow."""

from __future__ import annotations

import json
import os
import time
from typing import Any

from airflow.sdk.coordinators.java import JavaCoordinator

_pods_launched = 0


def _note(what: Any, **facts: object) -> None:
    line = {
        "dag_id": what.dag_id,
        "run_id": what.run_id,
        "task_id": what.task_id,
        "id": str(what.id),
        **facts,
    }
    with open(os.environ["BENCH_NOTES"], "a") as notes:
        notes.write(json.dumps(line) + "\n")


def _timed(execute: Any, fresh: bool, called: float, **task: Any) -> Any:
    operations = task["client"].task_instances
    start = type(operations).start

    def started(self: Any, id_: Any, pid: int, *rest: Any) -> Any:
        _note(task["what"], called=called, connected=time.time(), pid=pid, fresh=fresh)
        return start(self, id_, pid, *rest)

    type(operations).start = started
    try:
        return execute(**task)
    finally:
        type(operations).start = start


class Local(JavaCoordinator):
    def execute_task(self, **task: Any) -> Any:
        return _timed(super().execute_task, False, time.time(), **task)


class Pods(JavaCoordinator):
    """Makes the real coordinator on first use, so that a fresh worker's sample includes our imports."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__()
        self._kwargs = kwargs
        self._real: Any = None

    def execute_task(self, **task: Any) -> Any:
        global _pods_launched
        called, _pods_launched = time.time(), _pods_launched + 1
        if self._real is None:
            from jvmpods_coordinator import KubernetesJavaCoordinator

            self._real = KubernetesJavaCoordinator(**self._kwargs)
        return _timed(self._real.execute_task, _pods_launched == 1, called, **task)
