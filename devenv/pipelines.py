"""The example Dags and their JARs in one folder, which pods see through a claim."""

from __future__ import annotations

import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from devenv import java_sdk, maven, probe
from devenv.airflow.rest import DagRun, RestApi
from devenv.airflow.settings import Config, java_queue
from devenv.cluster.api import Object
from devenv.probe import steps
from devenv.release import Release
from devenv.site import COORDINATOR, QUICK_JVM
from devenv.tools import ROOT

SALES, ETL, JOBS, SPARK = "sales_pipeline", "java_etl", "plain_jobs", "spark"
SALES_DAG = ROOT / "examples" / SALES / "dags" / f"{SALES}.py"

SALES_SCRIPTS = {
    "extract": [
        steps.get_connection("sales_db"),
        steps.log("Connection sales_db has host ", reply_field="host"),
        steps.write("Pushing 12 in place of a count"),
        steps.set_xcom("return_value", 12),
    ],
    "transform": [
        steps.get_variable("transform_threshold"),
        steps.log("The threshold is ", reply_field="value"),
        steps.get_xcom(task_id="extract"),
        steps.push_reply(),
    ],
}
"""The probe computes nothing, so its `transform` passes the 12 on."""

_ETL_SHAPE = {
    "extract": [],
    "check_count": ["extract"],
    "check_amounts": ["extract"],
    "transform": ["extract"],
    "load": ["transform", "check_count", "check_amounts"],
    "reconcile": ["transform", "load"],
    "report": ["transform", "load"],
}
_ETL_SCRIPTS = {
    "transform": [steps.set_xcom("return_value", 8000)],
    "load": [steps.get_xcom(task_id="transform"), steps.log("Loaded: ", reply_field="value")],
}
_START = re.compile(
    r"Running in Pod [^/]+/(?P<pod>[^,]+), after a (?P<kind>\w+) start of (?P<seconds>[\d.]+)"
)


class Pipelines:
    """`scripted` puts the probe in place of the examples' Java."""

    def __init__(self, folder: Path, *, scripted: bool) -> None:
        self.folder = folder
        self.scripted = scripted
        self.dags = folder / "dags"
        # Apart from the Dags, where a stub task would run whichever executable JAR comes first.
        self.jars = folder / "jars"
        # A bundle of its own, since all JARs of a native Dag's bundle are on its classpath.
        self.jobs = folder / "jobs"
        self.dags.mkdir(parents=True, exist_ok=True)
        self.jars.mkdir(exist_ok=True)

    def add(self, dag_id: str) -> None:
        if dag_id == JOBS:
            copy_plain_jobs(self.jobs)
            return
        if dag_id == SPARK:
            shutil.copytree(ROOT / "examples" / SPARK / "dags", self.jobs, dirs_exist_ok=True)
            return
        jar = self.jars / "sales-pipeline.jar" if dag_id == SALES else self.dags / "java-etl.jar"
        if self.scripted:
            dags = None if dag_id == SALES else probe.stub_dag(ETL, _ETL_SHAPE)
            probe.write_jar(jar.with_name("probe.jar"), dags=dags)
        else:
            shutil.copyfile(java_sdk.build(ROOT / "examples" / dag_id) / jar.name, jar)
        if dag_id == SALES:
            shutil.copy(SALES_DAG, self.dags)

    @property
    def bundles(self) -> dict[str, Path]:
        return {folder.name: folder for folder in (self.dags, self.jobs) if folder.exists()}

    def config(self, release: Release, claim: str = "airflow-jars") -> Config:
        return on_a_claim(release, self.folder, claim, jars_root=self.jars)

    def prepare(self, api: RestApi) -> None:
        """Give Airflow what the tasks read."""
        set_sales_inputs(api)
        if self.scripted:
            for dag_id, scripts in ((SALES, SALES_SCRIPTS), (ETL, _ETL_SCRIPTS)):
                for task_id, script in scripts.items():
                    api.set_script(dag_id, task_id, script)


def copy_plain_jobs(bundle: Path) -> Path:
    """Fill the folder with that example's Dag, and with the JARs that Maven fetches for it."""
    shutil.copytree(ROOT / "examples" / JOBS / "dags", bundle, dirs_exist_ok=True)
    shutil.copytree(maven.build(ROOT / "examples" / JOBS) / "jars", bundle / "jars", dirs_exist_ok=True)
    return bundle


def set_sales_inputs(api: RestApi) -> None:
    api.set_connection("sales_db", host="sales.example.com")
    api.set_variable("transform_threshold", "5")


def on_a_claim(release: Release, folder: Path, claim: str, **kwargs: Any) -> Config:
    """Put the folder on a new claim, and return the options that send the queue `java` to pods."""
    release.cluster.claim(release.namespace, claim, folder)
    volumes = [{"claim_name": claim, "worker_path": folder}]
    return java_queue(COORDINATOR, release.kwargs(jvm_args=QUICK_JVM, jar_volumes=volumes, **kwargs))


@dataclass(frozen=True)
class Start:
    """What a task's log says of its launch."""

    pod: str
    kind: str
    seconds: float
    fingerprint: str


def start_of(run: DagRun, task_id: str, try_number: int | None = None) -> Start | None:
    for record in run.records(task_id, try_number=try_number):
        if found := _START.match(record["event"]):
            return Start(found["pod"], found["kind"], float(found["seconds"]), record["jars_fingerprint"])
    return None


def loaded_line(run: DagRun) -> str | None:
    return next((event for event in run.events("load") if event.startswith("Loaded:")), None)


def belonging_to(run: DagRun, objects: list[Object]) -> list[Object]:
    """Pick the run's pods or JvmTasks."""
    ids = {"dag_id": run.dag_id, "run_id": run.run_id}
    return [found for found in objects if ids.items() <= found["metadata"].get("annotations", {}).items()]
