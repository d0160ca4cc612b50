"""Starts the JVM once it has its JARs and its class archive, which are fetched side by side."""

from __future__ import annotations

import contextlib
import time

from jvmpods_link.protocol.constants import RUN_DIR, TRUST_DIR, Role
from jvmpods_link.sidecar.class_archive import ClassArchive
from jvmpods_link.sidecar.jars import Jar, fix_time
from jvmpods_link.sidecar.jvm import Jvm
from jvmpods_link.sidecar.preparation import NotPrepared, prepare
from jvmpods_link.transport.background import Background
from jvmpods_link.transport.poller import Poller
from jvmpods_link.transport.relay_address import RelayAddress

_HEAD_START = 0.25


class Boot:
    def __init__(self, jvm: Jvm, jars: list[Jar], relay_url: str, archive_mode: str | None) -> None:
        self.poller = Poller()
        self.address = address = RelayAddress(
            relay_url, Role.SIDECAR, lambda: _read_trust("ca.crt"), lambda: _read_trust("token")
        )
        self.archive = ClassArchive(archive_mode, RUN_DIR, jvm, address) if archive_mode else None
        self._jvm = jvm
        self._jars = None if jvm.released else Background(lambda: _prepare(jars, address), self.poller)
        self._fetch = Background(self.archive.fetch, self.poller) if self.archive else None

    @property
    def waiting_for_jars(self) -> bool:
        return self._jars is not None and not self._jars.done

    def try_briefly(self) -> None:
        """Most fetches are quick, and quicker still while the sidecar does nothing else."""
        deadline = time.monotonic() + _HEAD_START
        # A later `advance` raises it again.
        with contextlib.suppress(NotPrepared):
            while not self._jvm.released and (left := deadline - time.monotonic()) > 0:
                self.poller.wait(left)
                self.advance()

    def advance(self) -> None:
        """Start the JVM if it is time. Raise `NotPrepared` if it never will be."""
        if self._jvm.released or self._jars is None or not self._jars.done:
            return
        self._jars.result()
        if self.archive and self._fetch:
            if not (self._fetch.done or self.archive.overdue):
                return
            self.archive.set_flags()
        self._jvm.start()


def _prepare(jars: list[Jar], address: RelayAddress) -> None:
    prepare(jars, address)
    for jar in jars:
        if "sha256" in jar:
            fix_time(jar["path"])


def _read_trust(name: str) -> str:
    with open(f"{TRUST_DIR}/{name}", encoding="ascii") as file:
        return file.read().strip()
