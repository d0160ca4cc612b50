"""Default requests, and a heap that suits the memory limit."""

from __future__ import annotations

import re
from collections.abc import Callable
from decimal import Decimal

from jvmpods_api.models import Json
from jvmpods_api.quantity import parse_quantity
from jvmpods_api.reasons import Failure, Reason

_REQUESTS = {"cpu": "250m", "memory": "512Mi"}
_HEAP_SHARE = Decimal("0.7")
_OPTION_VARIABLES = ("JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS")
_HEAP_FLAGS = ("-Xmx", "-XX:MaxRAM", "-XX:MaxHeapSize")


def default_requests(container: Json) -> dict[str, str]:
    """Never above the limit, which Kubernetes would refuse."""
    limits = {name: _limit(container, name) for name in _REQUESTS}
    return {
        name: min(filter(None, [request, limits[name]]), key=parse_quantity)
        for name, request in _REQUESTS.items()
    }


def heap_flags(container: Json, jvm_args: list[str], warn: Callable[[str], object]) -> list[str]:
    """By itself the JVM would take a quarter of the limit."""
    if (limit := _limit(container, "memory")) is None:
        return []
    variables = [entry for entry in container.get("env") or [] if entry["name"] in _OPTION_VARIABLES]
    flags = [*(flag for entry in variables for flag in (entry.get("value") or "").split()), *jvm_args]
    size = parse_quantity(limit)
    if _size(flags, "-Xmx|-XX:MaxHeapSize=") >= size:
        warn(
            f"The maximum heap cannot fit the memory limit of {limit}, since a JVM needs more than its heap. "
            "Lower -Xmx, or leave it out to get 70% of the limit."
        )
    if any(flag.startswith(_HEAP_FLAGS) for flag in flags) or any(
        "valueFrom" in entry for entry in variables
    ):
        return []
    heap = max(int(size * _HEAP_SHARE) // 2**20, -(-_size(flags, "-Xms") // 2**20))
    if heap < 8:
        words = f"A memory limit of {limit} is too small for a JVM. Give it a unit, as in 512Mi or 2Gi."
        raise Failure(Reason.INVALID_CONFIG, words)
    return [f"-Xmx{heap}m"]


def _limit(container: Json, resource: str) -> str | None:
    limit = ((container.get("resources") or {}).get("limits") or {}).get(resource)
    if limit is None:
        return None
    try:
        parse_quantity(str(limit))
    except ValueError as error:
        raise Failure(Reason.INVALID_CONFIG, f"resources.limits.{resource}: {error}.") from None
    return str(limit)


def _size(flags: list[str], prefix: str) -> int:
    """In bytes, from the last flag with that prefix, or 0."""
    matches = [match for flag in flags if (match := re.fullmatch(rf"(?:{prefix})(\d+)([kmgtKMGT]?)", flag))]
    return int(matches[-1][1]) << 10 * " kmgt".index(matches[-1][2].lower() or " ") if matches else 0
