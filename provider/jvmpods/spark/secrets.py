"""Keeps a job's secrets out of the pods that Spark makes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from jvmpods.arguments import as_text
from jvmpods.spark.arguments import on_kubernetes
from jvmpods_api.pod.build import literal
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.airflow.masker import AirflowMasker

_IN_EXECUTORS_PODS = (
    *("spark.executorEnv.", "spark.executor.extra", "spark.executor.defaultJavaOptions", "spark.app.name"),
    *("spark.kubernetes.executor.", "spark.kubernetes.node.selector."),
)
"""Executors fetch the other settings from the driver."""


def guard_secrets(given: Mapping[str, Any]) -> None:
    """Call it once the arguments are masked."""
    masker = AirflowMasker()
    # The command goes to the pod, and to the log, in this form.
    masker.add(map(literal, masker.known()))
    conf = {"name": given["name"] or "", **(given["conf"] or {})}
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
