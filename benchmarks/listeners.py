"""The listeners by which the ends of a floor reach each other."""

from __future__ import annotations

import socket

TIMEOUT = 60


def listening() -> socket.socket:
    """The connections that it accepts inherit TCP_NODELAY."""
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.settimeout(TIMEOUT)
    return listener
