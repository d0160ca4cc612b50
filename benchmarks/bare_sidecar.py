"""The least that a sidecar can do. It runs in a pod, as `python -S -c THIS PORT CA FOLDER FILE...`.

Each file is `name:size:sha256:mtime`, and the relay sends them in that order.
"""

import contextlib
import hashlib
import os
import socket
import ssl
import sys


def main(port: str, ca: str, folder: str, *files: str) -> None:
    plain = socket.create_connection(("127.0.0.1", int(port)))
    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    relay = ssl.create_default_context(cadata=ca).wrap_socket(plain, server_hostname="relay")
    with open("/token/token", "rb") as token:
        relay.sendall(token.read())
    for name, size, sha256, mtime in (file.split(":") for file in files):
        digest, left = hashlib.sha256(), int(size)
        with open(f"{folder}/{name}", "wb", buffering=2**18) as copy:
            while left and (record := relay.read(min(left, 2**14))):
                digest.update(record)
                left -= copy.write(record)
        assert digest.hexdigest() == sha256
        os.utime(copy.name, (int(mtime), int(mtime)))
    listeners = {name: socket.create_server(("127.0.0.1", 0)) for name in ("comm", "logs")}
    with contextlib.suppress(FileExistsError):
        os.mkfifo(f"{folder}/go")
    with open(f"{folder}/go", "w") as go:
        print(*(f"--{name}=127.0.0.1:{each.getsockname()[1]}" for name, each in listeners.items()), file=go)
    with listeners["comm"].accept()[0], listeners["logs"].accept()[0]:
        relay.sendall(b"!")
        relay.read()


if __name__ == "__main__":
    main(*sys.argv[1:])
