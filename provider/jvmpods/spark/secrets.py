"""Keeps a job's secrets out of the pods that Spark makes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jvmpods.arguments import as_text
from jvmpods.masking import mask_secrets
from jvmpods.spark.arguments import holds_a_name, on_kubernetes
from jvmpods_api.pod.build import literal
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.airflow.masker import AirflowMasker

_IN_EXECUTORS_PODS = (
    *("spark.executorEnv.", "spark.executor.extra", "spark.executor.defaultJavaOptions", "spark.app.name"),
    *("spark.kubernetes.executor.", "spark.kubernetes.node.selector."),
)
"""Executors fetch the other settings from the driver."""
_PROPERTY = re.compile(r"^[ \t]*+(spark\.[^\s=:]++)[ \t]*+[=:]?+(.*)", re.MULTILINE)


def mask_conf(conf: Mapping[str, Any]) -> None:
    mask_secrets(*({"" if holds_a_name(key) else key: conf[key]} for key in conf))


def guard_secrets(given: Mapping[str, Any], dag_folder: Path) -> None:
    """Call it once the arguments are masked."""
    masker = AirflowMasker()
    mask_conf(from_file := _read_properties(dag_folder / (given["properties_file"] or "")))
    # The command goes to the pod, and to the log, in this form.
    masker.add(map(literal, masker.known()))
    conf = {"name": given["name"] or "", **from_file, **(given["conf"] or {})}
    for key, value in conf.items() if on_kubernetes(given["master"]) else ():
        copied = key == "name" or key.startswith(_IN_EXECUTORS_PODS)
        if copied and masker.redact(as_text(value)) != as_text(value):
            raise LaunchError(
                Reason.INVALID_CONFIG,
                f"{key} holds what Airflow takes for a secret, and Spark would write it into each executor's "
                "pod. Give it under another key of `conf`, which executors fetch from the driver, or name a "
                "Kubernetes Secret with spark.kubernetes.executor.secretKeyRef.NAME. A variable that is no "
                "secret can stand in `executor_pod_template`.",
            )


def _read_properties(file: Path) -> dict[str, str]:
    """Only one that is on the worker, and only as closely as masking needs."""
    text = file.read_text("utf-8-sig", errors="replace") if file.is_file() else ""
    lines = _PROPERTY.findall(re.sub(r"(?<!\\)\\\n\s*", "", text))
    return {key: re.sub(r"\\(.)", r"\1", value.strip()) for key, value in lines}
