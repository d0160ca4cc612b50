"""Gives back the CPU and memory of a task container that has ended, while its sidecar holds the result.

The scheduler and quotas count them until the whole pod has ended.
"""

from __future__ import annotations

import copy
import re

import structlog

from jvmpods_api import names
from jvmpods_api.kube.errors import ApiError
from jvmpods_api.kube.quantity import parse_quantity
from jvmpods_api.kube.resources import Resource
from jvmpods_api.models import Json
from jvmpods_api.pod.template import task_container
from jvmpods_operator.kube.client import Api
from jvmpods_operator.objects import Pod

log = structlog.get_logger()

_Fields = list[tuple[str, str]]

_LEAST = {"cpu": "10m", "memory": "64Mi"}
"""A resource cannot be removed, and the pod's /dev/shm may hold that much."""
_CPU = [("requests", "cpu"), ("limits", "cpu")]
_MEMORY = [("requests", "memory"), ("limits", "memory")]
_ATTEMPTS = [_CPU + _MEMORY, [_CPU[0], _MEMORY[0]], _CPU]
"""The pod's QoS class may not change, and Kubernetes 1.33 lowers no memory limit."""
_MINIMUM = re.compile(r"minimum (cpu|memory) usage per \w+ is ([\w.]+\w|\d)")
"""In a LimitRange's refusal."""


async def shrink(api: Api, pod: Pod) -> None:
    """A cluster that cannot or will not do it is no error."""
    limit = {names.MEMORY_LIMIT_ANNOTATION: pod.memory_limits.get(names.TASK_CONTAINER)}
    refusal = None
    try:
        body = await api.patch(Resource.PODS, pod, {"metadata": {"annotations": limit}})
    except ApiError as error:
        refusal = _refusal(error)
    else:
        # Files in such a volume still count towards the pod's limit, which the sidecar shares.
        in_memory = any(
            (volume.get("emptyDir") or {}).get("medium") for volume in body["spec"].get("volumes") or []
        )
        for fields in [_CPU, _CPU[:1]] if in_memory else _ATTEMPTS:
            if (refusal := await _resize(api, body, fields, _LEAST)) is None:
                return
    log.info("A finished job's pod keeps its CPU and memory", pod=str(pod), refusal=refusal)


async def _resize(api: Api, body: Json, fields: _Fields, least: dict[str, str]) -> str | None:
    """Return the server's words if it refuses."""
    smaller = copy.deepcopy(body)
    resources = task_container(smaller).get("resources") or {}
    for kind, resource in fields:
        if resource in resources.get(kind, {}):
            resources[kind][resource] = min(resources[kind][resource], least[resource], key=parse_quantity)
    try:
        await api.replace(Resource.PODS, smaller, "resize")
    except ApiError as error:
        refusal, allowed = _refusal(error), dict(least)
        for resource, minimum in _MINIMUM.findall(refusal):
            allowed[resource] = max(allowed[resource], minimum, key=parse_quantity)
        return refusal if allowed == least else await _resize(api, body, fields, allowed)
    return None


def _refusal(error: ApiError) -> str:
    if error.transient or error.status == 409:
        raise error
    return error.message
