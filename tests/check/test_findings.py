"""What `jvmpods check` says about one folder that has every kind of task and file."""

import socket

import pytest

from devenv.airflow.settings import PYTHON
from devenv.airflow.venvs import airflow_venv
from devenv.java import write_jar
from tests.check.folders import KPO_HEAD, Report, dag, write

PASSWORD = "correct-horse-battery"
JOBS = """
import helpers
up = task(lambda: 1, task_id="up")()
app = dict(image=JRE, jar="jars/app.jar")
JvmOperator(task_id="sound", **app, pod_template=spec(tolerations=[{"key": "a", "tolerationSeconds": 5}]))
JvmOperator(task_id="class_beside", image=JRE, classpath="jars/thin.jar", main_class="acme.Main")
JvmOperator(task_id="script", image=JRE, command=["dist/bin/run"], files=["dist"])
JvmOperator(task_id="escaped", **app, jvm_args=["{% raw %}-Dx={{ y }}{% endraw %}"])
JvmOperator(task_id="by_dag", image=JRE, jar="{{ dag.folder }}/jars/app.jar")

JvmOperator(task_id="no_jar", image=JRE, jar="jars/gone.jar", pod_template=uses("of-no-jar"))
JvmOperator(task_id="no_class", image=JRE, classpath="jars", main_class="acme.Mian")
JvmOperator(task_id="no_manifest_class", image=JRE, jar="jars/hollow.jar")
JvmOperator(task_id="no_file", **app, files=["conf/gone.xml"], pod_template=uses("of-no-file"))
JvmOperator(task_id="no_script", image=JRE, command=["dist/bin/rnu"], files=["dist"])
JvmOperator(task_id="no_image", jar="jars/app.jar")
JvmOperator(task_id="misspelt", **app, pod_template=spec(nodeSelectr={"a": "b"}))
JvmOperator(task_id="mistyped", **app, pod_template=spec(tolerations={"key": "a"}, hostUsers="no"))
JvmOperator(task_id="no_volume", **app, pod_template=spec(
    containers=[{"name": "task", "volumeMounts": [{"name": "data", "mountPath": "/data"}]}]))
JvmOperator(task_id="too_greedy", **app, resources={"limits": {"cpu": 1}, "requests": {"cpu": 2}})
JvmOperator(task_id="never", **app, service_account="jvmpods")
JvmOperator(task_id="bad_template", **app, args=["{{ ds "])
JvmOperator(task_id="by_param", image=JRE, jar="jars/{{ params.name }}.jar")
JvmOperator.partial(task_id="mapped", image=JRE).expand(jar=["jars/app.jar", "jars/second.jar"])

@task.jvm(image=JRE, jar="jars/decorated.jar")
def decorated(day):
    raise AssertionError("It must not be called.")
decorated.expand(day=up)

JvmOperator(task_id="templated", image="{{ var.value.image }}", jar="jars/gone.jar",
    jvm_args=["-Dday={{ ds }}"], resources={"limits": {"memory": up}}, files=["{{ ds }}.csv"],
    args=["--password", "{{ conn.dw.password }}"],
    pod_template={"metadata": {"labels": {"day": "{{ ds }}"}},
                  **spec(hostNetwork="{{ var.value.host }}", **uses("of-templated")["spec"])})
JvmOperator(task_id="unknown_jar", image=JRE, jar=up, pod_template=uses("db-{{ ds }}"))
JvmOperator(task_id="empty_param", image=JRE, jar="{{ params.empty }}")
JvmOperator(task_id="unknown_namespace", **app, namespace="{{ ds }}", pod_template=uses("elsewhere"))
JvmOperator(task_id="by_connection", **app, kubernetes_conn_id="prod", pod_template=uses("elsewhere"))
JvmOperator.partial(task_id="expanded", image=JRE, pod_template=uses("of-expanded")).expand(jar=up)
JvmOperator.partial(task_id="all_expanded", service_account="of-all").expand_kwargs(up)
JvmOperator(task_id="own_command", image="ADDRESS/orders:1")
JvmOperator(task_id="address", image=JRE, jar="http://me:PASSWORD@ADDRESS/app.jar")
JvmOperator(task_id="secret", image=JRE, jar="jars/PASSWORD.jar", env={"DB_PASSWORD": "PASSWORD"})
JvmOperator(task_id="by_policy", **app)

spark = dict(image="spark:4", namespace="lake", application="jars/app.jar")
SparkOperator(task_id="spark", **spark, java_class="acme.Main")
SparkOperator(task_id="spark_templated", **spark, driver_memory="{{ var.value.m }}", conf={"a": "{{ ds }}"})
SparkOperator(task_id="spark_class", **spark, java_class="acme.Mian")
SparkOperator(task_id="spark_executor", **spark, executor_pod_template=spec(tolerashuns=[]))
SparkOperator(task_id="spark_no_jar", image="spark:4", namespace="pond", application="gone.jar")
SparkOperator(task_id="spark_at_home", image="spark:4", application="jars/app.jar")
SparkOperator(task_id="spark_local", image="spark:4", application="jars/app.jar", master="local[*]")
"""
PODS = """
class Team(KubernetesPodOperator):
    def execute(self, context):
        self.image = "orders:1"
        return super().execute(context)

class Reading(JvmPodOperator):
    def build_pod_request_obj(self, context=None):
        self.arguments = [context["dag_run"].conf["day"]]
        return super().build_pod_request_obj(context)

class Watching(KubernetesPodOperator):
    def await_pod_start(self, pod):
        pass

up = task(lambda: 1, task_id="up")()
run = dict(image=JRE, cmds=["java", "-jar", "app.jar"])
size = k8s.V1ResourceRequirements(limits={"memory": "{{ var.value.memory }}"})
KubernetesPodOperator(task_id="plain", **run, secrets=[Secret("env", "A", "of-plain", "a")],
    container_resources=size, env_vars={"DAY": "{{ ds }}"}, arguments=up)
Team(task_id="subclass", service_account_name="of-subclass")
KubernetesPodOperator.partial(task_id="kpo_mapped", **run).expand(namespace=["east", "west"])
KubernetesPodOperator.partial(task_id="kpo_expanded", image=JRE).expand(cmds=up)
KubernetesPodOperator(task_id="refused", **run, random_name_suffix=False, service_account_name="stays")
Watching(task_id="watching", **run)
KubernetesPodOperator(task_id="host_pid", **run, service_account_name="stays",
    full_pod_spec=k8s.V1Pod(spec=k8s.V1PodSpec(host_pid=True, containers=[k8s.V1Container(name="base")])))
task.kubernetes(lambda: 1, image=JRE, task_id="python")()
JvmPodOperator(task_id="moved", **run, container_resources=size, kubernetes_conn_id="prod", namespace="east",
    service_account_name="of-moved")
JvmPodOperator(task_id="no_template", **run, pod_template_file="gone.yaml")
JvmPodOperator(task_id="stray_field", **run,
    pod_template_dict=spec(containers=[{"name": "base"}], tolerashuns=[]))
JvmPodOperator(task_id="cold", **run, warm_pods=1, init_containers=[k8s.V1Container(name="i", image=JRE)])
Reading(task_id="reading", **run)
JvmPodOperator(task_id="unrendered", **run, priority_class_name="{{ var.value.class }}")
"""
ONE_TASK = "JvmOperator(task_id={!r}, image=JRE, jar='jars/app.jar')"
LOCAL_SETTINGS = """
import os
from airflow.exceptions import AirflowClusterPolicyViolation
from jvmpods import JvmOperator
os.write(1, b"noise")

def task_policy(task):
    if task.task_id == "by_policy":
        task.service_account = "of-policy"
    if task.task_id == "banned":
        raise AirflowClusterPolicyViolation("No owner.")

def pod_mutation_hook(pod):
    if pod.metadata.labels["task_id"] == "kpo_mapped" and pod.metadata.namespace == "west":
        pod.spec.host_network = True
"""


