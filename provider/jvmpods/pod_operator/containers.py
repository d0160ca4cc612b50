"""Renames a pod's containers, since ours are `task` and `sidecar`."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from jvmpods_api.models import Json
from jvmpods_api.names import SIDECAR_CONTAINER, TASK_CONTAINER
from jvmpods_api.pod.template import containers

_NAME = re.compile(r"[^\s,;]+")
_LISTS_CONTAINERS = re.compile(r"/.*(container|copy-volume-mounts)")
"""The annotations of kubectl, OpenTelemetry, Vault and the clouds' identities."""
_IN_A_KEY = re.compile(
    r"(?P<before>^container\.[\w.]+/|^ad\.datadoghq\.com/|^admission\.datadoghq\.com/|^co\.elastic\.logs\."
    r"|^fluentbit\.io/(?:parser|exclude)(?:_std(?:out|err))?-)(?P<name>[a-z0-9-]+)"
)


def new_name(name: str, base: str) -> str:
    if name == base:
        return TASK_CONTAINER
    return f"own-{name}" if name in (TASK_CONTAINER, SIDECAR_CONTAINER) else name


def rename_containers(pod: Json, base: str) -> None:
    names = {container["name"]: new_name(container["name"], base) for container in containers(pod)}

    def renamed(name: str) -> str:
        return names.get(name, name)

    for container in containers(pod):
        container["name"] = renamed(container["name"])
    _rename_fields(pod["spec"], renamed)
    annotations = {}
    for key, value in (pod["metadata"].get("annotations") or {}).items():
        if _LISTS_CONTAINERS.search(key) and isinstance(value, str):
            value = _NAME.sub(lambda found: renamed(found[0]), value)
        annotations[_IN_A_KEY.sub(lambda found: found["before"] + renamed(found["name"]), key)] = value
    pod["metadata"]["annotations"] = annotations


def _rename_fields(node: Any, renamed: Callable[[str], str]) -> None:
    if isinstance(node, dict) and (selector := node.get("resourceFieldRef")) and "containerName" in selector:
        selector["containerName"] = renamed(selector["containerName"])
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        _rename_fields(child, renamed)
