"""JvmPodOperator beside the installed KubernetesPodOperator, with no cluster.

test_on_airflow.py runs this file with an older provider too, so it uses nothing of devenv or a conftest.py.
"""

import copy
import inspect
import json
from datetime import timedelta
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
from airflow.providers.cncf.kubernetes.callbacks import KubernetesPodOperatorCallback
from airflow.providers.cncf.kubernetes.operators import pod as original
from airflow.providers.cncf.kubernetes.operators.job import KubernetesJobOperator
from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator
from airflow.providers.cncf.kubernetes.pod_generator import PodGenerator
from airflow.providers.cncf.kubernetes.secret import Secret
from airflow.sdk import DAG, TaskGroup
from airflow.sdk._shared.secrets_masker import redact
from kubernetes import client as k8s

from jvmpods import JvmPodOperator
from jvmpods.pod_operator import moved, obstacles, support
from jvmpods.program import find_program
from jvmpods.request import check_rendered, job_config, job_request
from jvmpods_api.models import Purpose
from jvmpods_api.pod.build import PodSettings, build_pod
from jvmpods_api.policy.pod_security import beyond_restricted
from jvmpods_api.reasons import LaunchError
from jvmpods_coordinator.airflow.entries import CLASSPATH
from jvmpods_coordinator.config.kwargs import Kwargs
from jvmpods_coordinator.config.layering import DagBundle

pytestmark = pytest.mark.filterwarnings("ignore:`reattach_on_restart`", "ignore:Task .* was never mapped")

INSTALLED = set(inspect.signature(KubernetesPodOperator.__init__).parameters) - {"self", "kwargs"}
LEAST = {"task_id": "sync", "image": "orders:1.4", "cmds": ["java"], "namespace": "jobs"}
OWN_NAME = k8s.V1EnvVarSource(field_ref=k8s.V1ObjectFieldSelector(field_path="metadata.name"))
TERM = k8s.V1NodeSelectorTerm(match_expressions=[k8s.V1NodeSelectorRequirement(key="ssd", operator="Exists")])
TEMPLATE = {
    "metadata": {"labels": {"team": "sales"}},
    "spec": {
        "enableServiceLinks": False,
        "containers": [
            {"name": "main", "workingDir": "/app", "env": [{"name": "A", "value": "1"}], "args": ["-v"]},
            {"name": "proxy", "image": "proxy:1", "command": ["proxy"], "env": [{"name": "B", "value": "2"}]},
        ],
    },
}
SAMPLES = {
    "active_deadline_seconds": 60,
    "affinity": k8s.V1Affinity(
        node_affinity=k8s.V1NodeAffinity(
            required_during_scheduling_ignored_during_execution=k8s.V1NodeSelector(node_selector_terms=[TERM])
        )
    ),
    "annotations": {"day": "{{ ds }}", "sidecar.istio.io/inject": "false"},
    "arguments": ["--day", "{{ ds }}"],
    "automount_service_account_token": False,
    "base_container_name": "job",
    "cmds": ["bash", "-c", "java -jar app.jar"],
    "configmaps": ["settings"],
    "container_resources": k8s.V1ResourceRequirements(limits={"memory": "2Gi"}),
    "container_security_context": k8s.V1SecurityContext(read_only_root_filesystem=True),
    "dns_config": k8s.V1PodDNSConfig(searches=["example.test"]),
    "dnspolicy": "Default",
    "env_from": [k8s.V1EnvFromSource(secret_ref=k8s.V1SecretEnvSource(name="db"))],
    "env_vars": {"DAY": "{{ ds }}", "EMPTY": ""},
    "full_pod_spec": PodGenerator.deserialize_model_dict(TEMPLATE),
    "host_aliases": [k8s.V1HostAlias(ip="127.0.0.1", hostnames=["db"])],
    "hostname": "worker-1",
    "hostnetwork": True,
    "image": "billing:2",
    "image_pull_policy": "Always",
    "image_pull_secrets": [k8s.V1LocalObjectReference(name="registry")],
    "init_containers": [k8s.V1Container(name="fetch", image="tools:1", command=["fetch"])],
    "labels": {"day": "{{ ds }}", "team": "sales"},
    "namespace": "other",
    "node_selector": {"disk": "ssd"},
    "pod_runtime_info_envs": [k8s.V1EnvVar(name="POD", value_from=OWN_NAME)],
    "pod_template_dict": TEMPLATE,
    "pod_template_file": "pod.json",
    "ports": [k8s.V1ContainerPort(container_port=8080)],
    "priority_class_name": "high",
    "runtime_class_name": "gvisor",
    "schedulername": "volcano",
    "secrets": [Secret("env", "DB", "db", "password"), Secret("env", None, "all")],
    "security_context": k8s.V1PodSecurityContext(run_as_user=1000, fs_group=2000),
    "service_account_name": "orders",
    "subdomain": "workers",
    "termination_grace_period": 5,
    "termination_message_policy": "FallbackToLogsOnError",
    "tolerations": [k8s.V1Toleration(key="spot", operator="Exists")],
    "volume_mounts": [k8s.V1VolumeMount(name="data", mount_path="/data", sub_path="{{ ds }}")],
    "volumes": [k8s.V1Volume(name="data", empty_dir=k8s.V1EmptyDirVolumeSource(medium="Memory"))],
}
COORDINATOR = Kwargs(
    image="other:1",
    namespace="the-coordinators",
    jvm_args=["-Xss2m"],
    env={"LEAK": "1"},
    service_account="leak",
    resources={"limits": {"cpu": "1"}},
    warm_pods=3,
    overrides=[{"match": {"dag_id": "*"}, "pod_template": {"spec": {"nodeSelector": {"leak": "1"}}}}],
)


