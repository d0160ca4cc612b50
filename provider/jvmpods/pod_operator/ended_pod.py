"""What `KubernetesPodOperator` leaves in `pod` and `remote_pod`, though the worker may not read pods."""

from __future__ import annotations

import copy
from typing import Any

from kubernetes import client as k8s


def ended_pod(request: Any, base: str, ti: Any, phase: str, exit_code: int | None) -> Any:
    pod = copy.deepcopy(request)
    pod.metadata.name, pod.metadata.namespace = (
        ti.xcom_pull(task_ids=ti.task_id, key=key, map_indexes=ti.map_index)
        for key in ("pod_name", "pod_namespace")
    )
    terminated = None if exit_code is None else k8s.V1ContainerStateTerminated(exit_code=exit_code)
    status = k8s.V1ContainerStatus(
        name=base,
        image=next(container.image for container in pod.spec.containers if container.name == base),
        image_id="",
        ready=False,
        restart_count=0,
        state=k8s.V1ContainerState(terminated=terminated),
    )
    pod.status = k8s.V1PodStatus(phase=phase, container_statuses=[status])
    return pod
