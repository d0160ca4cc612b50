"""The heap, the requests and the other things that the coordinator works out for a pod."""

import os

import pytest

from devenv.rendered import env, task, template
from jvmpods_api.models import Jar
from jvmpods_api.reasons import LaunchError
from jvmpods_coordinator.config.kwargs import Kwargs
from jvmpods_coordinator.config.layering import MatchContext, resolve_config
from jvmpods_coordinator.jars.describe import JarSet, JavaCommand, describe_jars
from jvmpods_coordinator.launch.request import build_recipe

LIMITED = {"resources": {"limits": {"memory": "2Gi"}}}
SHARE = "-XX:MaxRAMPercentage=70"
FROM_A_SECRET = {
    "name": "JAVA_TOOL_OPTIONS",
    "valueFrom": {"secretKeyRef": {"name": "jvm", "key": "options"}},
}


def default_heap(pod):
    flag = env(pod).get("JVMPODS_DEFAULT_HEAP")
    arguments = task(pod)["args"]
    assert flag is None or arguments[arguments.index("-classpath") + 2] == flag
    return flag


@pytest.mark.parametrize(
    ("kwargs", "heap"),
    [
        ({}, "-Xmx1433m"),
        ({"jvm_args": ["-Xmx1g"]}, None),
        ({"jvm_args": ["-XX:MaxRAMPercentage=50"]}, None),
        ({"env": {"JAVA_TOOL_OPTIONS": "-ea -Xmx1g"}}, None),
        ({"env": {"_JAVA_OPTIONS": "-XX:MaxHeapSize=1g"}}, None),
        ({"pod_template": template(env=[FROM_A_SECRET])}, "-Xmx1433m"),
        ({"jvm_args": ["-Xms1600m"]}, "-Xmx1600m"),
        ({"jvm_args": ["-XX:InitialHeapSize=1600m"]}, "-Xmx1600m"),
        ({"jvm_args": ["@/in/the/image"]}, SHARE),
        ({"jvm_args": ["-XX:VMOptionsFile=/in/the/image"]}, SHARE),
        ({"jvm_args": ["-XX:Flags=/in/the/image"]}, None),
        ({"entrypoint": ["/start.sh"]}, SHARE),
        ({"resources": {}}, None),
    ],
)
def test_the_heap_follows_the_limit_unless_it_is_set(render, kwargs, heap):
    pod = render({**LIMITED, **kwargs})
    assert default_heap(pod) == heap
    arguments = task(pod)["args"]
    assert arguments[arguments.index("-classpath") + 2 : -1] == [
        *filter(None, [heap]),
        *kwargs.get("jvm_args", []),
    ]


@pytest.mark.parametrize(
    ("prefix", "text", "heap"),
    [
        ("@", '-Dtag="a #1" "-XX:MaxRAMPercentage=50"', None),
        ("@", "# -Xmx1g\r\n-ea", "-Xmx1433m"),
        ("@", "-Xms1600m", "-Xmx1600m"),
        ("@", "-XX:VMOptionsFile=/in/the/image", SHARE),
        ("@", "-Dname=O'Brien", SHARE),
        ("-XX:VMOptionsFile=", "-ea\n-Xmx1g", None),
        ("-XX:Flags=", "MaxHeapSize=1g", None),
        ("-XX:Flags=", "+UseSerialGC", "-Xmx1433m"),
    ],
)
def test_options_files_are_read_for_a_heap(render, tmp_path, prefix, text, heap):
    (file := tmp_path / "options").write_text(text)
    assert default_heap(render({**LIMITED, "files": [str(file)], "jvm_args": [f"{prefix}{file}"]})) == heap


@pytest.mark.parametrize(
    ("resources", "memory"),
    [
        ({}, "512Mi"),
        ({"limits": {"memory": "8Gi"}}, "8Gi"),
        ({"limits": {"memory": "8Gi"}, "requests": {"memory": "1Gi"}}, "1Gi"),
    ],
)
def test_a_memory_limit_alone_is_also_the_request(render, resources, memory):
    assert task(render({"resources": resources}))["resources"]["requests"] == {
        "cpu": "250m",
        "memory": memory,
    }


def recipe(warnings, *, size=0, variables=None, **kwargs):
    choice = resolve_config(Kwargs(image="java:21", **kwargs), MatchContext())
    jars = JarSet([Jar(path="a.jar", fingerprint="a", size=size, sha256="0" * 64)], [], {})
    return build_recipe(choice, JavaCommand([], [], "Main", None, variables or {}), jars, warnings.append)


