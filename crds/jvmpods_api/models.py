"""`JvmTask` and `JvmPool`. The CRDs are generated from these models, docstrings included."""

# No postponed annotations: each new worker process would have pydantic compile every one from text.

import hashlib
import json
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

GROUP = "jvmpods.dev"
VERSION = "v1alpha1"
API_VERSION = f"{GROUP}/{VERSION}"

MAX_JARS = 1000
MAX_TREES = 200
MAX_CONTENT_PATHS = 200
MAX_SECONDS = 366 * 24 * 3600
DEFAULT_GRACE_SECONDS = 30

Json = dict[str, Any]
Seconds = Annotated[float, Field(ge=0, le=MAX_SECONDS)]
Sha256 = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]
Digest = Annotated[str, Field(pattern="^[0-9a-f]{1,63}$")]


def digest(*parts: object, length: int = 32) -> str:
    """Hash JSON values; the result fits a label."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:length]


class Model(BaseModel):
    """Unknown fields are ignored, so that an older reader can open what a newer writer stored."""

    # Each task is a new process, and pays for the models that it builds.
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, frozen=True, defer_build=True)

    def dump(self) -> Json:
        return self.model_dump(mode="json", by_alias=True, exclude_none=True)


class SpecModel(Model):
    """Unknown fields are refused: carrying out only a part of a spec would be wrong."""

    model_config = ConfigDict(extra="forbid")


class JarVolume(SpecModel):
    source: Json
    """A Kubernetes volume source, such as persistentVolumeClaim."""
    sub_path: str | None = None
    """The folder of the volume that the worker sees."""
    worker_path: str
    """Where the worker sees it."""


class Jar(SpecModel):
    path: str
    """Relative to its volume, or to the folder of sent JARs."""
    fingerprint: str
    """The size, and a hash of the ZIP central directory."""
    size: int = Field(ge=0)
    volume: int | None = Field(default=None, ge=0)
    """An index into jarVolumes. Without it the JAR is sent."""
    sha256: Sha256 | None = None
    """The address of a sent JAR."""
    in_image: bool = False
    """The path is then an absolute entry of the classpath, and nothing is sent or checked."""

    @property
    def sent(self) -> bool:
        return self.volume is None and not self.in_image


class Tree(SpecModel):
    """Files that are sent as one tar archive, through the same cache as JARs."""

    path: str
    """The absolute path of their folder in the task container."""
    sha256: Sha256
    size: int = Field(ge=0)
    """Of the archive."""
    is_file: bool = False
    """The archive then has one file, and the path is that file's own."""


class JobKind(StrEnum):
    JAR = "Jar"
    CLASSPATH = "Classpath"
    COMMAND = "Command"


class PodRecipe(SpecModel):
    """All that makes one pod differ from another. Nothing in it is about a task instance."""

    template: Json
    """A Pod's metadata and spec. The container named task is the JVM's."""
    entrypoint: list[str] = []
    """A command that the java command is appended to, such as the image's ENTRYPOINT."""
    java_executable: str = Field(min_length=1)
    jvm_args: list[str] = []
    main_class: str = ""
    job: JobKind | None = None
    """Set for a job. With Jar, the first JAR is run. With Command, the worker sends what to run."""
    jars: list[Jar] = Field(max_length=MAX_JARS)
    """In classpath order."""
    jar_volumes: list[JarVolume] = []
    files: dict[str, str] = {}
    """Text files for the task container, by absolute path."""
    trees: list[Tree] = Field(default=[], max_length=MAX_TREES)
    """In the order in which they are unpacked."""
    content_paths: list[str] = Field(default=[], max_length=MAX_CONTENT_PATHS)
    """The absolute paths of the files whose text a job's worker sends."""
    working_dir: str | None = None
    """The absolute path of the folder in which the program starts, if that is not the container's."""
    expands_variables: bool | None = None
    """Set if $(NAME) in what the worker sends is expanded, as in a container's."""
    spark_driver: bool | None = None
    """Set if the job creates executor pods, which needs a namespace whose policy has spark."""
    image_has_shell: bool = True
    preload: bool = True
    """Whether a pool's JVMs load the SDK's classes while they boot."""
    class_archive: bool | None = None
    """False keeps its pods from making or using a class-data archive."""
    startup_timeout_seconds: Seconds = 30
    reconnect_timeout_seconds: Seconds = 240

    @cached_property
    def key(self) -> str:
        """Equal keys mean interchangeable pods."""
        # Without defaults, so that a field added in a later release leaves existing keys alone.
        recipe = self.model_dump(
            mode="json", exclude_defaults=True, exclude={"jars": {"__all__": {"sha256"}}}
        )
        # In two steps, since stored pools and durable tasks hold this value.
        key, sent = digest(recipe, length=20), [jar.sha256 for jar in self.sent_jars]
        return digest(key, sent, length=20) if sent else key

    @property
    def termination_grace_seconds(self) -> int:
        """How long a JVM has between SIGTERM and SIGKILL."""
        spec = self.template.get("spec")
        grace = spec.get("terminationGracePeriodSeconds") if isinstance(spec, dict) else None
        # A value that is no number never becomes a pod, and the API server takes a negative one as 1.
        if not isinstance(grace, int):
            return DEFAULT_GRACE_SECONDS
        return min(grace, MAX_SECONDS) if grace >= 0 else 1

    @property
    def has_start_script(self) -> bool:
        return bool(self.entrypoint) or self.java_executable.rpartition("/")[2] != "java"

    @property
    def sent_jars(self) -> list[Jar]:
        return [jar for jar in self.jars if jar.sent]

    @property
    def sent(self) -> list[Jar | Tree]:
        """All that goes through the operator's cache, in the order in which a pod fetches it."""
        return [*self.sent_jars, *self.trees]

    @property
    def sent_bytes(self) -> int:
        return sum(each.size for each in self.sent)


