"""`JvmPodOperator`, which runs the pod that `KubernetesPodOperator` builds."""

try:
    import airflow.providers.cncf.kubernetes  # noqa: F401
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "JvmPodOperator needs Airflow's Kubernetes provider. Install airflow-jvmpods[kubernetes].",
        name=error.name,
    ) from None

from jvmpods.pod_operator.moving import moved, obstacles
from jvmpods.pod_operator.operator import JvmPodOperator

__all__ = ["JvmPodOperator", "moved", "obstacles"]
