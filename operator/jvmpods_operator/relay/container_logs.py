"""Passes the output and the exit codes of a pod's other containers to its task's worker.

So Airflow's account needs no right to read logs, which would cover every pod of the namespace.
"""

from __future__ import annotations

from collections.abc import Awaitable, Callable

from aiohttp import web

from jvmpods_api.kube.errors import ApiError
from jvmpods_api.pod.template import is_reserved_container
from jvmpods_link.protocol.constants import CONTAINER_LOG_PATH, Role
from jvmpods_operator.diagnosis.start import failed_init_container
from jvmpods_operator.kube.cache import Cache
from jvmpods_operator.kube.client import Api
from jvmpods_operator.objects import Pod, Task
from jvmpods_operator.relay.auth import Denied

_TAIL_LINES = 100


class ContainerLogs:
    def __init__(
        self, cache: Cache, api: Api, identify: Callable[[web.Request], Awaitable[tuple[Role, Task | Pod]]]
    ) -> None:
        self._cache = cache
        self._api = api
        self._identify = identify

    def add_to(self, application: web.Application) -> None:
        application.add_routes([web.get(CONTAINER_LOG_PATH, self._get)])
        application.add_routes([web.get(f"{CONTAINER_LOG_PATH}/exit-code", self._exit_code)])

    async def _exit_code(self, request: web.Request) -> web.Response:
        """It is null while the container has not ended."""
        pod, name = await self._container(request)
        return web.json_response((pod.terminated(name) or {}).get("exitCode"))

    async def _get(self, request: web.Request) -> web.StreamResponse:
        """Without `container`, the end of the init container that has failed."""
        pod, name = await self._container(request)
        tail_lines = None if request.query.get("container") else _TAIL_LINES
        response = web.StreamResponse(headers={"Container": name})
        try:
            async for block in self._api.read_log(pod, name, tail_lines):
                await response.prepare(request)
                await response.write(block)
        except ApiError as error:
            if response.prepared:
                raise
            raise Denied(409, "log", error.message) from None
        return response

    async def _container(self, request: web.Request) -> tuple[Pod, str]:
        _, task = await self._identify(request)
        if not isinstance(task, Task):
            raise Denied(403, "log", "only a task's worker may ask about its containers")
        pod = self._cache.pods.get(task.status.pod_uid or "")
        if pod is None or pod.task_uid != task.uid:
            raise Denied(409, "log", "the task's pod has gone")
        name = request.query.get("container") or failed_init_container(pod) or ""
        if name not in pod.images or is_reserved_container(name):
            raise Denied(409, "log", "the pod's template has no such container")
        return pod, name
