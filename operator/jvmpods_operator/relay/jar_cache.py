"""Sent JARs, by namespace and SHA-256, so that each leaves its worker once. Losing it costs an upload.

The archive of a Tree is one more JAR to it.

A worker is asked once for what the cache lacked when it connected. After that it is asked only for a JAR
that a pod is waiting for, or tasks whose JARs do not fit together would evict each other's without end.
"""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections import Counter, OrderedDict
from collections.abc import AsyncIterable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO
from weakref import WeakKeyDictionary, WeakValueDictionary

import structlog

from jvmpods_api.models import PodRecipe
from jvmpods_operator.observability import metrics
from jvmpods_operator.relay.connection import Connection
from jvmpods_operator.relay.jar_files import JarFiles

log = structlog.get_logger()

_Key = tuple[str, str]
"""With the namespace, so that knowing a hash does not fetch another team's JAR."""

_DIGESTS_PER_NOTICE = 500
_STALL_TIMEOUT = 10.0
"""A worker that falls this many seconds behind `_SLOWEST_RATE` is no longer the only one that is asked."""
_SLOWEST_RATE = 100 * 1024


class CacheFull(Exception):
    pass


@dataclass
class _Uploader:
    """What is expected of one worker's connection."""

    unsent: set[_Key]
    due: float = 0.0
    """Until then, no other worker is asked for the same JARs."""


class JarCache:
    def __init__(self, folder: Path, capacity: int) -> None:
        self.files = JarFiles(folder / "jars")
        self._capacity = capacity
        self._stored: OrderedDict[_Key, tuple[Path, int]] = OrderedDict()
        """Each JAR's file and size, least recently used first."""
        self._size = self._reserved = 0
        self._uploaders: WeakKeyDictionary[Connection, _Uploader] = WeakKeyDictionary()
        self._asked: WeakValueDictionary[_Key, Connection] = WeakValueDictionary()
        self._awaited: Counter[_Key] = Counter()
        self._arrival = asyncio.Condition()
        metrics.JAR_CACHE_BYTES.set_function(lambda: self._size)

    def has(self, namespace: str, digest: str) -> bool:
        """Asking counts as a use."""
        return self._touch((namespace, digest))

    def missing(self, namespace: str, recipe: PodRecipe) -> list[str]:
        digests = dict.fromkeys(each.sha256 for each in recipe.sent if each.sha256)
        return [digest for digest in digests if not self.has(namespace, digest)]

    def assign(self, namespace: str, recipe: PodRecipe, worker: Connection) -> list[str]:
        """Return what this worker should upload: what is needed, unless another is busy sending it."""
        missing = [(namespace, digest) for digest in self.missing(namespace, recipe)]
        uploader = self._uploaders.setdefault(worker, _Uploader(set(missing)))
        needed = [key for key in missing if key in uploader.unsent or key in self._awaited]
        ours = [key for key in needed if self._asked.get(key) is worker or not self._is_uploading(key)]
        ours = ours[:_DIGESTS_PER_NOTICE]
        if ours and not any(self._asked.get(key) is worker for key in ours):
            uploader.due = time.monotonic() + _STALL_TIMEOUT
        self._asked.update(dict.fromkeys(ours, worker))
        return [digest for _, digest in ours]

    async def open(
        self, namespace: str, digest: str, timeout: float, ask: Callable[[], None]
    ) -> BinaryIO | None:
        """Wait for a JAR, and call `ask` if nobody is sending it. An open file outlasts its eviction."""
        key = namespace, digest
        with self._awaiting(key):
            if key not in self._stored and not self._is_uploading(key):
                ask()
            try:
                async with asyncio.timeout(timeout), self._arrival:
                    await self._arrival.wait_for(lambda: self._touch(key))
            except TimeoutError:
                return None
            entry = self._stored[key]
            try:
                return await self.files.open(entry[0])
            except OSError as error:
                log.error("Cannot read a cached JAR, so it will be sent again", error=str(error))
                if self._stored.get(key) is entry:
                    self._evict(key)
                return None

    async def add(
        self,
        namespace: str,
        digest: str,
        size: int,
        chunks: AsyncIterable[bytes],
        task_uid: str | None = None,
    ) -> None:
        """`task_uid` is of the worker that sends a JAR. A class archive has none."""
        if task_uid is not None:
            chunks = self._track_progress(chunks, task_uid)
        key = namespace, digest
        self._make_room(size)
        self._reserved += size
        try:
            path = await self.files.receive(digest, size, chunks)
        finally:
            self._reserved -= size
        if key in self._stored:
            self.files.discard(path)
            return
        self._stored[key] = path, size
        self._size += size
        for worker, uploader in self._uploaders.items():
            uploader.unsent.discard(key)
            if worker.uid == task_uid:
                uploader.due = time.monotonic() + _STALL_TIMEOUT
        self._asked.pop(key, None)
        async with self._arrival:
            self._arrival.notify_all()

    async def _track_progress(self, chunks: AsyncIterable[bytes], task_uid: str) -> AsyncIterable[bytes]:
        uploaders = [uploader for worker, uploader in self._uploaders.items() if worker.uid == task_uid]
        async for chunk in chunks:
            now = time.monotonic()
            for uploader in uploaders:
                uploader.due = min(max(uploader.due, now) + len(chunk) / _SLOWEST_RATE, now + _STALL_TIMEOUT)
            metrics.JAR_UPLOAD_BYTES.inc(len(chunk))
            yield chunk

    def _is_uploading(self, key: _Key) -> bool:
        worker = self._asked.get(key)
        return worker is not None and not worker.closed and time.monotonic() < self._uploaders[worker].due

    @contextlib.contextmanager
    def _awaiting(self, key: _Key) -> Iterator[None]:
        self._awaited[key] += 1
        try:
            yield
        finally:
            self._awaited[key] -= 1
            if not self._awaited[key]:
                del self._awaited[key]

    def _make_room(self, size: int) -> None:
        excess = self._size + self._reserved + size - self._capacity
        evicted = []
        for key, (_, held) in self._stored.items():
            if excess <= 0:
                break
            if key not in self._awaited:
                evicted.append(key)
                excess -= held
        if excess > 0:
            raise CacheFull("other transfers fill the cache just now")
        for key in evicted:
            self._evict(key)

    def _evict(self, key: _Key) -> None:
        path, size = self._stored.pop(key)
        self._size -= size
        self.files.discard(path)

    def _touch(self, key: _Key) -> bool:
        if key in self._stored:
            self._stored.move_to_end(key)
        return key in self._stored
