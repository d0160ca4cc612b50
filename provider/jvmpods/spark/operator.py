"""`SparkOperator`. A Dag file imports this, so what only a running task needs is imported when it runs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jvmpods import remote
from jvmpods.arguments import plain
from jvmpods.operators import JvmOperator, naming
from jvmpods.spark import arguments
from jvmpods.spark.secrets import guard_secrets, mask_conf
from jvmpods_api.reasons import LaunchError, Reason

if TYPE_CHECKING:
    from airflow.sdk import Context

    from jvmpods.job import Job

_INHERITED = (name for name in JvmOperator.template_fields if name not in arguments.NOT_INHERITED)
_TEMPLATED = tuple(dict.fromkeys((*arguments.TEMPLATED, *_INHERITED)))
Paths = str | Sequence[str] | None


class SparkOperator(JvmOperator):
    """Runs the image's own `spark-submit` in client mode, so that the task's pod is the driver.

    The arguments are those of `SparkSubmitOperator`, and those of `JvmOperator` that do not name a program.
    A path is relative to the Dag's file, `local://` in the image, or an address that Spark opens.

    :param master: by default the task's own cluster, where the executors are pods beside the driver.
    :param executor_pod_template: a Pod manifest for the executors, or the path of one.
    :param driver_memory: the driver's heap. Its pod gets that and Spark's overhead.
    :param openlineage_inject_parent_job_info: by default, whether OpenLineage reports this task.
    """

    template_fields: Sequence[str] = _TEMPLATED
    template_fields_renderers = {
        **{name: kind for name, kind in JvmOperator.template_fields_renderers.items() if name in _TEMPLATED},
        **dict.fromkeys(("conf", "application_args", "env_vars"), "json"),
    }
    _own_fields = _TEMPLATED
    _secret_fields = (*JvmOperator._secret_fields, "application_args", "env_vars")
    _spec_fields = (*JvmOperator._spec_fields, "executor_pod_template")
    ui_color = "#fde3cf"

    def __init__(
        self,
        *,
        application: str,
        conf: Mapping[str, Any] | None = None,
        files: Paths = None,
        py_files: Paths = None,
        archives: Paths = None,
        jars: Paths = None,
        driver_class_path: str | None = None,
        java_class: str | None = None,
        packages: Paths = None,
        exclude_packages: Paths = None,
        repositories: Paths = None,
        num_executors: int | str | None = None,
        total_executor_cores: int | str | None = None,
        executor_cores: int | str | None = None,
        executor_memory: str | None = None,
        driver_memory: str | None = None,
        keytab: str | None = None,
        principal: str | None = None,
        proxy_user: str | None = None,
        name: str | None = None,
        application_args: Sequence[Any] | None = None,
        env_vars: Mapping[str, Any] | None = None,
        verbose: bool = False,
        spark_binary: str | None = None,
        properties_file: str | None = None,
        yarn_queue: str | None = None,
        deploy_mode: str | None = None,
        openlineage_inject_parent_job_info: bool | None = None,
        openlineage_inject_transport_info: bool | None = None,
        master: str | None = None,
        executor_pod_template: Any = None,
        **kwargs: Any,
    ) -> None:
        arguments.refuse(kwargs)
        # Named, so that the Dag's defaults for other tasks do not fill them.
        program: dict[str, Any] = {**dict.fromkeys(arguments.NOT_INHERITED), "command": ["spark-submit"]}
        super().__init__(files=None, **program, **kwargs)
        self.application = application
        self.conf = conf
        self.files = files
        self.py_files = py_files
        self.archives = archives
        self.jars = jars
        self.driver_class_path = driver_class_path
        self.java_class = java_class
        self.packages = packages
        self.exclude_packages = exclude_packages
        self.repositories = repositories
        self.num_executors = num_executors
        self.total_executor_cores = total_executor_cores
        self.executor_cores = executor_cores
        self.executor_memory = executor_memory
        self.driver_memory = driver_memory
        self.keytab = keytab
        self.principal = principal
        self.proxy_user = proxy_user
        self.name = name
        self.application_args = application_args
        self.env_vars = env_vars
        self.verbose = verbose
        self.spark_binary = spark_binary
        self.properties_file = properties_file
        self.yarn_queue = yarn_queue
        self.deploy_mode = deploy_mode
        self.openlineage_inject_parent_job_info = openlineage_inject_parent_job_info
        self.openlineage_inject_transport_info = openlineage_inject_transport_info
        self.master = master
        self.executor_pod_template = executor_pod_template
        with naming(self.task_id):
            arguments.check({**vars(self), "application": application or ""})

    @classmethod
    def partial(cls, **kwargs: Any) -> Any:
        arguments.refuse(kwargs)
        with naming(kwargs.get("task_id", cls.__name__)):
            # What is missing here may yet be expanded.
            arguments.check({"master": "{{ expanded }}", **kwargs})
        return super().partial(**kwargs)

    def _mask(self, name: str, value: Any) -> None:
        super()._mask(name, value)
        if name == "conf" and isinstance(value, Mapping):
            mask_conf(value)
        elif name in (*arguments.PATHS, "repositories"):
            remote.mask(arguments.entries(value))
        elif name == "executor_pod_template":
            super()._mask("pod_template", value)

    def _job(self, context: Context | None) -> Job:
        from jvmpods.spark.submission import submitting

        job = super()._job(context)
        given = {name: plain(getattr(self, name)) for name in (*arguments.TEMPLATED, "verbose")}
        if context is None:
            self._check_and_mask(given, job)
            return submitting(job, given)
        with self._sparing_deferred_job(context, "The making of Spark's command"):
            from jvmpods.request import check_rendered
            from jvmpods.spark.lineage import lineage_conf
            from jvmpods_coordinator.airflow.installation import task_instance

            check_rendered(job)
            self._check_and_mask(given, job)
            if given["executor_pod_template"] and not arguments.on_kubernetes(given["master"]):
                self.log.warning("`executor_pod_template` is not used, since `master` is not Kubernetes.")
            of_this_try = lineage_conf(self, given["conf"] or {}, context)
            return submitting(job, given, task_instance(context["ti"]).key, of_this_try)
        return job

    def _check_and_mask(self, given: Mapping[str, Any], job: Job) -> None:
        try:
            arguments.check({**given, "application": given["application"] or ""}, rendered=True)
        except ValueError as error:
            message = f"The rendered arguments are not valid: {error}"
            raise LaunchError(Reason.INVALID_CONFIG, message) from None
        for name, value in given.items():
            self._mask(name, value)  # A subclass may have set it since it was rendered.
        guard_secrets(given, job.dag_folder)
