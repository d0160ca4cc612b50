"""Runs the contenders for a task of the Java SDK in turn, and collects a sample from each run."""

from __future__ import annotations

import contextlib
import json
import math
import os
import threading
import time
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import psutil

from benchmarks import contenders, cpu
from benchmarks.bare_launch import BareLaunch
from benchmarks.bare_pod import BarePod
from benchmarks.call_turns import give_turns
from benchmarks.listeners import listening
from benchmarks.measure import peak_mib
from benchmarks.result import Recorder
from benchmarks.runner import Runner, Turn, check_start, launch_record
from benchmarks.workload import BURST, CALLERS, TURNS_PORT, Workload
from devenv.airflow.deployment import Airflow
from devenv.airflow.rest import DagRun
from devenv.cluster import Cluster
from devenv.release import WITH_ARCHIVES, Release, temporary_release
from devenv.waiting import wait_for

PARTS = ("start", "pod_operator", "traffic", "burst")

Note = dict[str, Any]
"""What `benchmarks.timed` wrote of one task."""

_LOCAL = ("local", "local_archive", "local_fresh_worker", "class_list")
# The kind of start that the task's log must name, and whether the JVM must have had an archive.
_IN_PODS = {
    "warm": ("warm", None),
    "warm_fresh_worker": ("warm", None),
    "cold": ("cold", True),
    "cold_forwarded": ("cold", True),
    "cold_first": ("cold", False),
}
_WHOLE_TASKS = {"local": "local_no_sleep", "warm": "warm", "cold": "cold"}
_BARE = {
    "bare_pod": BarePod,
    "bare_launch": partial(BareLaunch, archive=True),
    "bare_first_launch": partial(BareLaunch, archive=False),
}
_PRIMING_TRIES = 4


def measure(
    cluster: Cluster, workload: Workload, parts: Collection[str], usual: int, slow: int, recorder: Recorder
) -> None:
    with (
        temporary_release(cluster, WITH_ARCHIVES) as release,
        contenders.start_airflow(release, workload) as airflow,
    ):
        contest = _Contest(release, airflow, recorder, workload)
        contest.warm_up()
        turns = [
            *(Turn("start", contest.start, name, usual) for name in (*_LOCAL, *_IN_PODS)),
            *(Turn("start", contest.bare_pod, name, usual) for name in _BARE),
            *(Turn("pod_operator", contest.whole_task, name, slow) for name in ("pod_operator", "local")),
            Turn("traffic", contest.calls, "calls", usual),
            *(Turn("traffic", contest.xcom, name, slow) for name in ("local", "pod")),
            *(Turn("burst", contest.burst, name, math.ceil(usual / 2)) for name in ("burst", "burst_local")),
        ]
        contest.take([turn for turn in turns if turn.part in parts])


def check_worker(note: Note, *, fresh: bool) -> None:
    if not fresh and note["first_of_kind"]:
        raise RuntimeError("The worker process had not run a task of this kind before")
    if fresh and not note["first_of_worker"]:
        raise RuntimeError("The worker process had run a task before")
    if fresh and note["imported"]:
        raise RuntimeError(f"The worker process had already imported {', '.join(note['imported'])}")


