"""`jvmpods status`."""

from __future__ import annotations

from typing import Any

import click

from jvmpods_api.kube.resources import Resource
from jvmpods_api.models import Json
from jvmpods_coordinator.cli import source
from jvmpods_coordinator.cli.command import Result, command, table
from jvmpods_coordinator.cli.listing import list_objects, namespaces_of
from jvmpods_coordinator.launch.client import KubeClient, client_for

_POOL_FIELDS = {
    "desired": "spec.replicas",
    "ready": "status.ready",
    "busy": "status.busy",
    "main_class": "spec.pod.mainClass",
}
_TASK_FIELDS = {
    "dag_id": "spec.instance.dagId",
    "task_id": "spec.instance.taskId",
    "phase": "status.phase",
    "start": "status.start",
    "pod": "status.podName",
}


@command()
@click.option("-n", "--namespace", help="By default each that the kwargs name.")
def status(kwargs_file: str | None, coordinator: str | None, namespace: str | None) -> Result:
    """Show pools and tasks, with their reasons."""
    kwargs = source.load(kwargs_file, coordinator).kwargs
    client = client_for(kwargs)
    namespaces = [namespace] if namespace else namespaces_of(kwargs, client)
    data = {
        "pools": _rows(client, Resource.POOLS, namespaces, _POOL_FIELDS),
        "tasks": _rows(client, Resource.TASKS, namespaces, _TASK_FIELDS),
    }
    sections = [
        f"{kind.capitalize()}\n"
        + table([[key.upper() for key in rows[0]], *(list(row.values()) for row in rows)])
        if rows
        else f"No {kind} in {', '.join(namespaces)}."
        for kind, rows in data.items()
    ]
    return Result(data, "\n\n".join(sections))


def _rows(
    client: KubeClient, resource: Resource, namespaces: list[str], fields: dict[str, str]
) -> list[Json]:
    columns = {
        "namespace": "metadata.namespace",
        "name": "metadata.name",
        **fields,
        "reason": "status.reason",
        "message": "status.message",
    }
    items = list_objects(client, resource, namespaces)
    return [{column: _dig(item, path) for column, path in columns.items()} for item in items]


def _dig(node: Any, path: str) -> Any:
    for key in path.split("."):
        node = (node or {}).get(key)
    return node
