"""Sent JARs, by namespace and SHA-256, so that each leaves its worker once. Losing it costs an upload."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
import shutil
import tempfile
from collections import OrderedDict
from collections.abc import AsyncIterable
from pathlib import Path
from weakref import WeakValueDictionary

from jvmpods_api.models import Recipe
from jvmpods_operator import metrics
from jvmpods_operator.relay.peer import Peer

_Key = tuple[str, str]
"""With the namespace, so that knowing a hash does not fetch another team's JAR."""

_DIGESTS_PER_NOTICE = 500


class CacheFull(Exception):
    pass


class CorruptUpload(Exception):
    pass


class JarCache:
    def __init__(self, folder: Path, capacity: int) -> None:
        self._folder = folder / "jars"
        self._capacity = capacity
        self._sizes: OrderedDict[_Key, int] = OrderedDict()
        """Least recently used first."""
        self._reserved = 0
        self._uploaders: WeakValueDictionary[_Key, Peer] = WeakValueDictionary()
        self._arrival = asyncio.Condition()
        # A restarted container finds its old files, which nothing has verified since.
        shutil.rmtree(self._folder, ignore_errors=True)
        self._folder.mkdir(parents=True)
        metrics.JAR_CACHE_BYTES.set_function(lambda: sum(self._sizes.values()))

    def missing(self, namespace: str, recipe: Recipe) -> list[str]:
        digests = dict.fromkeys(jar.sha256 for jar in recipe.sent_jars if jar.sha256)
        return [digest for digest in digests if not self._touch((namespace, digest))]

    def assign(self, namespace: str, recipe: Recipe, worker: Peer) -> list[str]:
        """Return what this worker should upload: those missing that no other has been asked for."""
        assigned = []
        for digest in self.missing(namespace, recipe)[:_DIGESTS_PER_NOTICE]:
            uploader = self._uploaders.get((namespace, digest))
            if uploader is None or uploader.closed or uploader is worker:
                self._uploaders[namespace, digest] = worker
                assigned.append(digest)
        return assigned

    async def wait_for(self, namespace: str, digest: str, timeout: float) -> Path | None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout), self._arrival:
                await self._arrival.wait_for(lambda: self._touch((namespace, digest)))
                return self._path((namespace, digest))
        return None

    async def store(self, namespace: str, digest: str, size: int, chunks: AsyncIterable[bytes]) -> None:
        self._make_room(size)
        self._reserved += size
        try:
            await self._receive(self._path((namespace, digest)), digest, size, chunks)
        finally:
            self._reserved -= size
        self._sizes[namespace, digest] = size
        self._uploaders.pop((namespace, digest), None)
        async with self._arrival:
            self._arrival.notify_all()

    async def _receive(self, path: Path, digest: str, size: int, chunks: AsyncIterable[bytes]) -> None:
        hasher = hashlib.sha256()
        with tempfile.TemporaryDirectory(dir=self._folder) as scratch:
            partial = Path(scratch, "upload")
            with partial.open("wb") as file:
                async for chunk in chunks:
                    if file.tell() + len(chunk) > size:
                        raise CorruptUpload(f"it is longer than the {size} bytes of the spec")
                    hasher.update(chunk)
                    file.write(chunk)
                    metrics.JAR_UPLOAD_BYTES.inc(len(chunk))
            if hasher.hexdigest() != digest:
                raise CorruptUpload(f"its SHA-256 is {hasher.hexdigest()}, not {digest}")
            partial.replace(path)

    def _make_room(self, size: int) -> None:
        if self._reserved + size > self._capacity:
            raise CacheFull("other uploads fill the cache just now")
        while sum(self._sizes.values()) + self._reserved + size > self._capacity:
            oldest, _ = self._sizes.popitem(last=False)
            self._path(oldest).unlink(missing_ok=True)

    def _touch(self, key: _Key) -> bool:
        if key in self._sizes:
            self._sizes.move_to_end(key)
        return key in self._sizes

    def _path(self, key: _Key) -> Path:
        return self._folder / "_".join(key)
