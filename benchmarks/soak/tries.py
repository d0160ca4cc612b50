"""What the soak's tasks do, and the record of one try."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal

from benchmarks.soak import jobs
from benchmarks.soak.monitor import BEGUN, FINISHED, MIDWAY
from devenv.airflow.supervised import Task, Trigger
from devenv.probe import steps
from devenv.probe.steps import Channel, Step

Kind = Literal["sdk", "job", "deferrable"]

VARIABLE = "soak"
LOGGERS: dict[Channel, str] = {"stdout": "task.stdout", "log": "probe"}
WORKER_LOSSES = frozenset({"kill_worker", "term_worker", "absent_api"})

_BURSTS, _LINES = 10, 25
# 6 MB: more than the link's window, so that the JVM dies with records in its own send buffer.
_HEAVY = steps.numbered_lines(600, "log", prefix="x" * 10_000)
# Longer than a slow cold start, so that a new try which did not wait would meet the old one.
_SECONDS_TO_STOP = 12
_MILLIS_PER_BURST = {"job": 50, "deferrable": 400}


@dataclass(eq=False)
class Try:
    parts: list[Task]
    """One for each worker that has had it. A resume adds one."""
    script: list[Step]
    crashes: bool
    kind: Kind = "sdk"
    faults: set[str] = field(default_factory=set)
    """Those that were aimed at this try, and may end it."""
    ordeals: set[str] = field(default_factory=set)
    """Those that were aimed at it, and excuse nothing."""
    followed: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    """Those of `Site.start`."""
    predecessors: tuple[Try, ...] = ()
    """The tries just before this one that left their JVM to it, oldest first."""
    trigger: Trigger | None = None

    @property
    def task(self) -> Task:
        return self.parts[-1]

    @property
    def done(self) -> bool:
        return self.task.done and self.task.state != "deferred"

    @property
    def durable(self) -> bool:
        return bool(self.options.get("durable"))

    @property
    def deferred(self) -> bool:
        """Whether it has ever been."""
        return bool(self.task.ti.deferral)

    @property
    def must_fail(self) -> bool:
        return self.crashes or "reject" in self.ordeals

    @property
    def ids(self) -> list[str]:
        """A JVM keeps the id of the try in which its code began."""
        return [attempt.task.ti.id for attempt in (*self.predecessors, self)]

    @property
    def leaves_its_jvm(self) -> bool:
        """It lost its worker before Airflow had an outcome, so the next try must not start the code again."""
        if not (self.durable and self.faults & WORKER_LOSSES):
            return False
        # The other losses meet only a JVM that is held, so a retry that is reported cannot be its outcome.
        unfinished = ("queued", "running", *(() if "kill_worker" in self.faults else ("up_for_retry",)))
        return self.task.state in unfinished

    @property
    def joined(self) -> bool:
        return any(event.startswith("Joining the JVM") for event in self.parts[0].events())

    @property
    def results(self) -> list[str]:
        """What a job has returned to this try, which is the name of its JVM's pod."""
        return self.events(jobs.LOGGER)

    @property
    def needs_another(self) -> bool:
        """A cleared task is started again at once, while its old try may still run."""
        if self.followed or self.task.state == "success":
            return False
        return "clear" in self.faults or (self.done and (self.must_fail or bool(self.faults)))

    def events(self, logger: str | None = None) -> list[str]:
        return [event for part in self.parts for event in part.events(logger)]

    def lines(self, channel: Channel, until: str = FINISHED) -> list[str]:
        """Return what the script writes there before it reaches that stage."""
        lines = []
        for step in self.script:
            if step.get("stage") == until:
                break
            if step["op"] == "numbered_lines" and step["to"] == channel:
                lines += [f"{step['prefix']}{number}" for number in range(step["count"])]
        return lines

    def flood(self, count: int) -> None:
        """For a job that has not yet been let past midway."""
        midway = next(index for index, step in enumerate(self.script) if step.get("stage") == MIDWAY)
        self.script.insert(midway + 1, steps.numbered_lines(count, prefix="f"))


def script(monitor_port: int, crash: Step | None, conn_id: str = "", password: str = "") -> list[Step]:
    """That of an SDK task. Without a crash, it succeeds."""
    bursts = [
        [*(steps.numbered_lines(_LINES, to, f"{burst}.") for to in LOGGERS), steps.time_reads(VARIABLE, 3)]
        for burst in range(_BURSTS)
    ]
    bursts.insert(-2, [steps.check_in(monitor_port, MIDWAY)])
    # The second time, the worker that masked it may have gone.
    tell = steps.write(f"The password is {password}", "stderr")
    return [
        steps.slow_shutdown(_SECONDS_TO_STOP),
        steps.check_in(monitor_port, BEGUN),
        steps.get_connection(conn_id),
        tell,
        *(step for burst in bursts for step in burst),
        *([_HEAVY] if crash else []),
        tell,
        steps.slow_shutdown(0),
        steps.check_in(monitor_port, FINISHED),
        *([crash] if crash else []),
    ]


def job_script(kind: Kind, crash: Step | None) -> list[Step]:
    pause, tell = {"op": "sleep", "millis": _MILLIS_PER_BURST[kind]}, {"op": "print_inputs"}
    bursts = [[steps.numbered_lines(_LINES, prefix=f"{burst}."), pause] for burst in range(_BURSTS)]
    bursts.insert(-2, [steps.check_in(0, MIDWAY)])
    return [
        steps.check_in(0, BEGUN),
        steps.slow_shutdown(_SECONDS_TO_STOP),
        tell,
        *(step for burst in bursts for step in burst),
        tell,
        steps.slow_shutdown(0),
        steps.check_in(0, FINISHED),
        *([crash] if crash else []),
    ]
