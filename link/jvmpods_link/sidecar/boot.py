"""Starts a JVM that has to wait for its JARs or for a class archive, which are fetched side by side."""

from __future__ import annotations

from jvmpods_link.sidecar.class_archive import ClassArchive
from jvmpods_link.sidecar.jars import Jar, fix_time
from jvmpods_link.sidecar.jvm import Jvm
from jvmpods_link.sidecar.preparation import prepare
from jvmpods_link.transport.background import Background
from jvmpods_link.transport.poller import Poller
from jvmpods_link.transport.relay_address import RelayAddress


class Boot:
    def __init__(
        self, jvm: Jvm, jars: list[Jar], archive: ClassArchive | None, address: RelayAddress, poller: Poller
    ) -> None:
        self._jvm = jvm
        self._archive = archive
        self._jars = None if jvm.released else Background(lambda: _prepare(jars, address), poller)
        self._fetch = Background(archive.fetch, poller) if archive else None

    @property
    def waiting_for_jars(self) -> bool:
        return self._jars is not None and not self._jars.done

    def advance(self) -> None:
        """Start the JVM if it is time. Raise `NotPrepared` if it never will be."""
        if self._jvm.released or self._jars is None or not self._jars.done:
            return
        self._jars.result()
        if self._archive and self._fetch:
            if not (self._fetch.done or self._archive.overdue):
                return
            self._archive.set_flags()
        self._jvm.start()


def _prepare(jars: list[Jar], address: RelayAddress) -> None:
    prepare(jars, address)
    for jar in jars:
        if "sha256" in jar:
            fix_time(jar["path"])
