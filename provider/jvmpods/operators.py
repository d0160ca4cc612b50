"""`JvmOperator`. A Dag file imports this, so what only a running task needs is imported when it runs."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from airflow.sdk import BaseOperator

from jvmpods import arguments

if TYPE_CHECKING:
    from airflow.sdk import Context

    from jvmpods.execution import Execution
    from jvmpods_api.models import Purpose
    from jvmpods_coordinator.config.kwargs import Kwargs
    from jvmpods_coordinator.config.layering import DagBundle, ResolvedConfig
    from jvmpods_coordinator.launch.request import LaunchRequest


class JvmOperator(BaseOperator):
    """Runs a Java `main` in a pod of its own, as `java -jar` or `java -cp` would.

    :param jar: as `java -jar`. A path is relative to the Dag's file; with `image:` it is one in the pod.
    :param classpath: as `java -cp`, with `main_class`. A folder stands for every JAR under it.
    :param args: the arguments of `main`. Here and in the next two, what is not text goes as JSON.
    :param properties: system properties.
    :param env: variables. Like the two above, they appear in no Kubernetes object.
    :param coordinator: the entry of `[sdk] coordinators` whose kwargs lie below this operator's.
    :param skip_on_exit_code: exit codes that skip the task instead of failing it.
    :param durable: whether the job outlives its worker, so that the next try can join it.
    :param deferrable: whether it gives its worker slot back. By default `[operators] default_deferrable`.
    :param container_resources: another name for `resources`, as in `KubernetesPodOperator`.

    The other arguments are the coordinator's kwargs of a pod, and mean the same.
    """

    template_fields: Sequence[str] = ("jar", "classpath", "main_class", "args", "properties", "env", "image")
    template_fields_renderers = {"args": "json", "properties": "json", "env": "json"}
    ui_color = "#d6efe7"

    def __init__(
        self,
        *,
        jar: str | None = None,
        classpath: str | Sequence[str] | None = None,
        main_class: str | None = None,
        args: Sequence[Any] | None = None,
        properties: Mapping[str, Any] | None = None,
        env: Mapping[str, Any] | None = None,
        coordinator: str | None = None,
        skip_on_exit_code: int | Container[int] | None = None,
        durable: bool = True,
        deferrable: bool | None = None,
        detach_timeout: float | timedelta | None = None,
        image: str | None = None,
        resources: Mapping[str, Any] | None = None,
        container_resources: Mapping[str, Any] | None = None,
        oom_retry_memory: str | None = None,
        image_has_shell: bool | None = None,
        entrypoint: Sequence[str] | None = None,
        java_executable: str | None = None,
        jvm_args: Sequence[str] | None = None,
        namespace: str | None = None,
        jar_volumes: Sequence[Mapping[str, Any]] | None = None,
        service_account: str | None = None,
        files: Sequence[str] | None = None,
        pod_template: Mapping[str, Any] | str | None = None,
        launch_timeout: float | None = None,
        task_startup_timeout: float | None = None,
        task_timeout: float | None = None,
        reconnect_timeout: float | None = None,
        failed_pod_ttl: float | None = None,
        warm_pods: int | None = None,
        warm_idle_timeout: float | None = None,
        warm_max_age: float | None = None,
        warm_preload: bool | None = None,
        class_archive: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.jar = arguments.paths_as_text(jar)
        self.classpath = arguments.paths_as_text(classpath)
        self.main_class = main_class
        self.args = args
        self.properties = properties
        self.env = env
        self.image = image
        self.coordinator = coordinator
        self.durable = durable
        self.deferrable = deferrable
        self.skip_on_exit_code = (
            [skip_on_exit_code] if isinstance(skip_on_exit_code, int) else skip_on_exit_code
        )
        if resources and container_resources:
            raise ValueError(f"{self.task_id}: resources and container_resources are the same: keep one.")
        pod_kwargs = {
            "resources": resources or container_resources,
            "oom_retry_memory": oom_retry_memory,
            "image_has_shell": image_has_shell,
            "entrypoint": entrypoint,
            "java_executable": java_executable,
            "jvm_args": jvm_args,
            "namespace": namespace,
            "jar_volumes": jar_volumes,
            "service_account": service_account,
            "files": files,
            "pod_template": pod_template,
            "launch_timeout": launch_timeout,
            "task_startup_timeout": task_startup_timeout,
            "task_timeout": task_timeout,
            "reconnect_timeout": reconnect_timeout,
            "detach_timeout": detach_timeout.total_seconds()
            if isinstance(detach_timeout, timedelta)
            else detach_timeout,
            "failed_pod_ttl": failed_pod_ttl,
            "warm_pods": warm_pods,
            "warm_idle_timeout": warm_idle_timeout,
            "warm_max_age": warm_max_age,
            "warm_preload": warm_preload,
            "class_archive": class_archive,
        }
        self.pod_kwargs = {name: value for name, value in pod_kwargs.items() if value is not None}
        self._execution: Execution | None = None
        try:
            arguments.check(self)
        except ValueError as error:
            raise ValueError(f"{self.task_id}: {error}") from None

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        arguments.check_partial(kwargs)
        return super().partial(**arguments.without_resources(kwargs))

    def render_template(self, content: Any, *args: Any, **kwargs: Any) -> Any:
        """Airflow stores the rendered fields before `execute`, so their secrets must be masked by then."""
        rendered = super().render_template(content, *args, **kwargs)
        if any(content is given for given in (self.args, self.properties, self.env)):
            from jvmpods.masking import mask_secrets

            mask_secrets(rendered)
        return rendered

    def execute(self, context: Context) -> Any:
        return self._new_execution(context).run()

    def execute_complete(self, context: Context, event: Any = None) -> Any:
        """The trigger only says that there is something to collect. The pod has the outcome."""
        return self._new_execution(context).run(resumed=True)

    def resume_execution(self, next_method: str, next_kwargs: dict[str, Any] | None, context: Context) -> Any:
        if next_method == "__fail__":
            self._new_execution(context).cancel_deferred()
        return super().resume_execution(next_method, next_kwargs, context)

    def _new_execution(self, context: Context) -> Execution:
        from jvmpods.execution import Execution

        self._execution = Execution(self, context)
        return self._execution

    def on_kill(self) -> None:
        if self._execution is not None:
            self._execution.stop()

    def resolve_config(self, kwargs: Kwargs, bundle: DagBundle) -> ResolvedConfig:
        """For the command line, as is the next."""
        from jvmpods.request import job_config

        return job_config(self, kwargs, bundle)

    def launch_request(
        self, kwargs: Kwargs, purpose: Purpose, warn: Callable[[str], object], bundle: DagBundle
    ) -> LaunchRequest:
        from jvmpods.request import job_request

        return job_request(self, kwargs, purpose, warn, bundle)
