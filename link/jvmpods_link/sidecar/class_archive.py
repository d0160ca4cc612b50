"""The pod's part in class-data archives: fetching one before its JVM starts, or making one after its task.

Whatever goes wrong here, the JVM starts and ends as it would have without.
"""

from __future__ import annotations

import hashlib
import json
import os
import time

from jvmpods_link.protocol.constants import (
    ARCHIVE_HEADER,
    ARCHIVE_PATH,
    IMAGE_STAMP_HEADER,
    INPUTS_HEADER,
    MAX_ARCHIVE_SIZE,
    ArchiveMode,
)
from jvmpods_link.sidecar.archive_flags import ArchiveFacts, ArchiveFlags
from jvmpods_link.sidecar.command import Facts, JobInput, Recipe, all_options
from jvmpods_link.sidecar.container import Container
from jvmpods_link.sidecar.entrypoint import Prefix, decode
from jvmpods_link.sidecar.waiting import until
from jvmpods_link.transport import transfer
from jvmpods_link.transport.background import Background
from jvmpods_link.transport.http_client import Client
from jvmpods_link.transport.poller import Poller
from jvmpods_link.transport.relay_address import RelayAddress

_FETCH_TIMEOUT = 3.0
"""Seconds after which the JVM starts without. An archive seldom saves more."""
_FAULTS = (OSError, ValueError, KeyError, transfer.FileError)


class ClassArchive:
    def __init__(self, mode: str | None, container: Container, address: RelayAddress, poller: Poller) -> None:
        self.used = self.recording = False
        """Of the latest JVM."""
        self._mode = mode
        self._container, self._address, self._poller = container, address, poller
        self._flags: ArchiveFlags | None = None
        self._fetching: Background[tuple[bool, str | None]] | None = None
        self._fetched = False

    async def request(self, recipe: Recipe, facts: Facts, sent: list[str]) -> None:
        """`sent` are JARs whose times differ in each pod, and whose hashes are in the recipe."""
        if self._mode is None or facts.java_home is None:
            return
        flags = ArchiveFlags(recipe, facts, await self._describe(recipe, facts.java_home, sent))
        if not flags.suit(facts, all_options(recipe, facts)):
            return
        self._flags = flags
        if self._mode == ArchiveMode.FETCH:
            self._fetching = Background(lambda: self._fetch(flags), self._poller)

    async def receive(self) -> None:
        if (fetch := self._fetching) is not None:
            deadline = time.monotonic() + _FETCH_TIMEOUT
            await until(lambda: fetch.done or time.monotonic() > deadline)
            if fetch.done:
                self._fetched, self._mode = fetch.result()

    def flags(self, recipe: Recipe, facts: Facts, job: JobInput | None) -> list[str]:
        """For the JVM that is about to start."""
        self.used = self.recording = False
        if self._flags is None or not self._flags.suit(facts, all_options(recipe, facts, job)):
            return []
        self.used = self._fetched
        # Only PID 1 can be sure that it has ended all of the task's processes.
        self.recording = self._mode == ArchiveMode.MAKE and self._container.entrypoint.pid == 1
        return self._flags.to_use() if self.used else self._flags.to_record() if self.recording else []

    async def make(self, facts: Facts) -> None:
        assert self._flags is not None
        for command in (self._flags.maker(), self._flags.checker()):
            words = await self._container.words(command, facts)
            if not await self._container.entrypoint.ask("succeeds", "launch", *words):
                _log("No class archive was made", "the JVM has failed")
                return
        self._upload(self._flags)

    async def _describe(self, recipe: Recipe, java_home: str, sent: list[str]) -> ArchiveFacts:
        ask = self._container.entrypoint.ask
        entries = [entry for entry in recipe.classpath.split(":") if entry not in sent]
        paths = [Prefix(entry[:-1]) if entry.endswith("/*") else entry for entry in entries]
        jars = ask("stat", "-Lc", "%s %Y %Z %F:%n", "--", *paths)
        base = ask("stat", "-Lc", "%i %Z", f"{java_home}/lib/server/classes.jsa")
        release, mounts = (
            await self._container.read([f"{java_home}/release", "/proc/self/mountinfo"])
        ).values()
        return ArchiveFacts(release, mounts, decode(await base), decode(await jars).splitlines())

    def _fetch(self, flags: ArchiveFlags) -> tuple[bool, str | None]:
        """Return whether it has come, and what else the operator wants."""
        try:
            with Client(self._address) as client:
                response = client.request("GET", ARCHIVE_PATH, headers=_headers(flags))
                answer = response.headers.get(ARCHIVE_HEADER.lower())
                if response.status != 200:
                    return False, answer
                transfer.store(response, answer or "", flags.path)
        except _FAULTS as error:
            _log("No class archive was fetched", error)
            return False, None
        return True, None

    def _upload(self, flags: ArchiveFlags) -> None:
        try:
            # The task could write to this folder, and must not lead the sidecar to its own token.
            with open(os.open(flags.path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                if not 0 < (size := os.fstat(file.fileno()).st_size) <= MAX_ARCHIVE_SIZE:
                    raise ValueError(f"it has {size:,} bytes, and the limit is {MAX_ARCHIVE_SIZE:,}")
                headers = {**_headers(flags), ARCHIVE_HEADER: hashlib.file_digest(file, "sha256").hexdigest()}
                with Client(self._address) as client:
                    transfer.put(client, ARCHIVE_PATH, f"/proc/self/fd/{file.fileno()}", headers=headers)
        except _FAULTS as error:
            _log("The class archive was not sent", error)


def _headers(flags: ArchiveFlags) -> dict[str, str]:
    return {IMAGE_STAMP_HEADER: flags.image_stamp, INPUTS_HEADER: flags.inputs}


def _log(event: str, error: object) -> None:
    print(json.dumps({"event": event, "problem": str(error)}), flush=True)
