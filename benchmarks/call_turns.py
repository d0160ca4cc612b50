"""Lets running JVMs make their calls in turn, so that all meet the machine at the same speed.

A JVM sends a byte when it is ready, and makes one call for each byte that it gets, until the connection ends.
"""

from __future__ import annotations

import contextlib
import random
import socket

CALLS = 50
_TIMEOUT = 60


def listening() -> socket.socket:
    """The connections that it accepts inherit TCP_NODELAY."""
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.settimeout(_TIMEOUT)
    return listener


def give_turns(listener: socket.socket, count: int) -> None:
    """Wait for that many JVMs, and return when each has made all its calls."""
    with contextlib.ExitStack() as stack:
        jvms = [stack.enter_context(listener.accept()[0]) for _ in range(count)]
        for jvm in jvms:
            jvm.settimeout(_TIMEOUT)
            _await_ready(jvm)
        for _ in range(CALLS):
            # A JVM may still be compiling just after its turn, so none may always follow the same one.
            for jvm in random.sample(jvms, count):
                jvm.sendall(b"\n")
                _await_ready(jvm)


def _await_ready(jvm: socket.socket) -> None:
    if not jvm.recv(1):
        raise RuntimeError("A JVM ended before it had made all its calls")
