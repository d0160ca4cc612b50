"""The worker's side of jvmpods. Airflow's `classpath` is `jvmpods_coordinator.KubernetesJavaCoordinator`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jvmpods_coordinator.airflow.coordinator import KubernetesJavaCoordinator

__all__ = ["KubernetesJavaCoordinator"]


def __getattr__(name: str) -> Any:
    # On demand, since the CLI also runs where Airflow is not installed.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from jvmpods_coordinator.airflow import coordinator

    return getattr(coordinator, name)
