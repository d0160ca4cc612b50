"""Generates the CRDs from the models: `python -m jvmpods_api.crd FOLDER...` writes them."""

from __future__ import annotations

import ast
import inspect
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from jvmpods_api import models
from jvmpods_api.models import GROUP, VERSION, Json, Model, PoolSpec, PoolStatus, TaskSpec, TaskStatus


def definitions() -> dict[str, Json]:
    """Return each CRD by its file name."""
    crds = (_task(), _pool())
    return {f"{crd['spec']['names']['plural']}.yaml": crd for crd in crds}


def render(crd: Json) -> str:
    header = "# Generated from jvmpods_api.models by `make crds`.\n"
    return header + yaml.safe_dump(crd, sort_keys=False, width=110)


def _task() -> Json:
    spec, status = _schema(TaskSpec), _schema(TaskStatus)
    spec["x-kubernetes-validations"] = [
        _rule("self == oldSelf", "the spec of a JvmTask is immutable"),
        _rule("self.purpose != 'Task' || has(self.instance)", "purpose Task needs instance"),
        _rule("self.purpose != 'Warm' || has(self.warm)", "purpose Warm needs warm"),
    ]
    status["properties"]["phase"]["x-kubernetes-validations"] = [
        _rule("self == oldSelf || !(oldSelf in ['Succeeded', 'Failed'])", "Succeeded and Failed are final")
    ]
    columns = [
        _column("Dag", ".spec.instance.dagId"),
        _column("Task", ".spec.instance.taskId"),
        _column("Phase", ".status.phase"),
        _column("Reason", ".status.reason"),
        _column("Start", ".status.start"),
        _column("Pod", ".status.podName"),
        _column("Node", ".status.node", wide=True),
        _column("Message", ".status.message", wide=True),
    ]
    description = "One launch of an Airflow task instance, or one parse of a JAR, in a pod of its own."
    return _definition("JvmTask", "jt", description, spec, status, columns, {})


def _pool() -> Json:
    spec = _schema(PoolSpec)
    spec["properties"]["pod"]["x-kubernetes-validations"] = [
        _rule("self == oldSelf", "the pod of a JvmPool is immutable")
    ]
    columns = [
        _column("Desired", ".spec.replicas", "integer"),
        _column("Ready", ".status.ready", "integer"),
        _column("Busy", ".status.busy", "integer"),
        _column("Reason", ".status.reason"),
        _column("Main-Class", ".spec.pod.mainClass", wide=True),
        _column("Message", ".status.message", wide=True),
    ]
    scale = {
        "specReplicasPath": ".spec.replicas",
        "statusReplicasPath": ".status.replicas",
        "labelSelectorPath": ".status.selector",
    }
    description = "Pods whose JVMs have booted and wait for a task. Each serves one task."
    return _definition("JvmPool", "jp", description, spec, _schema(PoolStatus), columns, {"scale": scale})


def _definition(
    kind: str, short: str, description: str, spec: Json, status: Json, columns: list[Json], subresources: Json
) -> Json:
    plural = f"{kind.lower()}s"
    status["properties"]["conditions"] |= {
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
    }
    schema = {
        "type": "object",
        "description": description,
        "required": ["spec"],
        "properties": {"spec": spec, "status": status},
    }
    version = {
        "name": VERSION,
        "served": True,
        "storage": True,
        "subresources": {"status": {}, **subresources},
        "additionalPrinterColumns": [*columns, _column("Age", ".metadata.creationTimestamp", "date")],
        "schema": {"openAPIV3Schema": schema},
    }
    names = {
        "kind": kind,
        "plural": plural,
        "singular": kind.lower(),
        "shortNames": [short],
        "categories": ["jvmpods"],
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{GROUP}"},
        "spec": {"group": GROUP, "scope": "Namespaced", "names": names, "versions": [version]},
    }


def _rule(rule: str, message: str) -> Json:
    return {"rule": rule, "message": message}


def _column(name: str, path: str, type_: str = "string", *, wide: bool = False) -> Json:
    return {"name": name, "type": type_, "jsonPath": path, **({"priority": 1} if wide else {})}


def _schema(model: type[Model]) -> Json:
    schema = model.model_json_schema()
    definitions = schema.pop("$defs", {})
    for name, node in {model.__name__: schema, **definitions}.items():
        for alias, description in _descriptions(getattr(models, name)):
            field = {**node["properties"][alias], "description": description}
            node["properties"][alias] = dict(sorted(field.items()))
    return _structural(schema, definitions)


def _descriptions(kind: type) -> Iterator[tuple[str, str]]:
    """The fields' docstrings. Pydantic's `use_attribute_docstrings` would read them at every import."""
    for owner in reversed(kind.__mro__):
        if issubclass(owner, Model):
            (definition,) = ast.parse(inspect.getsource(owner)).body
            for pair in itertools.pairwise(ast.iter_child_nodes(definition)):
                match pair:
                    case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(ast.Constant(str(text))):
                        yield owner.model_fields[name].alias or name, inspect.cleandoc(text)


def _structural(node: Json, definitions: Json) -> Json:
    """Turn pydantic's JSON Schema into the subset that Kubernetes accepts."""
    node = dict(node)
    if options := node.pop("anyOf", None):
        (present,) = (option for option in options if option.get("type") != "null")
        node = {**present, **node}
    if reference := node.pop("$ref", None):
        node = {**definitions[reference.rpartition("/")[2]], **node}
    node.pop("title", None)
    # The API server adds a default to stored objects too, and an older operator refuses a field that it
    # does not know. So a new field's default must be one of these, which stay in the model.
    if node.get("default") in (None, [], {}, "") or node["default"] is False:
        node.pop("default", None)
    extra: Any = node.pop("additionalProperties", False)
    if extra is True:
        node["x-kubernetes-preserve-unknown-fields"] = True
    elif extra:
        node["additionalProperties"] = _structural(extra, definitions)
    if "items" in node:
        node["items"] = _structural(node["items"], definitions)
    if "properties" in node:
        fields = node["properties"].items()
        node["properties"] = {name: _structural(field, definitions) for name, field in fields}
    return node


if __name__ == "__main__":
    for folder in map(Path, sys.argv[1:]):
        folder.mkdir(parents=True, exist_ok=True)
        for file_name, definition in definitions().items():
            (folder / file_name).write_text(render(definition), encoding="utf-8")
