"""The JAR and the Dags that every contender runs."""

from __future__ import annotations

import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

from devenv import java_sdk, probe
from devenv.airflow.rest import DagRun, RestApi
from devenv.cluster.api import Object
from devenv.probe import steps
from devenv.tools import java_home

POOL_SIZE = 2
BURST = [f"empty_{index}" for index in range(6)]
_QUEUES = (
    "local",
    "stock",
    "class_list",
    "archive_at_exit",
    "local_archive",
    "cue",
    "warm",
    "cold",
    "cold_forwarded",
    "cold_first",
)
CALLERS = {"local": "local", "floor": "bare_hops", "pod": "cold", "forwarded": "cold_forwarded"}
"""The queue of each contender for a call."""
TURNS_PORT = "turns_port"
"""The Airflow variable from which they learn where they get their turns."""
# By Dag id: its queue, and its tasks.
DAGS = {
    **{queue: (queue, ["empty"]) for queue in _QUEUES},
    "local_fresh_worker": ("local", ["empty"]),
    "warm_fresh_worker": ("warm", ["empty"]),
    "burst": ("warm", BURST),
    "burst_local": ("local", BURST),
    **{f"calls_{name}": (queue, ["calls"]) for name, queue in CALLERS.items()},
    "xcom_local": ("local", ["xcom"]),
    "xcom_pod": ("cold", ["xcom"]),
}
_POD_OPERATOR = """
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import DAG

with DAG("pod_operator", schedule=None) as dag:
    KubernetesPodOperator(task_id="empty", **{options!r})
"""


@dataclass(frozen=True)
class Workload:
    name: str
    folder: Path
    main_class: str

    @property
    def bundle(self) -> Path:
        """The Dags and their JAR."""
        return self.folder / "dags"

    @property
    def notes(self) -> Path:
        return self.folder / "notes.jsonl"

    @property
    def sent_archive(self) -> Path:
        """Of the same small kind as ours: it adds to the JDK's own archive."""
        return self.folder / "sent.jsa"

    @property
    def cue(self) -> Path:
        """Has the port at which the benchmark waits for a coordinator to be called."""
        return self.folder / "cue"

    def write_dags(self, pod_operator: Object) -> None:
        # The JAR declares no Dag.
        (self.bundle / ".airflowignore").write_text("*.jar\n")
        sources = (
            probe.stub_dag(dag_id, dict.fromkeys(tasks, ()), queue=queue)
            for dag_id, (queue, tasks) in DAGS.items()
        )
        (self.bundle / "stubs.py").write_text("".join(sources))
        (self.bundle / "pod_operator.py").write_text(_POD_OPERATOR.format(options=pod_operator))

    def prepare(self, api: RestApi) -> None:
        api.set_variable("bench", "value")
        if self.name == "probe":
            scripts = {"calls": steps.time_turns("bench", TURNS_PORT), "xcom": steps.time_large(50)}
            for dag_id, (_, tasks) in DAGS.items():
                for task_id in tasks:
                    api.set_script(dag_id, task_id, [scripts.get(task_id, steps.log_clock())])

    def first_line_at(self, run: DagRun, task_id: str) -> float:
        if self.name == "probe":
            return next(record["task_us"] for record in run.records(task_id) if "task_us" in record) / 1e6
        return int(run.events(task_id, "task.stdout")[0]) / 1e6


def build(name: str, folder: Path) -> Workload:
    """`name` is `sdk` or `probe`. The bundle also gets a class `Empty`, whose main does nothing."""
    jar = folder / "dags" / "bench.jar"
    jar.parent.mkdir()
    if name == "sdk":
        shutil.copyfile(java_sdk.build(Path(__file__).with_name("java")) / "bench.jar", jar)
    else:
        probe.write_jar(jar)
    source = folder / "Empty.java"
    source.write_text("class Empty { public static void main(String[] args) {} }")
    subprocess.run([java_home() / "bin" / "javac", "-d", jar.parent, source], check=True)
    return Workload(name, folder, "jvmpods.bench.Bench" if name == "sdk" else probe.MAIN_CLASS)
