"""KubernetesPodOperator as a contender, and the same task after the move."""

from __future__ import annotations

from pathlib import Path

from devenv.release import Release

_DAG = """
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.sdk import DAG

with DAG("pod_operator", schedule=None):
    KubernetesPodOperator(**{options!r})
"""
IMPORT_ONLY = """
import airflow.providers.cncf.kubernetes.operators.pod
from airflow.sdk import DAG, task

with DAG("import_only", schedule=None):
    task(lambda: None, task_id="job")()
"""
"""What any subclass of KubernetesPodOperator must pay."""


def pod_operator_dag(release: Release, task_id: str, jars: Path, java_options: list[str]) -> str:
    """Return a Dag's source. Nobody sends this pod a JAR, so it has the folder `jars` at /jars."""
    container = {
        "name": "base",
        "image": release.cluster.java_image(),
        "command": ["java", *java_options],
        "volumeMounts": [{"name": "jars", "mountPath": "/jars", "readOnly": True}],
    }
    claim = {"claimName": release.cluster.claim(release.namespace, "jars", jars)}
    volumes = [{"name": "jars", "persistentVolumeClaim": claim}]
    spec = {"restartPolicy": "Never", "containers": [container], "volumes": volumes}
    options = {
        "task_id": task_id,
        "namespace": release.namespace,
        "config_file": str(release.cluster.kubeconfig),
        "in_cluster": False,
        "pod_template_dict": {"metadata": {}, "spec": spec},
        # The process node cannot follow a log.
        "get_logs": False,
    }
    return _DAG.format(options=options)


def renamed(source: str) -> str:
    """Return the Dag `renamed`, which differs in nothing but the operator's name."""
    source = source.replace("airflow.providers.cncf.kubernetes.operators.pod", "jvmpods")
    return source.replace("KubernetesPodOperator", "JvmPodOperator").replace('"pod_operator"', '"renamed"')
