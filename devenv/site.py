"""A release, Airflow's supervisor and a bundle: what most tests need to run a task in a pod."""

from __future__ import annotations

import hashlib
import inspect
import secrets
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from devenv.airflow.settings import Bundles, Config, java_queue
from devenv.airflow.supervised import Parse, Supervised, Task, Worker
from devenv.cluster.api import Object
from devenv.probe import steps
from devenv.probe.steps import Step
from devenv.release import Release
from devenv.waiting import wait_for

COORDINATOR = "jvmpods_coordinator.KubernetesJavaCoordinator"
PRELOAD = ("jvmpods_coordinator.airflow.coordinator", "kubernetes.config")
QUICK_JVM = ["-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
"""Boots in less CPU time, of which a test machine has little."""

_JOB_DAG = """
from datetime import timedelta

from airflow.sdk import DAG
from jvmpods import JvmOperator

with DAG("jobs"):
    JvmOperator(task_id={task_id!r}, {job})
"""
_TASK_OPTIONS = frozenset(inspect.signature(Worker.start).parameters)


class Site:
    def __init__(self, release: Release, airflow: Supervised, bundle: Path) -> None:
        self.release = release
        self.cluster = release.cluster
        self.namespace = release.namespace
        self.airflow = airflow
        self.variables = airflow.api.variables
        self.bundle = bundle

    def kwargs(self, **extra: Any) -> dict[str, Any]:
        return self.release.kwargs(**{"jvm_args": QUICK_JVM, **extra})

    def worker(
        self,
        *,
        bundle: Path | Bundles | None = None,
        config: Config | None = None,
        worker_env: Mapping[str, str] | None = None,
        **kwargs: Any,
    ) -> Worker:
        options = {**java_queue(COORDINATOR, self.kwargs(**kwargs)), **(config or {})}
        return self.airflow.worker(bundle=bundle or self.bundle, config=options, env=worker_env)

    def start(self, script: Iterable[Step] | None = (), **options: Any) -> Task:
        """Run one task in a new worker. Takes the options of `Worker.start`, then those of `worker`."""
        task_options = {name: options.pop(name) for name in options.keys() & _TASK_OPTIONS}
        worker = self.worker(**options)
        task = worker.start(script, **task_options)
        worker.retire()
        return task

    def run(self, script: Iterable[Step] = (), **options: Any) -> Task:
        """Run a task that must succeed."""
        task = self.start(script, **options).wait()
        assert task.state == "success", task.describe()
        return task

    def start_blocked(self, *before: Step, **options: Any) -> Task:
        """Return a task whose own code has begun, and never ends."""
        task = self.start([*before, steps.log("blocking"), steps.block()], **options)
        task.wait_for_log("blocking")
        return task

    def start_job(self, folder: Path, job: str, **options: Any) -> Task:
        """Run a JvmOperator with the arguments that `job` spells out, from a Dag file in that folder."""
        name = f"dag_{hashlib.sha256(job.encode()).hexdigest()[:12]}.py"
        task_id = options.pop("task_id", None) or f"job_{secrets.token_hex(4)}"
        if not (folder / f"{task_id}_{name}").exists():
            (folder / f"{task_id}_{name}").write_text(
                _JOB_DAG.format(task_id=task_id, job=job), encoding="utf-8"
            )
        where = {"bundle": folder, "dag_rel_path": f"{task_id}_{name}", "queue": "default"}
        return self.start(None, dag_id="jobs", task_id=task_id, **where, **options)

    def parse(self, jar: Path, **options: Any) -> Parse:
        worker = self.worker(**{"bundle": jar.parent, **options})
        parse = worker.parse(jar)
        worker.retire()
        return parse

    def pods_of(self, task: Task) -> list[Object]:
        return [pod for pod in self.release.task_pods() if instance_id(pod) == task.ti.id]

    def pod_of(self, task: Task) -> str:
        """Wait until the task has a pod that is not being deleted, and return its name."""

        def staying() -> list[str]:
            found = (pod["metadata"] for pod in self.pods_of(task))
            return [metadata["name"] for metadata in found if "deletionTimestamp" not in metadata]

        return wait_for(staying, "the task's pod")[0]

    def jvm_tasks_of(self, task: Task) -> list[Object]:
        return [found for found in self.release.tasks() if instance_id(found) == task.ti.id]

    def wait_until_gone(self, task: Task, timeout: float = 60) -> None:
        """Wait until neither a pod nor a JvmTask of it is left."""
        wait_for(lambda: not (self.pods_of(task) or self.jvm_tasks_of(task)), "the clean-up", timeout)

    def wait_until_warm(self, count: int) -> list[str]:
        """Wait until one pool has that many JVMs ready, and return the names of its pods."""

        def ready() -> list[str] | None:
            for pool in self.release.pools():
                idle = self.idle_pods(pool["metadata"]["name"])
                booted = all(pod["status"].get("phase") == "Running" for pod in idle)
                if booted and pool.get("status", {}).get("ready") == len(idle) == count:
                    return [pod["metadata"]["name"] for pod in idle]
            return None

        return wait_for(ready, f"{count} warm pods", 120)

    def idle_pods(self, pool: str = "") -> list[Object]:
        """Return those that are not being deleted, of one pool or of all."""
        pods = self.cluster.list("Pod", self.namespace, labels="jvmpods.dev/role=idle")
        staying = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
        return [pod for pod in staying if pod["metadata"]["name"].startswith(pool)]

    def clear(self) -> None:
        """End every worker, and remove all that tasks have left in the namespace."""
        self.airflow.close_workers()

        def empty() -> bool:
            left = {"jvmtasks": self.release.tasks(), "jvmpools": self.release.pools()}
            for kind, objects in left.items():
                for found in objects:
                    self.cluster.delete(f"{kind}.jvmpods.dev", found["metadata"]["name"], self.namespace)
            return not (any(left.values()) or self.release.task_pods())

        wait_for(empty, "an empty namespace")


def start_record(task: Task) -> dict[str, Any]:
    """Return the log record that names the task's pod, with `pod` and `start` added."""
    record = task.wait_for_log("Running in Pod")
    words = record["event"].split()
    return {**record, "pod": words[3].rstrip(",").partition("/")[2], "start": words[6]}


def instance_id(found: Object) -> str | None:
    return found["metadata"].get("annotations", {}).get("jvmpods.dev/task-instance-id")


def assert_failed(task: Task, reason: str, *words: str, retried: bool) -> None:
    """For a task that had retries left: its state, and the reason in both its log and its record."""
    task.wait()
    assert task.state == ("up_for_retry" if retried else "failed"), task.describe()
    assert (task.retry_reason or "").startswith(f"{reason}: "), task.describe()
    for expected in (f"{reason}: ", *words):
        assert expected in task.text(), task.describe()
