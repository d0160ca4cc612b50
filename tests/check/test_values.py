"""The values that `jvmpods check` prints, against the real chart and the operator's policy."""

import copy
import json
import shlex

import pytest
import yaml

from devenv.cli import jvmpods
from devenv.java import write_jar
from devenv.policies import recipe, task
from jvmpods_api.policy.model import Policy
from jvmpods_operator.plan.policy import check_pod, check_recipe
from tests.chart import rendering
from tests.check.folders import KPO_HEAD, Report, dag, write

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

HOME = rendering.NAMESPACE
TASKS = """
JvmOperator(task_id="job", image=JRE, jar="app.jar", service_account="123", pod_template=uses("no"),
    jar_volumes=[{"worker_path": "/jars", "claim_name": "1e3"}])
KubernetesPodOperator(task_id="pod", image=JRE, cmds=["java"], namespace="team", hostnetwork=True,
    image_pull_secrets="registry", container_security_context={"privileged": True},
    volumes=[k8s.V1Volume(name="v", nfs=k8s.V1NFSVolumeSource(server="nfs", path="/"))])
JvmOperator(task_id="plain", image=JRE, jar="app.jar", namespace="quiet")
SparkOperator(task_id="spark", image="spark:4", application="app.jar", namespace="lake", service_account="s3")
"""


@pytest.fixture
def dags(tmp_path):
    write_jar(tmp_path / "dags/app.jar", {"Main.class": ""}, "Main-Class: Main\n")
    return write(tmp_path / "dags", {"all.py": dag("all", TASKS, head=KPO_HEAD)})


def without_one_entry(values):
    """But for what a list has by default, which the values must repeat."""
    defaults = Policy().dump()
    for namespace in (None, *values["taskNamespaces"]):

        def policy(whole, namespace=namespace):
            return whole["taskNamespaces"][namespace] if namespace else whole["policy"]

        for key, value in policy(values).items():
            for entry in set(value) - set(defaults[key]) if isinstance(value, list) else [None]:
                less = copy.deepcopy(values)
                policy(less)[key].remove(entry) if entry else policy(less).pop(key)
                yield less
        if namespace:
            less = copy.deepcopy(values)
            del less["taskNamespaces"][namespace]
            yield less


def test_the_printed_values_admit_every_pod_and_each_entry_is_needed(dags):
    done = jvmpods(dags.parent, "check", dags, "--release-namespace", HOME)
    assert done.returncode == 0, done.stdout + done.stderr
    (dags.parent / "values.yaml").write_text(done.stdout)
    objects = rendering.render(options=["--values", dags.parent / "values.yaml"])

    write(dags, {"all.py": dag("all", TASKS.replace("KubernetesPod", "JvmPod"), head=KPO_HEAD)})
    ids = ["--dag-file", dags / "all.py", "--dag-id", "all", "-o", "json", "--task-id"]
    names = ("job", "pod", "plain", "spark")
    pods = [json.loads(jvmpods(dags.parent, "render", *ids, name).stdout) for name in names]

    def refusals(objects):
        settings, places = (
            rendering.settings_of(objects),
            [p["metadata"].get("namespace") or HOME for p in pods],
        )
        return [
            check_pod(pod, place, settings) if place in settings.namespaces else "not served"
            for pod, place in zip(pods, places, strict=True)
        ]

    assert refusals(objects) == [None] * 4
    lesser = list(without_one_entry(yaml.safe_load(done.stdout)))
    assert len(lesser) == 12
    for values in lesser:
        try:
            assert any(refusals(rendering.render(values))), values
        except rendering.Refused as error:
            assert "needs taskNamespaces.lake.spark" in str(error)  # noqa: PT017


def test_what_a_releases_own_values_refuse_is_a_fault_and_their_lists_are_kept(dags):
    tasks = """
    size = {"limits": {"memory": "2Gi"}}
    JvmOperator(task_id="fits", image=JRE, jar="app.jar", pod_template=uses("old-db"),
        resources={"limits": {"memory": "512Mi"}})
    JvmOperator(task_id="own", image="orders:1", pod_template=uses("new"), resources=size)
    JvmOperator(task_id="larger", image=JRE, jar="app.jar", resources={"limits": {"memory": "3Gi"}})
    JvmOperator(task_id="unserved", image=JRE, jar="app.jar", namespace="team")
    """
    policy = {"secrets": ["old-*"], "images": ["java:*", "orders:1"], "maxResources": {"memory": "1Gi"}}
    write(dags, {"all.py": dag("all", tasks), "../values.yaml": yaml.dump({"policy": policy})})
    report = Report(dags, "--values", dags.parent / "values.yaml")
    assert [name for name, each in report.tasks.items() if not each["faults"]] == ["fits"]
    assert report.values == {
        "policy": {
            "images": ["java:*", "orders:1", "orders:1@*"],
            "maxResources": {"memory": "3200Mi"},
            "secrets": ["old-*", "new"],
        },
        "taskNamespaces": {"team": {}},
    }


def test_helm_takes_a_refusals_flags_as_they_are():
    resources = {"limits": {"nvidia.com/gpu": 2}}
    given = recipe(task(envFrom=[{"secretRef": {"name": name}} for name in "ab"], resources=resources))
    values = {"taskNamespaces": {"team": {"secrets": ["old"], "maxResources": {"nvidia.com/gpu": 1}}}}
    message = check_recipe(given, "team", rendering.settings_of(rendering.render(values))).message
    flags = shlex.split(message[message.index("--set-json") :])
    settings = rendering.settings_of(rendering.render(values, options=flags))
    assert check_recipe(given, "team", settings) is None
    assert settings.namespaces["team"].secrets == ["old", "a", "b"]
