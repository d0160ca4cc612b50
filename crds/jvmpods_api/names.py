"""Names, labels and annotations. Ids of any length and script become valid, distinct values."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping

from jvmpods_api.models import GROUP, Instance

TASK_CONTAINER = "task"
SIDECAR_CONTAINER = "sidecar"
FILES_CONTAINER = "jvmpods-files"
"""An init container of ours that has the task container's image and user."""

ROLE_LABEL = f"{GROUP}/role"
"""On every pod of ours: `idle`, `busy`, or `archive` on one that only makes a class-data archive."""
IDLE, BUSY, ARCHIVE = "idle", "busy", "archive"
POOL_LABEL = f"{GROUP}/pool-key"
TASK_LABEL = f"{GROUP}/task-uid"
INSTANCE_LABEL = f"{GROUP}/instance"
SPARK_LABEL = f"{GROUP}/spark"
"""A driver creates its executors itself, with this label and the instance's, and without a role."""
SPARK_DRIVER, SPARK_EXECUTOR = "driver", "executor"
SPARK_USER = 185
"""Of Spark's images. A driver and its executors must be one user to commit files on a shared volume."""
PULL_SECRETS_VARIABLE = "JVMPODS_PULL_SECRETS"
"""Tells a driver those of its pod, for its executors. Only the operator knows the chart's."""

INSTANCE_ID_ANNOTATION = f"{GROUP}/task-instance-id"
SIDECAR_ANNOTATION = f"{GROUP}/sidecar-revision"
STOP_SECONDS_ANNOTATION = f"{GROUP}/stop-seconds"
"""On a busy pod: how long after its last contact its sidecar has stopped the JVM by itself."""
MEMORY_LIMIT_ANNOTATION = f"{GROUP}/memory-limit"
"""On a pod that is shrunk once its JVM has ended: the limit under which that ran."""
RELEASED_ANNOTATION = f"{GROUP}/released"
"""Put on a JvmTask by a worker that has finished with it: `Reason: message`."""
HEARTBEAT_ANNOTATION = f"{GROUP}/worker-heartbeat"
"""Changed on a JvmTask every few seconds by a worker that is alive but cannot reach the relay."""
OUTPUT_WANTED_ANNOTATION = f"{GROUP}/output-wanted"
"""Put on a JvmTask by its trigger: the holder that deferred it, since when any output is worth a worker."""
RELEASED_BY_ANNOTATION = f"{GROUP}/released-by"
"""The number of the holder that released a durable task. Only the latest holder's word counts."""
REQUESTED_ANNOTATION = f"{GROUP}/requested"
"""On a JvmPool: what tasks last asked for. Scaling by hand lasts until they ask for something else."""

_LABEL_LENGTH = 63


def label_value(text: str) -> str:
    """Keep a valid value. Shorten any other and add a hash, as Airflow does for its own pods."""
    kept = re.sub(r"[^A-Za-z0-9_.-]", "", text).strip("_.-")
    if kept == text and len(text) <= _LABEL_LENGTH:
        return text
    mark = hashlib.md5(text.encode(errors="replace"), usedforsecurity=False).hexdigest()[:9]
    return f"{kept[: _LABEL_LENGTH - 10]}-{mark}".lstrip("-")


def object_name(hint: str, unique: str) -> str:
    slug = re.sub(r"[^a-z0-9]+", "-", hint.lower()).strip("-")[:20].strip("-")
    return f"{slug or 'jvm'}-{unique}"


def cold_pod_name(task_name: str, pods_lost: int) -> str:
    """Fixed by the status, so that repeating a create whose reply was lost cannot make a second pod."""
    return f"{task_name}-{pods_lost}"


def dump_annotation(secret: str) -> str:
    """While a JvmTask has it, that secret is good for a thread dump, and for nothing else."""
    return f"{GROUP}/dump-{hashlib.sha256(secret.encode(errors='replace')).hexdigest()[:56]}"


def release_counts(annotations: Mapping[str, str], holder: int) -> bool:
    """Invariant `one holder at a time`: a worker that has been replaced cannot end the task."""
    by = annotations.get(RELEASED_BY_ANNOTATION, "")
    return RELEASED_ANNOTATION in annotations and (not by.isdecimal() or int(by) >= holder)


def pool_name(key: str) -> str:
    return f"warm-{key}"


def instance_labels(instance: Instance | None) -> dict[str, str]:
    """Without `airflow-worker` and `airflow_version`, by which Airflow adopts and cleans up pods."""
    if instance is None:
        return {}
    labels = {name: label_value(text) for name, text in _ids(instance).items()}
    return {**labels, INSTANCE_LABEL: instance.key}


def instance_annotations(instance: Instance | None) -> dict[str, str]:
    return {**_ids(instance), INSTANCE_ID_ANNOTATION: instance.id} if instance else {}


def _ids(instance: Instance) -> dict[str, str]:
    ids = {
        "dag_id": instance.dag_id,
        "task_id": instance.task_id,
        "run_id": instance.run_id,
        "try_number": str(instance.try_number),
    }
    return {**ids, "map_index": str(instance.map_index)} if instance.map_index >= 0 else ids
