"""A job's `command` in its pod: whose settings it has, and what the cluster gets to see of it."""

import json

import pytest

from devenv.site import start_record
from devenv.waiting import wait_for

SHOW = "echo $(id -u) $PWD $HOME; touch /made 2>/dev/null && echo writable; echo 7 >/airflow/xcom/return.json"
SCRIPT = "command=['sh', '-c', 'java -jar mirror.jar block; echo never'], files=['mirror.jar']"


def show(site, folder, more=""):
    image = site.cluster.node.build_image(
        {"/app/a": "a"}, user="1000", working_dir="/app", env={"HOME": "/app"}
    )
    task = site.start_job(
        folder, f"image={image!r}, command=['sh', '-c', {SHOW!r}], {more}", jvm_args=[]
    ).wait()
    assert (task.state, task.xcoms.get("return_value")) == ("success", 7), task.describe()
    return task.events("task.stdout")


def test_it_is_hardened_where_the_namespace_demands_that(site, tmp_path):
    assert show(site, tmp_path) == ["65532 /app /tmp"]


@pytest.mark.slow
def test_it_has_its_images_settings_unless_the_template_or_the_policy_says_otherwise(new_site, tmp_path):
    site = new_site()
    assert show(site, tmp_path, "warm_pods=1") == ["1000 /app /app", "writable"]
    (warm,) = site.wait_until_warm(1)
    template = {"spec": {"securityContext": {"runAsUser": 1234}}}
    assert show(site, tmp_path, f"pod_template={template}, working_dir='/etc'") == [
        "1234 /etc /app",
        "writable",
    ]

    site.release.upgrade({"policy": {"podSecurity": "restricted"}})
    wait_for(
        lambda: warm not in [pod["metadata"]["name"] for pod in site.idle_pods()], "its replacement", 120
    )
    assert show(site, tmp_path) == ["65532 /app /tmp"]


def test_one_that_cannot_start_is_named_in_the_task_log_alone(site, job):
    task = job("command=['absent-program']", retries_left=True).wait()
    assert task.state == "failed", task.describe()
    assert "CommandCannotStart: The command `absent-program` was not found" in task.text()
    wait_for(lambda: site.jvm_tasks_of(task)[0]["status"]["reason"] == "CommandCannotStart", "the reason")
    objects = [site.pods_of(task), site.jvm_tasks_of(task), site.cluster.list("Event", site.namespace)]
    assert "absent-program" not in json.dumps(objects) + site.release.operator_log()


@pytest.mark.slow
def test_its_own_127_is_retried(job):
    task = job("command=['sh', '-c', 'absent-program'], properties={'a': 'b'}", retries_left=True).wait()
    assert (task.state, "exited with code 127" in task.text()) == ("up_for_retry", True), task.describe()
    assert "picked up" not in task.text()


@pytest.mark.slow
def test_options_that_no_jvm_has_read_get_a_warning(job):
    task = job("command=['true'], properties={'a': 'b'}").wait()
    assert "No JVM of the command said that it had picked up" in task.text(), task.describe()


@pytest.mark.slow
def test_a_missing_working_folder_fails_without_retries(job):
    task = job("jar='mirror.jar', working_dir='/absent'", retries_left=True).wait()
    assert task.state == "failed", task.describe()
    assert "InvalidConfig: The working folder /absent does not exist" in task.text()


@pytest.mark.slow
def test_different_commands_share_a_warm_pod(module_site, tmp_path):
    module_site.start_job(tmp_path, "command=['true'], warm_pods=1", task_id="job").wait()
    warm = module_site.wait_until_warm(1)
    task = module_site.start_job(tmp_path, "command=['echo', 'second'], warm_pods=1", task_id="job").wait()
    assert ([start_record(task)["pod"]], task.events("task.stdout")) == (warm, ["second"]), task.describe()


@pytest.mark.slow
def test_clearing_reaches_a_scripts_jvm(site, job):
    task = job(SCRIPT, config={"core.killed_task_cleanup_time": 8})
    task.wait_for_log("blocking")
    task.clear()
    assert task.wait().events("task.stdout")[-2:] == ["blocking", "hook ran"]
    site.wait_until_gone(task)
