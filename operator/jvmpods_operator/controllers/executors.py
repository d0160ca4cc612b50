"""Follows the executors that Spark drivers create, and deletes those whose driver has ended.

It goes by the driver's pod and not by its JvmTask, which may have been deleted.
"""

from __future__ import annotations

from collections.abc import Callable
from datetime import UTC, datetime

from jvmpods_api.models import TaskStatus
from jvmpods_api.reasons import Diagnosis
from jvmpods_operator.controllers.context import Context
from jvmpods_operator.controllers.workqueue import WorkQueue
from jvmpods_operator.diagnosis.executors import diagnose_executor_loss
from jvmpods_operator.objects import Executor, Pod, PodState
from jvmpods_operator.plan.executors import executors_due_in


class ExecutorController:
    def __init__(self, context: Context) -> None:
        self.on_change: Callable[[str], None] = lambda task_uid: None
        self._context = context
        self._cache = context.cache
        self._losses: dict[str, dict[str, Diagnosis | None]] = {}
        """By driver and executor, since Spark deletes a dead one's pod at once. None once it is reported."""
        self._queue = WorkQueue(self._reconcile, context.active)
        self._cache.executors.listeners.append(self._executor_changed)
        self._cache.warnings.listeners.append(
            lambda warning: self._executor_changed(self._cache.executors.get(warning.pod_uid))
        )

    def wake(self, pod_uid: str) -> None:
        """Takes any pod of ours that has changed."""
        if pod_uid not in self._cache.pods:
            self._losses.pop(pod_uid, None)
        if (pod := self._cache.pods.last_seen(pod_uid)) and self._of(pod):
            self._queue.wake(pod_uid)

    def wake_all(self) -> None:
        for executor in self._cache.executors:
            self._executor_changed(executor)

    def observe(self, driver: Pod) -> tuple[PodState, ...]:
        """The oldest first."""
        executors = sorted(self._of(driver), key=lambda executor: (executor.created, executor.name))
        return tuple(PodState(executor, self._cache.warnings_of(executor)) for executor in executors)

    def unreported(self, driver_uid: str | None) -> dict[str, Diagnosis]:
        return {uid: loss for uid, loss in self._losses.get(driver_uid or "", {}).items() if loss}

    def note_reported(self, before: TaskStatus, written: TaskStatus, losses: dict[str, Diagnosis]) -> None:
        """`losses` are those that the planner saw. More may have come during the write."""
        old = before.executor_problems or ()
        told = {problem.reason for problem in written.executor_problems or () if problem not in old}
        reported = [uid for uid, loss in losses.items() if loss.reason in told]
        self._losses.get(before.pod_uid or "", {}).update(dict.fromkeys(reported))

    def driver_of(self, executor: Executor) -> Pod | None:
        """Anyone may put our labels on a pod, so only its owner counts."""
        driver = self._cache.pods.last_seen(executor.driver)
        return driver if driver and driver.namespace == executor.namespace and driver.drives_spark else None

    def _of(self, driver: Pod) -> list[Executor]:
        return (
            self._cache.executors.find("driver", driver.namespace, driver.uid) if driver.drives_spark else []
        )

    def _due_in(self, driver: Pod) -> float | None:
        return executors_due_in(self._context.links.observe(driver), datetime.now(UTC))

    def _executor_changed(self, executor: Executor | None) -> None:
        if executor is None or not self._context.active() or (driver := self.driver_of(executor)) is None:
            return
        # Once the driver has ended, its executors fail for that reason.
        if self._due_in(driver) != 0 and (loss := diagnose_executor_loss(executor)):
            self._losses.setdefault(driver.uid, {}).setdefault(executor.uid, loss)
        self._queue.wake(driver.uid)
        self.on_change(driver.task_uid or "")

    async def _reconcile(self, driver_uid: str) -> float | None:
        if (driver := self._cache.pods.last_seen(driver_uid)) is None:
            return None
        if (due_in := self._due_in(driver)) != 0:
            return due_in
        for executor in self._of(driver):
            if not executor.delete_by:
                await self._context.pods.delete(executor)
        return None
