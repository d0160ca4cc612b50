"""Coordinators that note when they were called and when their runtime had connected. Runs in Airflow."""

from __future__ import annotations

import json
import os
import socket
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from airflow.sdk.coordinators._subprocess import _PopenActivitySubprocess
from airflow.sdk.coordinators.java import JavaCoordinator

_OUR_IMPORTS = ("jvmpods_api", "jvmpods_coordinator", "jvmpods_link", "kubernetes")
_kinds_run: set[str] = set()


def _timed(kind: str, execute: Callable[..., Any], task: dict[str, Any]) -> Any:
    what, operations = task["what"], type(task["client"].task_instances)
    start = operations.start
    note = {
        "dag_id": what.dag_id,
        "run_id": what.run_id,
        "task_id": what.task_id,
        "id": str(what.id),
        "worker": os.getpid(),
        "first_of_worker": not _kinds_run,
        "first_of_kind": kind not in _kinds_run,
        "imported": [name for name in _OUR_IMPORTS if name in sys.modules],
    }
    _kinds_run.add(kind)

    def started(self: Any, id_: Any, pid: int, *rest: Any) -> Any:
        line = json.dumps({**note, "connected": time.time(), "pid": pid})
        with open(os.environ["BENCH_NOTES"], "a") as notes:
            notes.write(line + "\n")
        return start(self, id_, pid, *rest)

    operations.start = started
    try:
        note["called"] = time.time()
        return execute(**task)
    finally:
        operations.start = start


class Stock(JavaCoordinator):
    def execute_task(self, **task: Any) -> Any:
        return _timed("local", super().execute_task, task)


class Local(Stock):
    """Leaves out the heartbeat interval that the supervisor sleeps once the JVM has closed its sockets."""

    def execute_task(self, **task: Any) -> Any:
        service = _PopenActivitySubprocess._service_subprocess

        def without_sleep(process: Any, max_wait_time: float, *rest: Any, **named: Any) -> Any:
            return service(process, max_wait_time if process._open_sockets else 0, *rest, **named)

        _PopenActivitySubprocess._service_subprocess = without_sleep
        try:
            return super().execute_task(**task)
        finally:
            _PopenActivitySubprocess._service_subprocess = service


class Cue(Local):
    """Lets the benchmark start a pod of its own at this moment, and runs the task only after that."""

    def execute_task(self, **task: Any) -> Any:
        port = int(Path(os.environ["BENCH_CUE"]).read_text())
        with socket.create_connection(("127.0.0.1", port)) as benchmark:
            benchmark.recv(1)
        return super().execute_task(**task)


class Pods(JavaCoordinator):
    """Makes the real coordinator on first use, so that a fresh worker's sample includes our imports."""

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


class NewRecipes(Pods):
    """Gives each task a recipe that no pod has had, by a label, which the JVM cannot see."""

    def execute_task(self, **task: Any) -> Any:
        self._kwargs["pod_template"] = {"metadata": {"labels": {"sample": str(task["what"].id)}}}
        self._real = None
        return super().execute_task(**task)
