"""Keeps the cache current. kopf's watches bring changes at once; periodic lists mend what they miss.

docs/architecture.md says why kopf does no more than this.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import structlog

from jvmpods_api import names
from jvmpods_api.kube.credentials import Credentials
from jvmpods_api.kube.errors import ApiError
from jvmpods_api.kube.resources import Resource
from jvmpods_api.models import GROUP, VERSION, Json
from jvmpods_operator.kube.cache import Cache, Index
from jvmpods_operator.kube.client import Api, open_session
from jvmpods_operator.kube.lean_import import hiding
from jvmpods_operator.periodic import attempt

# kopf imports these if it finds them, for features that we do not use, and has no setting against it.
# They cost 10 MiB and 33 MiB.
with hiding("kubernetes", "kubernetes_asyncio"):
    import kopf

log = structlog.get_logger()

_LIST_INTERVAL = 15.0
_PAGE = 100
_STUCK_AFTER = 600.0
_IDENTITY: Any = "jvmpods"
"""Without one, kopf looks up the user's name, and the pod's user has none."""


@dataclass(frozen=True)
class _Feed:
    resource: Resource
    selector: tuple[str, str, str]
    index: Index[Any]
    labels: str = ""
    fields: str = ""
    wanted: Callable[[Json], bool] = lambda body: True
    bulky: bool = False
    """Whether there may be thousands, each with a list of JARs."""
    only_in: Collection[str] | None = None

    def covers(self, namespace: str) -> bool:
        return self.only_in is None or namespace in self.only_in


class Watcher:
    def __init__(
        self,
        cache: Cache,
        api: Api,
        credentials: Credentials,
        namespaces: list[str],
        spark_namespaces: Collection[str] = (),
    ) -> None:
        def is_known(uid: str | None) -> bool:
            return uid in cache.pods or uid in cache.executors

        self.listed = False
        self._api = api
        self._credentials = credentials
        self._namespaces = namespaces
        self._tried_at = time.monotonic()
        self._feeds = [
            _Feed(Resource.TASKS, (GROUP, VERSION, "jvmtasks"), cache.tasks, bulky=True),
            _Feed(Resource.POOLS, (GROUP, VERSION, "jvmpools"), cache.pools),
            _Feed(Resource.PODS, ("", "v1", "pods"), cache.pods, labels=names.ROLE_LABEL, bulky=True),
            _Feed(
                Resource.PODS,
                ("", "v1", "pods"),
                cache.executors,
                labels=f"{names.SPARK_LABEL}={names.SPARK_EXECUTOR}",
                bulky=True,
                only_in=spark_namespaces,
            ),
            _Feed(
                Resource.EVENTS,
                ("", "v1", "events"),
                cache.warnings,
                fields="involvedObject.kind=Pod,type=Warning",
                wanted=lambda body: is_known(body["involvedObject"].get("uid")),
            ),
        ]

    @property
    def alive(self) -> bool:
        """A list that fails counts too: restarting during an API outage would cut every running task off."""
        return time.monotonic() - self._tried_at < _STUCK_AFTER

    async def list_all(self) -> None:
        """A namespace that has gone, or refuses us, does not hold up the others."""
        refusals = []
        for namespace in self._namespaces:
            try:
                for feed in self._feeds:
                    if feed.covers(namespace):
                        await self._list(feed, namespace)
            except ApiError as error:
                if error.status not in (403, 404):
                    raise
                log.error("Cannot list a task namespace", namespace=namespace, error=error.message)
                refusals.append(error)
        if len(refusals) == len(self._namespaces):
            raise refusals[0]
        self.listed = True

    async def keep_listing(self) -> None:
        while True:
            await attempt(self.list_all, "Cannot list")
            self._tried_at = time.monotonic()
            await asyncio.sleep(_LIST_INTERVAL if self.listed else 1)

    async def keep_watching(self, restore_signals: Callable[[], None]) -> None:
        """One kopf for each watch: when one fails, kopf ends, and leaves its other watches hanging."""
        watches = [(feed, each) for feed in self._feeds for each in self._namespaces if feed.covers(each)]
        await asyncio.gather(*(self._watch(feed, namespace, restore_signals) for feed, namespace in watches))

    async def _list(self, feed: _Feed, namespace: str) -> None:
        listed: set[str] = set()
        query = {"labelSelector": feed.labels, "fieldSelector": feed.fields, "limit": _PAGE}
        while True:
            page = await self._page(feed, namespace, query)
            listed.update(feed.index.put(body).uid for body in page["items"] if feed.wanted(body))
            if not page["metadata"].get("continue"):
                break
            query["continue"] = page["metadata"]["continue"]
        feed.index.prune(namespace, listed, page["metadata"]["resourceVersion"])

    async def _page(self, feed: _Feed, namespace: str, query: Json) -> Json:
        """Only the metadata if the cache has all the rest, as it does unless a watch has missed something."""
        path = feed.resource.path(namespace)
        if self.listed and feed.bulky:
            page = await self._api.list_metadata(path, **query)
            if all(map(feed.index.knows, page["items"])):
                return page
        return await self._api.request("GET", path, None, **query)

    async def _watch(self, feed: _Feed, namespace: str, restore_signals: Callable[[], None]) -> None:
        while True:
            # Not kopf.operator: on its way out it cancels every task of the loop, the relay's too.
            tasks = await kopf.spawn_tasks(
                registry=self._registry(feed),
                settings=_settings(feed),
                standalone=True,
                namespaces=[namespace],
                identity=_IDENTITY,
            )
            # kopf has just taken SIGTERM for itself, which would end this watch and nothing else.
            restore_signals()
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.wait(tasks, timeout=2)
            errors = [repr(task.exception()) for task in done if not task.cancelled()]
            log.warning(
                "A watch has stopped, and will restart", path=feed.resource.path(namespace), errors=errors
            )
            await asyncio.sleep(2)

    def _registry(self, feed: _Feed) -> kopf.OperatorRegistry:
        registry = kopf.OperatorRegistry()

        @kopf.on.login(registry=registry)
        async def login(**_: Any) -> kopf.AiohttpSession:
            session = open_session(self._credentials)
            return kopf.AiohttpSession(server=self._credentials.server, aiohttp_session=session)

        # An event handler: every other kind makes kopf write to the objects.
        @kopf.on.event(*feed.selector, registry=registry)
        async def take(**arguments: Any) -> None:
            event = arguments["event"]
            if not feed.wanted(event["object"]):
                return
            if event["type"] == "DELETED":
                feed.index.remove_body(event["object"])
            else:
                feed.index.put(event["object"])

        return registry


class _NoDiffBase(kopf.DiffBaseStorage):
    """kopf would copy each object twice at each event, for a diff that only other kinds of handler use."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        raise NotImplementedError("an event handler stores nothing")


def _settings(feed: _Feed) -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.persistence.diffbase_storage = _NoDiffBase()
    # An object's worker holds its last event, whole, for as long as it idles.
    settings.queueing.idle_timeout = 0.05
    settings.process.ultimate_exiting_timeout = None
    settings.networking.request_timeout = 15
    settings.networking.error_backoffs = [0.5, 1, 2, 2, 4]
    settings.watching.chunk_size = _PAGE
    settings.watching.server_timeout = 25
    settings.watching.client_timeout = 30
    settings.watching.reconnect_backoff = 1
    if feed.labels:
        settings.watching.label_selectors[feed.selector] = feed.labels
    if feed.fields:
        settings.watching.field_selectors[feed.selector] = feed.fields
    return settings
