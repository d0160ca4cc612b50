"""What a `SparkOperator`'s arguments become, and which of them are refused. No Spark runs here."""

import json
import re
import subprocess
import sys
from datetime import datetime
from types import SimpleNamespace

import pytest
from airflow.sdk import DAG
from kubernetes import client

from devenv.airflow.settings import environment
from devenv.spark import spark_provider
from jvmpods import SparkOperator
from jvmpods.masking import mask_secrets
from jvmpods.spark.executors import TEMPLATE_FILE
from jvmpods_api.models import Purpose
from jvmpods_api.pod.template import task_container, with_task_container
from jvmpods_api.reasons import LaunchError
from jvmpods_coordinator.config.kwargs import Kwargs
from jvmpods_coordinator.config.layering import DagBundle
from jvmpods_link.sidecar.command import JobInput
from jvmpods_link.sidecar.variables import expanded
from tests.unit.test_masking import masker  # noqa: F401

pytestmark = pytest.mark.usefixtures("masker")
TI = SimpleNamespace(id="1", dag_id="d", task_id="t", run_id="r", map_index=-1, try_number=1)


@pytest.fixture
def make(tmp_path):
    for name in ("app.jar", "app.py", "a.txt", "my.keytab", "my.conf", "-odd.jar"):
        (tmp_path / name).write_text(name)

    def make(defaults=None, **arguments):
        with DAG("d", default_args=defaults or {}) as dag:
            dag.fileloc = str(tmp_path / "dag.py")
            return SparkOperator(
                **{"task_id": "t", "image": "spark:4", "application": "app.jar", **arguments}
            )

    return make


def request(task, **kwargs):
    bundle = DagBundle("b", task._job(None).dag_folder)
    return task.launch_request(Kwargs(**kwargs), Purpose.TASK, pytest.fail, bundle)


def rendered(task, **context):
    task.render_template_fields(context)
    return task._job({"ti": TI})


