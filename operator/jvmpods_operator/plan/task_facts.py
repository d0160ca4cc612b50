"""What a task's planner is given, and what it returns."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto
from typing import NamedTuple

from jvmpods_api.models import RelayContact, TaskStatus
from jvmpods_api.reasons import Diagnosis
from jvmpods_operator.objects import Pod, PodState, Pool, Task, WorkerLink


class EarlierExecutor(NamedTuple):
    """It has the label of the task's instance, and is not of this try."""

    pod: Pod
    driver_known: bool


@dataclass(frozen=True)
class TaskFacts:
    now: datetime
    relay: RelayContact
    worker: WorkerLink
    worker_grace: float
    keep_result: float = 0
    """Seconds for which a detached task's result waits for a worker."""
    refusal: Diagnosis | None = None
    """Why the recipe may not run at all."""
    pod_state: PodState | None = None
    """The pod that the status names."""
    extra_pods: tuple[Pod, ...] = ()
    """Other pods that the task owns, left from a replacement."""
    create_refusal: Diagnosis | None = None
    warm_pod: Pod | None = None
    """A ready pod that no other task has chosen."""
    pool: Pool | None = None
    other_tries: tuple[Task, ...] = ()
    orphaned_tries: tuple[Pod, ...] = ()
    """Pods of other tries whose JvmTask has gone."""
    earlier_executors: tuple[EarlierExecutor, ...] = ()
    executors: tuple[PodState, ...] = ()
    """Those of the task's own pod."""
    lost_executors: tuple[Diagnosis, ...] = ()
    """What the status has not told yet."""


class Step(Enum):
    CREATE_POD = auto()
    CLAIM_POD = auto()
    SHRINK_POD = auto()
    STOP_JVM = auto()
    HALT_POD = auto()
    DELETE_TASK = auto()


@dataclass(frozen=True)
class TaskPlan:
    """The status is written first. If that fails, nothing else is done."""

    status: TaskStatus
    step: Step | None = None
    to_delete: tuple[Pod, ...] = ()
    wake_in: float | None = None
