"""How a job's task fails, for retry policies and callbacks. A Dag file imports this."""

from __future__ import annotations

from jvmpods_coordinator.airflow.compat import AirflowException


class JobError(AirflowException):
    """The base of the other five. None of those derives from another, so a rule for one catches no other.

    Subclasses of `KubernetesPodOperator` catch its base.
    """

    def __init__(self, message: str = "", *, reason: str = "") -> None:
        super().__init__(message)
        self.reason = reason
        """The word with which the message begins, such as `OOMKilled`."""


class JobFailed(JobError):
    """The program has failed, or was stopped on purpose."""

    def __init__(self, message: str = "", *, reason: str = "", exit_code: int | None = None) -> None:
        super().__init__(message, reason=reason)
        self.exit_code = exit_code
        """None unless the program has ended by itself."""


class OutOfMemory(JobError):
    """The JVM has run out of memory, or its container was killed for that."""


class PodLost(JobError):
    """The pod has gone, or the link to it has. The program may have done a part of its work."""


class NoCapacity(JobError):
    """A quota or the cluster has had no room for the pod. Nothing has run."""


class LaunchFailed(JobError):
    """The program could not be started, for any other reason."""
