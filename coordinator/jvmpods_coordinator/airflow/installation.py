"""What a launch needs to know about the Airflow around it, from public interfaces."""

from __future__ import annotations

import base64
import contextlib
import json
import time
from collections.abc import Callable
from typing import Any

import airflow

from jvmpods_api.kube.credentials import own_namespace
from jvmpods_api.models import Instance, digest
from jvmpods_api.reasons import Reason
from jvmpods_coordinator.airflow.compat import conf
from jvmpods_coordinator.airflow.version import untested
from jvmpods_coordinator.launch.wait import LaunchDeadline

_TOKEN_MARGIN = 30.0
_SHORTEST_DEADLINE = 5.0
_PARSE_MARGIN = 5.0


def installation_id() -> str:
    """Tells apart the Airflow installations that share a namespace for their pods."""
    urls = conf.get("api", "base_url", fallback=""), conf.get("core", "execution_api_server_url", fallback="")
    return digest(*urls, own_namespace())


def warn_if_untested(warn: Callable[[str], object]) -> None:
    # Not from the package's metadata, which is slow to find.
    if warning := untested(airflow.__version__):
        warn(warning)


def task_instance(ti: Any) -> Instance:
    map_index = -1 if ti.map_index is None else ti.map_index
    # From Airflow 3.4 on, a region too tells a task's instances apart.
    region = (str(ti.region_id), ti.region_index) if hasattr(ti, "region_id") else ()
    return Instance(
        id=str(ti.id),
        key=digest(installation_id(), ti.dag_id, ti.run_id, ti.task_id, map_index, *region),
        dag_id=ti.dag_id,
        task_id=ti.task_id,
        run_id=ti.run_id,
        map_index=map_index,
        try_number=ti.try_number,
    )


def task_deadline(launch_timeout: float, client: Any) -> LaunchDeadline:
    """Once the task's token has expired, not even a failure can be reported."""
    with contextlib.suppress(AttributeError, IndexError, KeyError, TypeError, ValueError):
        claims = json.loads(base64.urlsafe_b64decode(client.auth.token.split(".")[1] + "=="))
        left = claims["exp"] - time.time()
        seconds = max(left - _TOKEN_MARGIN, min(left / 2, _SHORTEST_DEADLINE), 0)
        if seconds < launch_timeout:
            origin = "the task's Airflow token, which lives for [scheduler] task_queued_timeout from queueing"
            return LaunchDeadline(seconds, Reason.TOKEN_EXPIRING, origin)
    return LaunchDeadline(launch_timeout)


def parse_deadline(launch_timeout: float) -> LaunchDeadline:
    limit = conf.getfloat("core", "dagbag_import_timeout", fallback=30)
    seconds = max(limit - _PARSE_MARGIN, limit / 2)
    if 0 < seconds < launch_timeout:
        return LaunchDeadline(seconds, origin="[core] dagbag_import_timeout")
    return LaunchDeadline(launch_timeout)
