"""The hook with which `KubernetesPodOperator` builds its pod. Only a team's own code has it make a client."""

from __future__ import annotations

import os

from airflow.providers.cncf.kubernetes.hooks.kubernetes import KubernetesHook


class PodHook(KubernetesHook):
    lacks_namespace = False
    """Whether the pod has fallen back on one that nobody chose."""

    @property
    def is_in_cluster(self) -> bool:
        """The original finds out by loading credentials, which a worker may have only for the coordinator."""
        field = self._get_field
        if field("in_cluster") if self.in_cluster is None else self.in_cluster:
            return True
        has_config = self.config_file or field("kube_config_path") or field("kube_config")
        return not has_config and "KUBERNETES_SERVICE_HOST" in os.environ

    def get_namespace(self) -> str | None:
        namespace = super().get_namespace()
        self.lacks_namespace = not namespace
        return namespace
