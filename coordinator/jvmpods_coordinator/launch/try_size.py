"""The size of one try: more memory after a lack of it, and the line that says what was chosen by whom."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Mapping
from decimal import Decimal

from structlog.typing import FilteringBoundLogger

from jvmpods_api.kube.errors import ApiError
from jvmpods_api.kube.quantity import parse_quantity
from jvmpods_api.models import Instance, JobKind, Json
from jvmpods_api.pod.merge import merge
from jvmpods_api.pod.template import task_container, with_task_container
from jvmpods_api.reasons import Reason
from jvmpods_coordinator.config.layering import ResolvedConfig
from jvmpods_coordinator.config.memory import chosen_heap, is_fixed_size
from jvmpods_coordinator.config.resources import limit_of
from jvmpods_coordinator.launch.client import KubeClient
from jvmpods_coordinator.launch.request import LaunchRequest
from jvmpods_coordinator.launch.task import list_tries
from jvmpods_link.protocol.constants import DEFAULT_HEAP_VARIABLE

RECORD_SECONDS = 24 * 3600
"""A failed JvmTask is all that tells the next try of a lack of memory, so it stays at least this long."""

_LACK_OF_MEMORY = (Reason.OOM_KILLED, Reason.HEAP_EXHAUSTED)
_LONGEST_LOOKUP = 20.0
_NO_ENV: Mapping[str, str] = {}


def sized_for_try(
    config: ResolvedConfig,
    instance: Instance,
    client: KubeClient,
    log: FilteringBoundLogger,
    *,
    rescheduled: bool = False,
) -> ResolvedConfig:
    """Apply `oom_retry_memory`. A `rescheduled` try has run before, with the same number."""
    settings, limit = config.settings, limit_of(task_container(config.template), "memory")
    if not (settings.oom_retry_memory and limit):
        return config
    kept = max(settings.failed_pod_ttl, RECORD_SECONDS)
    config = config._replace(settings=settings.model_copy(update={"failed_pod_ttl": kept}))
    if "failed_pod_ttl" in settings.model_fields_set and settings.failed_pod_ttl < kept:
        log.info("For `oom_retry_memory`, a failed JvmTask stays for a day instead of `failed_pod_ttl`.")
    earlier = _earlier_tries(config, instance, client, log) if instance.try_number > 1 or rescheduled else []
    if too_small := max(_limits_that_failed(earlier), key=parse_quantity, default=None):
        return _after_lack_of_memory(config, limit, too_small, settings.oom_retry_memory, log)
    return config


def log_size(request: LaunchRequest, log: FilteringBoundLogger, job_env: Mapping[str, str] = _NO_ENV) -> None:
    if request.config.enlarged and (chosen := _chosen_heap(request, job_env)) and is_fixed_size(chosen[0]):
        log.warning(f"The heap stays at {chosen[0]}, which {chosen[1]} sets. Remove that to let it grow too.")
    log.info(describe_size(request, job_env))


def describe_size(request: LaunchRequest, job_env: Mapping[str, str] = _NO_ENV) -> str:
    origins, container = request.config.origins, task_container(request.recipe.template)

    def origin(setting: str) -> str:
        if request.config.enlarged and setting.endswith(".memory"):
            return f"`oom_retry_memory` in {origins.of('oom_retry_memory')}"
        return origins.of(setting) or "default"

    parts = [f"Image {container['image']} ({origin('image')})"]
    for kind in ("limits", "requests"):
        given = sorted(((container.get("resources") or {}).get(kind) or {}).items())
        listed = [f"{name} {value} ({origin(f'resources.{kind}.{name}')})" for name, value in given if value]
        parts.append(f"{kind.capitalize()}: {', '.join(listed) or 'none'}")
    ours = [entry["value"] for entry in container.get("env") or [] if entry["name"] == DEFAULT_HEAP_VARIABLE]
    if chosen := _chosen_heap(request, job_env):
        flag, place = chosen
        setting = place if place == "jvm_args" else f"env.{place}"
        source = "the job's `env`" if place in job_env and place != "jvm_args" else origin(setting)
        heap = f"{flag} ({place} in {source})"
    elif ours:
        chooser = "the command" if request.recipe.job is JobKind.COMMAND else "the image or a Secret"
        heap = f"{ours[0]} (from the memory limit, unless {chooser} chooses one)"
    elif limit_of(container, "memory") and _chosen_heap(request, _NO_ENV):
        heap = "from the memory limit, since the job's `env` replaces the variable that chose one"
    else:
        heap = "the JVM's own choice"
    return ". ".join([*parts, f"Heap: {heap}."])


def _chosen_heap(request: LaunchRequest, job_env: Mapping[str, str]) -> tuple[str, str] | None:
    env = list(task_container(request.recipe.template).get("env") or [])
    env += [{"name": name, "value": value} for name, value in job_env.items()]
    return chosen_heap({"env": env}, request.settings, request.files.text)


def _earlier_tries(
    config: ResolvedConfig, instance: Instance, client: KubeClient, log: FilteringBoundLogger
) -> list[Json]:
    give_up_at = time.monotonic() + min(_LONGEST_LOOKUP, config.settings.launch_timeout)
    while True:
        try:
            return list_tries(client, config.settings.namespace, instance)
        except ApiError as error:
            if not error.transient or time.monotonic() > give_up_at:
                log.warning(f"Cannot list earlier tries, so `oom_retry_memory` does not apply: {error}")
                return []
            time.sleep(min(max(1, error.retry_after), _LONGEST_LOOKUP))


def _limits_that_failed(tasks: list[Json]) -> Iterator[str]:
    for task in tasks:
        lacked_memory = (task.get("status") or {}).get("reason") in _LACK_OF_MEMORY
        if lacked_memory and (limit := limit_of(task_container(task["spec"]["pod"]["template"]), "memory")):
            yield limit


def _after_lack_of_memory(
    config: ResolvedConfig, usual: str, too_small: str, most: str, log: FilteringBoundLogger
) -> ResolvedConfig:
    doubled = parse_quantity(too_small) * 2
    limit = most if doubled >= parse_quantity(most) else _mebibytes(doubled)
    cause = f"An earlier try ran out of memory with a limit of {too_small}"
    if parse_quantity(max(limit, usual, key=parse_quantity)) <= parse_quantity(too_small):
        log.warning(f"{cause}, and `oom_retry_memory` allows no more than {most}. Raise it.")
    if (factor := parse_quantity(limit) / parse_quantity(usual)) <= 1:
        return config
    resources = {"limits": {"memory": limit}}
    if asked := (task_container(config.template)["resources"].get("requests") or {}).get("memory"):
        scaled = _mebibytes(round(parse_quantity(str(asked)) * factor, 3))
        resources["requests"] = {"memory": min(limit, scaled, key=parse_quantity)}
    cold = " It starts cold, and leaves the warm pods alone." if config.settings.warm_pods else ""
    log.info(f"{cause}, so this one gets {limit} instead of {usual} (`oom_retry_memory` is {most}).{cold}")
    return config._replace(
        settings=config.settings.model_copy(update={"warm_pods": 0}),
        template=merge(config.template, with_task_container(resources=resources), keep_nulls=True),
        enlarged=True,
    )


def _mebibytes(size: Decimal) -> str:
    return f"{math.ceil(size / 2**20)}Mi"
