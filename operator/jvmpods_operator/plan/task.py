"""The life of a JvmTask, up to its final phase.

A plan follows from the status and the facts that it is given. A pod's name is in the status before the pod is
created or claimed, so a restart between any two writes leads to the same end.
"""

from __future__ import annotations

from dataclasses import replace

from jvmpods_api import __version__, names
from jvmpods_api.models import Phase, Purpose, Start, TaskSpec
from jvmpods_api.pod.template import TemplateError, check_pod_metadata
from jvmpods_api.reasons import Diagnosis, Reason
from jvmpods_link.protocol.constants import PING_INTERVAL, SILENCE_LIMIT
from jvmpods_link.protocol.messages import OLDEST_PROTOCOL_VERSION, PROTOCOL_VERSION
from jvmpods_operator.diagnosis.end import diagnose_end
from jvmpods_operator.diagnosis.evidence import exit_report, node_not_ready, sidecar_ended
from jvmpods_operator.diagnosis.start import diagnose_start
from jvmpods_operator.objects import Pod, PodState, Task
from jvmpods_operator.plan import durable
from jvmpods_operator.plan.cleanup import plan_cleanup
from jvmpods_operator.plan.executors import with_executor_problems
from jvmpods_operator.plan.fence import earlier_executors, earlier_try
from jvmpods_operator.plan.status import TICK, StatusPlanner
from jvmpods_operator.plan.task_facts import Step, TaskFacts, TaskPlan

MAX_PODS_LOST = 3
_MAX_WARM_LOST = 2
"""Warm pods often share a node, so the task then starts cold and keeps some of its allowance."""
_PING_TIMEOUT = 2.0
_BACKSTOP = 30.0
"""The worker enforces `launch_timeout` itself. We do so this much later, in case it does not."""


def plan_task(task: Task, facts: TaskFacts) -> TaskPlan:
    if task.status.phase.terminal:
        return plan_cleanup(task, facts)
    plan = _Planner(task, facts).plan()
    if plan.status.phase is Phase.RUNNING and task.spec and task.spec.pod.spark_driver:
        plan = with_executor_problems(plan, facts)
    return replace(plan, to_delete=(*plan.to_delete, *(pod for pod in facts.extra_pods if not pod.delete_by)))


def check_metadata(spec: TaskSpec) -> Diagnosis | None:
    try:
        if spec.pod_metadata:
            check_pod_metadata(spec.pod_metadata)
    except TemplateError as error:
        return Diagnosis(Reason.INVALID_SPEC, f"The task's labels and annotations are not valid: {error}.")
    return None


def _unreadable(task: Task) -> Diagnosis | None:
    if task.protocol not in range(OLDEST_PROTOCOL_VERSION, PROTOCOL_VERSION + 1):
        return Diagnosis(
            Reason.VERSION_SKEW,
            f"The worker speaks protocol {task.protocol}, and operator {__version__} speaks "
            f"{OLDEST_PROTOCOL_VERSION} to {PROTOCOL_VERSION}. Upgrade whichever is older.",
        )
    if task.spec is None:
        return Diagnosis(Reason.INVALID_SPEC, f"Operator {__version__} cannot read {task}: {task.fault}.")
    return None


