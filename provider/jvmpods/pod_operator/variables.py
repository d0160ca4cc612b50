"""Takes the words and literal variables out of a container, so that they can travel over the link."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from jvmpods_api.models import Json

_DOLLAR = re.compile(r"\$\$|\$\(([^)]*)\)|\$")
_OF_A_SERVICE = re.compile(r"[A-Z0-9_]+_(SERVICE_HOST|PORT)(_[A-Z0-9_]+)?")
_INJECTS_AGENT = ("instrumentation.opentelemetry.io/", "admission.datadoghq.com/")
_EXTENDED_BY_INJECTORS = {"JAVA_TOOL_OPTIONS", "OTEL_RESOURCE_ATTRIBUTES"}
_FETCHED_BY_A_WEBHOOK = re.compile(r"^(>>)?vault:|\$\{vault:|@azurekeyvault|^op://")


class Input(NamedTuple):
    """With `$(NAME)` left only where Kubernetes could have expanded it."""

    command: list[str]
    args: list[str]
    env: dict[str, str]


def take_input(container: Json, metadata: Json, is_secret: Callable[[str, str], bool]) -> Input:
    """Leaves in `container` the variables that come from elsewhere, and those that the pod itself needs."""
    scope = _Scope(container)
    entries = scope.final_entries()
    command, args = (list(map(scope.resolve, container.pop(key, None) or ())) for key in ("command", "args"))
    literals = {entry["name"]: entry["value"] for entry in entries if "valueFrom" not in entry}
    needed = set(_needed_by_pod(container, metadata, literals, is_secret))
    for name, value in reversed(literals.items()):
        if name in needed:
            needed.update(_DOLLAR.findall(value))
    container["env"] = [entry for entry in entries if "valueFrom" in entry or entry["name"] in needed]
    return Input(command, args, {name: value for name, value in literals.items() if name not in needed})


def join_repeats(container: Json) -> None:
    """Merging a template keeps one entry for each name, and the last may build on an earlier one."""
    names = [entry["name"] for entry in container.get("env") or ()]
    if len(set(names)) < len(names):
        container["env"] = _Scope(container).final_entries()


def handlers(container: Json) -> list[Json]:
    """Its probes and hooks."""
    probes = [container.get(key) for key in ("livenessProbe", "readinessProbe", "startupProbe")]
    hooks = [(container.get("lifecycle") or {}).get(key) for key in ("postStart", "preStop")]
    return list(filter(None, [*probes, *hooks]))


class _Scope:
    """The sidecar sees the image's variables too, and one value for each name. A kubelet goes down a list."""

    def __init__(self, container: Json) -> None:
        self._ahead: list[Json] = list(container.get("env") or ())
        self._has_more = bool(container.get("envFrom"))
        self._defined: set[str] = set()
        self._replaced: dict[str, str] = {}
        """The present values of the literals that a later entry replaces."""

    def final_entries(self) -> list[Json]:
        entries: list[Json] = []
        while self._ahead:
            entry = self._ahead.pop(0)
            name = entry["name"]
            value = None if entry.get("valueFrom") else self.resolve(entry.get("value"))
            self._defined.add(name)
            self._replaced.pop(name, None)
            if value is None:
                entries.append(entry)
            elif any(later["name"] == name for later in self._ahead):
                # A lone $ must not join the text that follows the reference.
                self._replaced[name] = _DOLLAR.sub(lambda found: "$$" if found[0] == "$" else found[0], value)
            else:
                entries.append({"name": name, "value": value})
        return entries

    def resolve(self, text: object) -> str:
        return _DOLLAR.sub(self._resolve_reference, "" if text is None else str(text))

    def _resolve_reference(self, found: re.Match[str]) -> str:
        if (name := found[1]) in self._replaced:
            return self._replaced[name]
        if name is None or name in self._defined:
            return found[0]
        comes_later = any(entry["name"] == name and entry.get("valueFrom") for entry in self._ahead)
        may_exist = (self._has_more or _OF_A_SERVICE.fullmatch(name)) and not comes_later
        return found[0] if may_exist else found[0].replace("$", "$$")


def _needed_by_pod(
    container: Json, metadata: Json, literals: dict[str, str], is_secret: Callable[[str, str], bool]
) -> Iterator[str]:
    for mount in container.get("volumeMounts") or ():
        yield from _DOLLAR.findall(mount.get("subPathExpr") or "")
    yield from (name for name, value in literals.items() if _FETCHED_BY_A_WEBHOOK.search(value))
    if commands := [each["exec"].get("command") or () for each in handlers(container) if each.get("exec")]:
        # A script may read any.
        yield from (name for name, value in literals.items() if not is_secret(name, value))
        yield from re.findall(r"\$[{(]?(\w+)", " ".join(word for words in commands for word in words))
    keys = [key for kind in ("labels", "annotations") for key in metadata.get(kind) or ()]
    if any(key.startswith(_INJECTS_AGENT) for key in keys):
        yield from _EXTENDED_BY_INJECTORS
