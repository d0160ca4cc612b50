"""The least that sending JARs can cost: their bytes through two TLS hops, with no pod, HTTP or Kubernetes.

As with jvmpods, the sender hashes the files first, and both other processes hash and store what they get.
"""

from __future__ import annotations

import contextlib
import hashlib
import multiprocessing
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from multiprocessing.connection import Connection
from pathlib import Path

from jvmpods_operator.relay.certificates import CertificateAuthority

BLOCK = 256 * 1024

_TIMEOUT = 60

_Hop = tuple[int, str]
"""A port on loopback, and the CA to trust there."""


def send(files: list[Path], folder: Path) -> float:
    """Return the seconds until the last process has stored the last byte. Connecting is not timed."""
    processes = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        hop, pipes = None, []
        for name in ("pod", "operator"):
            ours, theirs = map(stack.enter_context, processes.Pipe())
            process = processes.Process(target=_receive, args=(theirs, folder / name, hop), daemon=True)
            process.start()
            stack.callback(process.join)
            stack.callback(process.kill)
            theirs.close()
            hop = ours.recv()
            pipes.append(ours)
        assert hop is not None
        connection = stack.enter_context(_connect(hop))
        began = time.monotonic()
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(_hash, files))
        for path in files:
            with path.open("rb") as file:
                while block := file.read(BLOCK):
                    connection.sendall(block)
        connection.shutdown(socket.SHUT_WR)
        received = [pipe.recv() for pipe in pipes]
        elapsed = time.monotonic() - began
    if received != [sum(path.stat().st_size for path in files)] * 2:
        raise RuntimeError(f"The bare hops received {received} bytes")
    return elapsed


def _hash(path: Path) -> None:
    with path.open("rb") as file:
        hashlib.file_digest(file, "sha256")


def _connect(hop: _Hop) -> ssl.SSLSocket:
    tls = ssl.create_default_context(cadata=hop[1])
    return tls.wrap_socket(socket.create_connection(("127.0.0.1", hop[0]), _TIMEOUT), server_hostname="relay")


def _receive(pipe: Connection, path: Path, next_hop: _Hop | None) -> None:
    now = datetime.now(UTC)
    authority, digest = CertificateAuthority.create(now), hashlib.sha256()
    with contextlib.ExitStack() as stack:
        tls = authority.server_context("relay", now)
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        onward = stack.enter_context(_connect(next_hop)) if next_hop else None
        pipe.send((listener.getsockname()[1], authority.public_pem))
        connection = stack.enter_context(tls.wrap_socket(listener.accept()[0], server_side=True))
        source, file = stack.enter_context(connection.makefile("rb")), stack.enter_context(path.open("wb"))
        while block := source.read(BLOCK):
            digest.update(block)
            file.write(block)
            if onward:
                onward.sendall(block)
        pipe.send(file.tell())
