"""The pod's part in class-data archives: fetching one before its JVM starts, or making one after its task.

Whatever goes wrong here, the JVM starts and ends as it would have without.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import select
import time
from collections.abc import Callable

from jvmpods_link.protocol.constants import (
    ARCHIVE_HEADER,
    ARCHIVE_PATH,
    IMAGE_STAMP_HEADER,
    INPUTS_HEADER,
    MAX_ARCHIVE_SIZE,
    ArchiveMode,
)
from jvmpods_link.sidecar.java_runtime import JavaRuntime
from jvmpods_link.sidecar.jvm import Jvm
from jvmpods_link.transport import transfer
from jvmpods_link.transport.http_client import Client
from jvmpods_link.transport.poller import Poller
from jvmpods_link.transport.relay_address import RelayAddress

_FETCH_TIMEOUT = 3.0
"""Seconds after which the JVM starts without. An archive seldom saves more."""
_DELETION_TIMEOUT = 8.0
"""Short of the time after which the operator would delete a pod that it meant to keep."""
_MAKE_TIMEOUT = 120.0
"""The kubelet ends it sooner, unless the pod has a long termination grace."""
_SEPARATOR = b"\xff"
"""The entrypoint splits at this byte, which is in no UTF-8 text."""
_FAULTS = (OSError, ValueError, KeyError, transfer.FileError)


class ClassArchive:
    def __init__(self, mode: str, run_dir: str, jvm: Jvm, address: RelayAddress) -> None:
        self.used = self._recording = False
        self._mode: str | None = mode
        self._folder = run_dir
        self._jvm = jvm
        self._address = address
        self._runtime: JavaRuntime | None = None
        self._asked_at: float | None = None
        self._fetched = False
        self._archive, self._class_list = f"{run_dir}/classes.jsa", f"{run_dir}/classes.lst"

    @property
    def overdue(self) -> bool:
        return self._asked_at is not None and time.monotonic() - self._asked_at > _FETCH_TIMEOUT

    def fetch(self, client: Client, links_to_sent: list[str]) -> None:
        """Blocks until the task's container has started."""
        assert self._jvm.runtime_fifo is not None
        try:
            runtime = JavaRuntime(_read_to_the_end(self._jvm.runtime_fifo), self._folder, links_to_sent)
            if runtime.can_share:
                self._runtime = runtime
                if self._mode == ArchiveMode.FETCH:
                    self._ask(client, runtime)
        except _FAULTS as error:
            _log("No class archive was fetched", error)

    def set_flags(self) -> None:
        """Call it just before the JVM starts."""
        if (runtime := self._runtime) is None:
            return
        try:
            if self._fetched:
                preload = runtime.flags_to_preload(fifo) if (fifo := self._jvm.preload_fifo) else []
                self._write("archive.flags", [*runtime.flags_to_use(self._archive), *preload])
                self.used = True
            # Only PID 1 can be sure that it has ended all of the task's processes.
            elif self._mode == ArchiveMode.MAKE and runtime.is_pid_1:
                self._write("check.args", runtime.arguments_to_check(self._archive))
                self._write("archive.args", runtime.arguments_to_make(self._class_list, self._archive))
                self._write("archive.flags", runtime.flags_to_record(self._class_list))
                self._recording = True
        except OSError as error:
            _log("The JVM starts with no class archive", error)

    def make(self, poller: Poller, terminating: Callable[[], bool]) -> None:
        """Only once the pod is deleted, so that it can neither delay the task's result nor change it."""
        if not (self._recording and self._jvm.exit_code == 0):
            return
        deadline = time.monotonic() + _DELETION_TIMEOUT
        while not terminating():
            if time.monotonic() >= deadline:
                return
            poller.wait(deadline - time.monotonic())
        self._jvm.make_archive()
        deadline = time.monotonic() + _MAKE_TIMEOUT
        while self._jvm.archived is None and time.monotonic() < deadline:
            self._jvm.watch_archive(poller)
            poller.wait(deadline - time.monotonic())
        if self._jvm.archived:
            self._upload()
        else:
            _log("No class archive was made", "the JVM has failed, or was too slow")

    def _upload(self) -> None:
        assert self._runtime is not None
        try:
            # The task could write to this folder, and must not lead the sidecar to its own token.
            with open(os.open(self._archive, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                if not 0 < (size := os.fstat(file.fileno()).st_size) <= MAX_ARCHIVE_SIZE:
                    raise ValueError(f"it has {size:,} bytes, and the limit is {MAX_ARCHIVE_SIZE:,}")
                sha256 = hashlib.file_digest(file, "sha256").hexdigest()
                headers = {**_headers(self._runtime), ARCHIVE_HEADER: sha256}
                with Client(self._address) as client:
                    transfer.put(client, ARCHIVE_PATH, f"/proc/self/fd/{file.fileno()}", headers=headers)
        except _FAULTS as error:
            _log("The class archive was not sent", error)

    def _ask(self, client: Client, runtime: JavaRuntime) -> None:
        self._asked_at = time.monotonic()
        response = client.request("GET", ARCHIVE_PATH, headers=_headers(runtime))
        answer = response.headers.get(ARCHIVE_HEADER.lower())
        if response.status == 200:
            transfer.store(response, answer or "", self._archive)
            self._fetched = True
        else:
            self._mode = answer

    def _write(self, name: str, words: list[str]) -> None:
        """Whole or not at all: on a full disk, half a flag would stop the JVM."""
        path = f"{self._folder}/{name}"
        with open(f"{path}.new", "xb") as file:
            file.write(b"".join(os.fsencode(word) + _SEPARATOR for word in words))
        os.rename(f"{path}.new", path)


def _headers(runtime: JavaRuntime) -> dict[str, str]:
    return {IMAGE_STAMP_HEADER: runtime.image_stamp, INPUTS_HEADER: runtime.inputs}


def _read_to_the_end(fifo: int) -> bytes:
    parts: list[bytes] = []
    while not parts or parts[-1]:
        select.select([fifo], [], [])
        with contextlib.suppress(BlockingIOError):
            parts.append(os.read(fifo, 2**16))
    return b"".join(parts)


def _log(event: str, error: object) -> None:
    print(json.dumps({"event": event, "problem": str(error)}), flush=True)
