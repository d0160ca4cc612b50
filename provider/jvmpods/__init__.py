"""The Airflow provider, whose operators run any Java program as a task, in a pod."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jvmpods.exceptions import JobError, JobFailed, LaunchFailed, NoCapacity, OutOfMemory, PodLost
    from jvmpods.operators import JvmOperator
    from jvmpods.pod_operator import JvmPodOperator as JvmPodOperator
    from jvmpods.spark import SparkOperator

# Not JvmPodOperator, since `import *` would then need its extra.
__all__ = [
    "JobError",
    "JobFailed",
    "JvmOperator",
    "LaunchFailed",
    "NoCapacity",
    "OutOfMemory",
    "PodLost",
    "SparkOperator",
]
_MODULES = {"JvmOperator": "operators", "JvmPodOperator": "pod_operator", "SparkOperator": "spark"}


def __getattr__(name: str) -> Any:
    # On demand, since Airflow imports this package while it is itself being imported.
    if name in (*__all__, *_MODULES):
        # First, since Airflow's local settings may ask for a module of ours that would be half imported.
        import_module("airflow")
        return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'exceptions')}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-jvmpods",
        "name": "jvmpods",
        "description": "Runs Java tasks in Kubernetes pods.",
        "task-decorators": [{"name": "jvm", "class-name": "jvmpods.decorators.jvm_task"}],
    }
