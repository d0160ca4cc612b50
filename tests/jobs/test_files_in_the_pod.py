"""`files` and `file_contents` on their way through the operator, into cold, warm and durable pods."""

import json
import secrets
from pathlib import Path

import psutil
import pytest

from devenv import images
from devenv.probe import steps
from devenv.site import start_record
from tests.jobs.inspected import CHANGE, FOUND, SHOW, arguments, write_bundle


@pytest.fixture
def bundle(tmp_path):
    return write_bundle(tmp_path)


def root_of(site, pod):
    return Path(f"/proc/{site.cluster.node.pids(site.namespace, pod, 'task')[0]}/root")


def stdout(task):
    assert task.wait().state == "success", task.describe()
    return task.events("task.stdout")


def test_a_warm_pod_has_its_files_afresh_and_the_contents_of_its_own_task(site, bundle):
    """In an image with no shell and no tar."""
    options = {"image": images.SHELL_LESS_JAVA, "image_has_shell": False, "warm_pods": 1}
    try:
        assert stdout(site.start_job(bundle, arguments(*SHOW, *CHANGE), **options)) == FOUND
        site.wait_until_warm(1)
        other = arguments(*SHOW).replace("db password", "another")
        task = site.start_job(bundle, other, **options)
        assert stdout(task) == [line.replace("db password", "another") for line in FOUND]
        assert start_record(task)["start"] == "warm"
    finally:
        site.clear()


@pytest.mark.parametrize("end", ["fails", pytest.param("is killed for memory", marks=pytest.mark.slow)])
def test_contents_are_in_no_object_and_on_no_command_line_and_go_when_the_job(site, bundle, end):
    password = secrets.token_hex(8)
    job = arguments("await:go", "fail:", file_contents={"db": password, "/etc/db": password})
    task = site.start_job(bundle, job)
    task.wait_for_log("waiting")
    root = root_of(site, pod := site.pod_of(task))
    pids = [pid for name in ("task", "sidecar") for pid in site.cluster.node.pids(site.namespace, pod, name)]
    # `as_dict` passes over the zombies that the entrypoint has.
    seen = [psutil.Process(pid).as_dict(["cmdline", "environ"]) for pid in pids]
    with (root / "jvmpods/work/db").open() as relative, (root / "etc/db").open() as mounted:
        assert (root / "etc/db").read_text() == (root / "jvmpods/work/db").read_text() == password
        if end == "fails":
            (root / "jvmpods/work/go").touch()
        else:
            site.cluster.node.oom_kill(site.namespace, pod, "task")
        assert task.wait().state == "failed"
        assert relative.read() == mounted.read() == ""
    objects = [*site.pods_of(task), *site.jvm_tasks_of(task)]
    assert len(objects) == 2
    assert password not in json.dumps([seen, objects, task.text()])


@pytest.mark.slow
def test_an_sdk_task_has_its_files(site, bundle):
    script = [steps.report_file("/app/conf/app.conf"), steps.report_file("/etc/note.txt", "note")]
    files = {str(bundle / "conf"): "/app/conf", str(bundle / "note.txt"): "/etc/note.txt"}
    task = site.run(script, files=files)
    assert (task.xcoms["file"], task.xcoms["note"]) == ("old", "note")


def test_a_folder_that_would_hide_a_mount_fails_before_any_pod(site, bundle):
    mounts = [{"name": "scratch", "mountPath": "/flyway/sql/scratch"}]
    spec = {
        "containers": [{"name": "task", "volumeMounts": mounts}],
        "volumes": [{"name": "scratch", "emptyDir": {}}],
    }
    task = site.start_job(bundle, arguments(pod_template={"spec": spec}), retries_left=True).wait()
    assert task.state == "failed"
    assert "a mount inside it, at /flyway/sql/scratch" in task.text()
    assert not site.jvm_tasks_of(task)
