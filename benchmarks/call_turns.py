"""Lets running JVMs make their calls in turn, so that all meet the machine at the same speed.

A JVM sends a byte when it is ready, and makes one call for each byte that it gets, until the connection ends.
"""

from __future__ import annotations

import contextlib
import random
import socket

from benchmarks.listeners import TIMEOUT

CALLS = 50


def give_turns(listener: socket.socket, count: int) -> None:
    """Wait for that many JVMs, and return when each has made all its calls."""
    with contextlib.ExitStack() as stack:
        jvms = [stack.enter_context(listener.accept()[0]) for _ in range(count)]
        for jvm in jvms:
            jvm.settimeout(TIMEOUT)
            _await_ready(jvm)
        for _ in range(CALLS):
            # A JVM may still be compiling just after its turn, so none may always follow the same one.
            for jvm in random.sample(jvms, count):
                jvm.sendall(b"\n")
                _await_ready(jvm)


def _await_ready(jvm: socket.socket) -> None:
    if not jvm.recv(1):
        raise RuntimeError("A JVM ended before it had made all its calls")
