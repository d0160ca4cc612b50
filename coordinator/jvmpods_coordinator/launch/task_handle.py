"""One JvmTask, as its worker handles it."""

from __future__ import annotations

import hashlib
import secrets
from typing import Self
from urllib.parse import quote

from jvmpods_api import __version__, names
from jvmpods_api.kube.errors import ApiError
from jvmpods_api.kube.refusal import diagnose_refusal
from jvmpods_api.kube.resources import Resource
from jvmpods_api.models import API_VERSION, Json, Phase, Purpose, TaskSpec, TaskStatus
from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_coordinator.launch.client import TIMEOUT, Client
from jvmpods_coordinator.launch.request import LaunchRequest
from jvmpods_link.protocol.messages import PROTOCOL_VERSION

_WRITE_TIMEOUT = 2.0
_LONGEST_RELEASE = 4000


class TaskHandle:
    def __init__(self, client: Client, request: LaunchRequest) -> None:
        self.client = client
        self.request = request
        self.namespace = request.settings.namespace or client.namespace
        attempt = request.instance.id.replace("-", "")[-12:] if request.instance else request.purpose.lower()
        self.name = names.object_name(request.name_hint, f"{attempt}-{secrets.token_hex(4)}")
        self.secret = secrets.token_urlsafe(32)
        self.uid = ""
        self.holder: int | None = None
        """This worker's number among those that hold a durable task in turn."""
        self._may_exist = False
        self._annotations: dict[str, str] = {}

    @classmethod
    def existing(cls, client: Client, request: LaunchRequest, reference: str, secret: str) -> Self:
        task = cls(client, request)
        task.namespace, task.name, task.uid = reference.split("/")
        task.secret, task._may_exist = secret, True
        return task

    def __str__(self) -> str:
        return f"JvmTask {self.namespace}/{self.name}"

    @property
    def reference(self) -> str:
        return f"{self.namespace}/{self.name}/{self.uid}"

    def create(self, launch_timeout: float, timeout: float = TIMEOUT) -> None:
        """Safe to repeat after a lost reply, since the name stays the same."""
        path = f"{Resource.TASKS.path(self.namespace)}?fieldValidation=Strict"
        unanswered_before, self._may_exist = self._may_exist, True
        try:
            created = self.client.request("POST", path, self._manifest(launch_timeout), timeout=timeout)
        except ApiError as error:
            if error.reason != "AlreadyExists":
                self._may_exist = unanswered_before or error.transient
                raise
            created = self.client.request("GET", self._path, timeout=timeout)
        self.uid = created["metadata"]["uid"]

    def explain(self, error: ApiError) -> Diagnosis:
        """Say what a failed `create` means."""
        message = f"Cannot create {self}: {error.message.rstrip('.')}."
        if error.status == 404 and "namespaces" not in error.message:
            return Diagnosis(Reason.CRD_MISSING, f"{message} Install the jvmpods chart, with its CRDs.")
        if "unknown field" in error.message or "Unsupported value" in error.message:
            hint = (
                f"The cluster's CRDs are older than this worker ({__version__}): upgrade the jvmpods chart."
            )
            return Diagnosis(Reason.VERSION_SKEW, f"{message} {hint}")
        return diagnose_refusal(error, str(self))

    def read(self, timeout: float = TIMEOUT) -> TaskStatus | None:
        """Return None if it has been deleted."""
        try:
            body = self.client.request("GET", self._path, timeout=timeout)
        except ApiError as error:
            if error.status == 404:
                return None
            raise
        self._annotations = body["metadata"].get("annotations", {})
        return (
            TaskStatus.model_validate(body.get("status") or {})
            if body["metadata"]["uid"] == self.uid
            else None
        )

    def is_released(self, holder: int) -> bool:
        """As of the last `read`, by other than a replaced holder. The phase follows only later."""
        return names.release_counts(self._annotations, holder)

    def has_running_try(self) -> bool:
        """Whether a JvmTask of this task instance has a JVM that a later try might join."""
        assert self.request.instance is not None
        selector = quote(f"{names.INSTANCE_LABEL}={self.request.instance.key}")
        listed = self.client.request("GET", f"{Resource.TASKS.path(self.namespace)}?labelSelector={selector}")
        return any(
            item.get("status", {}).get("phase") in (Phase.READY, Phase.RUNNING) for item in listed["items"]
        )

    def release(self, diagnosis: Diagnosis) -> None:
        """Tell the operator that the worker has finished, and why. A final phase stays as it is."""
        annotations = {
            names.RELEASED_ANNOTATION: str(diagnosis)[:_LONGEST_RELEASE],
            names.RELEASED_BY_ANNOTATION: None if self.holder is None else str(self.holder),
        }
        self._write("PATCH", {"metadata": {"annotations": annotations}})

    def heartbeat(self) -> None:
        """Tell the operator that the worker lives, while the relay cannot be reached."""
        self._write(
            "PATCH", {"metadata": {"annotations": {names.HEARTBEAT_ANNOTATION: secrets.token_hex(4)}}}
        )

    def delete(self) -> None:
        self._write("DELETE", None)

    @property
    def _path(self) -> str:
        return Resource.TASKS.path(self.namespace, self.name)

    def _write(self, method: str, body: Json | None) -> None:
        try:
            if self._may_exist:
                self.client.request(method, self._path, body, timeout=_WRITE_TIMEOUT)
        except ApiError as error:
            if error.status != 404:
                raise

    def _manifest(self, launch_timeout: float) -> Json:
        request = self.request
        spec = TaskSpec(
            protocol=PROTOCOL_VERSION,
            purpose=request.purpose,
            secret_hash=hashlib.sha256(self.secret.encode()).hexdigest(),
            pod=request.recipe,
            instance=request.instance,
            warm=request.warm,
            durable=request.settings.durable and request.purpose is Purpose.TASK,
            launch_timeout_seconds=round(launch_timeout, 1),
            # The others report their own failures, and a parse comes again every 30 s.
            ttl_seconds_after_finished=request.settings.failed_pod_ttl
            if request.purpose is Purpose.TASK
            else 0,
        )
        return {
            "apiVersion": API_VERSION,
            "kind": "JvmTask",
            "metadata": {
                "name": self.name,
                "labels": names.instance_labels(request.instance),
                "annotations": names.instance_annotations(request.instance),
            },
            # Without defaults, so that an older CRD refuses only the fields that are in use.
            "spec": spec.model_dump(mode="json", by_alias=True, exclude_defaults=True),
        }
