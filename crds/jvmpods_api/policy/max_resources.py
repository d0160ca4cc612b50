"""How much of a resource a pod may take, counted as Kubernetes counts it for a quota."""

from __future__ import annotations

from collections.abc import Iterator
from decimal import Decimal

from jvmpods_api.kube.quantity import parse_quantity
from jvmpods_api.models import Json
from jvmpods_api.pod.template import containers, is_reserved_container

_UNBOUNDED_WITHOUT_A_LIMIT = ("cpu", "memory", "ephemeral-storage")
"""Of any other resource, such as a GPU, a container that names none gets none."""


def without_a_limit(pod: Json, resource: str) -> Iterator[str]:
    """The names of the containers that could take any amount."""
    if resource in _UNBOUNDED_WITHOUT_A_LIMIT:
        for container in containers(pod):
            # To the kubelet a limit of 0 is none. Our own containers have the sizes that the chart gives.
            if not (is_reserved_container(container["name"]) or _amount(container, "limits", resource)):
                yield container["name"]


def excess(pod: Json, resource: str, most: str) -> str | None:
    """What the pod takes, if that is more than the most."""
    total = _total(pod["spec"], resource)
    return _shown(total) if total > parse_quantity(most) else None


def _total(spec: Json, resource: str) -> Decimal:
    running, peak = Decimal(0), _size(spec, resource)
    for container in spec.get("initContainers") or []:
        peak = max(peak, running + _size(container, resource))
        if container.get("restartPolicy") == "Always":
            running += _size(container, resource)
    return max(peak, running + sum(_size(container, resource) for container in spec["containers"]))


def _size(owner: Json, resource: str) -> Decimal:
    return max(_amount(owner, kind, resource) for kind in ("limits", "requests"))


def _amount(owner: Json, kind: str, resource: str) -> Decimal:
    return parse_quantity(str(((owner.get("resources") or {}).get(kind) or {}).get(resource) or 0))


def _shown(amount: Decimal) -> str:
    return f"{amount // 2**20}Mi" if amount % 2**20 == 0 else f"{amount.normalize():f}"
