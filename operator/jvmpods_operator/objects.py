"""Read-only views of the cluster's objects, holding only what decisions need."""

from __future__ import annotations

import hashlib
import json
import math
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from pydantic import ConfigDict, Field, ValidationError

from jvmpods_api import names
from jvmpods_api.models import (
    API_VERSION,
    MAX_SECONDS,
    Json,
    Model,
    PodRecipe,
    PoolSpec,
    PoolStatus,
    TaskSpec,
    TaskStatus,
)
from jvmpods_api.pod.template import TemplateError, check_recipe_nesting

M = TypeVar("M", bound=Model)
S = TypeVar("S", TaskSpec, PoolSpec)

_RECIPES: WeakValueDictionary[bytes, PodRecipe] = WeakValueDictionary()


class KubeObject:
    kind = ""

    def __init__(self, body: Json) -> None:
        metadata = body["metadata"]
        self.uid: str = metadata["uid"]
        self.name: str = metadata["name"]
        self.namespace: str = metadata["namespace"]
        self.version: str = metadata["resourceVersion"]
        self.generation: int | None = metadata.get("generation")
        self.created = datetime.fromisoformat(metadata["creationTimestamp"])
        self.labels: dict[str, str] = metadata.get("labels") or {}
        self.annotations: dict[str, str] = metadata.get("annotations") or {}
        deadline = metadata.get("deletionTimestamp")
        self.delete_by = datetime.fromisoformat(deadline) if deadline else None

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"

    def index_keys(self) -> list[tuple[str, ...]]:
        return [("name", self.namespace, self.name)]

    def reference(self) -> Json:
        return {"apiVersion": API_VERSION, "kind": self.kind, "name": self.name, "uid": self.uid}


def _read(model: type[M], data: Any) -> tuple[M | None, str]:
    """Return the model, or why there is none and what to do."""
    try:
        found = model.model_validate(data)
        if isinstance(found, TaskSpec | PoolSpec):
            # Here, since even a recipe's key recurses.
            check_recipe_nesting(found.pod)
    except TemplateError as error:
        return None, str(error)
    except ValidationError as error:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
        return None, f"{'; '.join(faults)}. Correct it, or upgrade the chart if a newer worker made it"
    return found, ""


def _read_spec(model: type[S], data: Any) -> tuple[S | None, str]:
    """Equal recipes become one object: with its JARs, a recipe is most of what a task would hold."""
    try:
        key = hashlib.sha256(json.dumps(data["pod"]).encode()).digest()
    except (KeyError, TypeError, RecursionError):
        return _read(model, data)
    known = _RECIPES.get(key)
    spec, fault = _read(model, data if known is None else {**data, "pod": known})
    if spec is not None:
        _RECIPES[key] = spec.pod
    return spec, fault


class Task(KubeObject):
    kind = "JvmTask"

    def __init__(self, body: Json) -> None:
        super().__init__(body)
        self.spec, self.fault = _read_spec(TaskSpec, body.get("spec"))
        self.status = _read(TaskStatus, body.get("status") or {})[0] or TaskStatus()
        # Read apart from the rest, so that even a worker whose spec we cannot read hears why.
        self.protocol = (body.get("spec") or {}).get("protocol")
        self.secret_hash = str((body.get("spec") or {}).get("secretHash", ""))

    def index_keys(self) -> list[tuple[str, ...]]:
        keys = super().index_keys()
        if self.spec and self.spec.instance:
            keys.append(("instance", self.spec.instance.key))
        return keys


class Pool(KubeObject):
    kind = "JvmPool"

    def __init__(self, body: Json) -> None:
        super().__init__(body)
        self.spec, self.fault = _read_spec(PoolSpec, body.get("spec"))
        self.status = _read(PoolStatus, body.get("status") or {})[0] or PoolStatus()

    @property
    def key(self) -> str:
        """Of its recipe, and so on its members."""
        return self.spec.pod.key if self.spec else ""

    def index_keys(self) -> list[tuple[str, ...]]:
        return [*super().index_keys(), ("key", self.namespace, self.key)]


