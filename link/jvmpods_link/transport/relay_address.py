"""Where the relay is, and who is calling it."""

import ssl
from collections.abc import Callable
from typing import NamedTuple
from urllib.parse import urlsplit

from jvmpods_link.protocol.constants import ROLE_HEADER, TASK_HEADER, VERSION_HEADER, Role
from jvmpods_link.protocol.messages import PROTOCOL_VERSION
from jvmpods_link.transport import tls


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
        """With its port."""
        return urlsplit(self.url).netloc

    def headers(self) -> dict[str, str]:
        headers = {
            "Authorization": f"Bearer {self.credential()}",
            ROLE_HEADER: self.role.value,
            VERSION_HEADER: str(PROTOCOL_VERSION),
        }
        return {**headers, TASK_HEADER: self.task} if self.task else headers

    def connect(self) -> ssl.SSLSocket:
        return tls.connect(self.url, self.ca())
