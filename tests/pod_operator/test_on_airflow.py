"""JvmPodOperator on all of Airflow, with the newest Kubernetes provider and that of Airflow 3.1."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from devenv import images
from devenv.airflow.deployment import Airflow
from devenv.airflow.settings import PYTHON, environment, java_queue
from devenv.airflow.venvs import airflow_venv
from devenv.java import compile_classes, write_jar
from devenv.processes import Process
from devenv.release import WORKER_ACCOUNT, temporary_release
from devenv.site import COORDINATOR
from devenv.tools import ROOT
from devenv.waiting import wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

HERE = Path(__file__).parent
OLDEST = ("3.1.8", "apache-airflow-providers-cncf-kubernetes==10.8.1", "pytest")
POLICY = {"secrets": ["db", "registry"], "claims": ["data"], "images": ["127.0.0.1:*/orders:*"]}
POD_FILE = """
apiVersion: v1
kind: Pod
metadata: {name: from-a-file}
spec:
  containers:
    - name: base
      command: [java, -jar, report.jar]
      args: ["env:B", "to:/airflow/xcom/return.json"]
      env: [{name: A, value: file}]
"""
LOCAL_SETTINGS = """
def pod_mutation_hook(pod):
    from kubernetes.client import V1EnvVar

    container = pod.spec.containers[0]
    container.env = [*(container.env or ()), V1EnvVar(name="MUTATED", value="by the hook")]
