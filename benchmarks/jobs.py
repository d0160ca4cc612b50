"""A whole task of a plain JAR: the SQL script of the example `plain_jobs`, on H2, with no JVM flags."""

from __future__ import annotations

import json
import shlex
from pathlib import Path

from benchmarks.contenders import pod_operator_options
from benchmarks.result import Recorder
from benchmarks.runner import CONFIG, Runner, Turn, check_start, launch_record
from benchmarks.workload import POOL_SIZE
from devenv.airflow.deployment import Airflow
from devenv.airflow.settings import java_queue
from devenv.cluster import Cluster
from devenv.pipelines import copy_plain_jobs
from devenv.release import WITH_ARCHIVES, Release, temporary_release
from devenv.site import COORDINATOR
from devenv.tools import java_home

_MAIN_CLASS = "org.h2.tools.RunScript"
_TOTALS = {"north": 195, "south": 310, "west": 100}
_DAG = """
from airflow.sdk import DAG
from {module} import {operator}

with DAG({dag_id!r}, schedule=None):
    {operator}(task_id="job", **{options!r})
"""


class _Jobs(Runner):
    def warm_up(self) -> None:
        for dag_id in ("warm", "bash"):
            self._run_dag(dag_id)
        self._make_archive("cold", "job")

    def sample(self, contender: str) -> None:
        run = self._run_dag(contender)
        if contender != "pod_operator":
            totals = run.xcom("job")
            if (json.loads(totals) if contender == "bash" else totals) != _TOTALS:
                raise RuntimeError(f"{contender} gave {totals}")
        if contender in ("warm", "cold"):
            check_start(launch_record(run, "job"), contender, archive=True if contender == "cold" else None)
        self._add("job_ms", contender, self._durations()[run.task_instance("job")["id"]])


def measure(cluster: Cluster, folder: Path, usual: int, slow: int, recorder: Recorder) -> None:
    """On an Airflow of its own: a worker that has run a stub task has made our imports already."""
    with temporary_release(cluster, WITH_ARCHIVES) as release:
        release.bypass_forwarder()
        _write_dags(release, folder)
        config = {**CONFIG, **java_queue(COORDINATOR, release.kwargs()), "core.parallelism": 1}
        with Airflow(folder / "airflow", bundle=folder / "dags", config=config) as airflow:
            jobs = _Jobs(release, airflow, recorder)
            jobs.warm_up()
            counts = {"warm": usual, "cold": usual, "bash": usual, "pod_operator": slow}
            jobs.take([Turn("job", jobs.sample, name, count) for name, count in counts.items()])


def _write_dags(release: Release, folder: Path) -> None:
    dags = copy_plain_jobs(folder / "dags")
    (dags / "plain_jobs.py").unlink()
    release.cluster.claim(release.namespace, "jars", dags)
    script, output = str(dags / "totals.sql"), folder / "totals.json"
    ours = {
        "classpath": "jars/h2.jar",
        "main_class": _MAIN_CLASS,
        "args": _arguments(script, "/airflow/xcom/return.json"),
        "files": [script],
    }
    on_the_worker = [str(java_home() / "bin" / "java"), *_java_options(dags, output)]
    contenders = {
        "warm": ("jvmpods", "JvmOperator", {**ours, "warm_pods": POOL_SIZE}),
        "cold": ("jvmpods", "JvmOperator", ours),
        "bash": (
            "airflow.providers.standard.operators.bash",
            "BashOperator",
            {"bash_command": f"{shlex.join(on_the_worker)} && cat {shlex.quote(str(output))}"},
        ),
        # With no XCom, for which it would add a container and wait longer.
        "pod_operator": (
            "airflow.providers.cncf.kubernetes.operators.pod",
            "KubernetesPodOperator",
            pod_operator_options(release, ["java", *_java_options(Path("/jars"), Path("/tmp/totals.json"))]),
        ),
    }
    # A file each, so that no task pays for another's imports.
    for dag_id, (module, operator, options) in contenders.items():
        source = _DAG.format(dag_id=dag_id, module=module, operator=operator, options=options)
        (dags / f"{dag_id}_job.py").write_text(source)


def _java_options(folder: Path, output: Path) -> list[str]:
    return ["-cp", f"{folder}/jars/h2.jar", _MAIN_CLASS, *_arguments(f"{folder}/totals.sql", str(output))]


def _arguments(script: str, output: str) -> list[str]:
    return ["-url", f"jdbc:h2:mem:;INIT=SET @minimum = 10\\;SET @output = '{output}'", "-script", script]
