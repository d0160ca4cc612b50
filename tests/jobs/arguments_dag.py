"""For test_arguments.py: parses, serialises and renders tasks, and prints what each would run."""

import inspect
import json
import sys
import warnings
from datetime import timedelta
from pathlib import Path
from unittest import mock

from airflow.sdk import DAG, BaseOperator, TaskGroup, literal, task
from airflow.sdk.log import mask_secret
from airflow.serialization import serialized_objects
from kubernetes import client as k8s

from jvmpods import JvmOperator
from jvmpods.request import check_rendered
from jvmpods_coordinator.config.kwargs import Kwargs
from jvmpods_coordinator.config.layering import DagBundle

SMALL, BIG = {"limits": {"memory": "300Mi"}}, {"limits": {"memory": "2Gi"}}
PARAMS = {"n": 10, "text": "1.10", "team": "sales", "memory": "2Gi", "size": BIG, "password": "from-a-vault"}
XCOMS = {"size": BIG, "sizes": [BIG], "flags": [["-Dtext={{ params.team }}"]], "team": "sales"}
JAR = {"jar": "a.jar"}
DEFAULTS = {
    "none": {},
    "resources": {"resources": SMALL},
    "container_resources": {"container_resources": SMALL},
    "airflow's": {"resources": {"cpus": 2}},
}
TEMPLATES = {
    "jvm_args": ["-Dv={{ params.text }}", "{% raw %}-Da={{b}}{% endraw %}", literal("-Dc={{d}}")],
    "entrypoint": ["/{{ params.team }}.sh", "{{ params.text }}"],
    "java_executable": "/{{ params.team }}/java",
    "namespace": "{{ params.team }}",
    "service_account": "{{ params.team }}-jobs",
    "resources": {"limits": {"memory": "{{ params.memory }}", "cpu": "{{ params.text }}"}},
    "oom_retry_memory": "{{ params.n }}Gi",
    "files": {Path("{{ params.team }}.sql"): "/{{ params.team }}/"},
    "jar_volumes": [{"worker_path": "/{{ params.team }}", "claim_name": "{{ params.team }}"}],
    "pod_template": {
        "metadata": {"labels": {"v": "{{ params.text }}"}},
        "spec": {"terminationGracePeriodSeconds": "{{ params.n }}"},
    },
    "links": {"Logs": "https://logs/{{ params.team }}/{pod}"},
    **dict.fromkeys(
        ("coordinator", "jar_conn_id", "registry_conn_id", "kubernetes_conn_id"), "{{ params.text }}"
    ),
}


def xcom(name):
    return task(task_id=name, resources=None)(lambda: None)()


def jvm(task_id, **given):
    return task.jvm(task_id=task_id, **JAR, **given)(lambda n=1: [n])


def plain(task_id, **given):
    return JvmOperator(task_id=task_id, **JAR, **given)


def partial(task_id, **given):
    return JvmOperator.partial(task_id=task_id, **JAR, **given)


def sizes(dag):
    plain("unsized")
    partial("unsized-mapped").expand(args=[[1]])
    jvm("unsized-decorated")()
    jvm("unsized-decorated-mapped").expand(n=[1])
    for name in ("resources", "container_resources"):
        big = {name: BIG}
        plain(name, **big)
        partial(f"{name}-partial", **big).expand(args=[[1]])
        partial(f"{name}-expand").expand(**{name: [BIG]})
        partial(f"{name}-expand_kwargs").expand_kwargs([big])
        jvm(f"{name}-override", resources=SMALL).override(**big)()
        jvm(f"{name}-override-mapped").override(**big).expand(n=[1])
    with TaskGroup("group", default_args={"resources": BIG, "container_resources": None}):
        partial("mapped").expand(args=[[1]])
    partial("own-defaults", default_args={"resources": BIG}).expand(args=[[1]])
    partial("xcoms").expand(resources=xcom("sizes"))
    size = xcom("size")
    plain("xcom", resources=size)
    jvm("xcom-decorated", resources=size).expand(n=[1])
    partial("param", resources=dag.param("size", SMALL)).expand(args=[[1]])
    plain("model", resources=k8s.V1ResourceRequirements(limits={"memory": "{{ params.memory }}"}))
    plain("policy", resources=SMALL).resources = BIG
    plain("policy-for-all", resources=BIG).resources = {"cpus": 2}
    partial("policy-mapped", resources=SMALL).expand(args=[[1]]).partial_kwargs["resources"] = BIG
    partial("policy-mapped-attribute", resources=SMALL).expand(args=[[1]]).resources = BIG
    partial("policy-mapped-for-all", resources=BIG).expand(args=[[1]]).resources = {"cpus": 2}
    read = partial("unsized-read").expand(args=[[1]])
    plain("unsized-as-read", resources=read.resources or {"limits": {}})


def templates(dag):
    plain("plain", **TEMPLATES)
    partial("mapped", **TEMPLATES).expand(args=[[1]])
    jvm("decorated", **TEMPLATES)()
    partial("from-xcom").expand(jvm_args=xcom("flags"))
    plain("nested-xcom", pod_template={"spec": {"nodeSelector": {"team": xcom("team")}}})
    plain("whole", resources="{{ params.size }}")
    plain("wrong", namespace="{{ params.text }}")


