"""Gives our listener to each of Airflow's processes. All of them import this, so it must stay light."""

from __future__ import annotations

from typing import TYPE_CHECKING

from jvmpods import listener

try:
    from airflow.sdk.plugins_manager import AirflowPlugin
except ImportError:  # Airflow 3.1
    if not TYPE_CHECKING:
        from airflow.plugins_manager import AirflowPlugin


class JvmPodsPlugin(AirflowPlugin):
    name = "jvmpods"
    listeners = [listener]
