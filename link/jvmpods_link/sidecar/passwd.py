"""Gives the JVM's user a passwd entry, which Hadoop's login and `user.name` need.

/etc is read-only, and mounting over /etc/passwd would hide the image's own users. But glibc and musl also
ask the name service cache daemon, so the sidecar answers on its socket, from a copy with that entry.
"""

from __future__ import annotations

import contextlib
import socket
import struct
import threading

_VERSION = 2
_REQUEST = struct.Struct("=iii")
_FIELD_OF_REQUEST = {0: 0, 1: 2}
"""GETPWBYNAME compares the name, and GETPWBYUID the uid."""
_REPLY = struct.Struct("=iiiiIIiii")
_NOT_SERVED = _REPLY.pack(_VERSION, -1, *[0] * 7)
"""Makes the C library use its other sources."""
_NOT_FOUND = _REPLY.pack(_VERSION, *[0] * 8)


def serve_passwd(run_dir: str, passwd: str) -> None:
    entries = [line.split(b":") for line in passwd.encode(errors="surrogateescape").splitlines()]
    listener = socket.create_server(f"{run_dir}/socket", family=socket.AF_UNIX)
    threading.Thread(target=_serve, args=(listener, entries), daemon=True).start()


def _serve(listener: socket.socket, entries: list[list[bytes]]) -> None:
    while True:
        with contextlib.suppress(OSError, ValueError, struct.error), listener.accept()[0] as client:
            client.settimeout(1)
            with client.makefile("rb") as request:
                _, kind, length = _REQUEST.unpack(request.read(_REQUEST.size))
                key = request.read(max(0, min(length, 1024))).rstrip(b"\0")
            client.sendall(_reply(entries, kind, key))


def _reply(entries: list[list[bytes]], kind: int, key: bytes) -> bytes:
    if kind not in _FIELD_OF_REQUEST:
        return _NOT_SERVED
    for entry in entries:
        if len(entry) == 7 and entry[_FIELD_OF_REQUEST[kind]] == key:
            texts = [field + b"\0" for field in (*entry[:2], *entry[4:])]
            sizes = list(map(len, texts))
            head = _REPLY.pack(_VERSION, 1, *sizes[:2], int(entry[2]), int(entry[3]), *sizes[2:])
            return head + b"".join(texts)
    return _NOT_FOUND
