"""Where the relay is, and how to reach it over verified TLS. Proxy variables are never consulted."""

import functools
import socket
import ssl
from collections.abc import Callable
from typing import Any, NamedTuple

from jvmpods_link.protocol.constants import ROLE_HEADER, TASK_HEADER, VERSION_HEADER, Role
from jvmpods_link.protocol.messages import PROTOCOL_VERSION

DIAL_TIMEOUT = 5.0


class Refused(ConnectionError):
    """The relay answered, and said no."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(f"the relay answered {status}: {message}")
        self.status = status

    @property
    def final(self) -> bool:
        """Whether asking again is pointless: the task or pod is gone, or the versions do not fit."""
        return self.status in (410, 426)


class RelayAddress(NamedTuple):
    """`ca` and `credential` are called at each dial, since both rotate."""

    url: str
    role: Role
    ca: Callable[[], str]
    credential: Callable[[], str]
    task: str = ""
    """`namespace/name/uid` of a worker's JvmTask."""

    @property
    def host(self) -> str:
        """With its port. urllib.parse would add 5 ms to the start of each sidecar and JVM proxy."""
        return self.url.partition("://")[2].partition("/")[0]

    @property
    def endpoint(self) -> tuple[str, int]:
        name, colon, port = self.host.rpartition(":")
        if not colon or port.endswith("]"):
            name, port = self.host, ""
        if not 0 <= (number := int(port or 443)) <= 0xFFFF:
            raise ValueError(f"the port of {self.url} is out of range")
        return name.strip("[]"), number

    def headers(self) -> dict[str, str]:
        headers = {
            "Authorization": f"Bearer {self.credential()}",
            ROLE_HEADER: self.role.value,
            VERSION_HEADER: str(PROTOCOL_VERSION),
        }
        return {**headers, TASK_HEADER: self.task} if self.task else headers

    def connect(self) -> ssl.SSLSocket:
        name, port = self.endpoint
        context = _context(self.ca())
        # Python loads its IDNA codec for any name that is given as text.
        host: Any = name.encode() if name.isascii() else name
        with socket.create_connection((host, port), DIAL_TIMEOUT) as plain:
            plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return context.wrap_socket(plain, server_hostname=host)


@functools.lru_cache(maxsize=8)
def _context(ca: str) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    # This CA signs nothing but the relay, so the name adds no proof, and any `relay_url` works.
    context.check_hostname = False
    context.load_verify_locations(cadata=ca)
    return context