class _Planner(StatusPlanner):
    def plan(self) -> TaskPlan:
        task, facts = self._task, self._facts
        if (unreadable := _unreadable(task)) or task.spec is None:
            return self._finish(unreadable or Diagnosis(Reason.INVALID_SPEC, task.fault))
        released = task.annotations.get(names.RELEASED_ANNOTATION)
        if released and names.release_counts(task.annotations, durable.current_hold(task, facts).holder or 0):
            return self._finish(_parse_release(released))
        if self._handed_over():
            return self._run(task.spec)
        if facts.refusal:
            return self._finish(facts.refusal)
        if self._time_left(task.spec) <= 0:
            return self._finish(self._abandoned(task.spec))
        if (facts.now - task.created).total_seconds() > task.spec.launch_timeout_seconds + _BACKSTOP:
            message = f"{task} did not start within its launch timeout. {self._status.message or ''}"
            return self._finish(Diagnosis(Reason.LAUNCH_TIMEOUT, message.strip()))
        if task.spec.purpose is Purpose.WARM:
            return self._follow_pool()
        if task.spec.purpose is Purpose.PING:
            return self._answer_ping()
        return self._launch(task.spec)

    def _handed_over(self) -> bool:
        """Whether the task may have reached the JVM. From then on its pod is never replaced."""
        if self._status.phase is not Phase.READY:
            return self._status.phase is Phase.RUNNING
        pod_state = self._facts.pod_state
        if pod_state and pod_state.sidecar.retired:
            return False
        report = pod_state and (exit_report(pod_state) or pod_state.sidecar.report)
        return self._facts.worker.proxy_seen or bool(report and report.used)

    def _grace(self, spec: TaskSpec) -> float:
        if detach_timeout := durable.current_hold(self._task, self._facts).detach_timeout_seconds:
            return max(detach_timeout, self._facts.worker_grace)
        # Airflow ends a parse with SIGKILL as a matter of course, and parses again soon.
        brief = spec.purpose is Purpose.PARSE and self._status.phase is not Phase.PENDING
        return min(self._facts.worker_grace, 10.0) if brief else self._facts.worker_grace

    def _time_left(self, spec: TaskSpec) -> float:
        """A heartbeat does not keep a launch going, which could not end without the relay."""
        worker, launching = self._facts.worker, self._status.phase is Phase.PENDING
        return self._grace(spec) - (worker.silent_for if launching else worker.absent_for)

    def _abandoned(self, spec: TaskSpec) -> Diagnosis:
        return Diagnosis(
            Reason.ABANDONED,
            f"The worker of {self._task} has not been heard from for {self._grace(spec):g} s. "
            "It was stopped, or cannot reach the operator: check `relay_url` and network policies.",
        )

    def _run(self, spec: TaskSpec) -> TaskPlan:
        pod_state, timeout = self._facts.pod_state, self._time_left(spec)
        if pod_state is None:
            message = (
                f"Pod {self._task.namespace}/{self._status.pod_name} was lost while the task ran: it is gone."
            )
            return self._finish(Diagnosis(Reason.POD_LOST, message))
        timeout = max(timeout, durable.kept_for(self._task, self._facts, pod_state))
        if ending := diagnose_end(pod_state, spec, worker_gone=timeout <= 0):
            return self._finish(ending)
        if timeout <= 0:
            return self._finish(self._abandoned(spec))
        hold = durable.current_hold(self._task, self._facts)
        calm = pod_state.sidecar.connected and not exit_report(pod_state)
        message = f"{pod_state.pod} has the task."
        if node_not_ready(pod_state):
            message = f"{pod_state.pod} has the task, but its node {pod_state.pod.node} is not ready."
        diagnosis = Diagnosis(Reason.RUNNING, message)
        if hold.detach_timeout_seconds:
            diagnosis = durable.detachment(self._task, self._facts, pod_state, self._grace(spec)) or diagnosis
            # Not while its worker may only be redialling.
            detached = diagnosis.reason is not Reason.RUNNING
            if detached and (replaced := durable.replaced_by(self._task, self._facts)):
                return self._finish(replaced)
            if diagnosis.reason is Reason.OUTPUT_WAITING:
                return self._await_collection(diagnosis, pod_state, timeout)
            calm = calm and (self._facts.worker.connected or detached)
        status = self._with(diagnosis, Phase.RUNNING, node=pod_state.pod.node, **hold._asdict())
        return TaskPlan(status, wake_in=timeout if calm else min(timeout, TICK))

    def _await_collection(self, diagnosis: Diagnosis, pod_state: PodState, timeout: float) -> TaskPlan:
        report, hold = exit_report(pod_state), durable.current_hold(self._task, self._facts)
        code = report.code if report else self._status.exit_code
        status = self._with(
            diagnosis, Phase.RUNNING, node=pod_state.pod.node, exit_code=code, **hold._asdict()
        )
        if not pod_state.sidecar.connected or sidecar_ended(pod_state):
            return TaskPlan(status, wake_in=min(timeout, TICK))
        shrink_in = durable.shrink_in(self._task, self._facts, pod_state)
        if shrink_in is not None and shrink_in <= 0:
            return TaskPlan(status, Step.SHRINK_POD, wake_in=timeout)
        return TaskPlan(status, wake_in=min(timeout, shrink_in or timeout))

    def _launch(self, spec: TaskSpec) -> TaskPlan:
        status, pod_state = self._status, self._facts.pod_state
        if status.pod_name is None:
            return self._choose(spec)
        if status.phase is Phase.READY and pod_state is None and not self._facts.worker.connected:
            # Only the worker's return, as a launcher or a JVM proxy, tells whether that pod had the task.
            return TaskPlan(status, wake_in=TICK)
        if status.start is Start.WARM and (pod_state is None or pod_state.pod.task_uid != self._task.uid):
            return self._claim(spec, pod_state)
        if pod_state is None and status.pod_uid is None:
            return self._create(spec)
        if pod_state is None:
            message = (
                f"Pod {self._task.namespace}/{status.pod_name} was lost before it had its task: it is gone."
            )
            return self._replace(Diagnosis(Reason.POD_LOST, message))
        diagnosis = diagnose_start(pod_state, spec.pod, self._facts.now)
        where = {"pod_uid": pod_state.pod.uid, "node": pod_state.pod.node}
        if pod_state.sidecar.retired:
            gone = Diagnosis(Reason.POD_LOST, f"{pod_state.pod} was lost before it had its task.")
            return self._replace(diagnosis if diagnosis.final else gone)
        claimed = status.start is Start.WARM and status.phase is Phase.PENDING
        if claimed and not diagnosis.final and pod_state.sidecar.unanswered_for is not None:
            return self._await_answer(pod_state, pod_state.sidecar.unanswered_for)
        if diagnosis.reason is Reason.JVM_READY and (boot := pod_state.sidecar.report):
            booted = {"boot_seconds": boot.boot_seconds, "class_archive": boot.class_archive or None}
            return TaskPlan(self._with(diagnosis, Phase.READY, **booted, **where), wake_in=TICK)
        if status.phase is Phase.READY and not (self._facts.worker.connected and diagnosis.final):
            # The JVM proxy may be on its way, or may even have been here before our restart.
            return TaskPlan(status, wake_in=TICK)
        if diagnosis.reason is Reason.POD_LOST or (diagnosis.final and status.start is Start.WARM):
            return self._replace(diagnosis)
        if diagnosis.reason is Reason.POD_STARTING:
            # Saves a write for each of the steps of an ordinary start.
            where["node"] = status.node
        report = exit_report(pod_state)
        if diagnosis.final and report and report.output_held and not sidecar_ended(pod_state):
            return self._finish(diagnosis, output_held=True, **where)
        return self._wait_or_fail(diagnosis, **where)

    def _await_answer(self, pod_state: PodState, unanswered_for: float) -> TaskPlan:
        # A sidecar that this relay has never met may still be waiting on the relay before it.
        limit = _PING_TIMEOUT if pod_state.sidecar.ever_connected else SILENCE_LIMIT + PING_INTERVAL
        if unanswered_for < limit:
            return TaskPlan(self._status, wake_in=limit - unanswered_for)
        message = (
            f"The warm {pod_state.pod} on the node {pod_state.pod.node} did not answer within {limit:g} s."
        )
        return self._replace(Diagnosis(Reason.POD_LOST, message))

    def _warm_pod(self) -> Pod | None:
        return self._facts.warm_pod if self._status.pods_lost < _MAX_WARM_LOST else None

    def _choose(self, spec: TaskSpec) -> TaskPlan:
        if blocker := earlier_try(self._facts, spec.pod):
            message = f"Waiting for {blocker}, of another try, to stop, so that two tries never run at once."
            return self._wait_or_fail(Diagnosis(Reason.EARLIER_TRY_RUNNING, message))
        if executors := earlier_executors(self._facts, self._task.created):
            # With no name or number, which would cost a write and a line of the log for each that goes.
            message = (
                f"Waiting for the Spark executors of another try to go from {executors[0].namespace}, so "
                "that two tries never run at once."
            )
            return self._wait_or_fail(Diagnosis(Reason.EARLIER_TRY_RUNNING, message))
        if (warm := self._warm_pod()) is not None:
            diagnosis = Diagnosis(Reason.POD_STARTING, f"Claiming {warm}.")
            chosen = self._with(diagnosis, pod_name=warm.name, pod_uid=warm.uid, start=Start.WARM)
            return TaskPlan(chosen, Step.CLAIM_POD)
        name = names.cold_pod_name(self._task.name, self._status.pods_lost)
        diagnosis = Diagnosis(Reason.POD_STARTING, f"Pod {self._task.namespace}/{name} is starting.")
        return TaskPlan(self._with(diagnosis, pod_name=name, pod_uid=None, start=Start.COLD), Step.CREATE_POD)

    def _claim(self, spec: TaskSpec, pod_state: PodState | None) -> TaskPlan:
        free = pod_state is not None and pod_state.pod.task_uid is None and pod_state.pod.built_from(spec.pod)
        if (
            pod_state
            and free
            and diagnose_start(pod_state, spec.pod, self._facts.now).reason is Reason.JVM_READY
        ):
            return TaskPlan(self._status, Step.CLAIM_POD)
        return self._choose(spec)

    def _create(self, spec: TaskSpec) -> TaskPlan:
        refusal = self._facts.create_refusal
        if refusal is None:
            return TaskPlan(self._status, Step.CREATE_POD)
        if refusal.reason is Reason.QUOTA_FULL and self._warm_pod():
            return self._choose(spec)
        plan = self._wait_or_fail(refusal)
        return plan if plan.status.phase.terminal else replace(plan, step=Step.CREATE_POD)

    def _replace(self, loss: Diagnosis) -> TaskPlan:
        lost = self._status.pods_lost + 1
        if lost > MAX_PODS_LOST:
            return self._finish(Diagnosis(loss.reason, f"{loss.message} That makes {lost} pods in this try."))
        diagnosis = Diagnosis(Reason.POD_REPLACED, f"{loss.message} Starting another.")
        no_pod = {"pod_name": None, "pod_uid": None, "node": None, "image_id": None}
        return TaskPlan(self._with(diagnosis, Phase.PENDING, pods_lost=lost, **no_pod), wake_in=0)

    def _answer_ping(self) -> TaskPlan:
        if self._facts.worker.connected:
            return self._finish(Diagnosis(Reason.COMPLETED, "The worker has reached the relay."))
        return self._wait_or_fail(
            Diagnosis(Reason.AWAITING_WORKER, "The worker has not reached the relay yet.")
        )

    def _follow_pool(self) -> TaskPlan:
        pool, spec = self._facts.pool, self._task.spec
        asked = pool and pool.spec and spec and spec.warm and pool.spec.replicas >= spec.warm.pods
        if not (pool and asked and pool.status.reason) or pool.status.observed_generation != pool.generation:
            return self._wait_or_fail(Diagnosis(Reason.POOL_FILLING, "Creating the pool."))
        reason = _known_reason(pool.status.reason, Reason.POOL_FILLING)
        diagnosis = Diagnosis(reason, f"{pool}: {pool.status.message}")
        if reason is Reason.POOL_READY:
            return self._finish(Diagnosis(Reason.COMPLETED, diagnosis.message))
        return self._wait_or_fail(diagnosis)


def _known_reason(text: str, otherwise: Reason) -> Reason:
    return next((reason for reason in Reason if reason == text), otherwise)


def _parse_release(annotation: str) -> Diagnosis:
    reason, _, message = annotation.partition(": ")
    return Diagnosis(_known_reason(reason, Reason.CANCELLED), message or annotation)
