"""Chooses the module for the Airflow that is installed."""

from __future__ import annotations

from typing import TYPE_CHECKING

import airflow

from jvmpods_coordinator.airflow.version import NATIVE_DAGS_SINCE, series_of

# Not from the package's metadata, which is slow to find.
if TYPE_CHECKING or series_of(airflow.__version__) >= NATIVE_DAGS_SINCE:
    from jvmpods_coordinator.airflow.private_api import airflow_3_4 as installed
else:
    from jvmpods_coordinator.airflow.private_api import airflow_3_3 as installed

__all__ = ["installed"]