class _Contest(Runner):
    def __init__(self, release: Release, airflow: Airflow, recorder: Recorder, workload: Workload) -> None:
        super().__init__(release, airflow, recorder)
        self._cluster = release.cluster
        self._workload = workload
        self._processes: dict[int, str] = {}

    def warm_up(self) -> None:
        """Fill the pool, make the archives, and give each worker process a task of both kinds."""
        self._workload.prepare(self._airflow.api)
        self._run("warm")
        self._attempt("warm-up", "local_archive", self._make_local_archives)
        for dag_id in ("cold", "cold_forwarded"):
            self._attempt("warm-up", dag_id, partial(self._make_archive, dag_id, "empty"))
        for dag_id in ("burst", "burst_local"):
            self._attempt("warm-up", dag_id, partial(self._prime_workers, dag_id))
        workers = {note["worker"] for note in self._notes()}
        components = psutil.Process(self._airflow.pid).children()
        operator = self._cluster.node.pids(self._release.namespace, self._release.leader(), "operator")[0]
        self._processes = {
            **cpu.cluster_processes(),
            **dict.fromkeys([*(process.pid for process in components), *workers], "airflow"),
            operator: "operator",
            os.getpid(): "benchmark",
        }

    def start(self, contender: str) -> None:
        fresh = contender.endswith("_fresh_worker")
        with cpu.recording(list(self._processes)) as readings:
            run, (note,) = self._run(contender)
        check_worker(note, fresh=fresh)
        first_line = self._workload.first_line_at(run, "empty")
        if contender in _IN_PODS:
            record, (kind, archive) = launch_record(run, "empty"), _IN_PODS[contender]
            check_start(record, kind, archive=archive)
            for step in ("find_jars", "submit", "wait_for_jvm"):
                self._recorder.add("start_ms", f"{contender}_{step}", record[f"{step}_ms"], may_be_zero=True)
        self._add("start_ms", contender, first_line - note["called"])
        self._add("start_ms", f"{contender}_after_connecting", first_line - note["connected"])
        if contender in _WHOLE_TASKS:
            self._add("task_ms", _WHOLE_TASKS[contender], self._durations()[note["id"]])
        if not fresh:
            self._add_cpu(contender, readings, note["called"], first_line, note["worker"])
        if contender == "local":
            self._add_cpu("local_after_connecting", readings, note["connected"], first_line, note["worker"])

    def bare_pod(self, contender: str) -> None:
        with contextlib.ExitStack() as stack:
            pod = _BARE[contender](self._release, self._workload, stack)
            moment = self._coordinator_called() if isinstance(pod, BareLaunch) else contextlib.nullcontext()
            with cpu.recording(list(self._processes)) as readings, moment:
                began = time.time()
                pod.start()
                connected = time.time()
        self._add("start_ms", contender, connected - began)
        self._add_cpu(contender, readings, began, connected)

    def whole_task(self, contender: str) -> None:
        run = self._run_dag("stock" if contender == "local" else contender)
        self._add("task_ms", contender, self._durations()[run.task_instance("empty")["id"]])

    def calls(self, _: str) -> None:
        """All contenders at once: the machine's speed drifts between two tasks by more than they differ."""
        with listening() as listener:
            self._airflow.api.set_variable(TURNS_PORT, str(listener.getsockname()[1]))
            with self._running([f"calls_{name}" for name in CALLERS]) as runs:
                give_turns(listener, len(runs))
        for run in runs:
            check_worker(*self._notes_of(run, 1), fresh=False)
        for name, run in zip(CALLERS, runs, strict=True):
            for micros in run.xcom("calls", "read_micros"):
                self._add("call_ms", name, micros / 1e6)

    def xcom(self, contender: str) -> None:
        done = threading.Event()
        with ThreadPoolExecutor(1) as threads:
            watcher = threads.submit(self._peaks, len(self._notes()), done) if contender == "pod" else None
            try:
                run, _ = self._run(f"xcom_{contender}")
            finally:
                done.set()
        self._add("xcom_ms", contender, sum(run.xcom("xcom", "xcom_micros")) / 1e6)
        # Or the database would grow by 50 MiB with each sample.
        self._airflow.api.request("DELETE", f"dags/{run.dag_id}/dagRuns/{run.run_id}")
        for name, peak in watcher.result().items() if watcher else ():
            self._recorder.add("memory_mib", name, peak)

    def burst(self, contender: str) -> None:
        run, notes = self._run(contender, len(BURST))
        for note in notes:
            check_worker(note, fresh=False)
        # One will do: under load a pod may give up on fetching it, and that is part of what is measured.
        launches = (launch_record(run, task_id).get("class_archive") for task_id in BURST)
        if contender == "burst" and not any(launches):
            raise RuntimeError("No JVM of the burst had a class-data archive")
        for note in notes:
            self._add(
                "start_ms", contender, self._workload.first_line_at(run, note["task_id"]) - note["called"]
            )

    @contextlib.contextmanager
    def _coordinator_called(self) -> Iterator[None]:
        """Airflow's scheduler is busy just after it has queued a task, which no coordinator can avoid."""
        with ThreadPoolExecutor(1) as threads, listening() as listener:
            self._workload.cue.write_text(str(listener.getsockname()[1]))
            running = threads.submit(self._run_dag, "cue")
            with listener.accept()[0]:
                yield
        running.result()

    def _make_local_archives(self) -> None:
        self._run("archive_at_exit")
        self._run("class_list")
        contenders.make_local_archive(self._workload)

    def _prime_workers(self, dag_id: str) -> None:
        workers: set[int] = set()
        for _ in range(_PRIMING_TRIES):
            self._settle()
            workers |= {note["worker"] for note in self._run(dag_id, len(BURST))[1]}
            if len(workers) == len(BURST):
                return

    def _add_cpu(
        self,
        contender: str,
        readings: list[cpu.Reading],
        began: float,
        ended: float,
        worker: int | None = None,
    ) -> None:
        names = {**self._processes, worker: "worker"} if worker else self._processes
        for name, seconds in cpu.spent(readings, names, began, ended).items():
            self._recorder.add("cpu_ms", f"{contender}.{name}", seconds * 1000, may_be_zero=True)

    def _run(self, dag_id: str, tasks: int = 1) -> tuple[DagRun, list[Note]]:
        run = self._run_dag(dag_id, tasks)
        return run, self._notes_of(run, tasks)

    def _notes_of(self, run: DagRun, tasks: int) -> list[Note]:
        ids = run.dag_id, run.run_id
        notes = [note for note in self._notes() if (note["dag_id"], note["run_id"]) == ids]
        if len(notes) != tasks:
            raise RuntimeError(f"{len(notes)} of the {tasks} tasks of {run.dag_id} were timed")
        return notes

    def _notes(self) -> list[Note]:
        return [json.loads(line) for line in self._workload.notes.read_text().split("\n")[:-1]]

    def _peaks(self, known_notes: int, done: threading.Event) -> dict[str, float]:
        """Of the next task's JVM proxy and sidecar, which are read until they have gone."""
        note = wait_for(lambda: self._notes()[known_notes:], "the task to start", 60)[0]
        (pod,) = self._cluster.list("Pod", self._release.namespace, labels="jvmpods.dev/role=busy")
        sidecar = self._cluster.node.pids(self._release.namespace, pod["metadata"]["name"], "sidecar")[0]
        living = {"stand_in": note["pid"], "sidecar": sidecar}
        peaks = {name: peak_mib(pid) for name, pid in living.items()}
        while not done.wait(0.05):
            for name, pid in list(living.items()):
                try:
                    peaks[name] = peak_mib(pid)
                except (FileNotFoundError, ProcessLookupError):
                    del living[name]
        return peaks
