"""`JvmPodOperator`. A Dag file imports this, so what only a running task needs is imported when it runs."""

from __future__ import annotations

import warnings
from collections.abc import Container, Iterable, Mapping, Sequence
from datetime import timedelta
from functools import cached_property, partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

import jinja2
from airflow.providers.cncf.kubernetes.callbacks import ExecutionMode
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from lazy_object_proxy import Proxy  # type: ignore[import-untyped]

from jvmpods import arguments, pod_arguments
from jvmpods.base import JobOperator
from jvmpods.exceptions import JobError
from jvmpods.pod_operator import support
from jvmpods.pod_operator.ended_pod import ended_pod
from jvmpods.pod_operator.hook import PodHook
from jvmpods.pod_operator.metadata import KINDS, by_key, varying_keys
from jvmpods.pod_operator.pod import mask_container
from jvmpods.pod_operator.translation import POD_KWARGS, job_of
from jvmpods_api.reasons import LaunchError, Reason

if TYPE_CHECKING:
    from airflow.sdk import Context

    from jvmpods.job import Job

_TEMPLATED = ("coordinator", "registry_conn_id", "oom_retry_memory", "links")
_DURATIONS_IN_THE_POD = ("active_deadline_seconds", "termination_grace_period")


class JvmPodOperator(JobOperator, KubernetesPodOperator):
    """Runs the pod that `KubernetesPodOperator` would, as a job of jvmpods.

    It has the arguments of `KubernetesPodOperator`. The others mean what they do in `JvmOperator`.
    """

    template_fields: Sequence[str] = (*KubernetesPodOperator.template_fields, *_TEMPLATED)
    ui_color = "#d6efe7"

    _varying_keys: set[str] | None = None

    def __init__(
        self,
        *,
        coordinator: str | None = None,
        registry_conn_id: str | None = None,
        fail_on_exit_code: int | Container[int] | None = None,
        logging_interval: float | timedelta | None = 300,
        links: Mapping[str, str] | None = None,
        image_has_shell: bool | None = None,
        oom_retry_memory: str | None = None,
        detach_timeout: float | timedelta | None = None,
        reconnect_timeout: float | timedelta | None = None,
        failed_pod_ttl: float | timedelta | None = None,
        warm_pods: int | None = None,
        warm_idle_timeout: float | timedelta | None = None,
        warm_max_age: float | timedelta | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(logging_interval=arguments.seconds(logging_interval), **kwargs)
        self.coordinator = coordinator
        self.registry_conn_id = registry_conn_id
        self.fail_on_exit_code = fail_on_exit_code
        self.links = links
        self.image_has_shell = image_has_shell
        self.oom_retry_memory = oom_retry_memory
        self.detach_timeout = detach_timeout
        self.reconnect_timeout = reconnect_timeout
        self.failed_pod_ttl = failed_pod_ttl
        self.warm_pods = warm_pods
        self.warm_idle_timeout = warm_idle_timeout
        self.warm_max_age = warm_max_age
        self.durable = self.reattach_on_restart  # Older providers lack it, and our listener reads it.
        _check(type(self), vars(self))
        if unknown := sorted(support.UNKNOWN & {*kwargs, *kwargs["default_args"]}):
            message = f"This release of jvmpods does not know {', '.join(unknown)}, and passes on only what"
            warnings.warn(f"{message} that changes in the pod.", UserWarning, stacklevel=1)

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        """Airflow makes a mapped task's operator only when it runs."""
        made = super().partial(**kwargs)
        _check(cls, support.with_defaults(made.kwargs))
        return made

    @cached_property
    def hook(self) -> PodHook:
        return PodHook(
            coordinator=self.coordinator,
            conn_id=self.kubernetes_conn_id,
            in_cluster=self.in_cluster,
            config_file=self.config_file,
            cluster_context=self.cluster_context,
        )

    def execute(self, context: Context) -> Any:
        """By the same steps as the original, which a subclass may override or call."""
        self.name = self._set_name(self.name)
        with self._failing_plainly():
            return self.execute_async(context) if self.deferrable else self.execute_sync(context)

    def execute_sync(self, context: Context) -> Any:
        return self._build_and_run(context)

    def execute_async(self, context: Context) -> Any:
        return self._build_and_run(context)

    def _build_and_run(self, context: Context) -> Any:
        if self.pod_request_obj is None:
            self.pod_request_obj = self._build(context)
        for callback in self.callbacks:
            callback.on_pod_manifest_created(
                pod_request=self.pod_request_obj,
                client=Proxy(lambda: self.client),  # Most never use it.
                mode=ExecutionMode.SYNC,
                context=context,
                operator=self,
            )
        phase, exit_code = "Running", None
        try:
            result = super().execute(context)
            phase, exit_code = "Succeeded", 0
            return result
        except JobError as error:
            phase, exit_code = "Failed", getattr(error, "exit_code", None)
            raise
        finally:
            # A proxy, since few subclasses and callbacks read it.
            request, base = self.pod_request_obj, self.base_container_name
            self.pod = self.remote_pod = Proxy(
                partial(ended_pod, request, base, context["ti"], phase, exit_code)
            )

    def _build(self, context: Context) -> Any:
        for name in _DURATIONS_IN_THE_POD:
            if isinstance(duration := getattr(self, name), timedelta):
                setattr(self, name, round(duration.total_seconds()))
        return self.build_pod_request_obj(context)

    def _job(self, context: Context | None) -> Job:
        """A resumed task has built no pod, and needs none."""
        if context is None:
            task = self.prepare_for_execution()
            vars(task).pop("hook", None)
            task.hook.conn_extras = {}  # The command line may have no database.
            task.pod_request_obj = task._build(_made_up_context(task))
            return job_of(task, task._keys_that_vary(), None)
        if self.pod_request_obj is not None and (refused := list(support.refused_arguments(vars(self)))):
            raise LaunchError(Reason.INVALID_CONFIG, " ".join(refused))
        return job_of(self, self._keys_that_vary(), context)

    def _keys_that_vary(self) -> set[str]:
        if self._varying_keys is not None:
            return self._varying_keys
        return set(varying_keys(*self._metadata_maps()))

    def _metadata_maps(self) -> list[Any]:
        template = self.pod_template_dict
        metadata = template.get("metadata") if isinstance(template, Mapping) else None
        of_template = [metadata.get(kind) if isinstance(metadata, Mapping) else None for kind in KINDS]
        return [self.labels, self.annotations, *of_template]

    def _do_render_template_fields(
        self,
        parent: Any,
        template_fields: Iterable[str],
        context: Context,
        jinja_env: jinja2.Environment,
        seen_oids: set[int],
    ) -> None:
        """Airflow stores the rendered fields before `execute`, so their secrets must be masked by then."""
        if parent is not self:
            super()._do_render_template_fields(parent, template_fields, context, jinja_env, seen_oids)
            return
        before = self._metadata_maps()
        for name in template_fields:
            with self._sparing_deferred_job(context, "A template"):
                super()._do_render_template_fields(self, [name], context, jinja_env, seen_oids)
        found = varying_keys(*map(by_key, before, self._metadata_maps()))
        self._varying_keys = {*found, *(self._varying_keys or ())}  # A subclass may render again.
        self._mask_fields()

    def _mask_fields(self) -> None:
        env: Any = self.env_vars
        template = self.pod_template_dict
        if isinstance(env, dict):
            env = [{"name": name, "value": value} for name, value in env.items()]
        spec = template.get("spec") or {} if isinstance(template, dict) else {}
        own = {"command": self.cmds, "args": self.arguments, "env": env}
        for container in (own, *(spec.get("containers") or ()), *(spec.get("initContainers") or ())):
            mask_container(container)


def _made_up_context(task: JvmPodOperator) -> Any:
    """A `pod_mutation_hook` often chooses by the labels that come from it."""
    ids = {"dag_id": task.dag_id, "task_id": task.task_id, "run_id": "manual__command-line"}
    ti = SimpleNamespace(**ids, map_index=-1, try_number=1)
    return {
        "ti": ti,
        "task_instance": ti,
        "run_id": ti.run_id,
        "dag": task.dag,
        "task": task,
        "params": task.params,
    }


def _check(operator: type, given: Mapping[str, Any]) -> None:
    shared = ("queue", "skip_on_exit_code", "fail_on_exit_code", "logging_interval", *_TEMPLATED)
    try:
        if refused := [*support.refused_arguments(given), *support.refused_methods(operator)]:
            raise ValueError(" ".join(refused))
        arguments.check({name: given.get(name) for name in shared})
        pod_arguments.check({name: given.get(name) for name in POD_KWARGS})
    except ValueError as error:
        raise ValueError(f"{given['task_id']}: {error}") from None
