"""Finds what the API server would refuse in a pod template, by the models of Kubernetes' client."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterator
from typing import Any

import kubernetes

from jvmpods_api.kube.quantity import parse_quantity
from jvmpods_api.models import Json
from jvmpods_api.pod.template import containers
from jvmpods_coordinator.airflow.unknowns import UNKNOWN

_COLLECTION = re.compile(r"(list)\[(.+)\]|(dict)[(\[]str, (.+)[)\]]", re.IGNORECASE)
_PLAIN = {"str": (str, "text"), "int": (int, "a whole number"), "bool": (bool, "true or false")}
_NAME = re.compile(r"(\.name|Name)$")
_QUANTITY = re.compile(r"\.((resources\.(limits|requests)|overhead)\[[^]]*\]|sizeLimit)$")


def field_faults(value: Any, kind: str = "V1Pod", where: str = "") -> Iterator[str]:
    """No message quotes a value, which may be a secret."""
    if value is None or value == UNKNOWN:
        return
    if _QUANTITY.search(where):
        try:
            parse_quantity(str(value))
        except ValueError:
            yield _must_be(where, "a quantity, such as 250m, 2 or 512Mi")
    elif kind in _PLAIN:
        if not isinstance(value, _PLAIN[kind][0]) or (kind == "int" and isinstance(value, bool)):
            yield _must_be(where, _PLAIN[kind][1])
        elif _NAME.search(where) and "{{" in str(value):
            yield f"The pod's field {where} has a template, which its argument does not render."
    elif collection := _COLLECTION.fullmatch(kind):
        yield from _entry_faults(
            value, list if collection[1] else dict, collection[2] or collection[4], where
        )
    elif model := getattr(kubernetes.client, kind, None):
        yield from _object_faults(value, model, where)


def _entry_faults(value: Any, collection: type, kind: str, where: str) -> Iterator[str]:
    if not isinstance(value, collection):
        yield _must_be(where, "a list" if collection is list else "a map")
    elif isinstance(value, dict):
        for key, entry in value.items():
            yield from field_faults(entry, kind, f"{where}[{key}]")
    elif isinstance(value, list):
        for index, entry in enumerate(value):
            name = entry.get("name", index) if isinstance(entry, dict) else index
            yield from field_faults(entry, kind, f"{where}[{name}]")


def _object_faults(value: Any, model: Any, where: str) -> Iterator[str]:
    if not isinstance(value, dict):
        yield _must_be(where, "a map")
        return
    kinds = {key: model.openapi_types[name] for name, key in model.attribute_map.items()}
    for key, inner in value.items():
        path = f"{where}.{key}".lstrip(".")
        if key in kinds:
            yield from field_faults(inner, kinds[key], path)
        elif inner is not None:
            nearest = difflib.get_close_matches(str(key), kinds, 1)
            cure = f"Did you mean {nearest[0]}?" if nearest else "Check its place and its spelling."
            yield f"A pod has no field {path}, according to kubernetes {kubernetes.__version__}. {cure}"


def _must_be(where: str, what: str) -> str:
    return f"The pod's field {where} must be {what}."


def mount_faults(pod: Json) -> Iterator[str]:
    volumes = {volume["name"] for volume in pod["spec"]["volumes"]}
    for container in containers(pod):
        for mount in container.get("volumeMounts") or []:
            if not (mount.get("name") in (*volumes, UNKNOWN) or UNKNOWN in volumes):
                yield f"The container {container['name']} mounts {mount.get('name')}, which is not a volume."


def size_faults(pod: Json) -> Iterator[str]:
    for container in containers(pod):
        resources = container.get("resources") or {}
        for name, limit in (resources.get("limits") or {}).items():
            request = (resources.get("requests") or {}).get(name, 0)
            if parse_quantity(str(request)) > parse_quantity(str(limit)):
                who = f"The container {container['name']}"
                yield f"{who} requests {request} of {name}, above its limit of {limit}."
