"""How the ends of a floor reach each other: listeners, and the process node's Service forwarder."""

from __future__ import annotations

import asyncio
import os
import socket
import sys
from typing import NamedTuple

from devenv.node.forwarder import Address, Front

TIMEOUT = 60


class Hop(NamedTuple):
    listener: socket.socket
    target: Address


def listening() -> socket.socket:
    """The connections that it accepts inherit TCP_NODELAY."""
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.settimeout(TIMEOUT)
    return listener


async def serve(*hops: Hop) -> None:
    """Until the parent process ends."""
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(os.pidfd_open(os.getppid()), ended.set)
    for listener, target in hops:
        await loop.create_server(lambda target=target: Front(lambda: target), sock=listener)
    await ended.wait()


if __name__ == "__main__":
    descriptor, port = map(int, sys.argv[1:])
    print("loaded", flush=True)
    asyncio.run(serve(Hop(socket.socket(fileno=descriptor), ("127.0.0.1", port))))
