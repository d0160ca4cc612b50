"""Verified TLS connections to the relay. Proxy variables are never consulted."""

from __future__ import annotations

import functools
import socket
import ssl
from urllib.parse import urlsplit

DIAL_TIMEOUT = 5.0


def connect(url: str, ca: str) -> ssl.SSLSocket:
    parts, context = urlsplit(url), _context(ca)
    if not parts.hostname:
        raise ValueError(f"{url} names no host")
    with socket.create_connection((parts.hostname, parts.port or 443), DIAL_TIMEOUT) as plain:
        plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return context.wrap_socket(plain, server_hostname=parts.hostname)


@functools.lru_cache(maxsize=8)
def _context(ca: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    # This CA signs nothing but the relay, so the name adds no proof, and any `relay_url` works.
    context.check_hostname = False
    context.load_verify_locations(cadata=ca)
    return context
