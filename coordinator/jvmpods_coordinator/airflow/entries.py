"""Finds our entries of `[sdk] coordinators`."""

from __future__ import annotations

import pkgutil
from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.config.kwargs import Kwargs, validate
from jvmpods_coordinator.launch.client import ACCESS_KWARGS, ClusterAccess, client_for
from jvmpods_coordinator.launch.elsewhere import LazyClient

CLASSPATH = "jvmpods_coordinator.KubernetesJavaCoordinator"


@dataclass(frozen=True)
class Source:
    kwargs: Kwargs
    key: str | None = None
    """In [sdk] coordinators, if the kwargs are from there."""
    queues: tuple[str, ...] = ()


def find_entry(
    key: str | None, queue: str | None, option: str, only: Collection[str] | None = None
) -> Source | None:
    """By its key, or else by the queue, or else the only one. `option` is how a user gives the key.

    With `only`, the other kwargs are neither read nor checked.
    """
    entries = _sdk_option("coordinators")
    if key and _is_ours(entries.get(key)):
        entries = {key: entries[key]}  # Telling whose the others are would import their classes.
    ours = {name: entry for name, entry in entries.items() if _is_ours(entry)}
    if not (ours or key):
        return None
    routes = _sdk_option("queue_to_coordinator")
    routed = routes.get(queue or "")
    key = key or (routed if routed in ours else next(iter(ours)) if len(ours) == 1 else None)
    if key is None or key not in ours:
        choices = ", ".join(ours) or f"[sdk] coordinators has no entry whose classpath is {CLASSPATH}"
        unknown = f"jvmpods has no coordinator {key!r}. " if key else "jvmpods has several coordinators. "
        raise LaunchError(Reason.INVALID_CONFIG, f"{unknown}Choose one with {option}: {choices}.")
    given = ours[key].get("kwargs", {})
    if only is not None:
        given = {name: given[name] for name in only if name in given}
    kwargs = validate(Kwargs, given, f"The kwargs of the coordinator {key}")
    return Source(kwargs, key, tuple(name for name, routed in routes.items() if routed == key))


def configured_accesses() -> list[ClusterAccess]:
    """Each way to a cluster that an entry of ours has. With no entry, a job takes the default one."""
    keys = [key for key, entry in _sdk_option("coordinators").items() if _is_ours(entry)]
    sources = (find_entry(key, None, "its key", ACCESS_KWARGS) for key in keys)
    accesses = dict.fromkeys(ClusterAccess.of(source.kwargs) for source in sources if source)
    return list(accesses) or [ClusterAccess()]


def configured_clients() -> list[LazyClient]:
    return [partial(client_for, access) for access in configured_accesses()]


def _sdk_option(name: str) -> dict[str, Any]:
    # Late, since the command line also runs where Airflow is not installed.
    from jvmpods_coordinator.airflow.compat import conf

    try:
        value = conf.getjson("sdk", name, fallback={})
    except Exception as error:
        message = f"[sdk] {name} is not JSON: {error.__cause__ or error}"
        raise LaunchError(Reason.INVALID_CONFIG, message) from None
    if not isinstance(value, dict | None):
        raise LaunchError(Reason.INVALID_CONFIG, f"[sdk] {name} must be a JSON object.")
    return value or {}


def _is_ours(entry: Any) -> bool:
    try:
        # The name alone will do, and Airflow before 3.3 cannot import the class.
        name = entry["classpath"]
        return name == CLASSPATH or issubclass(pkgutil.resolve_name(name), pkgutil.resolve_name(CLASSPATH))
    except (AttributeError, ImportError, KeyError, TypeError, ValueError):
        return False
