"""`JvmOperator`. A Dag file imports this, so what only a running task needs is imported when it runs."""

from __future__ import annotations

from collections.abc import Container, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from jinja2.nativetypes import NativeEnvironment

from jvmpods import arguments, remote, rendering
from jvmpods.base import JobOperator
from jvmpods.job import Job
from jvmpods.masking import mask_secrets

if TYPE_CHECKING:
    from airflow.sdk import Context


class JvmOperator(JobOperator):
    """Runs a Java program in a pod of its own: a `main`, a command, or with `image` alone the image's own.

    :param jar: as `java -jar`. A path is relative to the Dag's file; with `image:` it is one in the pod.
    :param classpath: as `java -cp`, with `main_class`. A folder stands for every JAR under it.
    :param command: as a container's, instead of those.
    :param args: the arguments of `main` or of the command. Here and below, what is not text goes as JSON.
    :param properties: system properties.
    :param env: variables.
    :param file_contents: the text of files, by their paths. No Kubernetes object has these five.
    :param working_dir: the folder in which the program starts. By default that of relative `files`.
    :param jar_conn_id: the connection for a `jar` or `classpath` that is an address.
    :param registry_conn_id: the connection with which the worker reads an image's own command.
    :param coordinator: the entry of `[sdk] coordinators` whose kwargs lie below this operator's.
    :param skip_on_exit_code: exit codes that skip the task instead of failing it.
    :param durable: whether the job outlives its worker, so that the next try can join it.
    :param deferrable: whether it gives its worker slot back. By default `[operators] default_deferrable`.
    :param container_resources: another name for `resources`, as in `KubernetesPodOperator`.

    The other arguments are the coordinator's kwargs of a pod, and mean the same.
    """

    template_fields: Sequence[str] = arguments.TEMPLATED
    template_fields_renderers = dict.fromkeys(
        ("command", "args", "properties", "env", "file_contents"), "json"
    )
    ui_color = "#d6efe7"

    def __init__(
        self,
        *,
        jar: str | None = None,
        classpath: str | Sequence[str] | None = None,
        main_class: str | None = None,
        command: Sequence[Any] | None = None,
        args: Sequence[Any] | None = None,
        properties: Mapping[str, Any] | None = None,
        env: Mapping[str, Any] | None = None,
        file_contents: Mapping[str, Any] | None = None,
        working_dir: str | None = None,
        jar_conn_id: str | None = None,
        registry_conn_id: str | None = None,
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
        files: Sequence[str] | Mapping[str, str] | None = None,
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
        self.command = arguments.paths_as_text(command)
        self.args = args
        self.properties = properties
        self.env = env
        self.file_contents = file_contents
        self.working_dir = arguments.paths_as_text(working_dir)
        self.jar_conn_id = jar_conn_id
        self.registry_conn_id = registry_conn_id
        self.image = image
        self.coordinator = coordinator
        self.durable = durable
        self.deferrable = deferrable
        self.skip_on_exit_code = (
            [skip_on_exit_code] if isinstance(skip_on_exit_code, int) else skip_on_exit_code
        )
        if resources and container_resources:
            raise ValueError(f"{self.task_id}: resources and container_resources are the same: keep one.")
        self.pod_kwargs = arguments.pod_kwargs(locals())
        try:
            arguments.check(vars(self))
        except ValueError as error:
            raise ValueError(f"{self.task_id}: {error}") from None

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        arguments.check_partial(kwargs)
        return super().partial(**arguments.without_resources(kwargs))

    def render_template(
        self,
        content: Any,
        context: Context,
        jinja_env: jinja2.Environment | None = None,
        seen_oids: set[int] | None = None,
    ) -> Any:
        """Airflow stores the rendered fields before `execute`, so their secrets must be masked by then."""
        env = jinja_env or self.get_template_env()
        if content is self.file_contents:
            env = env.overlay(keep_trailing_newline=True)
        rendered = content
        with self._sparing_deferred_job(context, "A template"):
            rendered = self._render_keeping_text(content, context, env, seen_oids)
        if any(content is getattr(self, name) for name in arguments.MAY_HOLD_SECRETS):
            mask_secrets(rendered)
        if content is self.jar or content is self.classpath:
            remote.mask(rendered)
        return rendered

    def _render_keeping_text(
        self, content: Any, context: Context, env: jinja2.Environment, seen_oids: set[int] | None
    ) -> Any:
        if isinstance(content, str) and not content.endswith(tuple(self.template_ext)):
            if id(content) in (seen_oids or ()) or rendering.is_literal(content, env):
                return content
            if isinstance(env, NativeEnvironment) and rendering.ends_as_text(content, vars(self)):
                return rendering.render_value(content, context, env)
        return super().render_template(content, context, env, seen_oids)

    def _job(self, context: Context | None) -> Job:
        return Job(
            dag_id=self.dag_id,
            task_id=self.task_id,
            queue=self.queue,
            dag_folder=Path(self.dag.fileloc).parent,
            coordinator=self.coordinator,
            jar=self.jar,
            classpath=self.classpath,
            main_class=self.main_class,
            command=_listed(self.command),
            args=_listed(self.args),
            properties=self.properties,
            env=self.env,
            file_contents=self.file_contents,
            working_dir=self.working_dir,
            jar_conn_id=self.jar_conn_id,
            registry_conn_id=self.registry_conn_id,
            pod_kwargs={**self.pod_kwargs, "image": self.image, "durable": self.durable},
            deferrable=self.deferrable,
            skip_on_exit_code=self.skip_on_exit_code,
            do_xcom_push=self.do_xcom_push,
        )


def _listed(value: Any) -> Any:
    """The XComs of a mapped task come as a lazy sequence."""
    return list(value) if isinstance(value, Sequence) and not isinstance(value, str | bytes) else value
