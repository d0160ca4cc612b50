"""The socket between the coordinator and its JVM proxy. Arguments, variables and files would show the secret.

    to the proxy    its `LinkConfig`, and then the argument of each `WorkerLink.heartbeat_sent`, or an `Order`
    from the proxy  whether it reaches the relay, at each change, `SIGNALLED`, and last its `Outcome`

Both ends are this code on one machine, and nobody else has the socket, so the values go as pickles.
"""

from __future__ import annotations

import contextlib
import pickle
import socket
from collections.abc import Iterator
from enum import Enum
from typing import Any

SIGNALLED = "signalled"
"""From a durable task's proxy, which cannot ask Airflow what a signal means. The answer is an `Order`."""


class Order(Enum):
    STOP = "stop the JVM"
    LEAVE = "leave it for the next try"


def send(control: socket.socket, value: object) -> None:
    """The other end may have gone, which each end learns in its own way."""
    with contextlib.suppress(OSError):
        control.sendall(pickle.dumps(value))


def received(control: socket.socket) -> Iterator[Any]:
    with contextlib.suppress(EOFError, OSError, pickle.UnpicklingError), control.makefile("rb") as stream:
        while True:
            yield pickle.load(stream)
