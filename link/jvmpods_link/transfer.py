"""JARs to and from the operator's cache, streamed so that their size does not matter."""

from __future__ import annotations

import contextlib
import hashlib
import http.client
import os
from collections.abc import Iterator
from typing import BinaryIO

from jvmpods_link.contract import JARS_PATH
from jvmpods_link.relay_address import Refused, RelayAddress

_BLOCK = 256 * 1024
_STALL_TIMEOUT = 30


def upload(address: RelayAddress, path: str, sha256: str) -> None:
    with open(path, "rb") as file, _request(address, "PUT", sha256, file):
        pass


def download(address: RelayAddress, sha256: str, path: str) -> None:
    digest = hashlib.sha256()
    partial = f"{path}.part"
    with _request(address, "GET", sha256) as response, open(partial, "wb") as file:
        while block := response.read(_BLOCK):
            digest.update(block)
            file.write(block)
    if digest.hexdigest() != sha256:
        raise ConnectionError(f"received {digest.hexdigest()} instead of {sha256}")
    os.replace(partial, path)


@contextlib.contextmanager
def _request(
    address: RelayAddress, method: str, sha256: str, body: BinaryIO | None = None
) -> Iterator[http.client.HTTPResponse]:
    headers = address.headers()
    if body is not None:
        headers["Content-Length"] = str(os.fstat(body.fileno()).st_size)
    with contextlib.closing(http.client.HTTPConnection(address.host, blocksize=_BLOCK)) as connection:
        connection.sock = address.connect()
        connection.sock.settimeout(_STALL_TIMEOUT)
        try:
            connection.request(method, f"{JARS_PATH}/{sha256}", body, headers)
            response = connection.getresponse()
            if response.status >= 300:
                raise Refused(response.status, response.read(2000).decode(errors="replace"))
            yield response
        except http.client.HTTPException as error:
            raise ConnectionError(f"the transfer broke off: {error!r}") from error
