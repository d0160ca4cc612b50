"""The operator's picture of the cluster, fed by watches, lists and the replies to its own writes.

Replies go in at once and an older version never replaces a newer, so counts do not lag behind our
own creates and claims, as they would in kopf's indexes.
"""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

from jvmpods_api.models import Json
from jvmpods_operator.objects import Executor, KubeObject, Pod, PodWarning, Pool, Task

V = TypeVar("V", bound=KubeObject)

_TOMBSTONE_SECONDS = 120


class Index(Generic[V]):
    def __init__(self, view: Callable[[Json], V]) -> None:
        self.listeners: list[Callable[[V], None]] = []
        """Called with each new version, and with the last one when the object goes."""
        self._view = view
        self._live: dict[str, V] = {}
        self._gone: dict[str, tuple[V, float]] = {}
        self._index: defaultdict[tuple[str, ...], dict[str, V]] = defaultdict(dict)

    def __iter__(self) -> Iterator[V]:
        return iter(list(self._live.values()))

    def __contains__(self, uid: str | None) -> bool:
        return uid in self._live

    def get(self, uid: str | None) -> V | None:
        return self._live.get(uid or "")

    def last_seen(self, uid: str | None) -> V | None:
        """Like `get`, but also finds an object that went a short while ago."""
        tombstone = self._gone.get(uid or "")
        return tombstone[0] if tombstone else self.get(uid)

    def find(self, *key: str) -> list[V]:
        return list(self._index.get(key, {}).values())

    def named(self, namespace: str, name: str) -> V | None:
        return max(self.find("name", namespace, name), key=lambda item: int(item.version), default=None)

    def knows(self, body: Json) -> bool:
        """Whether this version of the object, or a later one, has been seen. Its metadata is enough."""
        uid, version = body["metadata"]["uid"], body["metadata"]["resourceVersion"]
        return uid in self._gone or (uid in self._live and int(self._live[uid].version) >= int(version))

    def put(self, body: Json) -> V:
        uid = body["metadata"]["uid"]
        if self.knows(body) and (known := self.last_seen(uid)):
            return known
        item = self._view(body)
        self._unlink(uid)
        self._live[uid] = item
        for key in item.index_keys():
            self._index[key][uid] = item
        self._announce(item)
        return item

    def remove(self, item: V) -> None:
        self._unlink(item.uid)
        self._gone[item.uid] = item, time.monotonic()
        self._announce(item)

    def remove_body(self, body: Json) -> None:
        self.remove(self._view(body))

    def prune(self, namespace: str, listed: set[str], list_version: str) -> None:
        """Drop what a complete list no longer has, but not what was made after that list."""
        for item in self:
            missing = item.namespace == namespace and item.uid not in listed
            if missing and int(item.version) <= int(list_version):
                self.remove(item)
        horizon = time.monotonic() - _TOMBSTONE_SECONDS
        self._gone = {uid: entry for uid, entry in self._gone.items() if entry[1] > horizon}

    def _unlink(self, uid: str) -> None:
        if (old := self._live.pop(uid, None)) is not None:
            for key in old.index_keys():
                del self._index[key][uid]
                if not self._index[key]:
                    del self._index[key]

    def _announce(self, item: V) -> None:
        for listener in self.listeners:
            listener(item)


class Cache:
    def __init__(self) -> None:
        self.tasks = Index(Task)
        self.pools = Index(Pool)
        self.pods = Index(Pod)
        self.executors = Index(Executor)
        self.warnings = Index(PodWarning)

    def warnings_of(self, pod: Pod) -> tuple[PodWarning, ...]:
        """The oldest first."""
        return tuple(sorted(self.warnings.find("pod", pod.uid), key=lambda warning: int(warning.version)))
