"""The least that relaying a call can cost: processes that pass its bytes on, and do nothing else.

`python -m benchmarks.bare_hops JAVA ARGUMENT...` puts them between that JVM and the address in its `--comm`.
"""

from __future__ import annotations

import os
import select
import socket
import ssl
import sys
from datetime import UTC, datetime

from jvmpods_operator.relay.certificates import CertificateAuthority

_FLAG = "--comm="
_TIMEOUT = 60


def main(command: list[str]) -> None:
    now = datetime.now(UTC)
    authority = CertificateAuthority.create(now)
    server = authority.server_context("relay", now)
    client = ssl.create_default_context(cadata=authority.public_pem)
    (position,) = (index for index, word in enumerate(command) if word.startswith(_FLAG))
    port = int(command[position].rpartition(":")[2])
    proxy, service, relay, sidecar = (server, None), (None, None), (server, client), (None, client)
    for accepting, dialling in (proxy, service, relay, service, sidecar):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            if os.fork() == 0:
                try:
                    _forward(listener, port, accepting, dialling)
                finally:
                    os._exit(0)
            port = listener.getsockname()[1]
    command[position] = f"{_FLAG}127.0.0.1:{port}"
    os.execv(command[0], command)


def _forward(
    listener: socket.socket, port: int, accepting: ssl.SSLContext | None, dialling: ssl.SSLContext | None
) -> None:
    listener.settimeout(_TIMEOUT)
    near, far = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
    for end in (near, far):
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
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