class Pod(KubeObject):
    kind = "Pod"

    def __init__(self, body: Json) -> None:
        super().__init__(body)
        former_limit = self.annotations.get(names.MEMORY_LIMIT_ANNOTATION)
        kept = (names.INSTANCE_ID_ANNOTATION, names.SIDECAR_ANNOTATION, names.STOP_SECONDS_ANNOTATION)
        self.annotations = {key: self.annotations[key] for key in kept if key in self.annotations}
        spec, status = body.get("spec") or {}, body.get("status") or {}
        owners = body["metadata"].get("ownerReferences") or []
        self.owner: str | None = next((o["uid"] for o in owners if o["apiVersion"] == API_VERSION), None)
        self.node: str | None = spec.get("nodeName")
        self.scheduling_gates: list[str] = [gate["name"] for gate in spec.get("schedulingGates") or []]
        self.active_deadline: int | None = spec.get("activeDeadlineSeconds")
        self.phase: str = status.get("phase", "Pending")
        self.status_message = ": ".join(filter(None, [status.get("reason"), status.get("message")]))
        self.conditions: dict[str, Json] = {c["type"]: c for c in status.get("conditions") or []}
        listed = [*(spec.get("initContainers") or []), *(spec.get("containers") or [])]
        self.init_containers = [
            c["name"] for c in spec.get("initContainers") or [] if c.get("restartPolicy") != "Always"
        ]
        """Without native sidecars, whose exit when the pod stops is no failure."""
        self.images: dict[str, str] = {container["name"]: container.get("image", "") for container in listed}
        self.memory_limits: dict[str, str | None] = {
            c["name"]: ((c.get("resources") or {}).get("limits") or {}).get("memory") for c in listed
        }
        if former_limit:
            self.memory_limits[names.TASK_CONTAINER] = former_limit
        reported = [*(status.get("initContainerStatuses") or []), *(status.get("containerStatuses") or [])]
        self.states: dict[str, Json] = {entry["name"]: entry.get("state") or {} for entry in reported}
        self.image_id: str | None = next(
            (entry.get("imageID") or None for entry in reported if entry["name"] == names.TASK_CONTAINER),
            None,
        )
        """The digest of the JVM's image, once the kubelet has reported it."""

    @property
    def task_uid(self) -> str | None:
        return self.labels.get(names.TASK_LABEL)

    @property
    def drives_spark(self) -> bool:
        return self.labels.get(names.SPARK_LABEL) == names.SPARK_DRIVER

    @property
    def stopped(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def jvm_stopped(self) -> bool:
        """Only the kubelet's word counts: a lost node's pods are marked Failed by others."""
        state = self.terminated(names.TASK_CONTAINER)
        return state is not None and state.get("reason") != "ContainerStatusUnknown"

    def holds(self, condition: str) -> bool:
        return self.conditions.get(condition, {}).get("status") == "True"

    def built_from(self, recipe: PodRecipe) -> bool:
        """The CRDs cannot keep every part of a spec from changing, so a pod may be of an earlier one."""
        return self.labels.get(names.POOL_LABEL) == recipe.key

    def terminated(self, container: str) -> Json | None:
        return self.states.get(container, {}).get("terminated")

    def index_keys(self) -> list[tuple[str, ...]]:
        keys = [*super().index_keys(), ("owner", self.owner or "")]
        if instance := self.labels.get(names.INSTANCE_LABEL):
            keys.append(("instance", instance))
        if self.task_uid:
            keys.append(("busy", self.namespace, self.labels.get(names.POOL_LABEL, "")))
        else:
            keys.append(("idle",))
        return keys


class Executor(Pod):
    """A pod that a Spark driver has created."""

    kind = "Executor"

    def __init__(self, body: Json) -> None:
        super().__init__(body)
        owners = body["metadata"].get("ownerReferences") or []
        self.driver: str | None = next((o["uid"] for o in owners if o["kind"] == "Pod"), None)

    def index_keys(self) -> list[tuple[str, ...]]:
        instance = self.labels.get(names.INSTANCE_LABEL, "")
        return [("driver", self.namespace, self.driver), ("instance", instance)] if self.driver else []


class PodWarning(KubeObject):
    kind = "Event"

    def __init__(self, body: Json) -> None:
        super().__init__(body)
        self.pod_uid: str = body["involvedObject"].get("uid", "")
        self.reason: str = body.get("reason", "")
        self.message: str = body.get("message", "")
        first, last = body.get("firstTimestamp"), body.get("lastTimestamp")
        span = datetime.fromisoformat(last) - datetime.fromisoformat(first) if first and last else timedelta()
        self.repeated_for = span.total_seconds()
        """An Event stays after its cause has gone. Only a repeat shows that the cause lasted."""

    def index_keys(self) -> list[tuple[str, ...]]:
        return [("pod", self.pod_uid)]


class SidecarReport(Model):
    """See the sidecar's `_report`. `stage` and `cause` stay text, since a newer sidecar may add values."""

    model_config = ConfigDict(hide_input_in_errors=True)

    stage: str
    used: bool = False
    places_files: bool = False
    boot_seconds: float | None = None
    code: int | None = None
    cause: str | None = None
    detail: str = Field(default="", repr=False)
    """Of a JVM that failed before it had its task, an excerpt of its output. That must never be quoted."""
    heap_exhausted: bool = False
    drained: bool = False
    holder: int | None = None
    detach_timeout: float | None = Field(default=None, ge=0, le=MAX_SECONDS)
    output_waiting: bool = False
    has_output: bool = False
    output_held: bool = False
    class_archive: bool = False


@dataclass(frozen=True)
class SidecarLink:
    """What the relay knows of one pod. Times are counted only while this relay has been serving."""

    connected: bool = False
    ever_connected: bool = False
    silent_for: float = 0.0
    report: SidecarReport | None = None
    report_age: float = 0.0
    unanswered_for: float | None = None
    """Since the relay's ping, until the sidecar is next heard."""
    retired: bool = False
    """Whether the relay has undertaken never to pair it."""
    ended_for: float = math.inf
    """Since the pod's status first showed the end of its container."""


@dataclass(frozen=True)
class WorkerLink:
    connected: bool = False
    silent_for: float = 0.0
    proxy_seen: bool = False
    heartbeat_age: float = math.inf
    """Since the worker last changed the heartbeat annotation of its JvmTask."""

    @property
    def absent_for(self) -> float:
        """Since any sign of life, through the relay or the API server."""
        return min(self.silent_for, self.heartbeat_age)


@dataclass(frozen=True)
class PodState:
    """A pod with all that is known of it. If it is `gone`, this is its last state."""

    pod: Pod
    warnings: tuple[PodWarning, ...] = ()
    sidecar: SidecarLink = SidecarLink()
    gone: bool = False
