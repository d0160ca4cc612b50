"""The relay's HTTP side for class-data archives. Only sidecars fetch them, and only a chosen one uploads."""

from __future__ import annotations

import asyncio
import re
from collections.abc import Awaitable, Callable

import structlog
from aiohttp import web

from jvmpods_link.protocol.constants import (
    ARCHIVE_HEADER,
    ARCHIVE_PATH,
    IMAGE_STAMP_HEADER,
    INPUTS_HEADER,
    MAX_ARCHIVE_SIZE,
    ArchiveMode,
    Role,
)
from jvmpods_operator.kube.cache import Cache
from jvmpods_operator.objects import Pod, Task
from jvmpods_operator.observability import metrics
from jvmpods_operator.relay.auth import Denied
from jvmpods_operator.relay.bodies import chunks, send_file
from jvmpods_operator.relay.class_archives import ClassArchives, Runtime, reported_digest
from jvmpods_operator.relay.jar_cache import CacheFull, JarCache
from jvmpods_operator.relay.jar_files import CorruptUpload

log = structlog.get_logger()

Identify = Callable[[web.Request], Awaitable[tuple[Role, Task | Pod]]]

_DIGEST_TIMEOUT = 5.0
"""Seconds for the kubelet to report the image of a task that was very short."""
_DIGEST_PAUSE = 0.1


class ArchiveRoutes:
    def __init__(self, cache: Cache, archives: ClassArchives, jars: JarCache, identify: Identify) -> None:
        self._cache = cache
        self._archives = archives
        self._jars = jars
        self._identify = identify

    def add_to(self, application: web.Application) -> None:
        application.add_routes([web.get(ARCHIVE_PATH, self._get), web.put(ARCHIVE_PATH, self._put)])

    async def _get(self, request: web.Request) -> web.StreamResponse:
        pod, runtime = await self._caller(request)
        sha256 = self._archives.find(pod, runtime)
        file = await self._jars.open(pod.namespace, sha256, 1, lambda: None) if sha256 else None
        if not (sha256 and file):
            make = {ARCHIVE_HEADER: ArchiveMode.MAKE.value} if self._archives.is_maker(pod) else {}
            return web.Response(status=204, headers=make)
        metrics.CLASS_ARCHIVES.labels("served").inc()
        return await send_file(request, pod, self._jars.files, file, {ARCHIVE_HEADER: sha256})

    async def _put(self, request: web.Request) -> web.Response:
        pod, runtime = await self._caller(request)
        sha256, size = _hash_in(request, ARCHIVE_HEADER), request.content_length or 0
        if not (self._archives.is_maker(pod) and 0 < size <= MAX_ARCHIVE_SIZE):
            raise Denied(403, "jar", f"this pod may not send a class archive of {size} bytes")
        try:
            pod = await self._with_digest(pod)
            await self._jars.add(pod.namespace, sha256, size, chunks(request))
        except CorruptUpload as error:
            raise Denied(422, "jar", f"the class archive changed while it was sent: {error}") from None
        except (CacheFull, OSError) as error:
            raise Denied(503, "unavailable", f"cannot store the class archive: {error!r}") from None
        self._archives.add(pod, runtime, sha256)
        metrics.CLASS_ARCHIVES.labels("made").inc()
        log.info("Stored a class archive", subject=str(pod), size=size)
        return web.Response(status=204)

    async def _caller(self, request: web.Request) -> tuple[Pod, Runtime]:
        _, pod = await self._identify(request)
        if not isinstance(pod, Pod):
            raise Denied(403, "jar", "class archives are for sidecars")
        return pod, Runtime(_hash_in(request, IMAGE_STAMP_HEADER), _hash_in(request, INPUTS_HEADER))

    async def _with_digest(self, pod: Pod) -> Pod:
        async with asyncio.timeout(_DIGEST_TIMEOUT):
            while not reported_digest(pod := self._cache.pods.last_seen(pod.uid) or pod):
                await asyncio.sleep(_DIGEST_PAUSE)
        return pod


def _hash_in(request: web.Request, header: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", value := request.headers.get(header, "")):
        raise Denied(400, "jar", f"{header} must be a SHA-256")
    return value
