"""Rendering the chart without a cluster."""

from __future__ import annotations

import json
import os
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import yaml

from devenv.cluster.api import Object
from devenv.release import CHART
from devenv.tools import program
from jvmpods_operator.settings import Settings

NAMESPACE = "ops"

EVERYTHING: Object = {
    "imagePullSecrets": ["first", {"name": "second"}],
    "commonLabels": {"team": "data"},
    "taskNamespaces": {
        "team-b": None,
        "team-a": {"secrets": ["a-*"], "podSecurity": "restricted", "airflowServiceAccounts": ["a/worker"]},
    },
    "podLabels": {"tier": "control"},
    "podAnnotations": {"example.com/note": "yes"},
    "priorityClassName": "high",
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"key": "system", "operator": "Exists"}],
    "topologySpreadConstraints": [
        {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    ],
    "service": {
        "type": "LoadBalancer",
        "annotations": {"a": "b"},
        "loadBalancerSourceRanges": ["192.0.2.0/24"],
    },
    "networkPolicy": {
        "enabled": True,
        "relayFrom": [{"ipBlock": {"cidr": "192.0.2.0/24"}}],
        "metricsFrom": [{"namespaceSelector": {"matchLabels": {"role": "monitoring"}}}],
        "restrictTaskEgress": True,
        "taskEgress": [{"ports": [{"port": 5432}]}],
    },
    "metrics": {part: {"enabled": True} for part in ("serviceMonitor", "alerts", "dashboard")},
    "doctor": {"argocdHook": True},
}


class Refused(Exception):
    pass


def template(
    values: Object | None = None,
    *,
    release: str = "jvmpods",
    namespace: str = NAMESPACE,
    chart: Path = CHART,
    options: Sequence[str | Path] = (),
) -> str:
    done = subprocess.run(
        [program("helm"), "template", release, chart, f"--namespace={namespace}", "--values=-", *options],
        input=json.dumps({"image": "jvmpods:1", **(values or {})}),
        env={**os.environ, "KUBECONFIG": os.devnull},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        raise Refused(done.stderr)
    return done.stdout


def render(values: Object | None = None, **options: Any) -> list[Object]:
    return list(filter(None, yaml.safe_load_all(template(values, **options))))


def of_kind(objects: list[Object], kind: str) -> list[Object]:
    return [item for item in objects if item["kind"] == kind]


def the(objects: list[Object], kind: str, name: str = "jvmpods", namespace: str = NAMESPACE) -> Object:
    (found,) = [
        item
        for item in of_kind(objects, kind)
        if (item["metadata"]["name"], item["metadata"]["namespace"]) == (name, namespace)
    ]
    return found


def settings_of(objects: list[Object]) -> Settings:
    """Read the Deployment's variables as the operator does."""
    (container,) = the(objects, "Deployment")["spec"]["template"]["spec"]["containers"]
    variables = {entry["name"]: entry.get("value", "from the pod") for entry in container["env"]}
    assert {
        name.removeprefix("JVMPODS_").lower() for name in variables.keys() - {"MALLOC_MMAP_THRESHOLD_"}
    } <= Settings.model_fields.keys()
    with mock.patch.dict(os.environ, variables, clear=True):
        return Settings()
