"""What the JVM's container requests where the user has not said."""

from __future__ import annotations

import math
from collections.abc import Callable

from jvmpods_api.kube.quantity import parse_quantity
from jvmpods_api.models import Json
from jvmpods_api.reasons import LaunchError, Reason

_CPU, _MEMORY = "250m", "512Mi"
_DISK = "ephemeral-storage"
_AUTOPILOT_DISK_MIB = 1024
"""GKE Autopilot gives this to a container that asks for nothing, and makes any request its limit."""
_SMALL_JARS_MIB = 64
"""Up to here a request would cost a node more room than the JARs do."""


def default_requests(container: Json, sent_bytes: int, warn: Callable[[str], object]) -> dict[str, str]:
    """Never above the limit, which Kubernetes would refuse."""
    requests = {
        "cpu": min(_CPU, limit_of(container, "cpu") or _CPU, key=parse_quantity),
        # The heap is sized by the limit, so the node must have that much.
        "memory": limit_of(container, "memory") or _MEMORY,
    }
    sent_mib = math.ceil(sent_bytes / 2**20)
    if (disk := limit_of(container, _DISK)) is None:
        if sent_mib > _SMALL_JARS_MIB:
            requests[_DISK] = f"{_AUTOPILOT_DISK_MIB + sent_mib}Mi"
    elif parse_quantity(disk) <= sent_bytes:
        warn(
            f"The JARs and files that are sent take {sent_mib}Mi, so the {_DISK} limit of {disk} may get the "
            "pod evicted. Raise it in `resources`, or use `jar_volumes`."
        )
    return requests


def limit_of(container: Json, resource: str) -> str | None:
    limit = ((container.get("resources") or {}).get("limits") or {}).get(resource)
    if limit is None:
        return None
    try:
        parse_quantity(str(limit))
    except ValueError as error:
        raise LaunchError(Reason.INVALID_CONFIG, f"resources.limits.{resource}: {error}.") from None
    return str(limit)
