"""A job's `command` with real users, a real cgroup and a real container runtime."""

import functools
import re
from pathlib import Path

import pytest

from devenv.java import compile_classes, write_jar
from devenv.release import temporary_release
from devenv.site import QUICK_JVM
from devenv.vm import images, pods
from tests.vm.conftest import _VALUES, PatientSite

pytestmark = pytest.mark.slow

# The rest of the variables name the pod, a Service or Airflow's context.
SURROUNDINGS = """id; pwd; umask; grep -E '^(Cap|NoNewPrivs|SigIgn)' /proc/self/status
touch /made && chown 1:1 /made && echo writable
env | grep -vE '^(HOSTNAME|KUBERNETES_|JVMPODS_(SERVICE|PORT)|AIRFLOW_CTX_)' | sort"""
LIMITED = {"requests": {"cpu": "25m", "memory": "128Mi"}, "limits": {"memory": "400Mi"}}


@pytest.fixture(scope="module")
def open_release(cluster):
    """In a namespace that enforces no Pod Security level. The node's one CPU must hold two operators."""
    smaller = {"resources": {"requests": {**_VALUES["resources"]["requests"], "cpu": "300m"}}}
    with temporary_release(cluster, _VALUES | smaller) as installed:
        yield installed


@pytest.fixture
def open_site(open_release, supervised, probe_bundle):
    return PatientSite(open_release, supervised, probe_bundle)


@pytest.fixture
def job(open_site, tmp_path):
    source = (Path(__file__).parents[1] / "jobs/Mirror.java").read_text()
    write_jar(tmp_path / "mirror.jar", compile_classes(source), "Main-Class: jobs.Mirror\n")
    return functools.partial(open_site.start_job, tmp_path, image=images.JRE_DASH)


def test_it_has_the_surroundings_of_a_plain_pod_of_an_image_with_no_java(open_site, job):
    command = ["sh", "-c", SURROUNDINGS]
    direct = pods.run(open_site.cluster, open_site.namespace, {"image": images.BUSYBOX, "command": command})
    task = job(f"command={command}", image=images.BUSYBOX, jvm_args=[]).wait()
    assert (task.state, task.events("task.stdout")) == ("success", direct.splitlines()), task.describe()
    assert "writable" in direct


def test_a_restricted_namespace_gets_it_hardened(site, tmp_path):
    command = ["sh", "-c", "echo $(id -u) $PWD $HOME; touch /made || echo read-only"]
    task = site.start_job(tmp_path, f"command={command}", image=images.BUSYBOX, jvm_args=[]).wait()
    assert task.events("task.stdout") == ["65532 / /tmp", "read-only"], task.describe()


def test_a_scripts_jvm_has_the_default_heap_and_its_hooks_outlast_the_script(job):
    command = ["sh", "-c", "java -jar mirror.jar heap; java -jar mirror.jar block; echo never"]
    task = job(f"command={command}, files=['mirror.jar']", resources=LIMITED, jvm_args=QUICK_JVM)
    task.wait_for_log("blocking")
    task.clear()
    lines = task.wait().events("task.stdout")
    assert (lines[-2:], task.events("task.stderr")) == (["blocking", "hook ran"], []), task.describe()
    assert 260 <= int(next(filter(str.isdecimal, lines))) <= 280
    assert re.search(r"Usage: peak memory \d+ MiB of 400 MiB", task.text())


def test_an_oom_kill_of_a_scripts_jvm_is_named(job):
    command = ["sh", "-c", "java -Xms1g -XX:+AlwaysPreTouch -version; exit $?"]
    task = job(f"command={command}", resources=LIMITED, retries_left=True).wait()
    assert (task.state, "OOMKilled: " in task.text()) == ("up_for_retry", True), task.describe()
