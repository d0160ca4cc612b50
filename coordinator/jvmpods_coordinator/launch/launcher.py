"""Creates a JvmTask and waits until its JVM is ready, saying each new reason for waiting."""

from __future__ import annotations

import contextlib
import random
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple, Self

from jvmpods_api.kube.errors import ApiError
from jvmpods_api.models import Phase, RelayContact, TaskStatus
from jvmpods_api.reasons import Diagnosis, LaunchError, Reason, RetryClass
from jvmpods_coordinator.launch.client import TIMEOUT
from jvmpods_coordinator.launch.task_handle import TaskHandle
from jvmpods_link.protocol.constants import Role, Topic
from jvmpods_link.protocol.messages import Frame, Notice
from jvmpods_link.transport.connection import RelayConnection
from jvmpods_link.transport.poller import Poller
from jvmpods_link.transport.relay_address import Refused, RelayAddress

if TYPE_CHECKING:
    from jvmpods_coordinator.jars.upload import Uploads

OPERATOR_TIMEOUT = 30.0
"""Twice what a failover takes."""
_REPORT_WAITS_AFTER = 2.0
_LONGEST_PAUSE = 2.0


class LaunchDeadline(NamedTuple):
    """How long a launch may take, and what to say when it has."""

    seconds: float
    reason: Reason = Reason.LAUNCH_TIMEOUT
    origin: str = "`launch_timeout`"


