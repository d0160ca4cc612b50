"""Dags in the shapes that people write for KubernetesPodOperator, for test_on_airflow.py."""

import json
from datetime import timedelta
from pathlib import Path

from airflow.providers.cncf.kubernetes.callbacks import KubernetesPodOperatorCallback
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.cncf.kubernetes.secret import Secret
from airflow.sdk import DAG
from kubernetes import client as k8s

from jvmpods import JvmPodOperator

HERE = Path(__file__).parent
SITE = json.loads((HERE / "site.json").read_text())
JAVA = ["java", "-XX:TieredStopAtLevel=1", "-jar", "report.jar"]
XCOM = "to:/airflow/xcom/return.json"
DATA = k8s.V1VolumeMount(name="data", mount_path="/data")
CLAIM = k8s.V1PersistentVolumeClaimVolumeSource(claim_name="data")
DEFAULTS = {
    "image": SITE["image"],
    "image_pull_secrets": [k8s.V1LocalObjectReference(name="registry")],
    "volumes": [k8s.V1Volume(name="data", persistent_volume_claim=CLAIM)],
    "volume_mounts": [DATA],
    "retry_delay": timedelta(0),
}
PUSHING = {**DEFAULTS, "do_xcom_push": True}


def shell(name, script):
    return k8s.V1Container(name=name, image=SITE["image"], command=["sh", "-c", script], volume_mounts=[DATA])


def beside(script):
    return k8s.V1Pod(spec=k8s.V1PodSpec(containers=[k8s.V1Container(name="base"), shell("sidecar", script)]))


class TeamOperator(JvmPodOperator):
    def __init__(self, *, table, **kwargs):
        super().__init__(**kwargs)
        self.table = table

    def execute(self, context):
        self.cmds, self.arguments = JAVA, [self.table, "env:RUN", "await:/data/go", XCOM]
        self.env_vars = [k8s.V1EnvVar(name="RUN", value=context["dag"].dag_id)]
        return [*super().execute(context), self.pod.metadata.name]


class Adding(KubernetesPodOperatorCallback):
    @staticmethod
    def on_pod_manifest_created(*, pod_request, **_):
        pod_request.spec.containers[0].env.append(k8s.V1EnvVar(name="ADDED", value="by a callback"))


with DAG("both", schedule=None, default_args=DEFAULTS):
    for operator in (KubernetesPodOperator, JvmPodOperator):
        shared = {
            "namespace": SITE["namespace"],
            "config_file": SITE["admin"] if operator is KubernetesPodOperator else None,
            "get_logs": operator is JvmPodOperator,  # The process node cannot follow a log.
            "startup_check_interval_seconds": 1,
            "env_vars": {"DAY": "{{ dag.dag_id }}", "BOTH": "$(DAY)/$(REGION)/$(PASSWORD)", "USER": "unused"},
            "secrets": [
                Secret("env", "PASSWORD", "db", "password"),
                Secret("env", "USER", "db", "user"),
                Secret("volume", "/keys", "db"),
            ],
            "configmaps": ["settings"],
        }
        name = operator.__name__
        asked = [
            "folder",
            "env:BOTH",
            "env:USER",
            "env:HOME",
            "env:EDITION",
            "file:/keys/user",
            "$(USER) $$ $(X)",
        ]
        operator(task_id=f"{name}-jar", cmds=JAVA, arguments=[*asked, f"to:/data/{name}-jar"], **shared)
        operator(task_id=f"{name}-own", arguments=[*asked, f"to:/data/{name}-own"], **shared)
        script = f'{" ".join(JAVA)} "$(echo $DAY)" "$(REGION)" to:/data/{name}-bash; exit 7'
        operator(
            task_id=f"{name}-bash", cmds=["bash", "-c"], arguments=[script], skip_on_exit_code=7, **shared
        )

with DAG("shapes", schedule=None, default_args=PUSHING):
    JvmPodOperator(
        task_id="init",
        init_containers=[shell("fetch", "echo fetched | tee /data/fetched")],
        init_container_logs=True,
        cmds=[*JAVA, "file:/data/fetched", XCOM],
        warm_pods=1,
    )
    JvmPodOperator(task_id="file", pod_template_file=str(HERE / "pod.yaml"), env_vars={"B": "$(A) argument"})
    container = k8s.V1Container(name="main", command=JAVA, args=["env:MUTATED", "env:ADDED", XCOM])
    full = k8s.V1Pod(metadata=k8s.V1ObjectMeta(name="full"), spec=k8s.V1PodSpec(containers=[container]))
    JvmPodOperator(task_id="full", full_pod_spec=full, callbacks=Adding)
    TeamOperator(task_id="subclass", table="orders")
    lists = JvmPodOperator(
        task_id="lists", cmds=["sh", "-c", f"""echo '[["a","{XCOM}"],["b","{XCOM}"]]' >{XCOM[3:]}"""]
    )
    JvmPodOperator.partial(task_id="mapped", cmds=JAVA).expand(arguments=lists.output)
    JvmPodOperator(
        task_id="kept",
        name="Nightly_Sync",
        cmds=JAVA,
        arguments=["env:API_TOKEN", "{{ conn.warehouse.password }}"],
        env_vars={"API_TOKEN": "in-a-variable"},
        labels={"try": "{{ ti.try_number }}", "team": "sales"},
        on_finish_action="keep_pod",
        do_xcom_push=False,
    )

with DAG("endings", schedule=None, default_args=DEFAULTS):
    upload = (
        "until [ -e /data/made ]; do sleep 0.1; done; sleep 3; cp /data/made /data/uploaded; echo uploaded"
    )
    JvmPodOperator(
        task_id="two", cmds=[*JAVA, "to:/data/made"], full_pod_spec=beside(upload), container_logs=True
    )
    JvmPodOperator(task_id="other_fails", cmds=["true"], full_pod_spec=beside("exit 3"))
    JvmPodOperator(task_id="quiet", cmds=[*JAVA, "unseen", "env:EDITION"], get_logs=False)
    JvmPodOperator(task_id="formatted", cmds=["echo", "line"], log_formatter="{}: {}".format)
    code = "exit:{{ 3 if ti.try_number == 1 else 0 }}"
    JvmPodOperator(task_id="flaky", cmds=JAVA, arguments=[code], retries=1)
    JvmPodOperator(task_id="fails", cmds=[*JAVA, "partial", XCOM, "exit:2"], do_xcom_push=True)

with DAG("deferred", schedule=None, default_args=PUSHING):
    TeamOperator(
        task_id="job",
        table="later",
        deferrable=True,
        volume_mounts=[k8s.V1VolumeMount(name="data", mount_path="/data", sub_path="deferred")],
    )
    JvmPodOperator(
        task_id="other_fails",
        cmds=[*JAVA, "await:/data/deferred/go"],
        full_pod_spec=beside("echo no room; exit 3"),
        container_logs=True,
        do_xcom_push=False,
        deferrable=True,
    )

with DAG("warm", schedule=None, default_args=PUSHING):
    JvmPodOperator(
        task_id="job",
        cmds=JAVA,
        arguments=["{{ params.word }}", "env:RUN", XCOM],
        env_vars={"RUN": "{{ run_id }}"},
        labels={"word": "{{ params.word }}"},
        params={"word": "none"},
        warm_pods=1,
    )
