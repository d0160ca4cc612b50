"""The JvmTask controller: gathers the facts, asks the planner, and carries its plan out."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

from jvmpods_api import names
from jvmpods_api.kube.resources import Resource
from jvmpods_api.models import Phase, Purpose, Start, TaskSpec, TaskStatus
from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_operator.controllers.context import Context
from jvmpods_operator.controllers.executors import ExecutorController
from jvmpods_operator.controllers.pools import PoolController
from jvmpods_operator.controllers.shrink import shrink
from jvmpods_operator.controllers.ticks import Ticks
from jvmpods_operator.controllers.workqueue import WorkQueue, back_off
from jvmpods_operator.objects import Pod, Task
from jvmpods_operator.observability import metrics
from jvmpods_operator.plan.policy import check_recipe
from jvmpods_operator.plan.task import check_metadata, plan_task
from jvmpods_operator.plan.task_facts import EarlierExecutor, Step, TaskFacts
from jvmpods_operator.relay.ca_rotation import CaRotator

_ANSWER_LIFETIME = 1.0
"""Seconds for which a sign of life counts. A slow claim needs a new one."""


@dataclass
class _Memory:
    """Losing these with the process costs a repeated request, nothing more."""

    first_seen: float
    noted_phase: Phase
    """The last that its pool knows of."""
    refusal: Diagnosis | None = None
    checked_generation: int | None = -1
    """Of the spec that `refusal` is about."""
    pinged: str | None = None
    create_refusal: Diagnosis | None = None
    refusals: int = 0
    create_at: float = 0.0
    warmed: bool = False
    shrunk: bool = False


class TaskController:
    def __init__(
        self, context: Context, pools: PoolController, executors: ExecutorController, ca_rotator: CaRotator
    ) -> None:
        self._context = context
        self._cache = context.cache
        self._pools = pools
        self._executors = executors
        executors.on_change = self.wake
        self._ca_rotator = ca_rotator
        self._memory: dict[str, _Memory] = {}
        self._ticks = Ticks()
        self._queue = WorkQueue(self._paced_pass, context.active)
        self._cache.tasks.listeners.append(self._task_changed)

    def wake(self, uid: str) -> None:
        if uid in self._cache.tasks:
            self._queue.wake(uid)

    def wake_all(self) -> None:
        for task in self._cache.tasks:
            self._queue.wake(task.uid)

    def _task_changed(self, task: Task) -> None:
        if task.uid not in self._cache.tasks:
            self._memory.pop(task.uid, None)
            self._context.chosen.pop(task.uid, None)
            self._ticks.pace(task.uid, None)
        self._queue.wake(task.uid)
        for other in self._other_tries(task):
            if other.status.phase is Phase.PENDING or other.status.detach_timeout_seconds:
                self.wake(other.uid)

    async def _paced_pass(self, uid: str) -> float | None:
        return self._ticks.pace(uid, await self._reconcile(uid))

    async def _reconcile(self, uid: str) -> float | None:
        if (task := self._cache.tasks.get(uid)) is None:
            return None
        memory = self._memory_of(task)
        if task.spec and task.status.phase is not memory.noted_phase:
            # Not after the write, whose reply may be lost.
            memory.noted_phase = task.status.phase
            self._pools.note_task(task.namespace, task.spec, task.status)
        watched = not task.status.phase.terminal or task.status.fenced_until
        if task.status.pod_uid and watched and self._pod_of(task) is None:
            # Only a live read may say that a pod is lost.
            await self._context.pods.read(task.namespace, task.status.pod_name or "")
        self._ping_warm_pod(task.status, memory)
        losses = self._executors.unreported(task.status.pod_uid)
        plan = plan_task(task, self._facts(task, memory, tuple(losses.values())))
        self._ping_warm_pod(plan.status, memory)
        if task.status.phase is Phase.READY and plan.status.phase is Phase.PENDING and task.status.pod_uid:
            self._context.links.retire(task.status.pod_uid)
        self._context.chosen.pop(uid, None)
        if plan.step is Step.CLAIM_POD and plan.status.pod_uid:
            self._context.chosen[uid] = plan.status.pod_uid
        if plan.status != task.status:
            written = await self._context.write_status(self._cache.tasks, Resource.TASKS, task, plan.status)
            if written is None:
                return 0.05
            self._announce(task, plan.status, memory)
            self._executors.note_reported(task.status, plan.status, losses)
            task = written
        self._context.links.update_worker(task)
        for pod in plan.to_delete:
            await self._context.pods.delete(pod)
        await self._take_step(plan.step, task, memory)
        self._request_pool(task, memory)
        return 0.25 if plan.step in (Step.CREATE_POD, Step.CLAIM_POD) else plan.wake_in

    def _memory_of(self, task: Task) -> _Memory:
        memory = self._memory.setdefault(task.uid, _Memory(time.monotonic(), task.status.phase))
        if task.spec and task.status.phase is Phase.PENDING and memory.checked_generation != task.generation:
            spec, settings = task.spec, self._context.settings
            memory.refusal = check_metadata(spec) or check_recipe(spec.pod, task.namespace, settings)
            memory.checked_generation = task.generation
        return memory

    def _ping_warm_pod(self, status: TaskStatus, memory: _Memory) -> None:
        """The answer travels while the claim is written, so it costs a warm start no time."""
        pod = self._cache.pods.get(status.pod_uid)
        if pod is None or status.start is not Start.WARM or status.phase is not Phase.PENDING:
            return
        links = self._context.links
        if memory.pinged != pod.uid or links.observe(pod).sidecar.silent_for > _ANSWER_LIFETIME:
            memory.pinged = pod.uid
            links.ping(pod.uid)

    def _facts(self, task: Task, memory: _Memory, losses: tuple[Diagnosis, ...]) -> TaskFacts:
        assert self._ca_rotator.contact is not None
        now, pod, spec = datetime.now(UTC), self._pod_of(task), task.spec
        choosing = task.status.phase is Phase.PENDING and (pod is None or pod.task_uid != task.uid)
        pool = self._pools.find(task.namespace, spec.pod) if spec and choosing else None
        # A probe is there to prove that a pod can start now.
        may_claim = spec is not None and (spec.purpose is Purpose.PARSE or spec.warm is not None)
        grace = self._context.settings.worker_grace_seconds
        return TaskFacts(
            now=now,
            relay=self._ca_rotator.contact.model_copy(update={"worker_grace_seconds": grace}),
            worker=self._context.links.worker(task),
            worker_grace=grace,
            keep_result=self._context.settings.keep_result_seconds,
            refusal=memory.refusal,
            pod_state=self._context.links.observe(pod) if pod else None,
            extra_pods=tuple(other for other in self._cache.pods.find("owner", task.uid) if other is not pod),
            create_refusal=memory.create_refusal,
            warm_pod=self._pools.pick_warm_pod(pool, task, now) if pool and may_claim else None,
            pool=pool,
            other_tries=tuple(self._other_tries(task)) if choosing or (spec and spec.durable) else (),
            orphaned_tries=tuple(self._orphaned_tries(task)) if choosing else (),
            earlier_executors=tuple(self._earlier_executors(task)) if choosing else (),
            executors=self._executors.observe(pod) if pod else (),
            lost_executors=losses,
        )

    def _pod_of(self, task: Task) -> Pod | None:
        if task.status.pod_uid:
            return self._cache.pods.last_seen(task.status.pod_uid)
        named = self._cache.pods.named(task.namespace, task.status.pod_name or "")
        return named if named and named.owner == task.uid else None

    def _other_tries(self, task: Task) -> list[Task]:
        """In any namespace. Between two launches of one try, Airflow itself decides."""
        if task.spec is None or (instance := task.spec.instance) is None:
            return []
        tasks = self._cache.tasks.find("instance", instance.key)
        return [
            other
            for other in tasks
            if other.spec and other.spec.instance and other.spec.instance.id != instance.id
        ]

    def _orphaned_tries(self, task: Task) -> list[Pod]:
        if task.spec is None or (instance := task.spec.instance) is None:
            return []
        return [
            pod
            for pod in self._cache.pods.find("instance", instance.key)
            if pod.annotations.get(names.INSTANCE_ID_ANNOTATION) != instance.id
            and pod.task_uid not in self._cache.tasks
            and not self._ended_cleanly(pod)
        ]

    def _earlier_executors(self, task: Task) -> Iterator[EarlierExecutor]:
        if task.spec is None or (instance := task.spec.instance) is None:
            return
        for executor in self._cache.executors.find("instance", instance.key):
            driver = self._executors.driver_of(executor)
            if driver is None:
                yield EarlierExecutor(executor, driver_known=False)
            elif (
                driver.labels.get(names.INSTANCE_LABEL) == instance.key
                and driver.annotations.get(names.INSTANCE_ID_ANNOTATION) != instance.id
            ):
                yield EarlierExecutor(executor, driver_known=True)

    def _ended_cleanly(self, pod: Pod) -> bool:
        owner = self._cache.tasks.last_seen(pod.task_uid)
        return owner is not None and owner.status.phase.terminal and owner.status.fenced_until is None

    async def _take_step(self, step: Step | None, task: Task, memory: _Memory) -> None:
        if step is Step.STOP_JVM:
            self._context.links.stop_jvm(task.status.pod_uid)
        elif step is Step.SHRINK_POD and not memory.shrunk:
            if (pod := self._cache.pods.get(task.status.pod_uid)) is not None:
                await shrink(self._context.api, pod)
            memory.shrunk = True
        elif step is Step.HALT_POD:
            if (pod := self._cache.pods.get(task.status.pod_uid)) is not None:
                await self._context.pods.halt(pod)
        elif step is Step.DELETE_TASK:
            await self._context.api.delete(Resource.TASKS, task)
            self._cache.tasks.remove(task)
        elif step is Step.CREATE_POD and task.spec:
            await self._create_pod(task, task.spec, memory)
        elif step is Step.CLAIM_POD and task.spec:
            pod = self._cache.pods.get(task.status.pod_uid)
            if pod is not None and pod.task_uid is None and pod.delete_by is None:
                memory.refusal = await self._context.pods.claim(pod, task, task.spec)

    async def _create_pod(self, task: Task, spec: TaskSpec, memory: _Memory) -> None:
        pods = self._context.pods
        over_quota = memory.create_refusal is not None and memory.create_refusal.reason is Reason.QUOTA_FULL
        if time.monotonic() < memory.create_at or (over_quota and not pods.take_quota_turn(task.namespace)):
            return
        name = task.status.pod_name or ""
        memory.create_refusal = await pods.create_for_task(task, spec, name, self._context.check_pod)
        if memory.create_refusal is None:
            return
        memory.refusals += 1
        memory.create_at = time.monotonic() + back_off(memory.refusals, 0.25, 3)
        if memory.create_refusal.reason is Reason.QUOTA_FULL:
            await self._pools.evict_idle_pod(task.namespace)
        self.wake(task.uid)

    def _request_pool(self, task: Task, memory: _Memory) -> None:
        """After the task's own pod, which must be first in line for quota."""
        if task.spec and task.spec.warm and not memory.warmed and task.status.phase is Phase.PENDING:
            memory.warmed = True
            self._pools.request(task.namespace, task.spec, task.spec.warm)

    def _announce(self, task: Task, status: TaskStatus, memory: _Memory) -> None:
        if status.reason is None or status.reason == task.status.reason:
            return
        self._context.events.transition(task, Reason(status.reason), status.message or "")
        if status.phase is Phase.READY:
            start = (status.start or Start.COLD).lower()
            metrics.START_SECONDS.labels(start).observe(time.monotonic() - memory.first_seen)
        elif status.phase.terminal:
            purpose = task.spec.purpose.lower() if task.spec else "unknown"
            metrics.LAUNCHES.labels(purpose, status.phase.lower(), status.reason).inc()
