"""The worker's side of jvmpods. Airflow's `classpath` is `jvmpods_coordinator.KubernetesJavaCoordinator`."""

from __future__ import annotations

import gc
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jvmpods_coordinator.airflow.coordinator import KubernetesJavaCoordinator

__all__ = ["KubernetesJavaCoordinator"]


def __getattr__(name: str) -> Any:
    # On demand, since the CLI also runs where Airflow is not installed.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Imports leave no garbage, and a new worker's task waits for each look for some.
    collecting = gc.isenabled()
    gc.disable()
    try:
        from jvmpods_coordinator.airflow import coordinator
    finally:
        if collecting:
            gc.enable()
    return getattr(coordinator, name)
