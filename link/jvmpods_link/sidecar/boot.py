"""Starts the JVM once it has its JARs and its class archive.

A TLS handshake costs about as much as a small JAR, so one connection brings both and then carries the link.
"""

from __future__ import annotations

import contextlib
import ssl
import time

from jvmpods_link.protocol.constants import RUN_DIR, Role
from jvmpods_link.sidecar.class_archive import ClassArchive
from jvmpods_link.sidecar.jars import Jar, links_to_sent
from jvmpods_link.sidecar.jvm import Jvm
from jvmpods_link.sidecar.preparation import NotPrepared, prepare
from jvmpods_link.sidecar.trust import read_ca, read_token
from jvmpods_link.transport.background import Background
from jvmpods_link.transport.http_client import Client
from jvmpods_link.transport.poller import Poller
from jvmpods_link.transport.relay_address import RelayAddress

_HEAD_START = 0.25


class Boot:
    def __init__(self, jvm: Jvm, jars: list[Jar], relay_url: str, archive_mode: str | None) -> None:
        self.poller = Poller()
        self.address = address = RelayAddress(relay_url, Role.SIDECAR, read_ca, read_token)
        self.archive = ClassArchive(archive_mode, RUN_DIR, jvm, address) if archive_mode else None
        self.waiting_for_jars = not jvm.released
        self._jvm = jvm
        self._client = Client(address)
        self._link_can_wait = True
        self._fetch = None if jvm.released else Background(lambda: self._fetch_all(jars), self.poller)

    def try_briefly(self) -> ssl.SSLSocket | None:
        """Most fetches are quick, and quicker still while the sidecar does nothing else.

        Return their connection, if they are done with it.
        """
        deadline = time.monotonic() + _HEAD_START
        # A later `advance` raises it again.
        with contextlib.suppress(NotPrepared):
            while not self._jvm.released and (left := deadline - time.monotonic()) > 0:
                self.poller.wait(left)
                self.advance()
        self._link_can_wait = False
        return self._client.detach() if self._fetch and self._fetch.done else None

    def advance(self) -> None:
        """Start the JVM if it is time. Raise `NotPrepared` if it never will be."""
        if self._jvm.released or self._fetch is None:
            return
        if self._fetch.done:
            self._fetch.result()
        elif not (self.archive and self.archive.overdue):
            return
        if self.archive:
            self.archive.set_flags()
        self._jvm.start()

    def _fetch_all(self, jars: list[Jar]) -> None:
        try:
            prepare(jars, self._client)
            self.waiting_for_jars = False
            if self.archive:
                self.archive.fetch(self._client, links_to_sent(jars))
        finally:
            if not self._link_can_wait:
                self._client.close()