"""


@pytest.fixture(scope="module", params=["installed", "3.1"])
def python(request):
    return PYTHON if request.param == "installed" else airflow_venv(*OLDEST)


@pytest.fixture(scope="module")
def data(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    (folder / "deferred").mkdir()
    (folder / "go").touch()
    return folder


@pytest.fixture(scope="module")
def image(registry, tmp_path_factory):
    classes = compile_classes((HERE / "Report.java").read_text(), release=17)
    jar = write_jar(tmp_path_factory.mktemp("jar") / "report.jar", classes, "Main-Class: pods.Report\n")
    return registry.push(
        "orders:1.4",
        {"/app/report.jar": jar.read_bytes()},
        base=images.JAVA[21],
        entrypoint=["java", "-jar", "report.jar", "$(DAY) $$"],
        working_dir="/app",
        env={"EDITION": "1.4"},
    )


@pytest.fixture(scope="module")
def release(cluster, registry, data):
    with temporary_release(cluster, {"policy": POLICY}) as installed:
        namespace, rbac = installed.namespace, "rbac.authorization.k8s.io"
        rule = {"apiGroups": [""], "resources": ["secrets"], "resourceNames": ["registry"], "verbs": ["get"]}
        binding = {
            "roleRef": {"apiGroup": rbac, "kind": "Role", "name": "pulls"},
            "subjects": [{"kind": "ServiceAccount", "name": WORKER_ACCOUNT, "namespace": namespace}],
        }
        for version, kind, name, fields in (
            ("v1", "Secret", "db", {"stringData": {"user": "scott", "password": "tiger"}}),
            ("v1", "ConfigMap", "settings", {"data": {"REGION": "eu"}}),
            (f"{rbac}/v1", "Role", "pulls", {"rules": [rule]}),
            (f"{rbac}/v1", "RoleBinding", "pulls", binding),
        ):
            manifest = {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}
            cluster.create(manifest, namespace)
        cluster.create(registry.pull_secret("registry"), namespace)
        cluster.claim(namespace, "data", data)
        yield installed


@pytest.fixture(scope="module")
def airflow(python, cluster, release, image, tmp_path_factory):
    bundle, home = tmp_path_factory.mktemp("dags"), tmp_path_factory.mktemp("home")
    shutil.copy(HERE / "shapes.py", bundle)
    site = {"image": image, "namespace": release.namespace, "admin": str(cluster.kubeconfig)}
    (bundle / "site.json").write_text(json.dumps(site))
    (bundle / "pod.yaml").write_text(POD_FILE)
    (home / "config").mkdir()
    (home / "config/airflow_local_settings.py").write_text(LOCAL_SETTINGS)
    config = {
        **java_queue(COORDINATOR, release.kwargs()),
        "core.dagbag_import_timeout": 300,
        "dag_processor.dag_file_processor_timeout": 300,
        "dag_processor.min_file_process_interval": 3600,
        "core.fernet_key": "",  # Airflow 3.1 cannot encrypt a connection with today's `cryptography`.
    }
    with Airflow(home, bundle=bundle, config=config, python=python) as running:
        running.api.set_connection("warehouse", password="from-a-connection")
        yield running


@pytest.fixture(scope="module")
def shapes(airflow):
    run = airflow.api.trigger("shapes").wait(600)
    assert run.state == "success", run.describe()
    return run


def test_the_program_sees_what_it_does_under_the_original(airflow, data):
    run = airflow.api.trigger("both").wait(600)
    for shape, state in (("jar", "success"), ("own", "success"), ("bash", "skipped")):
        names = [f"{operator}-{shape}" for operator in ("KubernetesPodOperator", "JvmPodOperator")]
        assert [run.states()[name] for name in names] == [state, state], run.describe()
        original, ours = (json.loads((data / name).read_text()) for name in names)
        assert ours == original
    seen = json.loads((data / "JvmPodOperator-own").read_text())
    assert seen[:4] == ["$(DAY) $$", "/app", "both/eu/$(PASSWORD)", "scott"]
    assert seen[-3:] == ["1.4", "scott", "scott $ $(X)"]
    assert "return_value" not in run.xcoms("JvmPodOperator-jar")


def test_each_shape_returns_its_xcom(shapes):
    assert {name: shapes.xcom(name) for name in ("init", "file", "full", "subclass")} == {
        "init": ["fetched"],
        "file": ["file argument"],
        "full": ["by the hook", "by a callback"],
        "subclass": ["orders", "shapes", shapes.xcom("subclass", "pod_name")],
    }
    assert [shapes.xcom("mapped", map_index=index) for index in (0, 1)] == [["a"], ["b"]]
    assert sum(event.endswith("fetched") for event in shapes.events("init")) == 2, "the init container's too"


def test_a_kept_pod_has_its_labels_and_no_secret(shapes, cluster, release):
    name = shapes.xcom("kept", "pod_name")
    assert name.startswith("nightly-sync-")

    def pods():
        return {pod["metadata"]["name"]: pod["status"]["phase"] for pod in release.task_pods()}

    wait_for(lambda: pods() == {name: "Succeeded"}, "only the kept pod to stay")
    pod = cluster.get("Pod", name, release.namespace)
    labels = {"try": "1", "team": "sales", "task_id": "kept", "kubernetes_pod_operator": "True"}
    assert pod["metadata"]["labels"].items() >= labels.items()
    assert "*** ***" in shapes.events("kept")
    everything = json.dumps([pod, release.tasks(), shapes.task_instance("kept"), shapes.records("kept")])
    assert "in-a-variable" not in everything
    assert "from-a-connection" not in everything


def test_a_task_ends_as_under_the_original(airflow, data):
    run = airflow.api.trigger("endings").wait(600)
    failed = {name for name, state in run.states().items() if state != "success"}
    assert failed == {"other_fails", "fails"}, run.describe()
    assert (data / "uploaded").exists()
    assert any(event.endswith("uploaded") for event in run.events("two") if "cp " not in event)
    assert "ContainerFailed" in json.dumps(run.records("other_fails"))
    assert run.task_instance("flaky")["try_number"] == 2
    assert run.xcom("fails") == ["partial"]
    assert "unseen 1.4" not in run.events("quiet")
    assert "base: line" in run.events("formatted")


def test_a_subclass_defers_or_on_3_1_keeps_its_worker(python, airflow, data):
    command = [python, "-m", "airflow", "triggerer", "--skip-serve-logs"]
    with Process(command, log=airflow.folder / "triggerer.log", env=airflow.env, cwd=ROOT):
        run = airflow.api.trigger("deferred")
        if python == PYTHON:
            for task_id in ("job", "other_fails"):
                run.wait_for_task(task_id, "deferred", timeout=300)
        (data / "deferred/go").touch()
        assert run.wait(300).states() == {"job": "success", "other_fails": "failed"}, run.describe()
    assert run.xcom("job")[:2] == ["later", "deferred"]
    assert any(event.endswith("no room") for event in run.events("other_fails"))


def test_a_later_run_with_other_values_takes_a_warm_pod(airflow, release):
    assert airflow.api.trigger("warm", conf={"word": "one"}).wait().state == "success"
    wait_for(lambda: [pool.get("status", {}).get("ready") for pool in release.pools()] == [1], "a warm pod")
    run = airflow.api.trigger("warm", run_id="second", conf={"word": "two"}).wait()
    assert run.xcom("job") == ["two", "second"], run.describe()
    assert run.xcom("job", "pod_name").startswith("warm-")
    assert len(release.pools()) == 1


def test_the_oldest_providers_pods_and_arguments_are_translated_too(tmp_path):
    python = airflow_venv(*OLDEST)
    options = ["--noconftest", "-c", "/dev/null", "-p", "no:cacheprovider", "-q"]
    command = [python, "-m", "pytest", *options, HERE / "test_translation.py"]
    done = subprocess.run(
        command, env=environment(tmp_path, python), capture_output=True, text=True, cwd=tmp_path
    )
    assert done.returncode == 0, done.stdout[-6000:]


def test_a_missing_provider_is_named_with_its_extra(tmp_path):
    python = airflow_venv("3.1.8")
    command = [python, "-c", "from jvmpods import JvmPodOperator"]
    done = subprocess.run(command, env=environment(tmp_path, python), capture_output=True, text=True)
    assert "Install airflow-jvmpods[kubernetes]" in done.stderr
