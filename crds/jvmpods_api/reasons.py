"""The one vocabulary of statuses, Events, metrics, the task log and the troubleshooting page."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, StrEnum, auto


class RetryClass(Enum):
    PROGRESS = auto()
    WAIT = auto()
    """The launch goes on within the same try, until `launch_timeout`."""
    RETRY = auto()
    """The try fails, and Airflow retries it if the task has retries left."""
    FATAL = auto()
    """The task fails without retries."""


class Reason(StrEnum):
    retry_class: RetryClass

    def __new__(cls, value: str, retry_class: RetryClass = RetryClass.PROGRESS) -> Reason:
        member = str.__new__(cls, value)
        member._value_ = value
        member.retry_class = retry_class
        return member

    AWAITING_WORKER = "AwaitingWorker"
    POD_STARTING = "PodStarting"
    FETCHING_JARS = "FetchingJars"
    POOL_FILLING = "PoolFilling"
    POOL_READY = "PoolReady"
    JVM_READY = "JvmReady"
    RUNNING = "Running"
    DETACHED = "Detached"
    OUTPUT_WAITING = "OutputWaiting"
    COMPLETED = "Completed"

    API_UNAVAILABLE = "ApiUnavailable", RetryClass.WAIT
    CONTAINER_WAITING = "ContainerWaiting", RetryClass.WAIT
    EARLIER_TRY_RUNNING = "EarlierTryRunning", RetryClass.WAIT
    IMAGE_PULL_RETRYING = "ImagePullRetrying", RetryClass.WAIT
    JARS_NOT_CACHED = "JarsNotCached", RetryClass.WAIT
    POD_REPLACED = "PodReplaced", RetryClass.WAIT
    POOL_CAPPED = "PoolCapped", RetryClass.WAIT
    POOL_GIVING_WAY = "PoolGivingWay", RetryClass.WAIT
    POOL_MAX_AGE_SHORT = "PoolMaxAgeShort", RetryClass.WAIT
    POOL_UNPROVEN = "PoolUnproven", RetryClass.WAIT
    QUOTA_FULL = "QuotaFull", RetryClass.WAIT
    RELAY_UNREACHABLE = "RelayUnreachable", RetryClass.WAIT
    UNSCHEDULABLE = "Unschedulable", RetryClass.WAIT
    WAITING_FOR_OPERATOR = "WaitingForOperator", RetryClass.WAIT
    WAITING_FOR_REFERENCE = "WaitingForReference", RetryClass.WAIT

    ABANDONED = "Abandoned", RetryClass.RETRY
    CANCELLED = "Cancelled", RetryClass.RETRY
    CONTAINER_FAILED = "ContainerFailed", RetryClass.RETRY
    HEAP_EXHAUSTED = "HeapExhausted", RetryClass.RETRY
    INIT_CONTAINER_FAILED = "InitContainerFailed", RetryClass.RETRY
    JAR_MISMATCH = "JarMismatch", RetryClass.RETRY
    JAR_UNAVAILABLE = "JarUnavailable", RetryClass.RETRY
    JVM_EXITED = "JvmExited", RetryClass.RETRY
    JVM_STARTUP_TIMEOUT = "JvmStartupTimeout", RetryClass.RETRY
    LAUNCH_TIMEOUT = "LaunchTimeout", RetryClass.RETRY
    LINK_LOST = "LinkLost", RetryClass.RETRY
    NO_FINAL_MESSAGE = "NoFinalMessage", RetryClass.RETRY
    NO_OPERATOR = "NoOperator", RetryClass.RETRY
    OOM_KILLED = "OOMKilled", RetryClass.RETRY
    POD_LOST = "PodLost", RetryClass.RETRY
    SIDECAR_LOST = "SidecarLost", RetryClass.RETRY
    TASK_TIMEOUT = "TaskTimeout", RetryClass.RETRY
    TOKEN_EXPIRING = "TokenExpiring", RetryClass.RETRY

    ACCESS_DENIED = "AccessDenied", RetryClass.FATAL
    ARGUMENTS_IGNORED = "ArgumentsIgnored", RetryClass.FATAL
    BUNDLE_TOO_LARGE = "BundleTooLarge", RetryClass.FATAL
    COMMAND_CANNOT_START = "CommandCannotStart", RetryClass.FATAL
    CONTAINER_CANNOT_START = "ContainerCannotStart", RetryClass.FATAL
    CRD_MISSING = "CrdMissing", RetryClass.FATAL
    IMAGE_UNAVAILABLE = "ImageUnavailable", RetryClass.FATAL
    INVALID_CONFIG = "InvalidConfig", RetryClass.FATAL
    INVALID_SPEC = "InvalidSpec", RetryClass.FATAL
    INVALID_XCOM = "InvalidXCom", RetryClass.FATAL
    JVM_FAILED_TO_START = "JvmFailedToStart", RetryClass.FATAL
    MISSING_REFERENCE = "MissingReference", RetryClass.FATAL
    NAMESPACE_MISSING = "NamespaceMissing", RetryClass.FATAL
    POD_REJECTED = "PodRejected", RetryClass.FATAL
    POLICY_REFUSED = "PolicyRefused", RetryClass.FATAL
    QUOTA_TOO_SMALL = "QuotaTooSmall", RetryClass.FATAL
    VERSION_SKEW = "VersionSkew", RetryClass.FATAL


@dataclass(frozen=True)
class Diagnosis:
    """A reason, with a message that names the object, quotes its source and says what to change."""

    reason: Reason
    message: str

    @property
    def final(self) -> bool:
        return self.reason.retry_class in (RetryClass.RETRY, RetryClass.FATAL)

    @property
    def retryable(self) -> bool:
        return self.reason.retry_class is not RetryClass.FATAL

    def __str__(self) -> str:
        return f"{self.reason}: {self.message}"


class LaunchError(Exception):
    def __init__(self, reason: Reason, message: str) -> None:
        self.diagnosis = Diagnosis(reason, message)
        super().__init__(str(self.diagnosis))
