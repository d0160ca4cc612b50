"""The least that relaying a call can cost: processes that pass its bytes on, and do nothing else.

`python -m benchmarks.bare_hops JAVA ARGUMENT...` puts them between that JVM and the address in its `--comm`.
"""

from __future__ import annotations

import os
import select
import socket
import ssl
import sys
from collections.abc import Callable
from datetime import UTC, datetime
from typing import NamedTuple

from benchmarks.listeners import listening
from jvmpods_operator.relay.certificates import CertificateAuthority

_FLAG = "--comm="


class Hop(NamedTuple):
    listener: socket.socket
    target: tuple[str, int]


def main(command: list[str]) -> None:
    now = datetime.now(UTC)
    authority = CertificateAuthority.create(now)
    server = authority.server_context("relay", now)
    client = ssl.create_default_context(cadata=authority.public_pem)
    (position,) = (index for index, word in enumerate(command) if word.startswith(_FLAG))
    address, hops = ("127.0.0.1", int(command[position].rpartition(":")[2])), []
    for _ in range(3):
        listener = listening()
        hops.append(Hop(listener, address))
        address = listener.getsockname()
    proxy, relay, sidecar = hops
    _fork(lambda: _forward(proxy, server, None))
    _fork(lambda: _forward(relay, server, client))
    _fork(lambda: _forward(sidecar, None, client))
    command[position] = "{}{}:{}".format(_FLAG, *address)
    os.execv(command[0], command)


def _fork(work: Callable[[], None]) -> None:
    if os.fork() == 0:
        try:
            work()
        finally:
            os._exit(0)


def _forward(hop: Hop, accepting: ssl.SSLContext | None, dialling: ssl.SSLContext | None) -> None:
    near, far = hop.listener.accept()[0], socket.create_connection(hop.target)
    far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    near = accepting.wrap_socket(near, server_side=True) if accepting else near
    far = dialling.wrap_socket(far, server_hostname="relay") if dialling else far
    other = {near: far, far: near}
    while True:
        for end in select.select(list(other), [], [])[0]:
            if not (data := end.recv(65536)):
                return
            other[end].sendall(data)


if __name__ == "__main__":
    main(sys.argv[1:])
