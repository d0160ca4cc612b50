"""Gives the JVM's user a passwd entry, which Hadoop's login and `user.name` need.

/etc is read-only, and mounting over /etc/passwd would hide the image's own users. But glibc and musl also
ask the name service cache daemon, so the sidecar answers on its socket, from a copy with that entry. A glibc
that was built without the daemon's client, as Fedora's is, gets that copy through nss_wrapper instead.
"""

from __future__ import annotations

import contextlib
import socket
import struct
import threading

from jvmpods_link.sidecar.entrypoint import Entrypoint, Reply
from jvmpods_link.sidecar.jars import place_program

NSS_WRAPPER = "/usr/local/lib/jvmpods/libnss_wrapper.so"
"""In the sidecar's image."""

_VERSION = 2
_REQUEST = struct.Struct("=iii")
_FIELD_OF_REQUEST = {0: 0, 1: 2}
"""GETPWBYNAME compares the name, and GETPWBYUID the uid."""
_REPLY = struct.Struct("=iiiiIIiii")
_NOT_SERVED = _REPLY.pack(_VERSION, -1, *[0] * 7)
"""Makes the C library use its other sources."""
_NOT_FOUND = _REPLY.pack(_VERSION, *[0] * 8)


class Passwd:
    def __init__(self, entrypoint: Entrypoint, run_dir: str) -> None:
        self._entrypoint, self._run_dir = entrypoint, run_dir
        self._text = ""
        self._has_name: Reply | None = None
        self._variables: dict[str, str] = {}

    def serve(self, passwd: str) -> None:
        self._text = passwd
        serve_passwd(self._run_dir, passwd)
        # The answer is awaited only at the launch, and so costs it no time.
        self._has_name = self._entrypoint.ask("succeeds", "id", "-un")

    async def visible_to(self, env: dict[str, str]) -> dict[str, str]:
        """Return a JVM's variables, with any that it needs to find its entry."""
        has_name, self._has_name = self._has_name, None
        if has_name is not None and not await has_name:
            self._variables = await self._wrap_nss()
        if not self._variables or "NSS_WRAPPER_PASSWD" in env:
            return env
        libraries = f"{env.get('LD_PRELOAD', '')} {self._variables['LD_PRELOAD']}".strip()
        return {**env, **self._variables, "LD_PRELOAD": libraries}

    async def _wrap_nss(self) -> dict[str, str]:
        library, passwd = f"{self._run_dir}/libnss_wrapper.so", f"{self._run_dir}/passwd"
        place_program(NSS_WRAPPER, library)
        with open(passwd, "xb") as file:
            # It gives up on a whole file for one line that is no entry.
            file.writelines(b":".join(entry) + b"\n" for entry in _entries(self._text))
        variables = {"LD_PRELOAD": library, "NSS_WRAPPER_PASSWD": passwd, "NSS_WRAPPER_GROUP": "/etc/group"}
        # The image's C library may not suit it, and a node may forbid programs on such a volume.
        assignments = [f"{name}={value}" for name, value in variables.items()]
        works = await self._entrypoint.ask("succeeds", "launch", *assignments, "--", "id", "-un")
        return variables if works else {}


def serve_passwd(run_dir: str, passwd: str) -> None:
    listener = socket.create_server(f"{run_dir}/socket", family=socket.AF_UNIX)
    threading.Thread(target=_serve, args=(listener, _entries(passwd)), daemon=True).start()


def _entries(passwd: str) -> list[list[bytes]]:
    lines = [line.split(b":") for line in passwd.encode(errors="surrogateescape").splitlines()]
    return [fields for fields in lines if len(fields) == 7 and fields[2].isdigit() and fields[3].isdigit()]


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
        if entry[_FIELD_OF_REQUEST[kind]] == key:
            texts = [field + b"\0" for field in (*entry[:2], *entry[4:])]
            sizes = list(map(len, texts))
            head = _REPLY.pack(_VERSION, 1, *sizes[:2], int(entry[2]), int(entry[3]), *sizes[2:])
            return head + b"".join(texts)
    return _NOT_FOUND
