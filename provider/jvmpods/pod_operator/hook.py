"""The hook with which `KubernetesPodOperator` builds its pod. Only a team's own code has it make a client."""

from __future__ import annotations

from typing import Any

from airflow.providers.cncf.kubernetes.hooks.kubernetes import KubernetesHook

from jvmpods_api.kube.credentials import in_pod


class PodHook(KubernetesHook):
    lacks_namespace = False
    """Whether the pod has fallen back on one that nobody chose."""

    def __init__(self, *, coordinator: str | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._coordinator = coordinator

    @property
    def names_cluster(self) -> bool:
        return bool(
            self._asks_in_cluster
            or self.config_file
            or self._field("kube_config_path")
            or self._field("kube_config")
        )

    @property
    def is_in_cluster(self) -> bool:
        """The original finds out by loading credentials, which a worker may have only for the coordinator."""
        return self._asks_in_cluster or (not self.names_cluster and in_pod())

    @property
    def _asks_in_cluster(self) -> bool:
        return bool(self._field("in_cluster") if self.in_cluster is None else self.in_cluster)

    def get_namespace(self) -> str | None:
        namespace = super().get_namespace()
        self.lacks_namespace = not namespace
        return namespace

    def get_conn(self) -> Any:
        """For the job's own cluster, which may be the coordinator's."""
        from jvmpods_coordinator.airflow.entries import find_entry

        if self.names_cluster or not (
            entry := find_entry(self._coordinator, None, "the argument `coordinator`")
        ):
            return super().get_conn()
        context = self.cluster_context or self._field("cluster_context") or entry.kwargs.kube_context
        return KubernetesHook(
            self.conn_id, config_file=entry.kwargs.kubeconfig, cluster_context=context
        ).get_conn()

    def _field(self, name: str) -> Any:
        return self._get_field(name)  # type: ignore[no-untyped-call]