@pytest.mark.parametrize(
    ("mib", "resources", "disk", "warned"),
    [
        (64, {}, None, False),
        (900, {}, "1924Mi", False),
        (900, {"requests": {"ephemeral-storage": "5Gi"}}, "5Gi", False),
        (900, {"limits": {"ephemeral-storage": "1Gi"}}, None, False),
        (900, {"limits": {"ephemeral-storage": "500Mi"}}, None, True),
    ],
)
def test_large_sent_jars_ask_for_their_disk_and_add_no_limit(mib, resources, disk, warned):
    warnings = []
    found = task(recipe(warnings, size=mib * 2**20, resources=resources).template)["resources"]
    assert (found["requests"].get("ephemeral-storage"), bool(warnings)) == (disk, warned)
    assert found.get("limits") == resources.get("limits")


def test_an_empty_flag_is_not_passed_to_java_as_its_main_class():
    assert recipe([], jvm_args=["", "-Xss1m", ""]).jvm_args == ["-Xss1m"]


def test_airflows_variables_leave_a_templates_order_alone():
    own = [{"name": "A", "value": "$(AIRFLOW__X)"}, {"name": "AIRFLOW__X", "value": "$(AIRFLOW__Y)"}]
    built = recipe([], variables={"AIRFLOW__X": "x", "AIRFLOW__Y": "y"}, pod_template=template(env=own))
    assert task(built.template)["env"] == [{"name": "AIRFLOW__Y", "value": "y"}, *own]


def test_a_template_for_kubernetes_executor_gives_the_same_pod(render):
    def executor_template(name):
        limit = {"resourceFieldRef": {"containerName": name, "resource": "limits.cpu"}}
        container = {"name": name, "image": "dummy", "args": [], "env": [{"name": "CPU", "valueFrom": limit}]}
        return {"metadata": {"name": "placeholder"}, "spec": {"containers": [container]}}

    assert render({"pod_template": executor_template("base")}) == render(
        {"pod_template": executor_template("task")}
    )


def test_beside_task_a_container_named_base_is_a_further_one(render):
    listed = [{"name": "base", "image": "proxy", "args": ["serve"]}, {"name": "task"}]
    assert listed[0] in render({"pod_template": {"spec": {"containers": listed}}})["spec"]["containers"]


def field_ref(path):
    return template(env=[{"name": "A", "valueFrom": {"fieldRef": {"fieldPath": path}}}])


def spread(**rule):
    return {"spec": {"topologySpreadConstraints": [{"topologyKey": "zone", **rule}]}}


def apart(key):
    term = {"labelSelector": {"matchExpressions": [{"key": key, "operator": "Exists"}]}}
    return {
        "spec": {"affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}
    }


ALL_LABELS = {
    "name": "a",
    "downwardAPI": {"items": [{"path": "a", "fieldRef": {"fieldPath": "metadata.labels"}}]},
}


@pytest.mark.parametrize(
    ("pod_template", "refused"),
    [
        ({"spec": {"activeDeadlineSeconds": 60}}, "activeDeadlineSeconds"),
        (field_ref("metadata.labels['dag_id']"), "metadata.labels['dag_id']"),
        (field_ref("metadata.annotations['map_index']"), "map_index"),
        ({"spec": {"volumes": [ALL_LABELS]}}, "metadata.labels"),
        (apart("run_id"), "podAntiAffinity by the label run_id"),
        (spread(labelSelector={"matchLabels": {"task_id": "a"}}), "by the label task_id"),
        (spread(matchLabelKeys=["dag_id"]), "by the label dag_id"),
        (field_ref("metadata.name"), None),
        (field_ref("metadata.labels['team']"), None),
        (apart("jvmpods.dev/pool-key"), None),
        (spread(labelSelector={"matchLabels": {"team": "dag_id"}}), None),
    ],
)
def test_warm_pods_refuse_what_would_mean_something_else_in_them(run, pod_template, refused):
    assert run({"pod_template": pod_template}).exit_code == 0
    warm = run({"pod_template": pod_template, "warm_pods": 1})
    assert warm.exit_code == (1 if refused else 0)
    assert not refused or (refused in warm.stderr and "`warm_pods`" in warm.stderr)


def test_temurins_switch_for_a_private_ca_needs_its_entrypoint(run):
    kwargs = {"env": {"USE_SYSTEM_CA_CERTS": "1"}}
    assert "/__cacert_entrypoint.sh" in run(kwargs).stderr
    assert "USE_SYSTEM_CA_CERTS" not in run({**kwargs, "entrypoint": ["/__cacert_entrypoint.sh"]}).stderr


def test_a_jar_whose_name_is_not_utf_8_is_named(tmp_path):
    (jar := tmp_path / os.fsdecode(b"caf\xe9.jar")).touch()
    with pytest.raises(LaunchError, match=r"JarUnavailable: .*caf\\xe9\.jar.*Rename it"):
        describe_jars(JavaCommand([str(jar)], [tmp_path], "Main", None, {}), [])
