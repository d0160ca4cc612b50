"""Passes a thread dump from a sidecar to `jvmpods dump`, so that it is in no Kubernetes object."""

from __future__ import annotations

import asyncio
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field

from jvmpods_api import names
from jvmpods_api.models import Json
from jvmpods_link.protocol.constants import DUMP_TIMEOUT, MAX_DUMP_SIZE, TASK_HEADER, Stage, Topic
from jvmpods_operator.kube.cache import Cache
from jvmpods_operator.objects import Task
from jvmpods_operator.relay.auth import Denied
from jvmpods_operator.relay.connection import Connection
from jvmpods_operator.relay.link_registry import LinkRegistry
from jvmpods_operator.relay.thread_names import mask_names

_MOST_AT_ONCE = 4
"""Each is held in memory."""
_CHECK_INTERVAL = 0.1
_MARGIN = 5.0


@dataclass
class _Request:
    sidecar: Connection
    text: bytearray = field(default_factory=bytearray)
    error: str = ""
    done: bool = False


class ThreadDumps:
    def __init__(self, cache: Cache, links: LinkRegistry) -> None:
        self._cache = cache
        self._links = links
        self._requests: dict[str, _Request] = {}

    def identify(self, headers: Mapping[str, str]) -> Task:
        """The caller proves that it may patch the JvmTask. It asks again until the cache has seen that."""
        secret = headers.get("Authorization", "").removeprefix("Bearer ")
        task = self._cache.tasks.get(headers.get(TASK_HEADER, "").rpartition("/")[2])
        if task is None or names.dump_annotation(secret) not in task.annotations:
            raise Denied(401, "credential", "no JvmTask has the annotation of that secret")
        return task

    async def fetch(self, task: Task) -> bytes:
        sidecar, key = self._sidecar(task), secrets.token_hex(8)
        if len(self._requests) >= _MOST_AT_ONCE:
            raise Denied(503, "dump", f"{_MOST_AT_ONCE} other thread dumps are under way")
        request = self._requests[key] = _Request(sidecar)
        try:
            sidecar.notify(Topic.DUMP, request=key)
            async with asyncio.timeout(DUMP_TIMEOUT + _MARGIN):
                while not (request.done or sidecar.closed):
                    await asyncio.sleep(_CHECK_INTERVAL)
        except TimeoutError:
            request.error = "its sidecar did not answer"
        finally:
            del self._requests[key]
        if request.error or not request.done:
            raise Denied(409, "dump", request.error or "it ended, or its sidecar lost the connection")
        return mask_names(bytes(request.text))

    def take(self, sidecar: Connection, report: Json) -> None:
        request = self._requests.get(str(report["dump"]))
        if request is None or request.sidecar is not sidecar or request.done:
            return
        request.text += str(report.get("part", "")).encode("latin-1", errors="replace")
        too_large = len(request.text) > MAX_DUMP_SIZE
        request.error = "its sidecar sent too much" if too_large else str(report.get("error", ""))
        request.done = too_large or not report.get("more")

    def _sidecar(self, task: Task) -> Connection:
        if (found := self._links.sidecar(task)) is None:
            raise Denied(503, "dump", "the pod's sidecar is not connected to the relay")
        sidecar, report = found
        if report.stage != Stage.READY:
            raise Denied(409, "dump", "it is not running")
        return sidecar
