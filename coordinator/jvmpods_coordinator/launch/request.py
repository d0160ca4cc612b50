"""Everything that a launch asks of the operator, worked out without a cluster."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from jvmpods_api.models import Instance, PodRecipe, PoolRequest, Purpose, TaskSpec, digest
from jvmpods_api.pod.build import PodSettings, build_pod
from jvmpods_api.pod.merge import merge
from jvmpods_api.pod.template import TemplateError, task_container, with_task_container
from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.config.files import only_on_worker, read_files
from jvmpods_coordinator.config.kwargs import PodKwargs
from jvmpods_coordinator.config.layering import ResolvedConfig
from jvmpods_coordinator.config.memory import default_heap
from jvmpods_coordinator.config.resources import default_requests, limit_of
from jvmpods_coordinator.config.sizes import check_sizes
from jvmpods_coordinator.config.templates import env_entries
from jvmpods_coordinator.config.warm_pods import check_warm_pods
from jvmpods_coordinator.jars.describe import JarSet, JavaCommand, describe_jars
from jvmpods_coordinator.jars.duplicates import warn_of_duplicates
from jvmpods_link.protocol.constants import DEFAULT_HEAP_VARIABLE
from jvmpods_link.protocol.messages import PROTOCOL_VERSION


class LaunchRequest(NamedTuple):
    purpose: Purpose
    name_hint: str
    recipe: PodRecipe
    config: ResolvedConfig
    to_send: dict[str, str]
    instance: Instance | None = None
    warm: PoolRequest | None = None
    deferrable: bool = False

    @property
    def settings(self) -> PodKwargs:
        return self.config.settings

    @property
    def durable(self) -> bool:
        """Whether a later worker may come for the JVM."""
        return self.detach_timeout(retries_left=True) > 0

    def detach_timeout(self, *, retries_left: bool) -> float:
        """For how long the JVM outlasts its worker: not at all, unless a resume or a retry would come."""
        awaited = self.deferrable or (self.settings.durable and retries_left)
        return self.settings.detach_timeout if awaited and self.purpose is Purpose.TASK else 0

    def spec(self, secret_hash: str, launch_timeout: float) -> TaskSpec:
        return TaskSpec(
            protocol=PROTOCOL_VERSION,
            purpose=self.purpose,
            secret_hash=secret_hash,
            pod=self.recipe,
            instance=self.instance,
            warm=self.warm,
            durable=self.durable,
            launch_timeout_seconds=round(launch_timeout, 1),
            # The others report their own failures, and a parse comes again every 30 s.
            ttl_seconds_after_finished=self.settings.failed_pod_ttl if self.purpose is Purpose.TASK else 0,
        )


def build_request(
    purpose: Purpose,
    name_hint: str,
    config: ResolvedConfig,
    command: JavaCommand,
    warn: Callable[[str], object],
    *,
    installation: str = "",
    instance: Instance | None = None,
    deferrable: bool = False,
    jars: JarSet | None = None,
) -> LaunchRequest:
    """`installation` keeps the pools of two Airflows apart. `jars` stands for those of the command."""
    if jars is None:
        jars = describe_jars(command, config.settings.jar_volumes)
        if not (command.job or config.settings.classpath):
            warn_of_duplicates(command.classpath, jars.jars, warn)
    recipe = build_recipe(config, command, jars, warn)
    pooled = purpose in (Purpose.TASK, Purpose.WARM)
    warm = _pool_request(config, command, installation) if pooled else None
    return LaunchRequest(purpose, name_hint, recipe, config, jars.to_send, instance, warm, deferrable)


def build_recipe(
    config: ResolvedConfig, command: JavaCommand, jars: JarSet, warn: Callable[[str], object]
) -> PodRecipe:
    settings, container = config.settings, task_container(config.template)
    check_sizes(config.template, [*settings.entrypoint, *settings.jvm_args])
    with config.origins.blaming("files"):
        files = read_files(config.files)
    with config.origins.blaming("resources.limits.memory"):
        heap = default_heap(container, settings, files, warn)
    if settings.oom_retry_memory and limit_of(container, "memory") is None:
        warn("`oom_retry_memory` has no limit to double. Set resources.limits.memory too.")
    variables = {entry["name"] for entry in container.get("env") or []}
    if "USE_SYSTEM_CA_CERTS" in variables and not settings.entrypoint:
        warn(
            "USE_SYSTEM_CA_CERTS is read by the image's ENTRYPOINT, which a pod does not run by itself. For "
            'Temurin, set `entrypoint` to ["/__cacert_entrypoint.sh"].'
        )
    defaults = with_task_container(
        # One that the template sets keeps its place there, after the variables that it refers to.
        env=[entry for entry in env_entries(command.env) if entry["name"] not in variables],
        resources={"requests": default_requests(container, jars.sent_bytes, warn)},
    )
    marker = with_task_container(env=env_entries({DEFAULT_HEAP_VARIABLE: heap})) if heap else {}
    # The SDK would catch the error, and the next try get no more memory. A later flag of the user's wins.
    exit_flag = ["-XX:+ExitOnOutOfMemoryError"] if settings.oom_retry_memory and not command.job else []
    recipe = PodRecipe(
        template=merge(defaults, config.template, marker, keep_nulls=True),
        entrypoint=settings.entrypoint,
        java_executable=settings.java_executable,
        jvm_args=[*filter(None, [heap]), *exit_flag, *settings.jvm_args],
        main_class=command.main_class,
        job=command.job,
        jars=jars.jars,
        jar_volumes=jars.volumes,
        files=files,
        image_has_shell=settings.image_has_shell,
        preload=settings.warm_preload,
        class_archive=None if settings.class_archive else False,
        startup_timeout_seconds=settings.task_startup_timeout,
        reconnect_timeout_seconds=settings.reconnect_timeout,
    )
    try:
        mounts = task_container(build_pod(recipe, PodSettings(), {}))["volumeMounts"]
    except TemplateError as error:
        raise LaunchError(Reason.INVALID_CONFIG, f"The pod cannot be built: {error}.") from None
    if settings.warm_pods:
        check_warm_pods(recipe)
    shared = [mount["mountPath"] for mount in mounts if mount.get("name") != "jvmpods-tmp"]
    for path in only_on_worker(settings.jvm_args, shared):
        warn(f"jvm_args names {path}, a file of the worker. Unless the image has it too, list it in `files`.")
    return recipe


def _pool_request(config: ResolvedConfig, command: JavaCommand, installation: str) -> PoolRequest | None:
    settings, queue = config.settings, config.match_context.queue
    if not settings.warm_pods:
        return None
    return PoolRequest(
        pods=settings.warm_pods,
        idle_timeout_seconds=settings.warm_idle_timeout,
        max_age_seconds=settings.warm_max_age,
        lineage=digest(installation, command.bundle, command.main_class, queue, config.matches),
    )
