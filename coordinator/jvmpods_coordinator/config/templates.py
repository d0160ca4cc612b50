"""Turns one layer of kwargs into pod templates that can be merged."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from jvmpods_api.models import Json
from jvmpods_api.names import TASK_CONTAINER
from jvmpods_api.pod.build import literal
from jvmpods_api.pod.template import TemplateError, check_nesting, check_template, with_task_container
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.config.documents import as_json, as_text, read_map
from jvmpods_coordinator.config.kwargs import PodKwargs

_MAPS_OF_TEXT = ("labels", "annotations", "nodeSelector", "matchLabels", "requests", "limits")
_FREE_FORM = (*_MAPS_OF_TEXT, "volumeAttributes", "options")
_TEXT = ("name", "value", "values", "args", "command", "image", "key", "sizeLimit", "subPath")
_INTEGER = re.compile(r".*Seconds|runAsUser|runAsGroup|fsGroup|containerPort|priority|weight")
# A manifest needs a name and kubectl adds the rest, but none of them says anything about our pods.
_IGNORED_METADATA = ("name", "generateName", "creationTimestamp")
_AIRFLOWS_CONTAINER = "base"
"""What KubernetesExecutor and KubernetesPodOperator call a pod's main container."""


def templates_of(layer: PodKwargs, folder: Path | None = None) -> list[Json]:
    """The layer's `pod_template`, whose path may start from `folder`, then what its other kwargs say."""
    given = layer.pod_template
    if folder and given and isinstance(given, str):
        given = str(folder / given)
    return [*([_pod_template(given)] if given else []), _from_kwargs(layer)]


def env_entries(env: dict[str, str | None] | dict[str, str]) -> list[Json]:
    """Sorted, so that reordering a map does not start a new pool."""
    return [{"name": name, "value": literal(value or "")} for name, value in sorted(env.items())]


def as_template(manifest: Any) -> Json:
    """Read a Pod manifest as kubectl would, without the rules for a task's pod. Raises `TemplateError`."""
    if not (manifest and isinstance(manifest, dict)):
        raise TemplateError("it must be a Pod manifest, or the path of one")
    check_nesting(manifest, "it")
    if manifest.get("kind") not in ("Pod", None):
        raise TemplateError(f"its kind must be Pod, not {manifest['kind']}")
    template: Json = as_json(_with_integers(_with_text(manifest)))
    for key in ("apiVersion", "kind", "status"):
        template.pop(key, None)
    if isinstance(template.get("metadata"), dict):
        for key in _IGNORED_METADATA:
            template["metadata"].pop(key, None)
    return {key: part for key, part in template.items() if part is not None}


def _from_kwargs(layer: PodKwargs) -> Json:
    fields = {
        "image": layer.image,
        "env": env_entries(layer.env),
        "resources": layer.resources and layer.resources.model_dump(exclude_unset=True),
    }
    template = with_task_container(**{key: value for key, value in fields.items() if value})
    if layer.service_account:
        template["spec"]["serviceAccountName"] = layer.service_account
    return template


def _pod_template(given: Any) -> Json:
    manifest = read_map(given, "pod_template") if isinstance(given, str) else given
    try:
        template = as_template(manifest)
        _take_base_as_task(template)
        check_template(template)
    except TemplateError as error:
        source = f"pod_template {given}" if isinstance(given, str) else "pod_template"
        raise LaunchError(Reason.INVALID_CONFIG, f"The {source} is not valid: {error}.") from None
    return template


def _take_base_as_task(template: Json) -> None:
    """Beside a container named task, one named base is a container like any other."""
    spec = template.get("spec")
    listed = spec.get("containers") if isinstance(spec, dict) else None
    if not isinstance(listed, list):
        return
    by_name = {str(entry.get("name")): entry for entry in listed if isinstance(entry, dict)}
    if TASK_CONTAINER in by_name or (base := by_name.get(_AIRFLOWS_CONTAINER)) is None:
        return
    for key in ("command", "args"):
        if base.get(key):
            raise TemplateError(
                f"the container base is taken as the JVM's, so its {key} cannot be set. Remove it, and use "
                "entrypoint, java_executable, jvm_args and main_class"
            )
    base["name"] = TASK_CONTAINER
    _rename_references(template)


def _rename_references(node: Any) -> None:
    if isinstance(node, dict):
        for key in ("containerName", "kubectl.kubernetes.io/default-container"):
            if node.get(key) == _AIRFLOWS_CONTAINER:
                node[key] = TASK_CONTAINER
    for child in node.values() if isinstance(node, dict) else node if isinstance(node, list) else ():
        _rename_references(child)


def _with_text(node: Any, is_text: bool = False) -> Any:
    """Quote the numbers and booleans that stand where Kubernetes takes only text."""
    if isinstance(node, list):
        return [_with_text(item, is_text) for item in node]
    if not isinstance(node, dict):
        return as_text(node) if is_text else node
    return {
        key: _with_text(
            value, is_text or key in _MAPS_OF_TEXT or (key in _TEXT and not isinstance(value, dict))
        )
        for key, value in node.items()
    }


def _with_integers(node: Any) -> Any:
    """Unquote the numbers that stand where Kubernetes takes only an integer."""
    if isinstance(node, list):
        return [_with_integers(item) for item in node]
    if not isinstance(node, dict):
        return node
    fields = {key: value if key in _FREE_FORM else _with_integers(value) for key, value in node.items()}
    for key, value in node.items():
        if _INTEGER.fullmatch(str(key)) and isinstance(value, str | float):
            if not (whole := re.fullmatch(r"(-?[0-9]+)(\.0*)?", str(value).strip())):
                raise TemplateError(f"{key} must be a whole number, not {value!r}")
            fields[key] = int(whole[1])
    return fields
