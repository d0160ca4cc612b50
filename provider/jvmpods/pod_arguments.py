"""Those of a `JvmOperator`'s arguments that are kwargs of a pod."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from airflow.sdk.definitions.operator_resources import Resources
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from jvmpods.arguments import has_template, is_template, plain, seconds
from jvmpods_api.pod.merge import LIST_KEYS
from jvmpods_api.reasons import LaunchError
from jvmpods_coordinator.airflow.deferred import is_deferred
from jvmpods_coordinator.config.kwargs import PodKwargs, describe_fault
from jvmpods_coordinator.config.templates import templates_of

_NAMES = tuple(name for name in PodKwargs.model_fields if name not in ("classpath", "main_class", "env"))
_WITH_TEXT = (
    "image",
    "entrypoint",
    "java_executable",
    "jvm_args",
    "namespace",
    "jar_volumes",
    "resources",
    "oom_retry_memory",
    "service_account",
    "files",
    "pod_template",
)
TEMPLATED = tuple("container_resources" if name == "resources" else name for name in _WITH_TEXT)
"""Airflow refuses to serialise a template field that has the name of one of its own arguments."""
_SAME = "resources and container_resources are the same: keep one."


def pod_kwargs(attributes: Mapping[str, Any]) -> dict[str, Any]:
    given = {**attributes, "resources": attributes.get("container_resources")}
    return {name: seconds(plain(given[name])) for name in _NAMES if given.get(name) is not None}


def is_airflows_own(resources: Any) -> bool:
    """Whether it is meant for `BaseOperator`'s argument of that name, on which nothing acts."""
    if isinstance(resources, Mapping):
        return bool(resources) and resources.keys() <= {"cpus", "ram", "disk", "gpus"}
    return isinstance(resources, Resources)


def one_size(resources: Any, container_resources: Any, defaults: Mapping[str, Any], *, mapped: bool) -> Any:
    """Of the two names, a task's own beats a default. In a mapped task, `resources` was given last."""
    own = [
        value
        for name, value in (("resources", resources), ("container_resources", container_resources))
        if value is not None and value is not defaults.get(name)
    ]
    if mapped:
        own = own[:1]
    sizes = own or [size for size in (resources, container_resources) if size and not is_airflows_own(size)]
    if len(sizes) > 1:
        raise ValueError(_SAME)
    return sizes[0] if sizes else None


def without_resources(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """In a mapped task, Airflow would take `resources` for its own argument of that name."""
    others = {name: value for name, value in kwargs.items() if name != "resources"}
    if kwargs.get("resources") is not None and kwargs.get("container_resources") is not None:
        raise ValueError(_SAME)
    if "resources" in kwargs and others.get("container_resources") is None:
        others["container_resources"] = kwargs["resources"]
    return others


def for_mapping(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """`resources` is None, so that Airflow takes no default for its own argument.

    The caller drops it again, so that a Dag's default applies when the task is unmapped.
    """
    given = without_resources(kwargs)
    # Unlike a Dag's, the task's own defaults are gone by then.
    default = (given.get("default_args") or {}).get("resources")
    if default is not None and not is_airflows_own(default):
        given.setdefault("container_resources", default)
    return {**given, "resources": None}


def check(attributes: Mapping[str, Any]) -> None:
    """Check all but what only a run knows. That is checked when the pod's layers are merged."""
    given = pod_kwargs(attributes)
    for name, value in given.items():
        if name not in _WITH_TEXT and (is_deferred(value) or has_template(value)):
            raise ValueError(f"{name}: it is not templated, so it takes no template, XCom or param.")
    try:
        PodKwargs.model_validate(_deferred_as_templates(given))
    except ValidationError as error:
        if faults := [describe_fault(fault) for fault in error.errors() if not _may_mend(fault)]:
            raise ValueError(f"The arguments are not valid: {'; '.join(faults[:10])}.") from None
    # A file is read where the task runs.
    if not isinstance(manifest := _deferred_as_templates(given.get("pod_template")), str | None):
        try:
            templates_of(PodKwargs(pod_template=_without_templates(manifest)))
        except LaunchError as error:
            raise ValueError(error.diagnosis.message) from None


def _may_mend(fault: ErrorDetails) -> bool:
    """Whether rendering may make it right. Only one whole expression can become a list or a map."""
    given = fault["input"]
    return is_template(given) or (has_template(given) and fault["type"] == "value_error")


def _deferred_as_templates(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _deferred_as_templates(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_deferred_as_templates, value))
    return f"{{{{ {id(value)} }}}}" if is_deferred(value) else value


def _without_templates(node: Any) -> Any:
    """Those that identify an entry of a list stay."""
    if isinstance(node, dict):
        return {
            key: value if key in LIST_KEYS.values() else _without_templates(value)
            for key, value in node.items()
        }
    if isinstance(node, list):
        return [_without_templates(item) for item in node if not has_template(item)]
    return None if has_template(node) else node
