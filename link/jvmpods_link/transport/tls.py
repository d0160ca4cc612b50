"""Verified TLS connections to the relay. Proxy variables are never consulted.

A sidecar loads this ahead of all else, so it imports little.
"""

from __future__ import annotations

import contextlib
import functools
import socket
import ssl
import threading
from collections.abc import Callable

DIAL_TIMEOUT = 5.0
_EARLY_LIFETIME = 3.0
"""The relay cuts off a connection that has not logged in after 5 s, and counts that as a refusal."""


def authority(url: str) -> str:
    """The host and port. urllib.parse would add 5 ms to the start of each sidecar and JVM proxy."""
    return url.partition("://")[2].partition("/")[0]


def endpoint(url: str) -> tuple[str, int]:
    name, colon, port = authority(url).rpartition(":")
    if not colon or port.endswith("]"):
        name, port = authority(url), ""
    if not 0 <= (number := int(port or 443)) <= 0xFFFF:
        raise ValueError(f"the port of {url} is out of range")
    return name.strip("[]"), number


def connect(url: str, ca: str) -> ssl.SSLSocket:
    name, port = endpoint(url)
    context = _context(ca)
    # Python loads its IDNA codec for any name that is given as text.
    host = name.encode() if name.isascii() else name
    with socket.create_connection((host, port), DIAL_TIMEOUT) as plain:  # type: ignore[arg-type]
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return context.wrap_socket(plain, server_hostname=host)


class EarlyDial:
    """Connects in a thread, for whoever needs a connection within the next moments."""

    def __init__(self, url: str, ca: Callable[[], str], lifetime: float = _EARLY_LIFETIME) -> None:
        self._connection: ssl.SSLSocket | None = None
        self._claim = threading.Lock()
        self._wanted = threading.Event()
        self._thread = threading.Thread(target=self._dial, args=(url, ca, lifetime), daemon=True)
        self._thread.start()

    @property
    def spent(self) -> bool:
        return not self._thread.is_alive()

    def take(self) -> ssl.SSLSocket | None:
        """Wait for the connection. There is none if it has failed, was taken, or was not wanted in time."""
        if not self._claim.acquire(blocking=False):
            return None
        self._wanted.set()
        self._thread.join()
        return self._connection

    def _dial(self, url: str, ca: Callable[[], str], lifetime: float) -> None:
        # The dial that takes this one's place meets the same problem, and reports it.
        with contextlib.suppress(OSError, ValueError):
            self._connection = connect(url, ca())
            if not self._wanted.wait(lifetime) and self._claim.acquire(blocking=False):
                self._connection.close()


@functools.lru_cache(maxsize=8)
def _context(ca: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    # This CA signs nothing but the relay, so the name adds no proof, and any `relay_url` works.
    context.check_hostname = False
    context.load_verify_locations(cadata=ca)
    return context
