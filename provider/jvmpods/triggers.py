"""Waits, in Airflow's triggerer, until a deferred job needs a worker again."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, TypeVar

from airflow.triggers.base import BaseTrigger, TriggerEvent

from jvmpods_api.kube.errors import ApiError
from jvmpods_api.reasons import Diagnosis, LaunchError, Reason
from jvmpods_coordinator.launch.client import TIMEOUT, ClusterAccess, client_for
from jvmpods_coordinator.launch.task import JvmTask

T = TypeVar("T")

_POLL_INTERVAL = 3.0
_LONGEST_HEARTBEAT_INTERVAL = 60.0
_THREADS = ThreadPoolExecutor(10, "jvmpods")
"""Our own, so that a silent API server does not take the threads of the triggerer's other triggers."""


class JvmTrigger(BaseTrigger):
    """It does not have the task's secret: it reads the JvmTask, and shows that it is awaited."""

    def __init__(
        self,
        reference: str,
        detach_timeout: float,
        kubeconfig: str | None,
        context: str | None,
        strict_tls: bool,
    ) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.reference = reference
        self.detach_timeout = detach_timeout
        self._access = ClusterAccess(kubeconfig, context, strict_tls)

    @classmethod
    def of(cls, task: JvmTask, detach_timeout: float) -> Self:
        access = task.client.access
        return cls(task.reference, detach_timeout, access.kubeconfig, access.kube_context, access.strict_tls)

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return "jvmpods.triggers.JvmTrigger", {
            "reference": self.reference,
            "detach_timeout": self.detach_timeout,
            "kubeconfig": self._access.kubeconfig,
            "context": self._access.kube_context,
            "strict_tls": self._access.strict_tls,
        }

    async def run(self) -> AsyncIterator[TriggerEvent]:
        task = await self._task()
        beat_at, answered_at = -math.inf, time.monotonic()
        while True:
            due = time.monotonic() - beat_at >= min(_LONGEST_HEARTBEAT_INTERVAL, self.detach_timeout / 4)
            try:
                status = await _in_thread(task.heartbeat if due else task.read, TIMEOUT)
            except (ApiError, LaunchError) as error:
                if isinstance(error, ApiError) and error.status == 403:
                    hint = "List the triggerer's account in the jvmpods chart's airflow.serviceAccounts."
                    raise PermissionError(f"{Reason.ACCESS_DENIED}: {error}. {hint}") from None
                self.log.warning("Cannot read %s: %s", task, error)
                if time.monotonic() - answered_at > self.detach_timeout:
                    raise
            else:
                if status is None or status.phase.terminal or status.reason == Reason.OUTPUT_WAITING:
                    yield TriggerEvent({"reason": status and status.reason})
                    return
                answered_at = time.monotonic()
                beat_at = answered_at if due else beat_at
            await asyncio.sleep(_POLL_INTERVAL)

    async def on_kill(self) -> None:
        why = Diagnosis(Reason.CANCELLED, "The deferred task was cleared or marked.")
        await _in_thread((await self._task()).release, why, self.log.warning, TIMEOUT)

    async def _task(self) -> JvmTask:
        return JvmTask(await _in_thread(client_for, self._access), self.reference)


async def _in_thread(call: Callable[..., T], *args: object) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, call, *args)