def others(dag):
    probe = k8s.V1Probe(_exec=k8s.V1ExecAction(command=["{{ params.team }}"]))
    base = k8s.V1Container(name="base", liveness_probe=probe)
    pod = k8s.V1Pod(spec=k8s.V1PodSpec(containers=[base], node_selector={"team": "{{ params.team }}"}))
    volume = k8s.V1Volume(name="jars", nfs=k8s.V1NFSVolumeSource(server="nas", path="/", read_only=True))
    plain("pod", pod_template=pod, jar_volumes=[{"worker_path": "/jars", "source": volume}])
    partial("pod-mapped", pod_template=pod).expand(args=[[1]])
    spot = k8s.V1Toleration(key="{{ params.team }}", toleration_seconds=5)
    plain("toleration", pod_template={"spec": {"tolerations": [spot]}})
    hours = dict.fromkeys(("launch_timeout", "detach_timeout", "logging_interval"), timedelta(hours=2))
    plain("hours", **hours)
    partial("hours-mapped", **hours).expand(args=[[1]])
    jvm("hours-override").override(**hours).expand(n=[1])
    given = {"jvm_args": ["-Da=1"]}
    for changed in (
        plain("changed", **given),
        partial("changed-mapped", **given).expand(args=[[1]]),
        jvm("changed-decorated", **given).expand(n=[1]).operator,
    ):
        changed.jvm_args = [*changed.jvm_args, "-Dteam={{ params.team }}"]
        changed.warm_pods, changed.task_timeout, changed.fail_on_exit_code = 3, timedelta(minutes=1), 4
    plain("changed-wrongly", skip_on_exit_code=4).fail_on_exit_code = 4
    plain("secret-flag", jvm_args=["-Xss1m", "-Dlogin=me:{{ params.password }}"], properties={"a": "b"})
    plain("secret-agent", jvm_args=["-javaagent:a.jar={{ params.password }}"])
    variable = k8s.V1Container(name="task", env=[k8s.V1EnvVar(name="A", value="{{ params.password }}")])
    plain("secret-variable", pod_template={"spec": {"containers": [variable]}})


def outcome(operator):
    ti = mock.MagicMock(map_index=0, _upstream_map_indexes={})
    context = {"ti": ti, "task": operator, "params": PARAMS, "dag": operator.dag}
    context["dag_run"] = mock.Mock(conf=PARAMS)
    xcom_arg = "airflow.sdk.definitions.xcom_arg.PlainXComArg.resolve"
    with mock.patch(xcom_arg, lambda self, context: XCOMS[self.operator.task_id]):
        operator.render_template_fields(context)
    job = context["task"]._job(context)
    check_rendered(job)
    config = context["task"].resolve_config(Kwargs(image="java:21"), DagBundle(None, None))
    return {
        **job._asdict(),
        **config.settings.model_dump(exclude={"classpath", "main_class", "env"}),
        "template": config.template,
        "kubernetes_conn_id": job.cluster.conn_id,
        "upstream": sorted(operator.upstream_task_ids),
    }


def run(tasks, **options):
    with DAG("d", **options) as dag:
        tasks(dag)
    serializer = getattr(serialized_objects, "DagSerialization", None) or serialized_objects.SerializedDAG
    stored = serializer.from_dict(json.loads(json.dumps(serializer.to_dict(dag))))
    assert set(stored.task_ids) == set(dag.task_ids)
    found = {}
    for operator in dag.tasks:
        if operator.task_id not in XCOMS:
            try:
                found[operator.task_id] = outcome(operator)
            except Exception as error:
                found[operator.task_id] = {"error": str(error)}
    return found


class Named(JvmOperator):
    def __init__(self, *, name=None, **kwargs):
        super().__init__(**kwargs)


def kpo_names():
    forms = {
        "plain": lambda: plain("a"),
        "mapped": lambda: partial("a").expand(args=[[1]]),
        "decorated": lambda: jvm("a")(),
        "decorated-mapped": lambda: jvm("a").expand(n=[1]),
        "subclass": lambda: Named.partial(task_id="a", name="b", **JAR).expand(args=[[1]]),
        "function": lambda: task.jvm(**JAR, task_id="a")(lambda name: [name])(),
        "expand": lambda: partial("a").expand(arguments=[[1]]),
    }
    found = {}
    for form, make in forms.items():
        defaults = {"name": "a", "service_account_name": "b", "namespace": "c"}
        with warnings.catch_warnings(record=True) as caught, DAG("d", default_args=defaults):
            warnings.simplefilter("always")
            try:
                make()
                found[form] = " ".join(str(each.message) for each in caught)
            except TypeError as error:
                found[form] = str(error)
    return found


def arguments_of(operator):
    return set(inspect.signature(operator.__init__).parameters)


if __name__ == "__main__":
    mask_secret(PARAMS["password"])
    with DAG("attributes"):
        attributes = set(dir(plain("a")))
    report = {
        "sizes": {name: run(sizes, default_args=defaults) for name, defaults in DEFAULTS.items()},
        "text": run(templates),
        "native": run(templates, render_template_as_native_obj=True),
        "others": run(others),
        "kpo_names": kpo_names(),
        "no_attribute": sorted(arguments_of(JvmOperator) - attributes - {"self", "kwargs"}),
    }
    if "--kpo" in sys.argv:
        from airflow.providers.cncf.kubernetes.operators.pod import KubernetesPodOperator as Kpo

        report["only_kpo"] = sorted(
            arguments_of(Kpo) - arguments_of(JvmOperator) - arguments_of(BaseOperator)
        )
    print(json.dumps(report, default=str))
