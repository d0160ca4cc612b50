"""Makes a `Job` of a `JvmPodOperator`, and of the pod that it has built."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from airflow.providers.cncf.kubernetes.pod_generator import PodGenerator

from jvmpods.arguments import exit_codes, seconds
from jvmpods.job import ClusterChoice, Job
from jvmpods.pod_operator.containers import new_name
from jvmpods.pod_operator.pod import take_apart, why_cold
from jvmpods_api.models import Json, KeepPod
from jvmpods_api.names import TASK_CONTAINER
from jvmpods_api.pod.template import containers

POD_KWARGS = (
    *("image_has_shell", "oom_retry_memory", "detach_timeout", "reconnect_timeout", "failed_pod_ttl"),
    *("warm_pods", "warm_idle_timeout", "warm_max_age"),
)
_KEEP_POD = {
    "delete_pod": KeepPod.NEVER,
    "delete_succeeded_pod": KeepPod.ON_FAILURE,
    "delete_active_pod": KeepPod.ALWAYS,
    "keep_pod": KeepPod.ALWAYS,
}
_KEPT_SECONDS = 24 * 3600
_CONTAINERS_KEY = "jvmpods.containers"
"""In the state store: what a resumed task needs of a pod that it may not be able to build again."""


def job_of(task: Any, varying_keys: set[str], context: Mapping[str, Any] | None) -> Job:
    conn_id = task.kubernetes_conn_id or task.hook.default_conn_name
    optional = conn_id == task.hook.default_conn_name
    own = {name: seconds(value) for name in POD_KWARGS if (value := getattr(task, name)) is not None}
    job = Job(
        dag_id=task.dag_id,
        task_id=task.task_id,
        queue=task.queue,
        dag_folder=Path(task.dag.fileloc).parent,
        coordinator=task.coordinator,
        jar=None,
        classpath=None,
        main_class=None,
        command=None,
        args=None,
        properties=None,
        env=None,
        file_contents=None,
        working_dir=None,
        jar_conn_id=None,
        registry_conn_id=task.registry_conn_id,
        pod_kwargs={**own, "durable": task.reattach_on_restart},
        deferrable=_defers(task, context),
        skip_on_exit_code=exit_codes(task.skip_on_exit_code),
        do_xcom_push=task.do_xcom_push,
        cluster=ClusterChoice(conn_id, optional, task.in_cluster, task.config_file, task.cluster_context),
        fail_on_exit_code=exit_codes(task.fail_on_exit_code),
        logging_interval=seconds(task.logging_interval) or None,
        links=task.links,
        expands_variables=True,
        keep_pod=_KEEP_POD[task.on_finish_action],
        as_written=True,
        format_output=_formatter(task),
    )
    store: Any = (context or {}).get("task_state_store")
    if task.pod_request_obj is None:
        return job._replace(**store.get(_CONTAINERS_KEY) or {})
    job = _with_pod(job, task, varying_keys, context or {})
    if job.deferrable and store is not None:
        store.set(
            _CONTAINERS_KEY, {name: getattr(job, name) for name in ("container_logs", "awaited_containers")}
        )
    return job


def _with_pod(job: Job, task: Any, varying_keys: set[str], context: Mapping[str, Any]) -> Job:
    pod = PodGenerator.serialize_pod(task.pod_request_obj)
    parts = take_apart(pod, task.base_container_name, varying_keys, context, task.log.warning)
    spec, namespace = parts.template["spec"], pod["metadata"].get("namespace")
    kwargs = {
        **({} if job.keep_pod is KeepPod.NEVER else {"failed_pod_ttl": _KEPT_SECONDS}),
        **job.pod_kwargs,
        "pod_template": parts.template,
        "launch_timeout": seconds(task.schedule_timeout_seconds) + seconds(task.startup_timeout_seconds),
    }
    fell_back = task.hook.lacks_namespace and namespace == (task._incluster_namespace or "default")
    # On the coordinator's cluster `job_config` chooses. The command line knows no connection.
    if not fell_back or (context and task.hook.names_cluster):
        kwargs["namespace"] = namespace
    if kwargs.get("warm_pods") and (why := next(why_cold(parts), None)):
        task.log.warning(f"`warm_pods` is not used for this pod, since {why}.")
        del kwargs["warm_pods"]
    if (kwargs.get("warm_pods") or job.deferrable) and "activeDeadlineSeconds" in spec:
        # The pod's own deadline would count the time for which it is idle, or keeps a result.
        kwargs["task_timeout"] = spec.pop("activeDeadlineSeconds")
    return job._replace(
        command=parts.given.command or None,
        args=parts.given.args,
        env=parts.given.env,
        pod_kwargs=kwargs,
        pod_metadata=parts.metadata,
        name_hint=str(pod["metadata"].get("name")).rpartition("-")[0],
        container_logs=_logged(task, spec),
        awaited_containers=_awaited(task, spec),
    )


def _defers(task: Any, context: Mapping[str, Any] | None) -> bool:
    if task.deferrable and context is not None and context.get("task_state_store") is None:
        task.log.warning("This task keeps its worker, since deferring a job needs Airflow 3.3 or later.")
        return False
    return bool(task.deferrable)


def _formatter(task: Any) -> Callable[[str], str | None] | None:
    base = task.base_container_name
    if not (task.get_logs and base in _named(task.container_logs, [base])):
        return lambda _: None
    formatter = getattr(task, "log_formatter", None)
    return partial(formatter, base) if formatter else None


def _logged(task: Any, spec: Json) -> list[str]:
    def chosen(given: Any, kind: str) -> list[str]:
        present = [each["name"] for each in spec.get(kind) or ()]
        return present if given is True else [new_name(name, base) for name in _named(given, [])]

    base = task.base_container_name
    others = chosen(task.container_logs, "containers") if task.get_logs else []
    names = [*chosen(task.init_container_logs, "initContainers"), *others]
    for name in sorted(set(names) - {each["name"] for each in containers({"spec": spec})}):
        task.log.warning(f"The output of {name} is not logged, since the pod as built has no such container.")
    return [name for name in names if name != TASK_CONTAINER]


def _named(given: Any, every: list[str]) -> list[str]:
    return every if given is True else [given] if isinstance(given, str) else list(given or ())


def _awaited(task: Any, spec: Json) -> list[str]:
    """The original waits for the whole pod, unless that has a container which never ends by itself."""
    others = [each["name"] for each in spec["containers"] if each["name"] != TASK_CONTAINER]
    return [] if task.do_xcom_push or task.ISTIO_CONTAINER_NAME in others else others
