"""What a JvmOperator's arguments become, wherever Airflow lets them be given."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from devenv.airflow.settings import environment
from devenv.airflow.venvs import airflow_venv
from jvmpods.kpo_names import OURS
from jvmpods_api.pod.template import task_container


def run_dags(home, python, *flags):
    """All in one process, since importing Airflow takes seconds."""
    command = [python, Path(__file__).with_name("arguments_dag.py"), *flags]
    done = subprocess.run(command, env=environment(home), text=True, capture_output=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    return run_dags(tmp_path_factory.mktemp("home"), sys.executable, "--kpo")


@pytest.fixture(scope="module", params=["installed", pytest.param("3.1.8", marks=pytest.mark.slow)])
def report(request, tmp_path_factory):
    if request.param == "installed":
        return request.getfixturevalue("installed")
    return run_dags(tmp_path_factory.mktemp("home"), airflow_venv(request.param))


def memory(job):
    return job.get("error") or task_container(job["template"]).get("resources", {}).get("limits", {}).get(
        "memory"
    )


@pytest.mark.parametrize(
    ("defaults", "default"),
    [("none", None), ("resources", "300Mi"), ("container_resources", "300Mi"), ("airflow's", None)],
)
def test_resources_size_the_pod_from_wherever_they_are_given(report, defaults, default):
    jobs = report["sizes"][defaults]
    wanted = {name: default if name.startswith("unsized") else "2Gi" for name in jobs}
    assert {name: memory(job) for name, job in jobs.items()} == wanted
    assert jobs["xcom"]["upstream"] == jobs["xcom-decorated"]["upstream"] == ["size"]


@pytest.mark.parametrize("mode", ["text", "native"])
@pytest.mark.parametrize("form", ["plain", "mapped", "decorated"])
def test_each_argument_with_text_is_rendered_and_stays_text(report, mode, form):
    job = report[mode][form]
    wanted = {
        "error": None,
        "jvm_args": ["-Dv=1.10", "-Da={{b}}", "-Dc={{d}}"],
        "entrypoint": ["/sales.sh", "1.10"],
        "java_executable": "/sales/java",
        "namespace": "sales",
        "service_account": "sales-jobs",
        "resources": {"limits": {"memory": "2Gi", "cpu": "1.10"}, "requests": {}},
        "oom_retry_memory": "10Gi",
        "files": {"sales.sql": "/sales/"},
        "jar_volumes": [{"worker_path": "/sales", "claim_name": "sales", "source": None, "sub_path": None}],
        "links": {"Logs": "https://logs/sales/{pod}"},
        **dict.fromkeys(("coordinator", "jar_conn_id", "registry_conn_id", "kubernetes_conn_id"), "1.10"),
    }
    assert {name: job.get(name) for name in wanted} == wanted
    assert job["template"]["metadata"]["labels"] == {"v": "1.10"}
    assert job["template"]["spec"]["terminationGracePeriodSeconds"] == 10


def test_an_xcom_is_waited_for_and_not_rendered(report):
    assert report["text"]["from-xcom"]["jvm_args"] == ["-Dtext={{ params.team }}"]
    nested = report["text"]["nested-xcom"]
    assert (nested["upstream"], nested["template"]["spec"]["nodeSelector"]) == (["team"], {"team": "sales"})


def test_what_a_template_has_become_is_checked(report):
    assert "'1.10' is not a namespace" in report["text"]["wrong"]["error"]
    assert "resources became text" in report["text"]["whole"]["error"]
    assert memory(report["native"]["whole"]) == "2Gi"


def test_a_kubernetes_object_stands_for_its_map(report):
    jobs = report["others"]
    for name in ("pod", "pod-mapped"):
        assert jobs[name]["template"]["spec"]["nodeSelector"] == {"team": "sales"}
        assert task_container(jobs[name]["template"])["livenessProbe"] == {"exec": {"command": ["sales"]}}
    assert jobs["pod"]["jar_volumes"][0]["source"] == {
        "nfs": {"server": "nas", "path": "/", "readOnly": True}
    }
    assert jobs["toleration"]["template"]["spec"]["tolerations"] == [{"key": "sales", "tolerationSeconds": 5}]


@pytest.mark.parametrize("form", ["hours", "hours-mapped", "hours-override"])
def test_a_duration_may_be_a_timedelta(report, form):
    job = report["others"][form]
    assert job["launch_timeout"] == job["detach_timeout"] == job["logging_interval"] == 7200


@pytest.mark.parametrize("form", ["changed", "changed-mapped", "changed-decorated"])
def test_a_change_to_an_attribute_takes_effect(report, form):
    job = report["others"][form]
    assert job["jvm_args"] == ["-Da=1", "-Dteam=sales"]
    assert (job["warm_pods"], job["task_timeout"], job["fail_on_exit_code"]) == (3, 60, [4])


def test_each_argument_is_an_attribute_that_is_checked_again(report):
    assert "the code 4 is in both" in report["others"]["changed-wrongly"]["error"]
    assert report["no_attribute"] == []


def test_no_template_puts_a_secret_into_the_pods_spec(report):
    jobs = report["others"]
    assert jobs["secret-flag"]["jvm_args"] == ["-Xss1m"]
    assert jobs["secret-flag"]["properties"] == {"login": "me:from-a-vault", "a": "b"}
    assert "a secret into jvm_args" in jobs["secret-agent"]["error"]
    assert "a secret into pod_template" in jobs["secret-variable"]["error"]


def test_each_of_kpos_names_that_we_lack_has_advice(installed):
    assert sorted(OURS) == installed["only_kpo"]


def test_kpos_names_in_default_args_get_a_warning_unless_something_takes_them(report):
    said = dict(report["kpo_names"])
    assert "for `arguments`, use `args`" in said.pop("expand")
    for form, warning in said.items():
        assert "for `service_account_name`, use `service_account`" in warning
        assert ("`name`" in warning) == (form not in ("subclass", "function"))
        assert "namespace" not in warning