@pytest.fixture(autouse=True)
def worker(tmp_path, monkeypatch):
    """Only the original loads the kubeconfig, and it sends no request."""
    kubeconfig = {
        "clusters": [{"name": "c", "cluster": {"server": "https://127.0.0.1:1"}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "current-context": "c",
    }
    (tmp_path / "kubeconfig").write_text(json.dumps(kubeconfig))
    (tmp_path / "pod.json").write_text(json.dumps(TEMPLATE))
    (tmp_path / "jvmpods.yaml").write_text("env: {FROM_THE_BUNDLE: '1'}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("AIRFLOW_CONN_KUBERNETES_DEFAULT", "kubernetes://")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setattr(KubernetesPodOperator, "_incluster_namespace", None)


def built(operator, day="2026-01-01", try_number=1, **arguments):
    """Return the task and its context, as they are once `execute` has built the pod."""
    with DAG("orders") as dag:
        task = operator(**copy.deepcopy({**LEAST, **arguments})).prepare_for_execution()
    ti = SimpleNamespace(dag_id="orders", task_id="sync", map_index=-1, try_number=try_number)
    context = {"ti": ti, "dag": dag, "ds": day, "run_id": f"scheduled__{day}T00:00:00+00:00"}
    context |= {"params": {"role": f"role{day[-1]}"}, "task_state_store": mock.Mock()}
    task.render_template_fields(context)
    task.pod_request_obj = (
        task._build(context) if hasattr(task, "_job") else task.build_pod_request_obj(context)
    )
    return task, context


def launch(operator=JvmPodOperator, **arguments):
    """Return the job and its request."""
    task, context = built(operator, **arguments)
    check_rendered(job := task._job(context))
    config = job_config(job, COORDINATOR, DagBundle("dags", Path.cwd()))
    program = find_program(job, COORDINATOR, config, pytest.fail, None)
    return job, job_request(job, program, Purpose.TASK, pytest.fail)


def our_pod(**arguments):
    job, request = launch(**arguments)
    return job, build_pod(request.recipe, PodSettings(), request.pod_metadata.dump())


def without_empty(node):
    if isinstance(node, list):
        return list(map(without_empty, node))
    if not isinstance(node, dict):
        return node
    return {key: kept for key, value in node.items() if (kept := without_empty(value)) not in ({}, [])}


def without_our_additions(job, pod, base):
    """All that differs from the original's pod, besides its name and its container for XComs."""
    metadata, spec = pod["metadata"], pod["spec"]
    # Our labels and annotations.
    del metadata["labels"]["app.kubernetes.io/managed-by"]
    del metadata["annotations"]["kubectl.kubernetes.io/default-container"]
    for kind in ("labels", "annotations"):
        metadata[kind] = {key: value for key, value in metadata[kind].items() if "jvmpods.dev/" not in key}
    # Our sidecar, and the volumes for it and for XComs.
    assert spec["containers"].pop(1)["name"] == "sidecar"
    container = spec["containers"][0]
    for owner, key in ((spec, "volumes"), (container, "volumeMounts")):
        owner[key] = [each for each in owner[key] if not each["name"].startswith("jvmpods-")]
    # The job's container is named task, and gets its words and literal variables over the link.
    assert container["name"] == "task"
    literals = [{"name": name, "value": value} for name, value in job.env.items()]
    container |= {"name": base, "command": job.command, "args": job.args, "env": literals + container["env"]}
    return without_empty({**pod, "metadata": {**metadata, "namespace": job.pod_kwargs["namespace"]}})


def test_each_argument_of_the_installed_operator_is_in_one_class():
    classes = (support.IN_THE_POD, support.IN_THE_RUN, support.MEANINGLESS, support.PARTLY_REFUSED)
    counts = {name: sum(name in each for each in classes) for name in INSTALLED}
    assert {name for name, count in counts.items() if count != 1} == set()
    assert SAMPLES.keys() == support.IN_THE_POD


@pytest.mark.parametrize("given", ["none", "do_xcom_push", *sorted(SAMPLES.keys() & INSTALLED), "all"])
def test_the_pod_is_the_originals_but_for_our_additions(given):
    names = INSTALLED - {"full_pod_spec"} if given == "all" else [given]
    arguments = {name: value for name, value in {**SAMPLES, "do_xcom_push": True}.items() if name in names}
    task, _ = built(KubernetesPodOperator, config_file="kubeconfig", **arguments)
    expected = PodGenerator.serialize_pod(task.pod_request_obj)
    del expected["metadata"]["name"]
    if task.do_xcom_push:
        assert expected["spec"]["containers"].pop()["name"] == "airflow-xcom-sidecar"
    job, pod = our_pod(**arguments)
    assert without_our_additions(job, pod, task.base_container_name) == without_empty(expected)


def test_a_secret_as_a_volume_is_mounted():
    _, pod = our_pod(secrets=[Secret("volume", "/keys", "keys")], warm_pods=1)
    (mount,) = (each for each in pod["spec"]["containers"][0]["volumeMounts"] if each["mountPath"] == "/keys")
    assert {"name": mount["name"], "secret": {"secretName": "keys"}} in pod["spec"]["volumes"]


def test_another_container_may_extend_a_variable_of_its_own():
    env = [k8s.V1EnvVar(name="OPTS", value=value) for value in ("-a", "$(OPTS) -b")]
    _, pod = our_pod(init_containers=[k8s.V1Container(name="fetch", image="tools:1", env=env)])
    assert pod["spec"]["initContainers"][0]["env"] == [{"name": "OPTS", "value": "-a -b"}]


def test_a_restricted_namespace_adds_only_what_it_needs():
    _, request = launch(security_context=k8s.V1PodSecurityContext(run_as_non_root=True))
    pod = build_pod(request.recipe, PodSettings(), {}, restricted=True)
    assert list(beyond_restricted(pod)) == []
    assert "runAsUser" not in pod["spec"]["securityContext"]
    assert "readOnlyRootFilesystem" not in pod["spec"]["containers"][0]["securityContext"]


@pytest.mark.parametrize(
    ("arguments", "setting", "value"),
    [
        ({}, "launch_timeout", 240),
        ({"startup_timeout_seconds": 600}, "launch_timeout", 1200),
        (
            {"startup_timeout_seconds": timedelta(minutes=1), "schedule_timeout_seconds": 5},
            "launch_timeout",
            65,
        ),
        ({}, "durable", True),
        ({"reattach_on_restart": False}, "durable", False),
        ({}, "warm_pods", 0),
        ({"warm_pods": 2, "warm_max_age": timedelta(minutes=1)}, "warm_max_age", 60),
        ({"warm_pods": 2, "active_deadline_seconds": 9}, "task_timeout", 9),
        ({"deferrable": True, "active_deadline_seconds": timedelta(seconds=9)}, "task_timeout", 9),
        ({"on_finish_action": "keep_pod"}, "failed_pod_ttl", 86400),
        ({"on_finish_action": "keep_pod", "failed_pod_ttl": 5}, "failed_pod_ttl", 5),
        ({"namespace": None}, "namespace", "the-coordinators"),
        ({"namespace": None, "config_file": "kubeconfig"}, "namespace", "default"),
        ({"namespace": "default"}, "namespace", "default"),
        ({"namespace": None, "pod_template_dict": {"metadata": {"namespace": "own"}}}, "namespace", "own"),
    ],
)
def test_an_argument_becomes_a_setting(arguments, setting, value):
    assert getattr(launch(**arguments)[1].settings, setting) == value


@pytest.mark.parametrize(
    ("action", "kept"),
    [
        ("delete_pod", "Never"),
        ("delete_succeeded_pod", "OnFailure"),
        ("delete_active_pod", "Always"),
        ("keep_pod", "Always"),
    ],
)
def test_on_finish_action_says_which_pods_stay(action, kept):
    if action not in list(original.OnFinishAction):
        pytest.skip("This provider lacks it")
    assert launch(on_finish_action=action)[1].keep_pod == kept


def test_the_task_names_its_cluster_and_its_pod(monkeypatch):
    monkeypatch.setenv("AIRFLOW_CONN_PROD", "kubernetes://?namespace=of-prod")
    assert launch()[0].cluster[:2] == ("kubernetes_default", True)
    cluster = {
        "kubernetes_conn_id": "prod",
        "in_cluster": False,
        "config_file": "/k",
        "cluster_context": "eu",
    }
    job, request = launch(**cluster, namespace=None, name="nightly-sync")
    assert job.cluster == ("prod", False, False, "/k", "eu")
    assert (request.settings.namespace, request.name_hint) == ("of-prod", "nightly-sync")


def test_a_worker_in_a_pod_keeps_its_own_namespace_for_its_own_cluster(monkeypatch):
    monkeypatch.setattr("jvmpods.request.in_pod", lambda: True)
    assert launch(namespace=None)[1].settings.namespace is None


def test_a_teams_own_client_goes_to_the_jobs_cluster(monkeypatch):
    entry = {"classpath": CLASSPATH, "kwargs": {"kubeconfig": "kubeconfig"}}
    monkeypatch.setenv("AIRFLOW__SDK__COORDINATORS", json.dumps({"java": entry}))
    task, _ = built(JvmPodOperator, namespace=None)
    assert task.client.api_client.configuration.host == "https://127.0.0.1:1"
    assert not task.hook.names_cluster


def test_runs_share_a_pool_and_a_webhook_still_sees_its_annotations(monkeypatch):
    def hook(pod):
        pod.metadata.labels["cost/run"] = pod.metadata.labels["run_id"]

    monkeypatch.setattr(original, "pod_mutation_hook", hook)
    arguments = {
        "warm_pods": 1,
        "name": "sync-{{ ds }}",
        "secrets": [Secret("volume", "/keys", "keys"), Secret("volume", "/certificates", "tls")],
        "arguments": ["{{ ds }}"],
        "env_vars": {"DAY": "{{ ds }}"},
        "labels": {"day": "{{ ds }}", "who": "{{ params.role }}", "of": "{{ dag.dag_id }}"},
        "annotations": {"example.com/try": "{{ ti.try_number }}", "vault.hashicorp.com/agent-inject": "true"},
    }
    first, second = (launch(**arguments, day=f"2026-01-0{n}", try_number=n)[1] for n in (1, 2))
    assert (first.recipe.key, first.warm.lineage) == (second.recipe.key, second.warm.lineage)
    assert first.recipe.template["metadata"] == {
        "labels": {"of": "orders", "kubernetes_pod_operator": "True"},
        "annotations": {"vault.hashicorp.com/agent-inject": "true"},
    }
    assert second.pod_metadata.labels.items() >= {"day": "2026-01-02", "who": "role2"}.items()
    assert second.pod_metadata.labels["cost/run"] == second.pod_metadata.labels["run_id"]
    assert second.pod_metadata.annotations == {"example.com/try": "2"}


def test_a_role_that_a_parameter_chooses_is_there_when_the_pod_is_created():
    _, request = launch(warm_pods=1, annotations={"iam.amazonaws.com/role": "{{ params.role }}"})
    assert request.recipe.template["metadata"]["annotations"] == {"iam.amazonaws.com/role": "role1"}


def test_labels_that_an_xcom_brings_split_no_pool():
    class XCom:
        def resolve(self, context):
            return {"batch": "7"}

    assert launch(warm_pods=1, labels=XCom())[1].pod_metadata.labels["batch"] == "7"


def with_container(**fields):
    return {"pod_template_dict": {"spec": {"containers": [{"name": "base", **fields}]}}}


def reading(path):
    return with_container(env=[{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": path}}}])


def spread_by(label):
    rule = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    rule["labelSelector"] = {"matchLabels": {label: "sync"}}
    return {"pod_template_dict": {"spec": {"containers": [], "topologySpreadConstraints": [rule]}}}


@pytest.mark.parametrize(
    ("arguments", "warm"),
    [
        ({"init_containers": SAMPLES["init_containers"]}, False),
        ({"init_containers": [k8s.V1Container(name="proxy", image="p", restart_policy="Always")]}, True),
        ({"pod_template_dict": TEMPLATE}, False),
        (with_container(livenessProbe={"tcpSocket": {"port": 8080}}), False),
        (reading("metadata.labels['day']"), False),
        (reading("metadata.labels['run_id']"), False),
        (reading("metadata.labels['team']"), True),
        (spread_by("task_id"), False),
        (spread_by("team"), True),
    ],
)
def test_a_pod_that_would_act_differently_ahead_of_its_task_starts_cold(arguments, warm):
    _, request = launch(**arguments, labels=SAMPLES["labels"], warm_pods=1)
    assert bool(request.warm) == warm


def test_references_follow_the_containers_new_names():
    limit = {"resourceFieldRef": {"containerName": "job", "resource": "limits.memory"}}
    other = {"name": "sidecar", "image": "proxy:1", "env": [{"name": "MEMORY", "valueFrom": limit}]}
    annotations = {
        "container.apparmor.security.beta.kubernetes.io/sidecar": "runtime/default",
        "ad.datadoghq.com/job.logs": "job",
        "instrumentation.opentelemetry.io/container-names": "job,sidecar,jobs",
        "example.com/job": "job",
    }
    template = {"spec": {"containers": [{"name": "job"}, other]}}
    job, pod = our_pod(
        base_container_name="job", pod_template_dict=template, annotations=annotations, container_logs=True
    )
    assert [each["name"] for each in pod["spec"]["containers"]] == ["task", "sidecar", "own-sidecar"]
    assert pod["spec"]["containers"][2]["env"][0]["valueFrom"]["resourceFieldRef"]["containerName"] == "task"
    assert job.container_logs == job.awaited_containers == ["own-sidecar"]
    assert pod["metadata"]["annotations"].items() >= {
        ("container.apparmor.security.beta.kubernetes.io/own-sidecar", "runtime/default"),
        ("ad.datadoghq.com/task.logs", "job"),
        ("instrumentation.opentelemetry.io/container-names", "task,own-sidecar,jobs"),
        ("example.com/job", "job"),
    }


@pytest.mark.parametrize(
    ("arguments", "logged", "awaited", "line"),
    [
        ({}, [], ["proxy"], "text"),
        ({"do_xcom_push": True, "container_logs": True}, ["proxy"], [], "text"),
        ({"container_logs": "proxy", "init_container_logs": "fetch"}, ["fetch", "proxy"], ["proxy"], None),
        (
            {"get_logs": False, "container_logs": True, "init_container_logs": True},
            ["fetch"],
            ["proxy"],
            None,
        ),
        ({"log_formatter": "{}: {}".format}, [], ["proxy"], "base: text"),
    ],
)
def test_the_containers_whose_output_and_end_count(arguments, logged, awaited, line):
    job, _ = launch(**arguments, pod_template_dict=TEMPLATE, init_containers=SAMPLES["init_containers"])
    assert (job.container_logs, job.awaited_containers) == (logged, awaited)
    assert (job.format_output or str)("text") == line


def test_secrets_are_masked_once_rendered_and_stand_in_no_object():
    arguments = {
        "cmds": ["java", "-Ddb.password=in-a-flag-of-kpo"],
        "arguments": ["--api-key", "in-an-argument-of-kpo"],
        "env_vars": [k8s.V1EnvVar(name="API_TOKEN", value="in-a-variable-{{ ds }}")],
        **with_container(env=[{"name": "DB_PASSWORD", "value": "in-a-template-of-kpo"}]),
    }
    task, _ = built(JvmPodOperator, **arguments)
    assert "in-a" not in redact(str([getattr(task, name) for name in arguments]))
    assert "in-a" not in json.dumps(launch(**arguments)[1].spec("0" * 64, 1).dump())


class Labelling(KubernetesPodOperatorCallback):
    @staticmethod
    def on_pod_manifest_created(**_): ...


class Watching(KubernetesPodOperatorCallback):
    @staticmethod
    def on_pod_completion(**_): ...


REFUSED = {"callbacks": [Labelling, Watching], "on_kill_action": "keep_pod", "random_name_suffix": False}
WRONG = {"warm_pods": -1, "fail_on_exit_code": "3", "links": {"a": "ftp://b"}, "queue": "java"}


@pytest.mark.parametrize("name", [*sorted(support.PARTLY_REFUSED & INSTALLED), *WRONG])
@pytest.mark.parametrize("place", ["task", "dag", "group"])
@pytest.mark.parametrize("make", [JvmPodOperator, JvmPodOperator.partial])
def test_an_argument_is_refused_by_name_wherever_it_is_given(name, place, make, monkeypatch):
    monkeypatch.setenv("AIRFLOW__SDK__QUEUE_TO_COORDINATOR", '{"java": "java"}')
    given = {"task": {}, "dag": {}, "group": {}, place: {name: {**REFUSED, **WRONG}[name]}}
    with (
        DAG("orders", default_args=given["dag"]),
        TaskGroup("group", default_args=given["group"]),
        pytest.raises(ValueError, match=f"sync: .*{name}"),
    ):
        make(**LEAST, **given["task"])


def test_what_a_subclass_sets_later_is_refused_too():
    task, context = built(JvmPodOperator, callbacks=Labelling)
    task.random_name_suffix = False
    with pytest.raises(LaunchError, match="random_name_suffix"):
        task._job(context)


def test_an_argument_of_a_newer_provider_is_not_passed_over_in_silence(monkeypatch):
    monkeypatch.setattr(support, "UNKNOWN", {"poll_interval"})
    with DAG("orders", default_args={"poll_interval": 1}), pytest.warns(UserWarning, match="poll_interval"):
        JvmPodOperator(**LEAST)


def test_a_method_that_would_never_be_called_is_refused():
    class Cleaning(JvmPodOperator):
        def cleanup(self, *args, **kwargs): ...

    with pytest.raises(ValueError, match="Cleaning overrides `cleanup`"):
        Cleaning(**LEAST)


def test_a_task_of_the_original_says_whether_it_can_move():
    class Team(KubernetesPodOperator):
        def build_pod_request_obj(self, context=None):
            pod = super().build_pod_request_obj(context)
            pod.spec.service_account_name = "team"
            return pod

    class OwnCluster(Team):
        hook = None

    with DAG("orders", default_args={"random_name_suffix": False}):
        mapped = Team.partial(**LEAST).expand(arguments=[["a"]])
    with DAG("others"):
        stuck = [OwnCluster(**LEAST), KubernetesJobOperator(task_id="job"), mapped]
        team = Team(**LEAST | {"task_id": "team", "kubernetes_conn_id": "absent", "namespace": None})
    for task, word in zip(stuck, ("`hook`", "KubernetesJobOperator", "random_name_suffix"), strict=True):
        assert [word in each for each in obstacles(task)] == [True]
    assert obstacles(team) == []
    request = moved(team).launch_request(COORDINATOR, Purpose.TASK, pytest.fail, DagBundle(None, None))
    assert request.recipe.template["spec"]["serviceAccountName"] == "team"
    assert (type(team), team.pod_request_obj) == (Team, None)


def test_the_command_line_warms_the_pool_that_a_run_takes(monkeypatch):
    def hook(pod):
        pod.spec.service_account_name = pod.metadata.labels["dag_id"]
        pod.metadata.labels["cost/run"] = pod.metadata.labels["run_id"]

    monkeypatch.setattr(original, "pod_mutation_hook", hook)
    arguments = {"warm_pods": 1, "labels": {"day": "{{ ds }}"}, "arguments": ["{{ ds }}"]}
    with DAG("orders"):
        task = JvmPodOperator(**LEAST, **arguments)
    request = task.launch_request(COORDINATOR, Purpose.WARM, pytest.fail, DagBundle(None, None))
    assert request.recipe.key == launch(**arguments)[1].recipe.key
