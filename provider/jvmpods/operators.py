"""`JvmOperator`. A Dag file imports this, so what only a running task needs is imported when it runs."""

from __future__ import annotations

import contextlib
from collections.abc import Container, Iterator, Mapping, Sequence
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jvmpods import arguments, kpo_names, mapped, pod_arguments
from jvmpods.job import ClusterChoice, Job
from jvmpods.masking import mask_secrets
from jvmpods.rendering import RenderingOperator

if TYPE_CHECKING:
    from airflow.sdk import Context

_TEMPLATED = tuple(dict.fromkeys((*arguments.TEMPLATED, *pod_arguments.TEMPLATED)))


class JvmOperator(RenderingOperator):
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
    :param kubernetes_conn_id: the connection that names the cluster. By default the coordinator's is used.
    :param coordinator: the entry of `[sdk] coordinators` whose kwargs lie below this operator's.
    :param skip_on_exit_code: exit codes that skip the task instead of failing it.
    :param fail_on_exit_code: exit codes that fail the task with no retry.
    :param durable: whether the job outlives its worker, so that the next try can join it.
    :param deferrable: whether it gives its worker slot back. By default `[operators] default_deferrable`.
    :param logging_interval: how often a deferred job's new output reaches the log, or None for never.
    :param links: buttons on the task's page: addresses by name, with `{pod}`, `{namespace}` and `{node}`.
    :param container_resources: another name for `resources`, as in `KubernetesPodOperator`.

    The other arguments are the coordinator's kwargs of a pod, and mean the same. Each argument is an
    attribute, which is read when the task runs.
    """

    template_fields: Sequence[str] = _TEMPLATED
    template_fields_renderers = dict.fromkeys(
        (
            *("command", "args", "properties", "env", "file_contents", "links"),
            *("jvm_args", "entrypoint", "container_resources", "jar_volumes"),
        ),
        "json",
    )
    _own_fields: Sequence[str] = _TEMPLATED
    _secret_fields: Sequence[str] = (*arguments.MAY_HOLD_SECRETS, "jvm_args", "entrypoint")
    _spec_fields: Sequence[str] = ("jvm_args", "entrypoint", "pod_template", "jar_volumes")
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
        kubernetes_conn_id: str | None = None,
        coordinator: str | None = None,
        skip_on_exit_code: int | Container[int] | None = None,
        fail_on_exit_code: int | Container[int] | None = None,
        logging_interval: float | timedelta | None = 300,
        links: Mapping[str, str] | None = None,
        durable: bool = True,
        deferrable: bool | None = None,
        detach_timeout: float | timedelta | None = None,
        image: str | None = None,
        resources: Any = None,
        container_resources: Any = None,
        oom_retry_memory: str | None = None,
        image_has_shell: bool | None = None,
        entrypoint: Sequence[str] | None = None,
        java_executable: str | None = None,
        jvm_args: Sequence[str] | None = None,
        namespace: str | None = None,
        jar_volumes: Sequence[Mapping[str, Any]] | None = None,
        service_account: str | None = None,
        files: Sequence[str] | Mapping[str, str] | None = None,
        pod_template: Any = None,
        launch_timeout: float | timedelta | None = None,
        task_startup_timeout: float | timedelta | None = None,
        task_timeout: float | timedelta | None = None,
        reconnect_timeout: float | timedelta | None = None,
        failed_pod_ttl: float | timedelta | None = None,
        warm_pods: int | None = None,
        warm_idle_timeout: float | timedelta | None = None,
        warm_max_age: float | timedelta | None = None,
        warm_preload: bool | None = None,
        class_archive: bool | None = None,
        **kwargs: Any,
    ) -> None:
        kpo_names.refuse(type(self), kwargs.get("task_id"), kwargs)
        super().__init__(resources=None, **kwargs)
        self.jar = jar
        self.classpath = classpath
        self.main_class = main_class
        self.command = command
        self.args = args
        self.properties = properties
        self.env = env
        self.file_contents = file_contents
        self.working_dir = working_dir
        self.jar_conn_id = jar_conn_id
        self.registry_conn_id = registry_conn_id
        self.kubernetes_conn_id = kubernetes_conn_id
        self.coordinator = coordinator
        self.skip_on_exit_code = arguments.exit_codes(skip_on_exit_code)
        self.fail_on_exit_code = arguments.exit_codes(fail_on_exit_code)
        self.logging_interval = logging_interval
        self.links = links
        self.durable = durable
        self.deferrable = deferrable
        self.detach_timeout = detach_timeout
        self.image = image
        self.oom_retry_memory = oom_retry_memory
        self.image_has_shell = image_has_shell
        self.entrypoint = entrypoint
        self.java_executable = java_executable
        self.jvm_args = jvm_args
        self.namespace = namespace
        self.jar_volumes = jar_volumes
        self.service_account = service_account
        self.files = files
        self.pod_template = pod_template
        self.launch_timeout = launch_timeout
        self.task_startup_timeout = task_startup_timeout
        self.task_timeout = task_timeout
        self.reconnect_timeout = reconnect_timeout
        self.failed_pod_ttl = failed_pod_ttl
        self.warm_pods = warm_pods
        self.warm_idle_timeout = warm_idle_timeout
        self.warm_max_age = warm_max_age
        self.warm_preload = warm_preload
        self.class_archive = class_archive
        defaults, from_mapped = kwargs.get("default_args") or {}, vars(self)["_BaseOperator__from_mapped"]
        with naming(self.task_id):
            self.container_resources = pod_arguments.one_size(
                resources, container_resources, defaults, mapped=from_mapped
            )
            # Airflow knows by its identity the XCom that a task is mapped over, which it must not render.
            for name in () if from_mapped else _TEMPLATED:
                # So a cluster policy finds one form, and Airflow an XCom inside a Kubernetes object.
                if (value := arguments.plain(given := getattr(self, name))) is not given and value != given:
                    setattr(self, name, value)
            arguments.check(vars(self))
            arguments.check_program(vars(self))
            pod_arguments.check(vars(self))
        # The function of `@task.jvm` takes defaults too.
        kpo_names.warn_of_defaults(type(self), defaults.keys() - vars(self).get("op_kwargs", {}).keys())

    @property
    def resources(self) -> Any:
        """The pod's, in place of Airflow's own attribute of this name."""
        return self.container_resources

    @resources.setter
    def resources(self, value: Any) -> None:
        if not pod_arguments.is_airflows_own(value):
            self.container_resources = value

    @staticmethod
    def _convert_resources(resources: Any) -> Any:
        return resources

    @classmethod
    def get_serialized_fields(cls) -> frozenset[str]:
        """The scheduler could not read a pod's `resources` as Airflow's own."""
        return frozenset(super().get_serialized_fields()) - {"resources"}  # type: ignore[no-untyped-call]

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        check_partial(cls, kwargs)
        made = super().partial(**pod_arguments.for_mapping(kwargs))
        del made.kwargs["resources"]
        made.__class__ = mapped.Partial
        return made

    def _job(self, context: Context | None) -> Job:
        given = {name: arguments.plain(getattr(self, name)) for name in arguments.TEMPLATED}
        of_the_pod = {"durable": True, **pod_arguments.pod_kwargs(vars(self))}
        if context is not None and self.jvm_args:
            mask_secrets(of_the_pod["jvm_args"])  # A subclass may have set them since they were rendered.
        flags, properties = of_the_pod.get("jvm_args"), given["properties"] or {}
        if self._secret_flags and isinstance(flags, list) and isinstance(properties, dict):
            # As properties they travel over the link, and stand in no Kubernetes object.
            secret = [flag for flag in flags if isinstance(flag, str) and flag in self._secret_flags]
            of_the_pod["jvm_args"] = [flag for flag in flags if flag not in secret]
            given["properties"] = dict(flag[2:].partition("=")[::2] for flag in secret) | properties
        del given["image"]
        return Job(
            dag_id=self.dag_id,
            task_id=self.task_id,
            queue=self.queue,
            dag_folder=Path(self.dag.fileloc).parent,
            cluster=ClusterChoice(given.pop("kubernetes_conn_id")),
            pod_kwargs=of_the_pod,
            deferrable=self.deferrable,
            skip_on_exit_code=arguments.exit_codes(self.skip_on_exit_code),
            fail_on_exit_code=arguments.exit_codes(self.fail_on_exit_code),
            logging_interval=arguments.seconds(self.logging_interval),
            do_xcom_push=self.do_xcom_push,
            **given,
        )


mapped.add_attributes(JvmOperator)


def check_partial(operator: type[JvmOperator], kwargs: Mapping[str, Any]) -> None:
    """Airflow makes a mapped task's operator only when it runs. What is missing here may yet be expanded."""
    task_id = kwargs.get("task_id", operator.__name__)
    kpo_names.refuse(operator, task_id, kwargs)
    with naming(task_id):
        given = pod_arguments.without_resources(kwargs)
        arguments.check(given)
        pod_arguments.check(given)


@contextlib.contextmanager
def naming(task_id: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{task_id}: {error}") from None
    except RecursionError:
        raise ValueError(f"{task_id}: an argument is nested too deeply, or contains itself.") from None
