"""What the soak's tasks do, and the record of one try."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from benchmarks.soak.monitor import BEGUN, FINISHED, MIDWAY
from devenv.airflow.supervised import Task
from devenv.probe import steps
from devenv.probe.steps import Channel, Step

VARIABLE = "soak"
LOGGERS: dict[Channel, str] = {"stdout": "task.stdout", "log": "probe"}

_BURSTS, _LINES = 10, 25
# 6 MB: more than the link's window, so that the JVM dies with records in its own send buffer.
_HEAVY = steps.numbered_lines(600, "log", prefix="x" * 10_000)
# Longer than a slow cold start, so that a new try which did not wait would meet the old one.
_SECONDS_TO_STOP = 12


@dataclass(eq=False)
class Try:
    task: Task
    script: list[Step]
    crashes: bool
    faults: set[str] = field(default_factory=set)
    """Those that were aimed at this try, and may end it."""
    followed: bool = False
    options: dict[str, Any] = field(default_factory=dict)
    """Those of `Site.start`."""
    predecessors: tuple[Try, ...] = ()
    """The tries just before this one that left their JVM to it, oldest first."""

    @property
    def durable(self) -> bool:
        return bool(self.options.get("durable"))

    @property
    def ids(self) -> list[str]:
        """A JVM keeps the id of the try in which its code began."""
        return [attempt.task.ti.id for attempt in (*self.predecessors, self)]

    @property
    def leaves_its_jvm(self) -> bool:
        """Its worker died before Airflow had an outcome, so the next try must not start the code again."""
        return self.durable and "kill_worker" in self.faults and self.task.state in ("queued", "running")

    @property
    def leaves_its_pod(self) -> bool:
        """Its worker died once Airflow had the success, so the pod waits in vain until `detach_timeout`."""
        return self.durable and "kill_worker" in self.faults and self.task.state == "success"

    @property
    def joined(self) -> bool:
        return any(event.startswith("Joining the JVM") for event in self.task.events())

    @property
    def needs_another(self) -> bool:
        """A cleared task is started again at once, while its old try may still run."""
        if self.followed or self.task.state == "success":
            return False
        return "clear" in self.faults or (self.task.done and (self.crashes or bool(self.faults)))

    def lines(self, channel: Channel, until: str = FINISHED) -> list[str]:
        """Return what the script writes there before it reaches that stage."""
        lines = []
        for step in self.script:
            if step.get("stage") == until:
                break
            if step["op"] == "numbered_lines" and step["to"] == channel:
                lines += [f"{step['prefix']}{number}" for number in range(step["count"])]
        return lines


def script(monitor_port: int, crash: Step | None) -> list[Step]:
    """Without a crash, the task succeeds."""
    bursts = [
        [*(steps.numbered_lines(_LINES, to, f"{burst}.") for to in LOGGERS), steps.time_reads(VARIABLE, 3)]
        for burst in range(_BURSTS)
    ]
    bursts.insert(-2, [steps.check_in(monitor_port, MIDWAY)])
    return [
        steps.slow_shutdown(_SECONDS_TO_STOP),
        steps.check_in(monitor_port, BEGUN),
        *(step for burst in bursts for step in burst),
        *([_HEAVY] if crash else []),
        steps.slow_shutdown(0),
        steps.check_in(monitor_port, FINISHED),
        *([crash] if crash else []),
    ]