def in_the_pod(job, **variables):
    """The options and the settings that `spark-submit` gets, and the words after those."""
    words = expanded(
        JobInput(command=job.command, args=job.args, env=job.env), {"HOME": "/home", **variables}
    )
    rest, options, conf = [*words.command[1:], *words.args], {}, {}
    while rest[0].startswith("--"):
        name = rest.pop(0)
        options[name] = True if name == "--verbose" else rest.pop(0)
        conf.update([options.pop(name).split("=", 1)] if name == "--conf" else [])
    return options, conf, rest


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        ({"deploy_mode": "cluster"}, "only client mode"),
        ({"conf": {"spark.submit.deployMode": "cluster"}}, "only client mode"),
        ({"application": ""}, "must name a JAR or a Python file"),
        ({"application": "image:/app.jar"}, "local://"),
        ({"executor_memory": "4 gigs"}, "such as 4g"),
        ({"driver_memory": "4Gi"}, "such as 4g"),
        ({"driver_memory": "4096"}, "such as 4g"),
        ({"driver_memory": "4m"}, "below the 450m"),
        ({"conf": {"spark.driver.memory": "1.5g"}}, "such as 4g"),
        ({"conf": {"spark.driver.memoryOverheadFactor": "lots"}}, "such as 0.2"),
        ({"num_executors": -1}, "whole number"),
        ({"executor_cores": 0.5}, "whole number"),
        ({"application_args": "--day monday"}, "one entry for each argument"),
        ({"application_args": [datetime.now()]}, "Turn it into text"),
        ({"conf": ["spark.a=b"]}, "a map"),
        ({"conf": {"spark.a": None}}, "leave it out"),
        ({"conf": {"spark.a=b": "c"}}, "no ="),
        ({"jars": [1]}, "must be text"),
        ({"master": "kubernetes"}, "Leave it out for the task's cluster"),
        ({"yarn_queue": "etl"}, 'master="yarn"'),
        ({"total_executor_cores": 8}, "Use num_executors"),
        ({"conf": {"spark.master": "yarn"}}, "Use `master`"),
        ({"conf": {"spark.kubernetes.namespace": "a"}}, "Use `namespace`"),
        ({"conf": {"spark.kubernetes.container.image": "a"}}, "Use `image`"),
        ({"conf": {"spark.kubernetes.driver.limit.cores": 2}}, "Use `resources`"),
        ({"conf": {"spark.kubernetes.driver.secretKeyRef.A": "a:b"}}, "Use `pod_template`"),
        ({"conf": {"spark.kubernetes.allocation.pods.allocator": "statefulset"}}, "must own"),
        ({"conf": {"spark.driver.port": "{{ 1 }}"}}, "Leave it out"),
        ({"conf": {"spark.driver.extraJavaOptions": "-Xmx2g"}}, "Use `driver_memory`"),
        ({"application_args": [None]}, "leave it out"),
        ({"conn_id": "spark_default"}, "Give `master`"),
        ({"args": ["a"]}, "Use `application_args`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_mistake_is_refused_with_its_cure_when_the_dag_is_parsed(make, arguments, cure):
    with pytest.raises((ValueError, TypeError), match=f"^t: .*{re.escape(cure)}"):
        make(**arguments)


def test_a_mapped_task_is_checked_too_and_may_expand_any_argument():
    with DAG("d"):
        with pytest.raises(ValueError, match="such as 4g"):
            SparkOperator.partial(task_id="t", driver_memory="4 gigs")
        mapped = SparkOperator.partial(task_id="t", yarn_queue="q").expand(application=["a"], master=["yarn"])
    options, _, rest = in_the_pod(mapped.unmap({"application": "s3a://b/a.jar", "master": "yarn"})._job(None))
    assert (options["--queue"], rest) == ("q", ["s3a://b/a.jar"])


@pytest.mark.parametrize(
    ("arguments", "cure"),
    [
        ({"application": "absent.jar"}, "absent.jar of `application` is not on the worker.*local://"),
        ({"jars": "app.jar,/opt/absent.jar"}, "/opt/absent.jar of `jars`"),
        ({"executor_memory": "{{ '4 gigs' }}"}, "such as 4g"),
        ({"jars": "lib/*.jar"}, "of `jars` is not on the worker"),
        ({"env": "{{ 'text' }}"}, "env became text"),
        ({"deploy_mode": "{{ 'cluster' }}"}, "only client mode"),
        ({"master": "{{ '' }}", "conf": {"spark.driver.host": "a"}}, "cannot set spark.driver.host"),
        ({"executor_pod_template": "absent.yaml"}, "Cannot read executor_pod_template"),
        ({"executor_pod_template": {"nodeSelector": {}}}, "put it under spec"),
        (
            {"executor_pod_template": {"metadata": {"labels": {"jvmpods.dev/role": "busy"}}}},
            "owns the prefix",
        ),
        ({"executor_pod_template": {"metadata": {"namespace": "a"}}}, "driver's namespace"),
        ({"conf": {"spark.executorEnv.DB_PASSWORD": "hunter2"}}, "secretKeyRef"),
        ({"conf": {"spark.executor.extraJavaOptions": "-Xss1m -Ddb.password=hunter2"}}, "secretKeyRef"),
        ({"conf": {"spark.a.token": "hunter2", "spark.kubernetes.executor.label.a": "hunter2"}}, "label.a"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_or_else_before_any_pod(make, arguments, cure):
    with pytest.raises(LaunchError, match=cure) as caught:
        rendered(make(**arguments))
    assert not caught.value.diagnosis.retryable
    assert "hunter2" not in str(caught.value)


def test_a_properties_file_is_masked_and_guarded_as_conf_is(make, masker, tmp_path):  # noqa: F811
    (tmp_path / "my.conf").write_bytes(
        b"\xef\xbb\xbfspark.db.password  hun\\\r\n  ter\\=2 \r\nspark.a=plain\r\n"
    )
    rendered(make(properties_file="my.conf"))
    assert masker.redact("hunter=2 plain") == "*** plain"
    (tmp_path / "my.conf").write_text("spark.executorEnv.API_TOKEN: hunter3")
    with pytest.raises(LaunchError, match="secretKeyRef"):
        make(properties_file="my.conf")._job(None)


def test_passwords_are_masked_in_each_form_but_the_names_of_secrets_are_no_passwords(make, masker):  # noqa: F811
    conf = {
        "spark.hadoop.fs.s3a.secret.key": "hunter2$$a",
        "spark.kubernetes.executor.secrets.certs": "/etc/certs",
        "spark.kubernetes.authenticate.executor.serviceAccountName": "spark",
        "spark.hadoop.fs.gs.auth.service.account.json.keyfile": "/etc/certs/key.json",
        "spark.executorEnv.GOOGLE_APPLICATION_CREDENTIALS": "/etc/certs/key.json",
    }
    job = rendered(make(conf=conf, jars="https://me:hunter3@repo/a.jar", env_vars={"API_KEY": "hunter4"}))
    assert "hunter" not in masker.redact(json.dumps([job.command, job.args, job.env, conf]))
    assert conf.items() <= in_the_pod(job)[1].items()
    mask_secrets(job.command, job.args, job.env)  # As is done for any job.
    assert masker.redact(innocent := "spark reads /etc/certs/key.json") == innocent


def test_text_stays_text(make):
    text = "$(HOME) $$ a=b"
    job = rendered(
        make(name=text, conf={"a.$(HOME)": text}, application_args=[text, 1], env_vars={"A": text})
    )
    options, conf, rest = in_the_pod(job)
    assert (options["--name"], conf["a.$(HOME)"], rest) == (text, text, ["app.jar", text, "1"])
    assert expanded(JobInput(env=job.env), {"HOME": "/home"}).env["A"] == text


def test_only_the_workers_files_are_sent(make, tmp_path):
    job = make(
        application="-odd.jar",
        jars=["local:///opt/a.jar", "s3a://lake/b.jar", tmp_path / "app.jar"],
        files=f"a.txt#b.txt, file://{tmp_path}/app.py",
        keytab="local:///etc/keytab",
        properties_file="my.conf",
    )._job(None)
    options, _, rest = in_the_pod(job)
    assert {*job.pod_kwargs["files"]} == {"-odd.jar", "a.txt", "my.conf", *map(str, tmp_path.glob("app.*"))}
    assert options["--jars"] == f"local:///opt/a.jar,s3a://lake/b.jar,{tmp_path}/app.jar"
    assert (options["--keytab"], rest) == ("/etc/keytab", ["./-odd.jar"])


@pytest.mark.parametrize(
    ("arguments", "below", "sizes"),
    [
        ({"driver_memory": "2g"}, {}, ("2432Mi", "2432Mi")),
        ({"driver_memory": "10GB"}, {}, ("11264Mi", "11264Mi")),
        ({"driver_memory": "10g", "application": "app.py"}, {}, ("14336Mi", "14336Mi")),
        ({"conf": {"spark.driver.memory": "1g", "spark.driver.memoryOverhead": 100}}, {}, ("1124Mi",) * 2),
        ({"driver_memory": "4g", "conf": {"spark.driver.memoryOverheadFactor": 0.5}}, {}, ("6144Mi",) * 2),
        ({}, {}, ("1408Mi", None)),
        ({}, {"limits": {"memory": "512Mi"}}, ("1408Mi", "1408Mi")),
        ({"driver_memory": "2g"}, {"limits": {"memory": "8Gi"}}, ("2432Mi", "8Gi")),
    ],
)
def test_the_drivers_pod_has_room_for_its_heap_and_sparks_overhead(make, arguments, below, sizes):
    resources = task_container(request(make(**arguments), resources=below).recipe.template)["resources"]
    assert tuple(resources.get(kind, {}).get("memory") for kind in ("requests", "limits")) == sizes


def test_the_tasks_own_limit_is_not_raised_in_silence(make):
    with pytest.raises(LaunchError, match="needs 2432Mi"):
        request(make(driver_memory="2g", resources={"limits": {"memory": "2Gi"}}))


@pytest.mark.parametrize(
    ("master", "rights", "reachable"),
    [(None, True, True), ("local[2]", None, False), ("spark://a:7077,b:7077", None, True)],
)
def test_only_a_driver_on_kubernetes_asks_for_rights(make, master, rights, reachable):
    task = make(master=master)
    assert request(task).recipe.spark_driver is rights
    assert ("spark.driver.host" in in_the_pod(task._job(None))[1]) == reachable


def test_the_coordinators_volumes_of_jars_are_not_asked_of_sparks_namespace(make, tmp_path):
    recipe = request(make(), jar_volumes=[{"claim_name": "dags", "worker_path": tmp_path}]).recipe
    assert (recipe.jar_volumes, len(recipe.trees)) == ([], 1)


def test_runs_that_differ_in_their_values_share_a_pool(make):
    keys = {request(make(conf={"spark.a": day}, application_args=[day])).recipe.key for day in "ab"}
    assert len(keys) == 1


@pytest.mark.parametrize(
    ("image", "own", "policy"),
    [
        ("spark:4", None, "IfNotPresent"),
        ("host:5000/spark", None, "Always"),
        ("spark:latest", None, "Always"),
        (f"spark@sha256:{'0' * 64}", None, "IfNotPresent"),
        ("spark:4", "Never", "Never"),
    ],
)
def test_executors_get_the_drivers_image_and_pull_policy_from_any_layer(make, image, own, policy):
    task, below = make(image=None), with_task_container(image=image, imagePullPolicy=own)
    env = task_container(request(task, pod_template=below).recipe.template)["env"]
    _, conf, _ = in_the_pod(task._job(None), **{entry["name"]: entry.get("value", "") for entry in env})
    assert [conf[f"spark.kubernetes.container.image{end}"] for end in ("", ".pullPolicy")] == [image, policy]


def test_an_executors_template_lies_over_the_defaults(make):
    spec = client.V1PodSpec(
        service_account_name="{{ 'lake' }}",
        security_context=client.V1PodSecurityContext(run_as_user=1001),
        containers=[client.V1Container(name="sidecar"), client.V1Container(name="spark-kubernetes-executor")],
    )
    job = rendered(make(executor_pod_template=client.V1Pod(spec=spec)))
    made = json.loads(job.file_contents[TEMPLATE_FILE])["spec"]
    assert (made["securityContext"]["runAsUser"], made["securityContext"]["runAsNonRoot"]) == (1001, True)
    assert [each["name"] for each in made["containers"]] == ["spark-kubernetes-executor", "sidecar"]
    assert made["serviceAccountName"] == "lake"
    assert not [key for key in in_the_pod(job)[1] if key.endswith("serviceAccountName")]


def test_the_dags_defaults_for_other_operators_are_left_alone(make):
    task = make({"jar": "other.jar", "args": ["x"], "conn_id": "db", "executor_memory": "2g"})
    options, _, rest = in_the_pod(task._job(None))
    assert (options["--executor-memory"], rest) == ("2g", ["app.jar"])


REAL_COMMAND = """
import inspect, json, sys
from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator as Real

task = Real(task_id="t", **json.loads(sys.argv[1]))
words = task._get_hook()._build_spark_submit_command(task.application)
print(json.dumps([list(inspect.signature(Real.__init__).parameters), words]))
"""
HONOURED = {
    **dict.fromkeys(("files", "archives"), "a.txt"),
    **{name: f"a:{name}:1" for name in ("packages", "exclude_packages", "repositories")},
    **{name: name for name in ("driver_class_path", "java_class", "principal", "proxy_user", "name")},
    "application": "app.jar",
    "jars": "app.jar,s3a://a/b.jar",
    "py_files": "app.py",
    "keytab": "my.keytab",
    "num_executors": 2,
    "executor_cores": 3,
    "total_executor_cores": 6,
    "verbose": True,
    "driver_memory": "600m",
    "executor_memory": "2g",
    "conf": {"spark.a": 1},
    "application_args": ["-a"],
    "spark_binary": "spark3-submit",
    "properties_file": "my.conf",
    "yarn_queue": "q",
    "deploy_mode": "client",
}
TESTED_ELSEWHERE = (
    "env_vars",
    "durable",
    "openlineage_inject_parent_job_info",
    "openlineage_inject_transport_info",
)


@pytest.mark.slow
def test_each_argument_of_the_real_operator_means_the_same_or_is_refused_with_a_cure(make, tmp_path):
    env = {**environment(tmp_path / "home"), "PYTHONPATH": str(spark_provider())}
    env["AIRFLOW_CONN_SPARK_DEFAULT"] = json.dumps({"conn_type": "spark", "host": "yarn"})
    command = [sys.executable, "-c", REAL_COMMAND, json.dumps(HONOURED)]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    names, words = json.loads(done.stdout.splitlines()[-1])

    job = make(**HONOURED, master="yarn")._job(None)
    (options, conf, rest), real = in_the_pod(job), in_the_pod(SimpleNamespace(command=words, args=[], env={}))
    assert (job.command[0], options, rest) == (words[0], real[0], real[2])
    assert real[1].items() <= conf.items()
    for name in {*names} - {"self", "kwargs", *HONOURED, *TESTED_ELSEWHERE}:
        with pytest.raises(TypeError, match=rf"takes no `{name}`\. \w"):
            make(**{name: True})
