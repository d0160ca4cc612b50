"""Coordinators that note when they were called, and in what kind of worker process. Runs in Airflow."""

from __future__ import annotations

import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

from airflow.sdk.coordinators._subprocess import _PopenActivitySubprocess
from airflow.sdk.coordinators.java import JavaCoordinator

_OUR_IMPORTS = ("jvmpods_api", "jvmpods_coordinator", "jvmpods_link", "kubernetes")
_kinds_run: set[str] = set()


def _timed(kind: str, execute: Callable[..., Any], task: dict[str, Any]) -> Any:
    what = task["what"]
    if what.dag_id.endswith("_new_worker"):
        # An empty disk, as in a pod of KubernetesExecutor: no cache that another worker has left.
        os.environ["TMPDIR"] = tempfile.tempdir = tempfile.mkdtemp()
    note = {
        "dag_id": what.dag_id,
        "run_id": what.run_id,
        "task_id": what.task_id,
        "worker": os.getpid(),
        "first_of_worker": not _kinds_run,
        "first_of_kind": kind not in _kinds_run,
        "imported": [name for name in _OUR_IMPORTS if name in sys.modules],
        "called": time.time(),
    }
    _kinds_run.add(kind)
    try:
        return execute(**task)
    finally:
        with open(os.environ["BENCH_NOTES"], "a") as notes:
            notes.write(json.dumps(note) + "\n")


class Local(JavaCoordinator):
    """Leaves out the heartbeat interval that the supervisor sleeps once the JVM has closed its sockets.

    No figure includes that sleep, but the run would wait for it.
    """

    def execute_task(self, **task: Any) -> Any:
        service = _PopenActivitySubprocess._service_subprocess

        def without_sleep(process: Any, max_wait_time: float, *rest: Any, **named: Any) -> Any:
            return service(process, max_wait_time if process._open_sockets else 0, *rest, **named)

        _PopenActivitySubprocess._service_subprocess = without_sleep
        try:
            return _timed("local", super().execute_task, task)
        finally:
            _PopenActivitySubprocess._service_subprocess = service


class Pods(JavaCoordinator):
    """Makes the real coordinator on first use, so that a new worker's sample includes our imports."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__()
        self._kwargs = kwargs
        self._real: Any = None

    def execute_task(self, **task: Any) -> Any:
        return _timed("pods", self._execute, task)

    def _execute(self, **task: Any) -> Any:
        if self._real is None:
            from jvmpods_coordinator import KubernetesJavaCoordinator

            self._real = KubernetesJavaCoordinator(**self._kwargs)
        return self._real.execute_task(**task)