class Purpose(StrEnum):
    TASK = "Task"
    PARSE = "Parse"
    PROBE = "Probe"
    WARM = "Warm"
    PING = "Ping"


class Instance(SpecModel):
    """The Airflow task instance."""

    id: str
    """Its UUID, which changes with each try."""
    key: Digest
    """The same for all its tries."""
    dag_id: str
    task_id: str
    run_id: str
    map_index: int = -1
    try_number: int = 1


class PoolRequest(SpecModel):
    """Asks for a JvmPool of such pods."""

    pods: int = Field(ge=1)
    idle_timeout_seconds: Seconds
    max_age_seconds: Seconds
    lineage: Digest
    """Shared by the pools that succeed each other as JARs and settings change."""


class PodMetadata(SpecModel):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class KeepPod(StrEnum):
    ALWAYS = "Always"
    ON_FAILURE = "OnFailure"
    NEVER = "Never"


class TaskSpec(SpecModel):
    protocol: int
    """The version of the link protocol that the worker speaks."""
    purpose: Purpose = Purpose.TASK
    """Probe only boots a JVM, Warm only fills a pool, and Ping only reaches the relay."""
    secret_hash: Sha256
    """SHA-256 of the secret with which the worker proves itself to the relay."""
    pod: PodRecipe
    instance: Instance | None = None
    warm: PoolRequest | None = None
    durable: bool = False
    """Whether a later worker may join the JVM. Each worker tells the sidecar how long to wait for one."""
    pod_metadata: PodMetadata | None = None
    """What the pod gains with this task. It is no part of the recipe, and so splits no pool."""
    keep_pod: KeepPod | None = None
    """Whether the pod stays after the task. Unset, a failed one stays if it has something to inspect."""
    launch_timeout_seconds: Seconds = 300
    ttl_seconds_after_finished: Seconds = 3600
    """How long a failed JvmTask stays. One that succeeds is deleted at once, unless keepPod is Always."""


class Phase(StrEnum):
    PENDING = "Pending"
    READY = "Ready"
    RUNNING = "Running"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"

    @property
    def terminal(self) -> bool:
        return self in (Phase.SUCCEEDED, Phase.FAILED)


class Start(StrEnum):
    WARM = "Warm"
    COLD = "Cold"


class Condition(Model):
    type: str
    status: Literal["True", "False"]
    reason: str
    last_transition_time: datetime
    observed_generation: int | None = None


class RelayContact(Model):
    """How the worker reaches the operator."""

    url: str
    ca: str
    """The PEM certificates to trust."""
    operator_version: str
    worker_grace_seconds: float | None = None
    """How long the operator waits for a worker that it does not hear from."""


class ExecutorProblem(Model):
    reason: str
    message: str
    """About one of the executors."""
    executors: int = 1
    """How many have this reason."""
    since: datetime


class TaskStatus(Model):
    phase: Phase = Phase.PENDING
    reason: str | None = None
    """See the troubleshooting page."""
    message: str | None = None
    since: datetime | None = None
    """When the reason last changed."""
    retryable: bool | None = None
    """Whether another try could succeed, once the phase is Failed."""
    pod_name: str | None = None
    """Of the pod that has the task, or is to get it."""
    pod_uid: str | None = None
    node: str | None = None
    image_id: str | None = None
    """The image of the task's container, with its digest, once the kubelet has reported it."""
    start: Start | None = None
    pods_lost: int = 0
    """Pods that went away before they had the task, and were replaced."""
    boot_seconds: float | None = None
    """From the start of java until it connected."""
    class_archive: bool | None = None
    """Set if the JVM was given a class-data archive."""
    exit_code: int | None = None
    output_held: bool | None = None
    """Set while the sidecar holds the output of a JVM that ended before it had its task."""
    holder: int | None = None
    """Of a durable task: the number of the worker that holds it, from 0."""
    detach_timeout_seconds: float | None = None
    """For how long a durable task outlasts that worker."""
    executor_problems: list[ExecutorProblem] | None = None
    """Of a Spark driver: why executors wait, and why others were lost, until a worker has heard that."""
    fenced_until: datetime | None = None
    """Set while the JVM of a failed task may still be running. The next try waits for it."""
    relay: RelayContact | None = None
    conditions: list[Condition] = []


class PoolSpec(SpecModel):
    replicas: int = Field(ge=0)
    """Idle JVMs to keep booted."""
    idle_timeout_seconds: Seconds = 3600
    """The pool goes after this long without a task."""
    max_age_seconds: Seconds = 900
    """An idle pod is replaced at this age."""
    lineage: Digest
    """Of the pools that share it, only the one last used is kept."""
    pod: PodRecipe


class PoolStatus(Model):
    replicas: int = 0
    """Unclaimed pods, ready or not."""
    ready: int = 0
    busy: int = 0
    """Pods of the same kind that have a task."""
    selector: str | None = None
    reason: str | None = None
    message: str | None = None
    last_used: datetime | None = None
    observed_generation: int | None = None
    conditions: list[Condition] = []
