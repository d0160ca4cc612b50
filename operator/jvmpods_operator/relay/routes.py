"""The relay's HTTP side: the link, uploads and downloads of JARs, and thread dumps."""

from __future__ import annotations

import time
from collections.abc import Callable

import structlog
from aiohttp import WSMessage, WSMsgType, web
from aiohttp.typedefs import Handler
from pydantic import ValidationError

from jvmpods_api.models import Jar, PodRecipe, Tree
from jvmpods_link.protocol.constants import DUMP_PATH, JARS_PATH, LINK_PATH, Role
from jvmpods_link.protocol.messages import MAX_FRAME, Kind, ProtocolError, Report, decode, kind_of
from jvmpods_operator.kube.cache import Cache
from jvmpods_operator.objects import Pod, SidecarReport, Task
from jvmpods_operator.observability import metrics
from jvmpods_operator.relay.auth import Authenticator, Denied
from jvmpods_operator.relay.bodies import chunks, send_file
from jvmpods_operator.relay.connection import Connection
from jvmpods_operator.relay.jar_cache import CacheFull, JarCache
from jvmpods_operator.relay.jar_files import CorruptUpload
from jvmpods_operator.relay.link_registry import LinkRegistry
from jvmpods_operator.relay.thread_dumps import ThreadDumps

log = structlog.get_logger()

_JAR_TIMEOUT = 20.0


class Routes:
    def __init__(self, cache: Cache, links: LinkRegistry, auth: Authenticator, jars: JarCache) -> None:
        self.on_answered: Callable[[web.RequestHandler], None] = lambda handler: None
        """Called with the connection of each request that has proved who it is."""
        self.on_upload: Callable[[], None] = lambda: None
        self.recipe_to_archive: Callable[[Pod], PodRecipe | None] = lambda pod: None
        self._cache = cache
        self._links = links
        self._auth = auth
        self._jars = jars
        self._dumps = ThreadDumps(cache, links)

    def application(self) -> web.Application:
        application = web.Application(middlewares=[_answer_denials])
        jar = JARS_PATH + "/{digest:[0-9a-f]{64}}"
        application.add_routes(
            [web.get(LINK_PATH, self._link), web.get(jar, self._get), web.put(jar, self._put)]
        )
        application.add_routes([web.post(DUMP_PATH, self._dump)])
        return application

    async def identify(self, request: web.Request) -> tuple[Role, Task | Pod]:
        # aiohttp has one task for each connection. uvloop's transports take no weak references.
        caller = await self._auth.identify(request.headers, request.task)
        self.on_answered(request.protocol)
        return caller

    async def _link(self, request: web.Request) -> web.StreamResponse:
        role, subject = await self.identify(request)
        # Some releases of aiohttp refuse a message of exactly `max_msg_size`.
        socket = web.WebSocketResponse(compress=False, autoping=False, max_msg_size=MAX_FRAME + 1, timeout=1)
        if (transport := request.transport) is None or transport.is_closing():
            return web.Response(status=400)
        await socket.prepare(request)
        connection = Connection(role, subject.uid, str(subject), transport)
        self._links.attach(connection)
        try:
            async for message in socket:
                if connection.closed:
                    break
                self._take(connection, message)
        except (ProtocolError, ValidationError) as error:
            metrics.RELAY_REFUSALS.labels("frame").inc()
            log.warning("Cut off a connection", subject=str(subject), role=role.value, error=str(error)[:300])
        finally:
            self._links.detach(connection)
        return socket

    def _take(self, connection: Connection, message: WSMessage) -> None:
        if message.type is WSMsgType.BINARY:
            if kind_of(message.data) in (Kind.NOTICE, Kind.REPORT):
                self._take_report(connection, message.data)
            elif connection.partner is not None:
                connection.partner.send(message.data)
                metrics.RELAY_BYTES.labels(connection.role).inc(len(message.data))
        elif message.type is WSMsgType.PING:
            connection.send(message.data, WSMsgType.PONG)
        elif message.type is WSMsgType.ERROR:
            raise ProtocolError(str(message.data))
        elif message.type is WSMsgType.TEXT:
            raise ProtocolError("a link carries no text messages")
        connection.heard_at = time.monotonic()

    def _take_report(self, connection: Connection, message: bytes) -> None:
        frame = decode(message)
        if not isinstance(frame, Report) or connection.role is not Role.SIDECAR:
            raise ProtocolError(f"a {connection.role} may not send a {type(frame).__name__}")
        if "dump" in frame.body:
            self._dumps.take(connection, frame.body)
        else:
            self._links.take_report(connection, SidecarReport.model_validate(frame.body))

    async def _dump(self, request: web.Request) -> web.Response:
        task = self._dumps.identify(request.headers)
        self.on_answered(request.protocol)
        return web.Response(body=await self._dumps.fetch(task), content_type="text/plain")

    async def _put(self, request: web.Request) -> web.Response:
        _, task = await self.identify(request)
        if not isinstance(task, Task) or task.status.phase.terminal:
            raise Denied(403, "jar", "only the worker of a task that has not ended may upload")
        digest = request.match_info["digest"]
        jar = _listed_jar(task.spec.pod if task.spec else None, digest)
        try:
            await self._jars.add(task.namespace, digest, jar.size, chunks(request), task.uid)
        except CorruptUpload as error:
            raise Denied(422, "jar", f"{jar.path} changed while it was sent: {error}") from None
        except (CacheFull, OSError) as error:
            log.warning("Cannot store a JAR", subject=str(task), jar=jar.path, error=repr(error))
            message = str(error) or "the upload stalled"
            raise Denied(503, "unavailable", f"cannot store {jar.path}: {message}") from None
        self.on_upload()
        return web.Response(status=204)

    async def _get(self, request: web.Request) -> web.StreamResponse:
        _, pod = await self.identify(request)
        if not isinstance(pod, Pod):
            raise Denied(403, "jar", "only a sidecar may download")
        digest = request.match_info["digest"]
        owner = self._cache.tasks.get(pod.owner) or self._cache.pools.get(pod.owner)
        _listed_jar(owner.spec.pod if owner and owner.spec else self.recipe_to_archive(pod), digest)
        file = await self._jars.open(pod.namespace, digest, _JAR_TIMEOUT, lambda: self._ask_worker(pod))
        if file is None:
            return web.Response(status=503, text="the worker has not sent that JAR yet")
        return await send_file(request, pod, self._jars.files, file)

    def _ask_worker(self, pod: Pod) -> None:
        if task := self._cache.tasks.get(pod.owner):
            self._links.update_worker(task)


def _listed_jar(recipe: PodRecipe | None, digest: str) -> Jar | Tree:
    for jar in recipe.sent if recipe else []:
        if jar.sha256 == digest:
            return jar
    raise Denied(403, "jar", "that JAR is not in the caller's own spec")


@web.middleware
async def _answer_denials(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Denied as denial:
        metrics.RELAY_REFUSALS.labels(denial.cause).inc()
        response = web.Response(status=denial.status, text=str(denial))
        response.force_close()
        return response