@pytest.fixture(scope="module")
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        yield server


@pytest.fixture(scope="module", params=["installed", pytest.param("3.1", marks=pytest.mark.slow)])
def python(request):
    if request.param == "installed":
        return PYTHON
    return airflow_venv("3.1.8", "apache-airflow-providers-cncf-kubernetes==10.8.1", "pytest")


@pytest.fixture(scope="module")
def home(tmp_path_factory, python):
    return tmp_path_factory.mktemp("check")


@pytest.fixture(scope="module")
def report(home, python, listener):
    address = f"127.0.0.1:{listener.getsockname()[1]}"
    jobs = JOBS.replace("ADDRESS", address).replace('"PASSWORD"', repr(PASSWORD))
    jobs = jobs.replace(":PASSWORD", f":{PASSWORD}").replace("/PASSWORD", f"/{PASSWORD}")
    files = {
        "jobs.py": dag("jobs", jobs, "params={'name': 'default', 'empty': ''}"),
        "pods.py": dag("pods", PODS, head=KPO_HEAD),
        "helpers.py": "import atexit, os\nos.write(1, b'noise')\natexit.register(print, 'noise')",
        "dist/bin/run": "#!/bin/sh",
        "team/nested.py": dag("nested", ONE_TASK.format("nested").replace("jars/", "../jars/")),
        "half_moved.py": dag("half", ONE_TASK.format("half"), "default_args={'node_selector': {}}"),
        "raises.py": dag("raises", f"login = dict(password={PASSWORD!r})['user']"),
        "tells.py": dag("tells", f"raise OSError('No way to postgres://me:{PASSWORD}@db')"),
        "syntax.py": dag("syntax", f"connect({PASSWORD!r}"),
        "exits.py": dag("exits", "raise SystemExit(0)"),
        "dies.py": dag("dies", "import os; os._exit(0)"),
        "threads.py": dag("threads", "import threading as t; t.Thread(target=t.Event().wait).start()"),
        "banned.py": dag("banned", ONE_TASK.format("banned")),
        "old/ignored.py": dag("ignored", "1 / 0"),
        ".airflowignore": "old/\n",
    }
    dags = write(home / "dags", files)
    write_jar(dags / "jars/app.jar", {"acme/Main.class": ""}, "Main-Class: acme.Main\n")
    write_jar(dags / "jars/thin.jar", {}, "Class-Path: app.jar\n")
    write_jar(dags / "jars/hollow.jar", {}, "Main-Class: acme.Main\n")
    write(home / "airflow-home", {"config/airflow_local_settings.py": LOCAL_SETTINGS})
    # Asking for a connection or a variable would create this file.
    config = {"database.sql_alchemy_conn": f"sqlite:///{home}/airflow.db"}
    return Report(dags, python=python, config=config)


