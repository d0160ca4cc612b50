"""What a worker gives its link, and what it gets back."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from jvmpods_link.protocol.constants import KEEPS_MASKS


class Holder(NamedTuple):
    """A worker's place among those that hold a durable task in turn."""

    number: int
    detach_timeout: float
    """For how long the JVM outlasts this worker. 0 if nobody would come for it."""
    predecessor: tuple[int, int | None] | None = None
    """The last holder's number, and how many records it had logged if it left in good order."""

    def greeting(self) -> dict[str, Any]:
        return {
            "holder": self.number,
            "detachTimeout": self.detach_timeout,
            "predecessor": self.predecessor and list(self.predecessor),
            KEEPS_MASKS: True,
        }


class LinkConfig(NamedTuple):
    url: str
    ca: str
    task: str
    """`namespace/name/uid` of the JvmTask."""
    secret: str
    reconnect_timeout: float
    worker_grace: float | None = None
    task_timeout: float | None = None
    holder: Holder | None = None


class ExitReport(NamedTuple):
    """The sidecar's last record."""

    code: int | None
    """None if the JVM's container was killed."""
    cause: str | None = None
    """Set if the sidecar stopped the JVM. A newer sidecar may name one that `Cause` lacks."""
    heap_exhausted: bool = False
    output_complete: bool = True
    usage: Mapping[str, float] = {}
    refusal: str = ""
    """Why a command could not start. It names the program, so it must reach no Kubernetes object."""
    options_unread: bool = False
    """Whether none of a command's JVMs is known to have got `jvm_args` and `properties`."""
    outlets: str | None = None
    """A job's `outlets.json` in Base64. None from a sidecar that does not collect it."""

    @classmethod
    def decode(cls, payload: bytes) -> Self:
        report = json.loads(payload)
        return cls(
            report["code"],
            report["cause"],
            report["heapExhausted"],
            report.get("outputComplete", True),
            report.get("usage") or {},
            report.get("refusal", ""),
            report.get("optionsUnread", False),
            report.get("outlets"),
        )

    @property
    def clean(self) -> bool:
        return self.code == 0 and not self.cause


class Lost(NamedTuple):
    """The link will bring nothing more."""

    why: str
    status: dict[str, Any] | None = None
    """The JvmTask's final status, if the relay has sent it."""


class Detached(NamedTuple):
    """The JVM runs on without this worker."""

    delivered: int
    """How many records the worker has logged."""


Outcome = ExitReport | Lost | Detached
