"""What becomes of each of `KubernetesPodOperator`'s arguments and methods."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from airflow.providers.cncf.kubernetes.callbacks import KubernetesPodOperatorCallback
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator

from jvmpods_coordinator.airflow.deferred import is_deferred

IN_THE_POD = {
    *("active_deadline_seconds", "affinity", "annotations", "arguments", "automount_service_account_token"),
    *("base_container_name", "cmds", "configmaps", "container_resources", "container_security_context"),
    *("dns_config", "dnspolicy", "env_from", "env_vars", "full_pod_spec", "host_aliases", "hostname"),
    *("hostnetwork", "image", "image_pull_policy", "image_pull_secrets", "init_containers", "labels"),
    *("namespace", "node_selector", "pod_runtime_info_envs", "pod_template_dict", "pod_template_file"),
    *("ports", "priority_class_name", "runtime_class_name", "schedulername", "secrets", "security_context"),
    *("service_account_name", "subdomain", "termination_grace_period", "termination_message_policy"),
    *("tolerations", "volume_mounts", "volumes"),
}
IN_THE_RUN = {
    *("cluster_context", "config_file", "container_logs", "deferrable", "do_xcom_push", "durable"),
    *("get_logs", "in_cluster", "init_container_logs", "kubernetes_conn_id", "log_formatter"),
    *("logging_interval", "name", "on_finish_action", "reattach_on_restart", "schedule_timeout_seconds"),
    *("skip_on_exit_code", "startup_timeout_seconds"),
}
MEANINGLESS = {
    *("base_container_status_polling_interval", "poll_interval", "startup_check_interval_seconds"),
    *("container_name_log_prefix_enabled", "log_events_on_failure", "log_events_on_startup"),
    *("log_pod_spec_on_failure", "trigger_kwargs", "xcom_sidecar_container_security_context"),
    # KubernetesPodOperator itself no longer reads these.
    *("is_delete_operator_pod", "progress_callback"),
}
PARTLY_REFUSED = {"callbacks", "on_kill_action", "random_name_suffix"}
UNKNOWN = {
    name
    for name, parameter in inspect.signature(KubernetesPodOperator.__init__).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY
} - (IN_THE_POD | IN_THE_RUN | MEANINGLESS | PARTLY_REFUSED)
"""Those of a provider that is newer than this list."""

_CALLED_BACK = ("on_pod_manifest_created", "on_sync_client_creation")
_NEVER_CALLED = {
    **dict.fromkeys(("client", "hook"), "Name the cluster with `kubernetes_conn_id`"),
    **dict.fromkeys(("invoke_defer_method", "trigger_reentry"), "Override `execute_complete`"),
    "get_or_create_pod": "Change the pod in `build_pod_request_obj`",
    **dict.fromkeys(
        (
            *("await_init_containers_completion", "await_pod_completion", "await_pod_start", "cleanup"),
            *("extract_xcom", "pod_manager", "post_complete_action", "process_pod_deletion"),
        ),
        "Put that work before or after `super().execute()`",
    ),
}
"""The others that we do not call only find a pod again, or log."""


def with_defaults(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Takes those of a mapped task, to which Airflow adds `default_args` only when it runs."""
    dag, group = (getattr(kwargs[name], "default_args", None) or {} for name in ("dag", "task_group"))
    return {**dag, **group, **kwargs}


def refused_arguments(given: Mapping[str, Any]) -> Iterator[str]:
    known = {name: value for name, value in given.items() if not is_deferred(value)}
    if known.get("on_kill_action") == "keep_pod":
        yield (
            'on_kill_action="keep_pod" is not supported, since no job runs on once Airflow has ended its '
            "task. Leave it out: a retry still joins a job whose worker has died."
        )
    if not known.get("random_name_suffix", True):
        yield (
            "random_name_suffix=False is not supported, since jvmpods names each pod. Leave it out, and "
            "read the name from the XCom pod_name or the pod's metadata.name."
        )
    callbacks = known.get("callbacks") or []
    for callback in callbacks if isinstance(callbacks, list) else [callbacks]:
        if methods := [name for name in _overridden_callbacks(callback) if name not in _CALLED_BACK]:
            yield (
                f"callbacks has {', '.join(methods)}, which would never be called, since the worker does not "
                "watch the pod. Use Airflow's own callbacks, such as on_success_callback."
            )


def refused_methods(operator: type) -> Iterator[str]:
    for base in operator.__mro__:
        if base is KubernetesPodOperator:
            return
        if not base.__module__.startswith("jvmpods."):
            for name in sorted(vars(base).keys() & _NEVER_CALLED):
                yield f"{base.__name__} overrides `{name}`, which no job uses. {_NEVER_CALLED[name]}."


def _overridden_callbacks(callback: Any) -> Iterator[str]:
    for name in vars(KubernetesPodOperatorCallback):
        usual = getattr(KubernetesPodOperatorCallback, name)
        if not name.startswith("_") and getattr(callback, name, usual) is not usual:
            yield name
