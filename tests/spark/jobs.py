"""Runs a `SparkOperator` under Airflow's real supervisor, with real Spark."""

import secrets
from pathlib import Path

from devenv.waiting import wait_for

PATIENCE = 280
"""Three JVMs of Spark's start slowly on a busy machine."""
QUICK = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
FIRST = {"retries_left": True, "max_tries": 5}
NO_NODE = {"spark.kubernetes.node.selector.pool": "absent"}
_CONF = {
    "spark.executor.extraJavaOptions": QUICK,
    "spark.kubernetes.executor.request.cores": "100m",
    # So that all executors take part in the first stage.
    "spark.scheduler.minRegisteredResourcesRatio": 1,
    "spark.scheduler.maxRegisteredResourcesWaitingTime": f"{PATIENCE}s",
}
_DAG = """
import datetime

from airflow.sdk import DAG
from jvmpods import SparkOperator

with DAG("spark"):
    SparkOperator(**{arguments!r})
"""


class SparkJob:
    """One task, whose tries a test starts. By default it is Rollup.java on one executor."""

    def __init__(self, site, namespace, bundle, gates):
        self.site, self.cluster, self.namespace, self.bundle = site, site.cluster, namespace, bundle
        self.name = f"job_{secrets.token_hex(4)}"
        self._gate = gates / self.name
        self.gate = f"/gates/{self.name}"

    def define(self, then="end", *, conf=None, **arguments):
        mounts = [{"name": "gates", "mountPath": "/gates"}]
        volumes = [{"name": "gates", "persistentVolumeClaim": {"claimName": "gates"}}]
        spec = {"containers": [{"name": "task", "volumeMounts": mounts}], "volumes": volumes}
        defaults = {
            "task_id": self.name,
            "namespace": self.namespace,
            "application": "rollup.jar",
            "java_class": "Rollup$Main",
            "application_args": [self.gate, then],
            "num_executors": 1,
            "executor_memory": "500m",
            "conf": {**_CONF, "spark.ui.enabled": False, **(conf or {})},
            "pod_template": {"spec": spec},
        }
        given = {**defaults, **arguments}
        given.setdefault("image", self.cluster.spark_image())
        Path(self.bundle, f"{self.name}.py").write_text(_DAG.format(arguments=given))
        return self

    def start(self, **options):
        where = {"bundle": self.bundle, "dag_rel_path": f"{self.name}.py", "queue": "default"}
        return self.site.start(None, dag_id="spark", task_id=self.name, **where, **options)

    def start_to_the_gate(self, **options):
        task = self.start(**options)
        task.wait_for_log("at the gate", PATIENCE)
        return task

    def open_gate(self):
        self._gate.touch()

    def driver(self, task):
        return self.cluster.get("Pod", wait_for(lambda: task.xcoms.get("pod_name"), "a pod"), self.namespace)

    def executors(self):
        return self.cluster.list("Pod", self.namespace, labels="spark-role=executor")

    def wait_until_no_executor(self):
        wait_for(lambda: not self.executors(), "the executors to go", 90)

    def remove(self):
        self.site.airflow.close_workers()
        self.cluster.node.recover(self.namespace)
        for kind in ("jvmtasks.jvmpods.dev", "jvmpools.jvmpods.dev", "Pod"):
            for found in self.cluster.list(kind, self.namespace):
                self.cluster.delete(kind, found["metadata"]["name"], self.namespace, grace=1)
        wait_for(lambda: not self.cluster.list("Pod", self.namespace), "an empty namespace", 90)


def assert_state(task, state):
    assert task.wait(PATIENCE).state == state, task.describe()
