"""Where a command's kwargs come from: a file, or Airflow's configuration."""

from __future__ import annotations

import importlib.util

from jvmpods_api.reasons import LaunchError, Reason
from jvmpods_coordinator.airflow.entries import CLASSPATH, Source, find_entry
from jvmpods_coordinator.airflow.version import require_coordinators
from jvmpods_coordinator.config.documents import read_map
from jvmpods_coordinator.config.kwargs import Kwargs, validate


def has_airflow() -> bool:
    return importlib.util.find_spec("airflow") is not None


def load(
    kwargs_file: str | None, key: str | None, queue: str | None = None, *, required: bool = True
) -> Source:
    """A JvmOperator needs no entry in Airflow's configuration, so for one that is not `required`."""
    if kwargs_file is not None:
        given = read_map(kwargs_file, "--kwargs")
        # A whole entry of [sdk] coordinators, as copied from Airflow's configuration.
        given = given["kwargs"] if "classpath" in given and "kwargs" in given else given
        return Source(validate(Kwargs, given, f"The kwargs in {kwargs_file}"))
    if not has_airflow():
        raise LaunchError(Reason.INVALID_CONFIG, "Airflow is not installed here, so pass --kwargs FILE.")
    if found := find_entry(key, queue, "--coordinator"):
        return found
    if not required:
        return Source(Kwargs())
    require_coordinators()
    message = f"[sdk] coordinators has no entry whose classpath is {CLASSPATH}."
    raise LaunchError(Reason.INVALID_CONFIG, f"{message} Add one, or pass --kwargs FILE or --dag-file FILE.")


def first_bundle() -> str | None:
    from jvmpods_coordinator.airflow.compat import conf

    bundles = conf.getjson("dag_processor", "dag_bundle_config_list", fallback=[])
    return str(bundles[0]["name"]) if isinstance(bundles, list) and bundles else None
