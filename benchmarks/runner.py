"""Runs Dags one at a time on a real Airflow, and keeps the samples."""

from __future__ import annotations

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from benchmarks.result import Recorder
from benchmarks.workload import POOL_SIZE
from devenv.airflow.deployment import Airflow
from devenv.airflow.rest import DagRun, Json
from devenv.release import Release
from devenv.waiting import wait_for
from jvmpods_api.names import IDLE, ROLE_LABEL

CONFIG = {
    # Airflow's defaults, which the tests shorten.
    "scheduler.scheduler_idle_sleep_time": 1,
    "workers.min_heartbeat_interval": 5,
    # Parsing would take a core at random moments.
    "dag_processor.min_file_process_interval": 86400,
    "dag_processor.refresh_interval": 86400,
}
_FINISHED = re.compile(r"Workload finished.*duration=([\d.]+).*workload_id=([\w-]+)")
_ARCHIVE_TRIES = 10
_MOST_FAILURES = 2


@dataclass(frozen=True)
class Turn:
    part: str
    take: Callable[[str], None]
    contender: str
    samples: int


def in_rotation(turns: Sequence[Turn]) -> Iterator[Turn]:
    """Each turn's samples are spread evenly, and no contender is always first."""
    rounds = max((turn.samples for turn in turns), default=0)
    for number in range(rounds):
        print(f"Round {number + 1} of {rounds}", flush=True)
        due = [turn for turn in turns if number * turn.samples % rounds < turn.samples]
        yield from (due[(index + number) % len(due)] for index in range(len(due)))


def launch_record(run: DagRun, task_id: str) -> Json:
    (record,) = (record for record in run.records(task_id) if record["event"].startswith("Running in Pod"))
    return record


def check_start(record: Json, kind: str, *, archive: bool | None = None) -> None:
    """A sample of another kind of start than its name says must not count."""
    if f"after a {kind} start" not in record["event"]:
        raise RuntimeError(f"The start was not {kind}: {record['event']}")
    if archive not in (None, bool(record.get("class_archive"))):
        raise RuntimeError(f"The JVM had {'no' if archive else 'a'} class-data archive: {record['event']}")


class Runner:
    def __init__(self, release: Release, airflow: Airflow, recorder: Recorder) -> None:
        self._release = release
        self._airflow = airflow
        self._recorder = recorder
        self._finished: dict[str, float] = {}
        self._log_offset = 0

    def take(self, turns: Sequence[Turn]) -> None:
        """A failure is recorded and the other turns go on. One that keeps failing is given up."""
        failures: Counter[Turn] = Counter()
        for turn in in_rotation(turns):
            if failures[turn] < _MOST_FAILURES:
                failures[turn] += not self._attempt(turn.part, turn.contender, partial(self._sample, turn))
                self._recorder.save()

    def _sample(self, turn: Turn) -> None:
        self._settle()
        turn.take(turn.contender)

    def _attempt(self, part: str, contender: str, step: Callable[[], object]) -> bool:
        try:
            step()
        except Exception as error:
            self._recorder.fail(part, error, contender)
            # A failed task's pod is kept, and nothing would settle.
            for task in self._release.tasks():
                name = task["metadata"]["name"]
                self._release.cluster.delete("jvmtasks.jvmpods.dev", name, self._release.namespace)
            return False
        return True

    def _add(self, key: str, contender: str, seconds: float) -> None:
        self._recorder.add(key, contender, seconds * 1000)

    def _run_dag(self, dag_id: str, tasks: int = 1) -> DagRun:
        with self._running([dag_id], tasks) as (run,):
            return run

    @contextlib.contextmanager
    def _running(self, dag_ids: Sequence[str], tasks_each: int = 1) -> Iterator[list[DagRun]]:
        """Waits for their end on a file, since polling Airflow's API would take a core from the tasks."""
        wanted = len(self._durations()) + len(dag_ids) * tasks_each
        runs = [self._airflow.api.trigger(dag_id) for dag_id in dag_ids]
        try:
            yield runs
            wait_for(lambda: len(self._durations()) >= wanted, f"a run of {', '.join(dag_ids)}", 90)
        except Exception as error:
            error.add_note("\n".join(run.describe() for run in runs))
            raise
        for run in runs:
            if run.wait().state != "success":
                raise RuntimeError(f"A run of {run.dag_id} failed.\n{run.describe()}")

    def _make_archive(self, dag_id: str, task_id: str) -> None:
        """If none comes, the samples that need one fail, and the others are still taken."""
        for _ in range(_ARCHIVE_TRIES):
            self._settle()
            if launch_record(self._run_dag(dag_id), task_id).get("class_archive"):
                return

    def _settle(self) -> None:
        """So that no sample pays for the refill or the clean-up of the one before."""

        def quiet() -> bool:
            # The pool's status alone would not do: a warm task can end before it shows the claim.
            pods = self._release.task_pods()
            states = [(pod["metadata"]["labels"][ROLE_LABEL], pod["status"]["phase"]) for pod in pods]
            ready = sum(pool.get("status", {}).get("ready", 0) for pool in self._release.pools())
            return ready == POOL_SIZE and states == [(IDLE, "Running")] * POOL_SIZE

        wait_for(quiet, "the pool to be full", 60)

    def _durations(self) -> dict[str, float]:
        """What Airflow's supervisor logs for each task. Reads only new lines, as a task may be running."""
        with (self._airflow.folder / "scheduler.log").open("rb") as log:
            log.seek(self._log_offset)
            lines, newline, _ = log.read().rpartition(b"\n")
        self._log_offset += len(lines + newline)
        for seconds, id_ in _FINISHED.findall(lines.decode(errors="replace")):
            self._finished[id_] = float(seconds)
        return self._finished
