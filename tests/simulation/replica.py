"""One life of the operator: its real cache, controllers, planner and link registry, without sockets."""

from __future__ import annotations

import asyncio
import random
from types import SimpleNamespace

from jvmpods_api import names
from jvmpods_api.models import Json, RelayContact
from jvmpods_operator.controllers.context import Context
from jvmpods_operator.controllers.executors import ExecutorController
from jvmpods_operator.controllers.pod_writer import PodWriter
from jvmpods_operator.controllers.pools import PoolController
from jvmpods_operator.controllers.tasks import TaskController
from jvmpods_operator.kube.cache import Cache
from jvmpods_operator.relay.link_registry import LinkRegistry
from jvmpods_operator.settings import Settings
from tests.simulation.api_server import ApiServer, FlakyApi, Key
from tests.simulation.clock import monotonic

# Doubles: a cache that has every JAR, Events that go nowhere, and certificates that nobody checks.
_JARS = SimpleNamespace(missing=lambda *_: [], assign=lambda *_: [])
_EVENTS = SimpleNamespace(transition=lambda *_: None)
_TRUST = SimpleNamespace(contact=RelayContact(url="wss://relay", ca="", operator_version="0"))


class Replica:
    def __init__(self, server: ApiServer, settings: Settings, rng: random.Random, loss: float) -> None:
        self.alive = True
        self.cache = cache = Cache()
        self.links = links = LinkRegistry(cache, _JARS)
        self._server = server
        self._rng = rng
        self._api = api = FlakyApi(server, rng, loss)
        self._tables = {"jvmtasks": cache.tasks, "jvmpools": cache.pools, "pods": cache.pods}
        self._delivered_at = dict.fromkeys(self._tables, 0.0)
        pods = PodWriter(api, cache, settings.pods)
        context = Context(settings, api, cache, pods, links, _JARS, _EVENTS, lambda: self.alive)
        self._pools = PoolController(context)
        self._executors = ExecutorController(context)
        self._tasks = TaskController(context, self._pools, self._executors, _TRUST)
        links.on_task_change = self._tasks.wake
        links.on_pod_change = self._wake_owner
        cache.pods.listeners.append(lambda pod: self._wake_owner(pod.uid))
        for key, body in server.objects.items():
            self._take(key, body, gone=False)
        server.watchers.append(self._watch)
        self._executors.wake_all()
        self._tasks.wake_all()
        self._pools.wake_all()

    def kill(self) -> None:
        self.alive, self._api.closed = False, True
        self._server.watchers.remove(self._watch)
        self.links.close_all()

    def _watch(self, key: Key, body: Json, gone: bool) -> None:
        """Each kind's events keep their order, but lag behind the other kinds' and behind replies."""
        lag = self._rng.choice([0.005, 0.05, 0.5]) * self._rng.random()
        self._delivered_at[key[0]] = due = max(self._delivered_at[key[0]] + 1e-4, monotonic() + lag)
        asyncio.get_running_loop().call_at(due, self._take, key, body, gone)

    def _take(self, key: Key, body: Json, gone: bool) -> None:
        if self.alive:
            is_executor = body["metadata"].get("labels", {}).get(names.SPARK_LABEL) == names.SPARK_EXECUTOR
            index = self.cache.executors if is_executor else self._tables[key[0]]
            (index.remove_body if gone else index.put)(body)

    def _wake_owner(self, pod_uid: str) -> None:
        self._executors.wake(pod_uid)
        if (pod := self.cache.pods.last_seen(pod_uid)) and pod.owner:
            self._tasks.wake(pod.owner)
            self._pools.wake(pod.owner)
