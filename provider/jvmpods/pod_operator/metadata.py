"""Tells the labels and annotations of one run from those that a warm pod can have from its creation."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from jvmpods.arguments import as_text
from jvmpods_api.models import Json
from jvmpods_coordinator.airflow.deferred import is_deferred

KINDS = ("labels", "annotations")
OF_THE_TASK = {
    *("dag_id", "task_id", "run_id", "map_index", "try_number"),
    *("airflow_version", "airflow_kpo_in_cluster"),
}
"""The labels that KubernetesPodOperator adds, but for the one by which network policies know its pods."""

_EXPRESSION = re.compile(r"\{[{%].*?[%}]\}", re.DOTALL)
_OF_A_RUN = re.compile(
    r"\b(run_id|dag_run|ti|task_instance\w*|try_number|map_index|macros|params"
    r"|(ds|ts)(_nodash\w*)?|\w+_date|\w*data_interval_\w+)\b"
)
_CHOSEN = re.compile(r"\bparams\b|\.conf\b|\bxcom_pull\b")
_SHORTEST_MARK = 8
"""A run named `test` must not be found in the label of an environment."""


def by_key(given: Any, rendered: Any) -> Any:
    """An XCom, or a native template, may stand for a whole map. It is then the source of each value."""
    return (
        given
        if isinstance(given, Mapping) or not isinstance(rendered, Mapping)
        else dict.fromkeys(rendered, given)
    )


def varying_keys(*maps: Any) -> Iterator[str]:
    """Takes labels and annotations before they are rendered."""
    for given in maps:
        for key, value in given.items() if isinstance(given, Mapping) else ():
            read = "params" if is_deferred(value) else " ".join(_EXPRESSION.findall(str(value)))
            # A webhook may need it, as with a role that a parameter chooses. Its keys have a prefix.
            is_setting = "/" in key and not key.startswith("app.kubernetes.io/") and _CHOSEN.search(read)
            if _OF_A_RUN.search(read) and not is_setting:
                yield key


def take_varying(metadata: Json, keys: set[str], context: Mapping[str, Any]) -> dict[str, dict[str, str]]:
    """Also takes those into which code, such as a `pod_mutation_hook`, has put the run's id or date."""
    ids = [(metadata.get("labels") or {}).get("run_id"), *map(context.get, ("run_id", "ds", "ds_nodash"))]
    marks = [text for text in ids if text and len(text) >= _SHORTEST_MARK]
    taken: dict[str, dict[str, str]] = {}
    for kind in KINDS:
        own = metadata.get(kind) or {}
        varying = [
            key
            for key, value in own.items()
            if key in keys or key in OF_THE_TASK or any(mark in str(value) for mark in marks)
        ]
        taken[kind] = {key: as_text(own.pop(key)) for key in varying}
    return taken


def read_by_pod(spec: Json, varying: Mapping[str, Mapping[str, str]]) -> Iterator[str]:
    """Those that the downward API or the scheduler would read before a warm pod has them."""
    affinity = spec.get("affinity") or {}
    rules = [affinity.get("podAffinity"), affinity.get("podAntiAffinity")]
    placement, whole = json.dumps([rules, spec.get("topologySpreadConstraints")]), json.dumps(spec)
    for kind in KINDS:
        for key in sorted({*varying[kind], *OF_THE_TASK}):
            paths = (f'"metadata.{kind}"', f"metadata.{kind}['{key}']")
            if f'"{key}"' in placement or any(path in whole for path in paths):
                yield key
