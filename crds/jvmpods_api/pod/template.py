"""What a pod template may hold. The coordinator checks it to fail early, the operator to be safe."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from typing import Any

from jvmpods_api.models import GROUP, Json, PodMetadata, PodRecipe
from jvmpods_api.names import SIDECAR_CONTAINER, TASK_CONTAINER
from jvmpods_api.pod.merge import LIST_KEYS
from jvmpods_api.pod.paths import is_under, normalized

RESERVED_PREFIX = "jvmpods-"
RESERVED_FOLDER = "/jvmpods"
MAX_NESTING = 32
"""Levels of maps and lists. A Pod's deepest fields need about a dozen."""

_CONTAINER_MAPS = ("resources", "securityContext")
_PROFILE_ANNOTATIONS = (
    "container.apparmor.security.beta.kubernetes.io",
    "container.seccomp.security.alpha.kubernetes.io",
    "seccomp.security.alpha.kubernetes.io",
)


class TemplateError(ValueError):
    pass


def containers(template: Json) -> list[Json]:
    spec = template.get("spec") or {}
    return [*(spec.get("initContainers") or []), *(spec.get("containers") or [])]


def task_container(template: Json) -> Json:
    listed = (template.get("spec") or {}).get("containers") or []
    return next((container for container in listed if container["name"] == TASK_CONTAINER), {})


def with_task_container(**fields: Any) -> Json:
    return {"spec": {"containers": [{"name": TASK_CONTAINER, **fields}]}}


def check_nesting(value: object, what: str) -> None:
    """Call it before anything that recurses: copying, merging or serialising. It also stops at a cycle."""
    level = [value]
    for _ in range(MAX_NESTING + 1):
        # By identity, or YAML aliases would multiply the work at each level.
        nodes = {id(node): node for node in level if isinstance(node, dict | list | tuple)}
        if not nodes:
            return
        level = [
            child for node in nodes.values() for child in (node.values() if isinstance(node, dict) else node)
        ]
    raise TemplateError(f"{what} is nested more than {MAX_NESTING} levels deep")


def check_recipe_nesting(recipe: PodRecipe) -> None:
    check_nesting(recipe.template, "the template")
    for volume in recipe.jar_volumes:
        check_nesting(volume.source, f"the source of the JAR volume at {volume.worker_path}")


def check_template(template: Json) -> None:
    check_nesting(template, "the template")
    check_shape(template)
    for field, why in _clashes(template):
        raise TemplateError(f"{field} cannot be set: {why}")


def check_pod_metadata(metadata: PodMetadata) -> None:
    check_template({"metadata": metadata.dump()})
    for key in metadata.annotations:
        if key.startswith(_PROFILE_ANNOTATIONS):
            raise TemplateError(
                f"metadata.annotations[{key}] cannot be set for one task: a running pod cannot gain a "
                "profile. Put it in the pod's template"
            )


def check_shape(template: Json) -> None:
    for key in template.keys() - {"metadata", "spec"}:
        raise TemplateError(f"{key} is not a field of a Pod: put it under spec or metadata")
    _check_fields(template, "", ("metadata", "spec"))
    _check_fields(template.get("metadata") or {}, "metadata.", ("labels", "annotations"))
    _check_fields(template.get("spec") or {}, "spec.", ("securityContext", "nodeSelector"))
    for container in containers(template):
        where = f"container {container['name']}: "
        _check_fields(container, where, _CONTAINER_MAPS)
        _check_fields(container.get("resources") or {}, f"{where}resources.", ("requests", "limits"))


def _check_fields(node: Json, where: str, maps: tuple[str, ...]) -> None:
    for key, value in node.items():
        if value is None:
            continue
        if key in maps and not isinstance(value, dict):
            raise TemplateError(f"{where}{key} must be a map")
        if (identity := LIST_KEYS.get(key)) and not (
            isinstance(value, list)
            and all(isinstance(entry, dict) and isinstance(entry.get(identity), str) for entry in value)
        ):
            raise TemplateError(f"{where}{key} must be a list of maps, each with a {identity}")


def _clashes(template: Json) -> Iterator[tuple[str, str]]:
    metadata, spec = template.get("metadata") or {}, template.get("spec") or {}
    for key in metadata.keys() - {"labels", "annotations"}:
        yield f"metadata.{key}", "use the namespace kwarg" if key == "namespace" else "jvmpods owns it"
    for kind in ("labels", "annotations"):
        for key in metadata.get(kind) or {}:
            if key.startswith(f"{GROUP}/"):
                yield f"metadata.{kind}[{key}]", f"jvmpods owns the prefix {GROUP}/"
    for key in metadata.get("annotations") or {}:
        prefix, _, container_name = key.partition("/")
        if prefix in _PROFILE_ANNOTATIONS and is_reserved_container(container_name):
            yield f"metadata.annotations[{key}]", "a template may not change the profiles of our containers"
    if spec.get("restartPolicy") not in (None, "Never"):
        yield "spec.restartPolicy", "a restarted JVM could run a task twice. Use the Dag's retries"
    for key in ("shareProcessNamespace", "hostPID"):
        if spec.get(key):
            yield f"spec.{key}", "the task could then read the sidecar's credentials"
    if spec.get("ephemeralContainers"):
        yield "spec.ephemeralContainers", "add them to a running pod with kubectl debug"
    for volume in spec.get("volumes") or []:
        if volume["name"].startswith(RESERVED_PREFIX):
            yield f"volume {volume['name']}", f"jvmpods owns the names that start with {RESERVED_PREFIX}"
    for name, count in Counter(container["name"] for container in containers(template)).items():
        if count > 1:
            yield f"a second container {name}", "each container needs a name of its own"
    if task_container(template).get("restartPolicyRules"):
        yield f"container {TASK_CONTAINER}: restartPolicyRules", "a restarted JVM could run a task twice"
    for key in ("command", "args", "restartPolicy"):
        if task_container(template).get(key):
            yield f"container {TASK_CONTAINER}: {key}", "use java_executable, jvm_args and main_class"
    for container in containers(template):
        yield from _container_clashes(container)


def _container_clashes(container: Json) -> Iterator[tuple[str, str]]:
    name = container["name"]
    if is_reserved_container(name):
        yield f"container {name}", "jvmpods owns that name. The chart's sidecar values set ours"
    for mount in container.get("volumeMounts") or []:
        where = f"container {name}: the mount at {mount['mountPath']}"
        if str(mount.get("name")).startswith(RESERVED_PREFIX):
            yield where, f"the volume {mount['name']} belongs to jvmpods"
        if is_reserved_path(mount["mountPath"]):
            yield where, f"jvmpods owns {RESERVED_FOLDER}"
    for device in container.get("volumeDevices") or []:
        if str(device.get("name")).startswith(RESERVED_PREFIX):
            yield f"container {name}: the device {device['name']}", "that volume belongs to jvmpods"


def is_reserved_container(name: str) -> bool:
    return name == SIDECAR_CONTAINER or name.startswith(RESERVED_PREFIX)


def is_reserved_path(path: str) -> bool:
    return is_under(normalized(path), RESERVED_FOLDER)
