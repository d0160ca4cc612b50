"""What to write in place of each argument of `KubernetesPodOperator` that `JvmOperator` lacks."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Iterable
from functools import cache

_SPEC = {
    "active_deadline_seconds": "activeDeadlineSeconds",
    "affinity": "affinity",
    "automount_service_account_token": "automountServiceAccountToken",
    "dns_config": "dnsConfig",
    "dnspolicy": "dnsPolicy",
    "host_aliases": "hostAliases",
    "hostname": "hostname",
    "hostnetwork": "hostNetwork",
    "image_pull_secrets": "imagePullSecrets",
    "init_containers": "initContainers",
    "node_selector": "nodeSelector",
    "priority_class_name": "priorityClassName",
    "runtime_class_name": "runtimeClassName",
    "schedulername": "schedulerName",
    "security_context": "securityContext",
    "subdomain": "subdomain",
    "termination_grace_period": "terminationGracePeriodSeconds",
    "tolerations": "tolerations",
    "volumes": "volumes",
}
_CONTAINER = {
    "configmaps": "envFrom",
    "container_security_context": "securityContext",
    "env_from": "envFrom",
    "image_pull_policy": "imagePullPolicy",
    "pod_runtime_info_envs": "env",
    "ports": "ports",
    "secrets": "env, envFrom or volumeMounts",
    "termination_message_policy": "terminationMessagePolicy",
    "volume_mounts": "volumeMounts",
}
OURS: dict[str, str | None] = {
    "arguments": "`args`",
    "cmds": "`command`",
    "env_vars": "`env`",
    "reattach_on_restart": "`durable`",
    "service_account_name": "`service_account`",
    **dict.fromkeys(("full_pod_spec", "pod_template_dict", "pod_template_file"), "`pod_template`"),
    **dict.fromkeys(("schedule_timeout_seconds", "startup_timeout_seconds"), "`launch_timeout`"),
    **dict.fromkeys(("cluster_context", "config_file", "in_cluster"), "`kubernetes_conn_id`"),
    **{name: f"metadata.{name} in `pod_template`" for name in ("annotations", "labels")},
    **{name: f"spec.{field} in `pod_template`" for name, field in _SPEC.items()},
    **{name: f"{field} of the container task in `pod_template`" for name, field in _CONTAINER.items()},
    **dict.fromkeys(
        (
            "base_container_name",
            "base_container_status_polling_interval",
            "callbacks",
            "container_logs",
            "container_name_log_prefix_enabled",
            "get_logs",
            "init_container_logs",
            "is_delete_operator_pod",
            "log_events_on_failure",
            "log_events_on_startup",
            "log_formatter",
            "log_pod_spec_on_failure",
            "name",
            "on_finish_action",
            "on_kill_action",
            "poll_interval",
            "progress_callback",
            "random_name_suffix",
            "startup_check_interval_seconds",
            "trigger_kwargs",
            "xcom_sidecar_container_security_context",
        )
    ),
}


def refuse(operator: type, task_id: object, given: Iterable[str]) -> None:
    if advice := _advice(operator, given):
        raise TypeError(f"{task_id}: {advice}")


def warn_of_defaults(operator: type, defaults: Iterable[str]) -> None:
    """No error, since they may be meant for other tasks. With no task's id, Python shows it only once."""
    if advice := _advice(operator, defaults):
        warnings.warn(f"Some of default_args are ignored. {advice}", UserWarning, stacklevel=1)


def _advice(operator: type, given: Iterable[str]) -> str:
    lacking = [name for name in given if name in OURS and name not in _arguments_of(operator)]
    if not lacking:
        return ""
    cures = [
        f"for `{name}`, use {OURS[name]}" if OURS[name] else f"leave out `{name}`" for name in sorted(lacking)
    ]
    return (
        f"{getattr(operator, 'custom_operator_name', operator.__name__)} has other arguments than "
        f"KubernetesPodOperator: {'; '.join(cures)}. Or use JvmPodOperator, which has the same ones."
    )


@cache
def _arguments_of(operator: type) -> set[str]:
    """A subclass may have an argument of such a name."""
    constructors = (vars(base).get("__init__") for base in operator.__mro__)
    return {name for each in constructors if each for name in inspect.signature(each).parameters}
