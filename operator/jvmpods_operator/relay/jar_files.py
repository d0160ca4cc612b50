"""The JAR cache's disk. Hashing and file calls run in a thread, so that a slow disk delays no task's link."""

from __future__ import annotations

import asyncio
import hashlib
import shutil
import uuid
from collections.abc import AsyncIterable, AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import BinaryIO, TypeVar

import structlog

log = structlog.get_logger()

T = TypeVar("T")

_BLOCK = 1024 * 1024
"""Each block costs a hand-over to the thread and back."""


class CorruptUpload(Exception):
    pass


class JarFiles:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # One thread, so that an evicted file has gone before the file that replaces it is written. Not
        # the loop's default executor, on which renewing the Lease depends.
        self._disk = ThreadPoolExecutor(1, "jar-files")
        # A restarted container finds its old files, which nothing has verified since.
        self._disk.submit(_remove, folder)

    async def receive(self, digest: str, size: int, chunks: AsyncIterable[bytes]) -> Path:
        """Write to a new file, which is kept only if its content has this digest."""
        path, hasher = self._folder / uuid.uuid4().hex, hashlib.sha256()
        received = written = 0

        def append(parts: list[bytes]) -> None:
            if not written:
                self._folder.mkdir(parents=True, exist_ok=True)
            # Not created again: a file that has vanished meanwhile would lack its start.
            with path.open("r+b" if written else "wb") as file:
                file.seek(written)
                for part in parts:
                    hasher.update(part)
                    file.write(part)

        try:
            held = []
            async for chunk in chunks:
                if (received := received + len(chunk)) > size:
                    raise CorruptUpload(f"it is longer than the {size} bytes of the spec")
                held.append(chunk)
                if received - written >= _BLOCK:
                    await self._run(append, held)
                    held, written = [], received
            await self._run(append, held)
            if hasher.hexdigest() != digest:
                raise CorruptUpload(f"its SHA-256 is {hasher.hexdigest()}, not {digest}")
        except BaseException:
            self.discard(path)
            raise
        return path

    async def open(self, path: Path) -> BinaryIO:
        return await self._run(lambda: path.open("rb"))

    async def read(self, file: BinaryIO) -> AsyncIterator[bytes]:
        while block := await self._run(file.read, _BLOCK):
            yield block
            if len(block) < _BLOCK:
                return

    def close(self, file: BinaryIO) -> None:
        """Closing an evicted file is what frees its blocks, which takes a while."""
        self._disk.submit(file.close)

    def discard(self, path: Path) -> None:
        self._disk.submit(_remove, path)

    async def _run(self, work: Callable[..., T], *arguments: object) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._disk, work, *arguments)


def _remove(path: Path) -> None:
    try:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    except OSError as error:
        log.error("Cannot remove from the JAR cache", error=str(error))
