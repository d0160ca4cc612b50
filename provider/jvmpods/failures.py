"""Which exception a reason becomes."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Iterator

from jvmpods import exceptions
from jvmpods_api.reasons import Diagnosis, LaunchError, Reason
from jvmpods_coordinator.airflow.compat import AirflowFailException, AirflowTaskTimeout
from jvmpods_coordinator.launch.wait import NotReady

_OF_THE_JOB = (
    *(Reason.JVM_EXITED, Reason.NO_FINAL_MESSAGE, Reason.INVALID_XCOM, Reason.TASK_TIMEOUT),
    Reason.CONTAINER_FAILED,
    # Somebody wanted it to stop, so a rule that runs a lost pod again must not catch it.
    Reason.CANCELLED,
)
_OF_MEMORY = (Reason.HEAP_EXHAUSTED, Reason.OOM_KILLED)
_OF_A_LOSS = (Reason.POD_LOST, Reason.SIDECAR_LOST, Reason.LINK_LOST, Reason.ABANDONED)
_FOR_ROOM = {Reason.QUOTA_FULL, Reason.UNSCHEDULABLE}


# Airflow forgoes a retry by an exception's class, and its page shows that class's name.
class JobFailed(exceptions.JobFailed, AirflowFailException):
    pass


class LaunchFailed(exceptions.LaunchFailed, AirflowFailException):
    pass


def exception_for(
    diagnosis: Diagnosis,
    *,
    exit_code: int | None = None,
    final: bool = False,
    waited_for: Collection[Reason] = (),
) -> exceptions.JobError:
    """`final` forgoes the retry of a job's own failure."""
    reason, message, retried = diagnosis.reason, str(diagnosis), diagnosis.retryable and not final
    if reason in _OF_THE_JOB:
        failed = exceptions.JobFailed if retried else JobFailed
        return failed(message, reason=reason.value, exit_code=exit_code)
    kind: type[exceptions.JobError] = exceptions.LaunchFailed if retried else LaunchFailed
    if reason in _OF_MEMORY:
        kind = exceptions.OutOfMemory
    elif reason in _OF_A_LOSS:
        kind = exceptions.PodLost
    elif reason is Reason.LAUNCH_TIMEOUT and not _FOR_ROOM.isdisjoint(waited_for):
        kind = exceptions.NoCapacity
    return kind(message, reason=reason.value)


@contextlib.contextmanager
def as_task_failure() -> Iterator[None]:
    try:
        yield
    except LaunchError as error:
        waited_for = error.waited_for if isinstance(error, NotReady) else ()
        raise exception_for(error.diagnosis, waited_for=waited_for) from None


class WithoutFrames:
    """Airflow logs an exception's frames, and ours would only bury the message.

    A class, since `contextmanager` would put them back.
    """

    def __enter__(self) -> None:
        pass

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        if isinstance(error, exceptions.JobError | AirflowTaskTimeout):
            error.__traceback__ = None
