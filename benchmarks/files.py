"""The parts that send `files` with a job that only counts them."""

from __future__ import annotations

import os
import random
import shutil
from pathlib import Path

from benchmarks.result import Json, Part, Recorder, summary
from benchmarks.runner import CONFIG, POOL_SIZE, Runner, check_start
from devenv.airflow.deployment import Airflow
from devenv.airflow.settings import java_queue
from devenv.cluster import Cluster
from devenv.java import compile_classes, write_jar
from devenv.release import Release, temporary_release
from devenv.site import COORDINATOR

TURNS = {"tree": 5, "file_count": 3, "file_size": 2}
TREE = 5000
COUNTS = {"few": 2000, "many": 20_000}
SIZES_MIB = {"small": 1, "large": 256}

_SOURCE = """
import java.nio.file.*;

class Count {
  public static void main(String[] args) throws Exception {
    System.out.println(System.currentTimeMillis());
    Path data = Path.of("data");
    System.out.println(Files.exists(data) ? Files.walk(data).filter(Files::isRegularFile).count() : 0);
  }
}
"""
_DAG = """
import resource
import time

from airflow.sdk import DAG
from jvmpods import JvmOperator

note = {{}}

def before(context):
    note["called"] = time.time()

def after(context, result):
    note["peak_kib"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    context["ti"].xcom_push("note", note)

with DAG({dag_id!r}, schedule=None):
    JvmOperator(task_id="job", jar="count.jar", pre_execute=before, post_execute=after, **{options!r})
"""


def measure(cluster: Cluster, folder: Path, turns: dict[str, int], recorder: Recorder) -> None:
    with temporary_release(cluster) as release:
        release.bypass_forwarder()
        dags = _write_dags(folder / "dags")
        config = {**CONFIG, **java_queue(COORDINATOR, release.kwargs()), "core.parallelism": 1}
        with Airflow(folder / "airflow", bundle=dags, config=config, env={"TMPDIR": str(folder)}) as airflow:
            files = _Files(release, airflow, dags)
            files.warm_up()
            parts = {
                "tree": (files.tree, ["jar", "unchanged", "copied"]),
                "file_count": (files.file_count, list(COUNTS)),
                "file_size": (files.file_size, list(SIZES_MIB)),
            }
            for name, count in turns.items():
                with recorder.part(name) as part:
                    files.take_turns(part, *parts[name], count)


class _Files(Runner):
    warm_pods = 2 * POOL_SIZE
    """One pool for the JAR alone, and one for both copies of the tree."""

    def __init__(self, release: Release, airflow: Airflow, dags: Path) -> None:
        super().__init__(release, airflow)
        self._dags = dags
        self._peaks: dict[str, list[float]] = {}

    def warm_up(self) -> None:
        for dag_id in ("jar", "unchanged"):
            self._run(dag_id)

    def tree(self, part: Part, contender: str) -> None:
        if contender == "copied":
            _write_tree(self._dags / "trees/copied", TREE, seed=0)
        before = self._uploaded()
        note = self._sample(contender, "warm", 0 if contender == "jar" else TREE)
        if uploaded := self._uploaded() - before:
            raise RuntimeError(f"The worker uploaded {uploaded:,.0f} bytes that had not changed")
        part.add(contender, note["seconds"])

    def file_count(self, part: Part, contender: str) -> None:
        _write_tree(self._dags / "trees/new", COUNTS[contender], seed=None)
        part.add(contender, self._sample("new", None, COUNTS[contender])["seconds"])

    def file_size(self, part: Part, contender: str) -> None:
        _write_tree(self._dags / "trees/new", 1, seed=None)
        with (self._dags / "trees/new/data").open("wb") as file:
            for _ in range(SIZES_MIB[contender]):
                file.write(os.urandom(2**20))
        peaks = self._peaks.setdefault(contender, [])
        peaks.append(self._sample("new", None, 2)["peak_kib"] / 1024)
        part.figures[contender] = summary(peaks)

    def _sample(self, dag_id: str, start: str | None, count: int) -> Json:
        run = self._run(dag_id)
        if start:
            check_start(run, "job", start)
        millis, found = map(int, run.events("job", "task.stdout"))
        if found != count:
            raise RuntimeError(f"The job found {found:,} files instead of {count:,}")
        note = run.xcom("job", "note")
        return {**note, "seconds": millis / 1000 - note["called"]}


def _write_dags(dags: Path) -> Path:
    write_jar(dags / "count.jar", compile_classes(_SOURCE), "Main-Class: Count\n")
    (dags / ".airflowignore").write_text("*.jar\ntrees\n")
    _write_tree(dags / "trees/unchanged", TREE, seed=0)
    contenders = {
        "jar": {"warm_pods": POOL_SIZE},
        "unchanged": {"warm_pods": POOL_SIZE, "files": {"trees/unchanged": "data"}},
        "copied": {"warm_pods": POOL_SIZE, "files": {"trees/copied": "data"}},
        "new": {"files": {"trees/new": "data"}},
    }
    for dag_id, options in contenders.items():
        (dags / f"{dag_id}_job.py").write_text(_DAG.format(dag_id=dag_id, options=options))
    return dags


def _write_tree(folder: Path, count: int, seed: int | None) -> None:
    """Files of 2 KiB, 100 to a folder. Without a seed, nobody has seen their contents."""
    shutil.rmtree(folder, ignore_errors=True)
    contents = random.Random(seed)
    for index in range(count):
        path = folder / f"part-{index // 100}" / f"file-{index}.sql"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(contents.randbytes(2048))