@pytest.mark.parametrize(
    "task", ["sound", "class_beside", "script", "escaped", "by_dag", "nested", "spark", "spark_local"]
)
def test_a_sound_task_has_no_finding(report, task):
    assert [report.said(task, kind) for kind in ("faults", "warnings", "unknown")] == ["", "", ""]


FAULTS = {
    "no_jar": ["jars/gone.jar"],
    "no_class": ["acme.Mian"],
    "no_manifest_class": ["acme.Main"],
    "no_file": ["conf/gone.xml"],
    "no_script": ["dist/bin/rnu"],
    "no_image": ["image is required"],
    "misspelt": ["spec.nodeSelectr", "nodeSelector?"],
    "mistyped": ["spec.tolerations must be a list", "spec.hostUsers must be true or false"],
    "no_volume": ["mounts data"],
    "too_greedy": ["requests 2 of cpu"],
    "never": ["operator's own service account"],
    "bad_template": ["template in args"],
    "by_param": ["jars/default.jar"],
    "mapped": ["jars/second.jar"],
    "decorated": ["jars/decorated.jar"],
    "templated": ["jars/gone.jar"],
    "secret": ["jars/***.jar"],
    "unrendered": ["spec.priorityClassName", "template"],
    "spark_class": ["acme.Mian"],
    "spark_executor": ["executor_pod_template", "spec.tolerashuns"],
    "spark_no_jar": ["gone.jar"],
    "spark_at_home": ["taskNamespaces.NAME.spark"],
}


