"""The pod template from which Spark makes executors."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from jvmpods_api import names
from jvmpods_api.models import GROUP, Json
from jvmpods_api.pod.merge import merge
from jvmpods_api.pod.template import TemplateError, check_shape
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.config.documents import read_map
from jvmpods_coordinator.config.templates import as_template

TEMPLATE_FILE = ".jvmpods-executor.json"
"""In the driver's working folder."""
_CONTAINER = "spark-kubernetes-executor"


def executor_template(given: Any, dag_folder: Path, container: str | None, instance_key: str) -> Json:
    """The user's, over defaults that the Pod Security level `restricted` admits."""
    manifest = read_map(str(dag_folder / given), "executor_pod_template") if isinstance(given, str) else given
    try:
        own = as_template(manifest) if manifest else {}
        check_shape(own)
        _check_owned(own)
    except TemplateError as error:
        raise LaunchError(
            Reason.INVALID_CONFIG, f"The executor_pod_template is not valid: {error}."
        ) from None
    listed = [entry["name"] for entry in own.get("spec", {}).get("containers") or []]
    # Spark takes the first, which is the one of our defaults.
    name = container or (listed[0] if listed and _CONTAINER not in listed else _CONTAINER)
    locked_down = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}
    spec = {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        # By number, since the official image's user is a name, which a kubelet cannot tell from root.
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": names.SPARK_USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [{"name": name, "securityContext": locked_down}],
    }
    labels = {names.SPARK_LABEL: names.SPARK_EXECUTOR, names.INSTANCE_LABEL: instance_key}
    return merge({"apiVersion": "v1", "kind": "Pod", "spec": spec}, own, {"metadata": {"labels": labels}})


def _check_owned(template: Json) -> None:
    metadata = template.get("metadata", {})
    for key in metadata.keys() - {"labels", "annotations"}:
        raise TemplateError(
            f"metadata.{key} cannot be set: executors are in their driver's namespace, and its own"
        )
    for key in metadata.get("labels") or {}:
        if key.startswith(f"{GROUP}/"):
            raise TemplateError(f"metadata.labels[{key}] cannot be set: jvmpods owns the prefix {GROUP}/")
