"""Takes apart the pod that `KubernetesPodOperator` has built: a template, and what belongs to one run."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from jvmpods.arguments import plain
from jvmpods.masking import mask_secrets
from jvmpods.pod_operator.containers import rename_containers
from jvmpods.pod_operator.metadata import read_by_pod, take_varying
from jvmpods.pod_operator.variables import Input, handlers, join_repeats, take_input
from jvmpods_api.models import Json
from jvmpods_api.names import TASK_CONTAINER
from jvmpods_api.pod.template import containers, task_container
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.airflow.masker import AirflowMasker

_XCOM_SIDECAR = "airflow-xcom-sidecar"
_RANDOM_VOLUME = re.compile(r"secretvol[0-9a-f-]{36}")


class Parts(NamedTuple):
    template: Json
    given: Input
    metadata: dict[str, dict[str, str]]


def take_apart(
    pod: Json, base: str, varying_keys: set[str], context: Mapping[str, Any], warn: Callable[[str], object]
) -> Parts:
    metadata, spec = pod["metadata"], pod["spec"]
    spec["containers"] = [each for each in spec["containers"] if each["name"] != _XCOM_SIDECAR]
    rename_containers(pod, base)
    if not (container := task_container(pod)):
        message = f"The pod has no container {base}. Give the job's container as `base_container_name`."
        raise LaunchError(Reason.INVALID_CONFIG, message)
    mask_container(container)
    _number_secret_volumes(pod)
    given = take_input(container, metadata, _is_secret)
    for other in containers(pod):
        if other is not container:
            join_repeats(other)
    if metadata.pop("ownerReferences", None):
        warn("The pod's ownerReferences are left out. Its JvmTask owns it, and it ends with its task.")
    varying = take_varying(metadata, varying_keys, context)
    _undo_our_defaults(spec, container)
    kept = {key: value for key, value in metadata.items() if key not in ("name", "namespace")}
    return Parts({"metadata": kept, "spec": spec}, given, varying)


def mask_container(container: Mapping[str, Any]) -> None:
    """It may be malformed, of which the pod's builder tells."""
    command, args, env = (
        value if isinstance(value := plain(container.get(key)), list) else [value] if value else []
        for key in ("command", "args", "env")
    )
    # One map for each, since a name may be there twice.
    variables = [
        {each.get("name"): each.get("value") or ""} if isinstance(each, dict) else each for each in env
    ]
    mask_secrets([*command, *args], *variables)


def why_cold(parts: Parts) -> Iterator[str]:
    """What would act differently in a pod that starts before it has a task."""
    spec = parts.template["spec"]
    for each in containers(parts.template):
        if each["name"] != TASK_CONTAINER and each.get("restartPolicy") != "Always":
            yield f"its container {each['name']} would run in each idle pod, before the upstream tasks have"
    if handlers(task_container(parts.template)):
        yield "its probes and hooks would act on a container in which no job runs yet"
    for key in read_by_pod(spec, parts.metadata):
        yield f"it reads its own label or annotation {key}, which a warm pod gains too late"


def _number_secret_volumes(pod: Json) -> None:
    """A `Secret` names its volume at random, so no two runs would share a pool, and no retry would join."""
    volumes = pod["spec"].get("volumes") or []
    random = [volume["name"] for volume in volumes if _RANDOM_VOLUME.fullmatch(volume["name"])]
    for entry in (*volumes, *(mount for each in containers(pod) for mount in each.get("volumeMounts") or ())):
        if entry["name"] in random:
            entry["name"] = f"secretvol-{random.index(entry['name'])}"


def _is_secret(name: str, value: str) -> bool:
    masker = AirflowMasker()
    return masker.is_sensitive(name) or masker.redact(value) != value


def _undo_our_defaults(spec: Json, container: Json) -> None:
    """A null removes one. The last two are of a namespace that is `restricted`, which asks for neither."""
    spec.setdefault("automountServiceAccountToken", None)
    spec.setdefault("enableServiceLinks", None)
    of_pod, of_container = spec.setdefault("securityContext", {}), container.setdefault("securityContext", {})
    of_pod.setdefault("seccompProfile", None)
    of_container.setdefault("readOnlyRootFilesystem", None)
    if of_container.get("runAsNonRoot", of_pod.get("runAsNonRoot")):
        of_pod.setdefault("runAsUser", None)
