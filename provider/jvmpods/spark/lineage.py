"""The settings with which OpenLineage's listener in Spark reports under the task's run."""

from __future__ import annotations

from collections.abc import Mapping
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from jvmpods.masking import mask_secrets
from jvmpods_coordinator.airflow.compat import conf as airflow_conf

if TYPE_CHECKING:
    from airflow.sdk import Context


def lineage_conf(task: Any, conf: Mapping[str, Any], context: Context) -> dict[str, str]:
    """Return those that the task's own `conf` leaves open."""
    parent, transport = task.openlineage_inject_parent_job_info, task.openlineage_inject_transport_info
    if not _is_reported(task):
        if parent or transport:
            task.log.warning("Spark gets no lineage settings, since OpenLineage does not report this task.")
        return {}
    from airflow.providers.openlineage.utils import spark

    if transport is None:
        transport = airflow_conf.getboolean("openlineage", "spark_inject_transport_info", fallback=False)
    settings = dict(conf)
    if parent is not False:
        settings = spark.inject_parent_job_information_into_spark_properties(settings, context)
    if transport:
        settings = spark.inject_transport_information_into_spark_properties(settings, context)
    added = {key: str(value) for key, value in settings.items() if key not in conf}
    for key in added:
        if key.endswith(".auth.apiKey"):  # The provider gives the header's value, to which Spark adds Bearer.
            added[key] = added[key].removeprefix("Bearer ")
    mask_secrets(added)
    return added


def _is_reported(task: Any) -> bool:
    if find_spec("airflow.providers.openlineage") is None:
        return False
    from airflow.providers.openlineage import conf

    if conf.is_disabled():
        return False
    from airflow.providers.openlineage.utils import utils

    return bool(utils.is_selective_lineage_enabled(task)) and not utils.is_operator_disabled(task)