@pytest.mark.parametrize(("task", "words"), FAULTS.items())
def test_what_would_fail_at_launch_is_a_fault(report, task, words):
    assert [word for word in words if word not in report.said(task)] == [], report.tasks[task]
    assert not report.ok


def test_no_other_task_has_a_fault(report):
    assert {name: each for name, each in report.tasks.items() if each["faults"] and name not in FAULTS} == {}


@pytest.mark.parametrize(
    ("task", "words"),
    {
        "templated": "args, container_resources, files, image, jvm_args, pod_template",
        "unknown_jar": "secrets must have a name",
        "empty_param": "tell: jar",
        "by_param": "default params: jar",
        "unknown_namespace": "must allow the Secret elsewhere",
        "by_connection": "connection prod",
        "expanded": "tell: jar",
        "all_expanded": "expand_kwargs",
        "decorated": "tell: args",
        "own_command": "registry",
        "address": "address",
        "subclass": "execute",
        "plain": "arguments, container_resources, env_vars",
        "moved": "container_resources",
        "spark_templated": "conf, driver_memory",
    }.items(),
)
def test_what_only_a_run_can_tell_is_named(report, task, words):
    assert words in report.said(task, "unknown")
    assert "cannot be checked" not in report.said(task, "unknown")


def test_each_task_of_kpo_is_told_whether_it_can_move(report):
    verdicts = {name: each["can_move"] for name, each in report.tasks.items() if "can_move" in each}
    staying = {
        "refused": "random_name_suffix",
        "watching": "await_pod_start",
        "host_pid": "hostPID",
        "python": "@task.kubernetes",
    }
    moving = dict.fromkeys(["plain", "subclass", "kpo_mapped", "kpo_expanded"], True)
    assert verdicts == {**moving, **dict.fromkeys(staying, False)}, report.tasks
    assert [name for name, word in staying.items() if word not in report.said(name, "obstacles")] == []


def test_the_values_cover_faulty_and_half_known_tasks_but_none_that_cannot_move(report):
    assert report.values == {
        "policy": {
            "secrets": ["of-expanded", "of-no-file", "of-no-jar", "of-plain", "of-templated"],
            "serviceAccounts": ["default", "of-all", "of-policy", "of-subclass"],
        },
        "taskNamespaces": {
            "east": {"serviceAccounts": ["default", "of-moved"]},
            "west": {"hostAccess": True},
            "lake": {"spark": True},
            "pond": {"spark": True},
        },
    }


def test_a_file_that_cannot_be_imported_is_reported_unless_airflow_ignores_it(report):
    expected = {
        "raises.py": "Line 16: KeyError: 'user'",
        "tells.py": "postgres://me:***@db",
        "syntax.py": "SyntaxError",
        "exits.py": "SystemExit",
        "dies.py": "ends the process",
        "banned.py": "No owner.",
    }
    assert {name for name, each in report.files.items() if each["faults"]} == expected.keys()
    assert {name: report.said(name) for name, word in expected.items() if word not in report.said(name)} == {}


def test_a_subclass_that_needs_its_context_has_no_fault(report):
    assert "without a run" in report.said("reading", "unknown")


def test_a_setting_that_would_be_ignored_gets_a_warning(report):
    expected = {
        "half_moved.py": "node_selector",
        "no_template": "gone.yaml",
        "stray_field": "spec.tolerashuns",
        "cold": "warm_pods",
    }
    assert [name for name, word in expected.items() if word not in report.said(name, "warnings")] == []


def test_it_prints_no_secret_and_contacts_nothing(report, listener, home):
    assert PASSWORD not in report.done.stdout + report.done.stderr
    assert not (home / "airflow.db").exists()
    listener.setblocking(False)
    with pytest.raises(BlockingIOError):
        listener.accept()