class Launch:
    def __init__(
        self,
        task: TaskHandle,
        relay_url: str | None,
        deadline: LaunchDeadline,
        report: Callable[[Diagnosis], object],
    ) -> None:
        self.task = task
        # Unvalidated, so that a new worker process builds this model only once it has submitted.
        self.status = TaskStatus.model_construct()
        self.created_at = 0.0
        self.jvm_ready = False
        """Whether the relay has said so, which it does ahead of the status."""
        self.on_jvm_near: Callable[[], None] = lambda: None
        self._relay_url = relay_url
        self._deadline = deadline
        self._report = report
        self.began = time.monotonic()
        self._reported: set[Diagnosis] = set()
        self._waiting_for: Diagnosis | None = None
        self._contact = task.client.last_relay(task.namespace)
        self._connection: RelayConnection | None = None
        self._uploads: Uploads | None = None
        self._told_by_relay = False
        self._poller: Poller | None = None

    @classmethod
    def joined(cls, task: TaskHandle, relay_url: str | None, status: TaskStatus) -> Self:
        """For a JvmTask whose JVM is past its launch."""
        launch = cls(task, relay_url, LaunchDeadline(0), lambda diagnosis: None)
        launch.status, launch._contact = status, status.relay
        return launch

    @property
    def relay(self) -> RelayContact:
        assert self._contact is not None
        return self._contact.model_copy(update={"url": self._relay_url or self._contact.url})

    def address(self, role: Role) -> RelayAddress:
        task = self.task
        return RelayAddress(self.relay.url, role, lambda: self.relay.ca, lambda: task.secret, task.reference)

    def run(self) -> TaskStatus:
        """Return a status that is Ready or Succeeded, or raise `LaunchError` and leave nothing running."""
        with self.submitted():
            self.wait()
        return self.status

    @contextlib.contextmanager
    def submitted(self) -> Iterator[None]:
        """Create the JvmTask, and withdraw it if that or the block fails."""
        try:
            self._create()
            yield
        except BaseException as error:
            stopped = Diagnosis(Reason.CANCELLED, "The worker was stopped while it waited.")
            self.withdraw(error.diagnosis if isinstance(error, LaunchError) else stopped)
            raise

    def wait(self, enough: Callable[[], bool] = lambda: False) -> bool:
        """Return True once the status is Ready or Succeeded.

        Return False as soon as it is `enough`. The caller must then wait again, or hang up.
        """
        with contextlib.ExitStack() as ending:
            ending.callback(self.hang_up)
            self._poller = self._poller or Poller()
            if not (ready := self._follow(self._poller, enough)):
                ending.pop_all()
        return ready

    def hang_up(self) -> None:
        if self._connection:
            self._connection.close()
        if self._poller:
            self._poller.close()
            self._poller = None

    def _create(self) -> None:
        pause = 0.1
        while True:
            try:
                self.task.create(self._deadline.seconds, self._request_timeout())
            except ApiError as error:
                self._report_or_raise(self.task.explain(error))
                time.sleep(min(max(_jittered(pause), error.retry_after), self._time_left()))
                pause = min(pause * 2, 2 * _LONGEST_PAUSE)
                self._check_deadline()
            else:
                self.created_at = time.monotonic()
                return

    def _follow(self, poller: Poller, enough: Callable[[], bool]) -> bool:
        """The relay pushes each status. The API is asked only while the relay cannot be reached."""
        pause, read_at = 0.02, time.monotonic() + (0.5 if self._contact else 0.01)
        while not self._is_ready():
            if enough():
                return False
            self._check_deadline()
            if not (self._connection and self._connection.connected) and time.monotonic() >= read_at:
                retry_after = self._read_status()
                read_at = time.monotonic() + max(_jittered(pause), retry_after)
                pause = min(pause * 1.5, _LONGEST_PAUSE)
            self._dial(poller)
            if self._connection is None:
                poller.wait(min(read_at - time.monotonic(), self._time_left()))
            else:
                self._connection.wait(min(0.25, self._time_left()))
            self._check_for_problems()
        return True

    def _dial(self, poller: Poller) -> None:
        if self._contact is not None and self._connection is None:
            self._connection = RelayConnection(self.address(Role.LAUNCHER), poller, self._received)
            self._uploads = None

    def _upload(self, digests: list[str]) -> None:
        # Late, since the operator mostly has the JARs already.
        from jvmpods_coordinator.jars.upload import Uploads

        assert self._poller is not None
        if self._uploads is None:
            self._uploads = Uploads(self.task.request.to_send, self.address(Role.LAUNCHER), self._poller)
        self._uploads.ask(digests)

    def _read_status(self) -> float:
        try:
            status = self.task.read(self._request_timeout())
        except ApiError as error:
            self._report_or_raise(
                Diagnosis(Reason.API_UNAVAILABLE, f"Cannot read {self.task}: {error.message}.")
            )
            return error.retry_after
        if status is None:
            raise LaunchError(Reason.CANCELLED, f"{self.task} was deleted before its JVM was ready.")
        self._take(status, by_relay=False)
        return 0

    def _received(self, frame: Frame) -> None:
        notice = frame.body if isinstance(frame, Notice) else {}
        if notice.get("topic") == Topic.STATUS:
            self._take(TaskStatus.model_validate(notice["status"]), by_relay=True)
        elif notice.get("topic") == Topic.UPLOAD:
            self._upload(notice["digests"])
        elif notice.get("topic") in (Topic.JVM_BOOTING, Topic.JVM_READY):
            self.jvm_ready = notice["topic"] == Topic.JVM_READY
            self.on_jvm_near()

    def _take(self, status: TaskStatus, *, by_relay: bool) -> None:
        if status.relay is not None and status.relay != self._contact:
            moved = self._contact and self._contact.url != status.relay.url and not self._relay_url
            if moved and self._connection and not self._connection.connected:
                self._connection = None
            self._contact = status.relay
            self.task.client.keep_relay(self.task.namespace, status.relay)
        if status.pods_lost > self.status.pods_lost and status.phase is not Phase.FAILED:
            self._report_or_raise(self._replacement(status))
        self.status, self._told_by_relay = status, by_relay

    def _replacement(self, status: TaskStatus) -> Diagnosis:
        """The operator says why for a moment only, and a busy or redialling worker may miss that."""
        if status.reason == Reason.POD_REPLACED:
            return diagnosis_of(status)
        return Diagnosis(
            Reason.POD_REPLACED,
            f"{status.pods_lost} pod(s) were lost before they had the task, and replaced. "
            f"The Events of {self.task} say why.",
        )

    def _is_ready(self) -> bool:
        status = self.status
        if status.phase is Phase.FAILED:
            diagnosis = diagnosis_of(status)
            raise LaunchError(diagnosis.reason, f"{diagnosis.message} {self.relay_problem() or ''}".strip())
        # Ready is of no use to a worker that cannot reach the relay.
        return status.phase is Phase.SUCCEEDED or (status.phase is Phase.READY and self._told_by_relay)

    def _check_for_problems(self) -> None:
        problem = self._connection.problem if self._connection else None
        if isinstance(problem, Refused) and problem.status == 426:
            raise LaunchError(
                Reason.VERSION_SKEW, f"This worker is refused: {problem}. Upgrade the older side."
            )
        if self._uploads and (upload_problem := self._uploads.upload_problem()):
            self._report_or_raise(upload_problem)
        slow = time.monotonic() - self.created_at > _REPORT_WAITS_AFTER
        if self.status.reason is None:
            if slow and not (self._waiting_for and self._waiting_for.reason is Reason.API_UNAVAILABLE):
                self._report_or_raise(
                    Diagnosis(Reason.WAITING_FOR_OPERATOR, f"No operator has taken up {self.task} yet.")
                )
        elif message := self.relay_problem():
            if slow:
                self._report_or_raise(Diagnosis(Reason.RELAY_UNREACHABLE, message))
        elif self.status.phase is Phase.PENDING:
            diagnosis = diagnosis_of(self.status)
            if slow or diagnosis.reason.retry_class is RetryClass.WAIT:
                self._report_or_raise(diagnosis)

    def relay_problem(self) -> str | None:
        if self._connection is None or self._connection.problem is None or self._connection.dismissed:
            return None
        return (
            f"The worker cannot reach the relay at {self.relay.url}: {self._connection.problem}. Check "
            "that the operator runs, and network policies. From outside the cluster, set `relay_url`."
        )

    def _report_or_raise(self, diagnosis: Diagnosis) -> None:
        if diagnosis.final:
            raise LaunchError(diagnosis.reason, diagnosis.message)
        self._waiting_for = diagnosis
        if diagnosis not in self._reported:
            self._reported.add(diagnosis)
            self._report(diagnosis)

    def _check_deadline(self) -> None:
        ignored_for = time.monotonic() - self.created_at
        waiting_for = self._waiting_for
        ignored = waiting_for is not None and waiting_for.reason is Reason.WAITING_FOR_OPERATOR
        if (
            ignored
            and self.status.reason is None
            and (ignored_for > OPERATOR_TIMEOUT or not self._time_left())
        ):
            raise LaunchError(
                Reason.NO_OPERATOR,
                f"No operator took up {self.task} in {ignored_for:.0f} s. Check that it runs, with `kubectl "
                "get pods -A -l app.kubernetes.io/name=jvmpods` or `jvmpods doctor`, and that "
                f"{self.task.namespace} is its own namespace or among its `taskNamespaces`.",
            )
        if not self._time_left():
            deadline = self._deadline
            last = waiting_for or (diagnosis_of(self.status) if self.status.reason else None)
            message = (
                f"{self.task} had no JVM after {deadline.seconds:.0f} s, the limit set by {deadline.origin}."
            )
            raise LaunchError(deadline.reason, f"{message} It was waiting for: {last}" if last else message)

    def withdraw(self, diagnosis: Diagnosis) -> None:
        try:
            if self.status.reason is None and diagnosis.reason is not Reason.CANCELLED:
                # There may be no operator to clean it up.
                self.task.delete()
            else:
                self.task.release(diagnosis)
        except (ApiError, LaunchError) as error:
            message = f"Cannot withdraw {self.task}: {error}. The operator removes it by itself."
            self._report(Diagnosis(Reason.API_UNAVAILABLE, message))

    def _time_left(self) -> float:
        return max(0.0, self.began + self._deadline.seconds - time.monotonic())

    def _request_timeout(self) -> float:
        return min(TIMEOUT, self._time_left() + 0.5)


def diagnosis_of(status: TaskStatus) -> Diagnosis:
    """A newer operator's reason is passed on in its own words, with the retry class that it gave."""
    message = status.message or ""
    if status.reason == Reason.INVALID_SPEC and "Extra inputs are not permitted" in message:
        return Diagnosis(Reason.VERSION_SKEW, f"The operator lacks a feature that this task uses. {message}")
    if status.reason in list(Reason):
        return Diagnosis(Reason(status.reason), message)
    if status.phase is Phase.FAILED:
        nearest = Reason.POD_LOST if status.retryable else Reason.POD_REJECTED
    else:
        nearest = Reason.CONTAINER_WAITING
    return Diagnosis(nearest, f"{status.reason}: {message}")


def _jittered(pause: float) -> float:
    return pause * random.uniform(0.5, 1)
