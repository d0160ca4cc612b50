"""The coordinator's uses of Airflow's underscored names, which tests/e2e/test_airflow_contract.py pins.

What differs between Airflow's releases is in `airflow_3_3` and `airflow_3_4`, which define the same names.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from airflow.dag_processing.bundles.base import BundleVersionLock
from airflow.sdk.api.datamodels._generated import BundleInfo, TaskInstance
from structlog.typing import FilteringBoundLogger

from jvmpods_coordinator.airflow.private_api.selection import installed
from jvmpods_coordinator.airflow.private_api.supervision import supervise

if TYPE_CHECKING:
    from airflow.dag_processing.bundles.base import BaseDagBundle

__all__ = ["BundleInfo", "TaskInstance", "bundle_folder", "installed", "locked_bundle", "supervise"]


@contextlib.contextmanager
def locked_bundle(info: BundleInfo, logger: FilteringBoundLogger) -> Iterator[BaseDagBundle]:
    """Bring a version of a bundle to the worker's disk, and keep it there."""
    bundle = installed.resolve_bundle(info, logger)
    with BundleVersionLock(bundle_name=bundle.name, bundle_version=bundle.version):
        yield bundle


def bundle_folder(name: str, logger: FilteringBoundLogger) -> Path:
    return installed.resolve_bundle(BundleInfo(name=name), logger).path
