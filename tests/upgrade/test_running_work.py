"""An upgrade from the previous release to this checkout: CRDs, chart, operator, sidecar and workers.

Both run as copies in an API group of the test's own, since other tests rely on the real CRDs.
"""

import contextlib
import json
import sys
import tempfile
from pathlib import Path
from unittest import mock

import psutil
import pytest

from devenv import checkouts, old_releases
from devenv.airflow.supervised import Supervised
from devenv.chatter import Chatter
from devenv.cli import jvmpods
from devenv.probe import steps
from devenv.release import WORKER_ACCOUNT, Release
from devenv.site import Site, start_record
from devenv.tools import ROOT
from devenv.waiting import wait_for
from jvmpods_api import __version__
from tests.upgrade.jobs import Job, share_with_pods

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


class OwnGroupRelease(Release):
    @property
    def group(self):
        return f"{self.namespace}.jvmpods.dev"

    def tasks(self):
        return self.cluster.list(f"jvmtasks.{self.group}", self.namespace)

    def pools(self):
        return self.cluster.list(f"jvmpools.{self.group}", self.namespace)


class Version:
    """A copy of the source, with its image and its workers."""

    def __init__(self, stack, release, folder, bundle, api=None):
        checkouts.move_to_api_group(folder, release.group)
        checkouts.make_venv(folder)
        self.folder = folder
        self.python = folder / ".venv/bin/python"
        self.chart = folder / "charts/jvmpods"
        self.image = release.cluster.node.operator_image(folder)
        with mock.patch.object(sys, "executable", str(self.python)):
            airflow = stack.enter_context(Supervised(folder / "airflow"))
        airflow.api = api or airflow.api
        self.site = Site(release, airflow, bundle)

    def apply_crds(self):
        crds, cluster = self.chart / "files/crds", self.site.cluster
        cluster.kubectl("apply", "--server-side", "--filename", crds)
        cluster.kubectl("wait", "--for=condition=Established", "--filename", crds)


@pytest.fixture
def versions(cluster, namespace, probe_bundle):
    assert cluster.node  # Skips on other clusters, which cannot make an image of a folder.
    account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": WORKER_ACCOUNT}}
    cluster.create(account, namespace)
    release = OwnGroupRelease(cluster, namespace)
    with contextlib.ExitStack() as stack:
        # Not under /tmp, which a pod's own would hide.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=ROOT / "build")))
        old_releases.extract(old_releases.PREVIOUS, folder / "old")
        checkouts.copy_this_checkout(folder / "new")
        for plural in ("jvmtasks", "jvmpools"):
            stack.callback(cluster.delete, "CustomResourceDefinition", f"{plural}.{release.group}")
        old = Version(stack, release, folder / "old", probe_bundle)
        # Airflow's database outlasts its workers.
        yield old, Version(stack, release, folder / "new", probe_bundle, old.site.airflow.api)


def images(pod):
    return {container["image"] for container in pod["spec"]["containers"]}


def assert_doctor_warns(version, words):
    options = {"kwargs": version.site.kwargs(), "bundle": version.site.bundle, "python": version.python}
    checks = json.loads(jvmpods(version.folder, "doctor", "-o", "json", **options).stdout)["checks"]
    (check,) = (check for check in checks if check["name"] == "operator")
    assert check["status"] == "warning", checks
    assert words in check["message"]


def run_warm(site):
    """Return the pod that the task took."""
    (name,) = site.wait_until_warm(1)
    (pod,) = site.idle_pods()
    task = site.run([steps.set_xcom("answer", 42)], warm_pods=1)
    assert (start_record(task)["start"], start_record(task)["pod"]) == ("warm", name)
    assert task.xcoms["answer"] == 42
    wait_for(lambda: pod["metadata"]["uid"] not in uids(site.release.task_pods()), "the used pod to go")
    return pod


def uids(objects):
    return [found["metadata"]["uid"] for found in objects]


def test_a_pool_a_durable_job_and_a_deferred_job_outlast_the_upgrade(versions, cluster, tmp_path):
    old, new = versions
    release = old.site.release
    old.apply_crds()
    values = {"image": old.image, "replicas": 1, "crds": {"install": False}}
    release.helm("install", release.name, old.chart, "--values=-", "--wait", stdin=json.dumps(values))
    old.site.run(warm_pods=1)
    old.site.wait_until_warm(1)
    pools = uids(release.pools())
    chatter = Chatter(old.site)
    chatter.wait_for_progress()
    share_with_pods(release, tmp_path)
    durable = Job(tmp_path, "durable", "jar='counter.jar'")
    first_try = durable.start(old.site)
    first_try.wait_for_log("line 5")
    assert psutil.Process(first_try.pid).cmdline()[0] == str(old.python)
    deferred = Job(tmp_path, "deferred", "jar='counter.jar', deferrable=True")
    deferral = deferred.defer(old.site)
    assert all(old.image in images(pod) for pod in release.task_pods())
    assert_doctor_warns(new, f"The operator is 0.1.0, and this worker {__version__}")

    # The chart. Helm too changes the CRDs while the old operator still runs.
    new.apply_crds()
    assert old.image in images(run_warm(old.site))
    old_leader = release.leader()
    upgrade = "--reset-then-reuse-values", f"--set=image={new.image}", "--wait"
    release.helm("upgrade", release.name, new.chart, *upgrade)
    wait_for(lambda: cluster.get("Pod", old_leader, release.namespace) is None, "the old operator to go")
    assert [images(pod) for pod in release.operator_pods()] == [{new.image}]
    chatter.wait_for_progress()
    chatter.finish()

    # Idle pods with the old sidecar are replaced, but a new operator has no sent JARs until a task comes.
    wait_for(lambda: release.pools()[0]["status"]["reason"] == "JarsNotCached", "the pool to ask for JARs")
    assert start_record(old.site.run(warm_pods=1))["start"] == "cold"
    assert new.image in images(run_warm(old.site))
    assert_doctor_warns(old, f"The operator is {__version__}, and this worker 0.1.0")

    # The workers, and the triggerer.
    assert not first_try.done, first_try.describe()
    first_try.worker.close()
    second_try = durable.start(new.site, try_number=2)
    second_try.wait_for_log("line ")
    assert psutil.Process(second_try.pid).cmdline()[0] == str(new.python)
    durable.end()
    durable.assert_succeeded_in_one_jvm()

    deferred.end()
    deferred.resume(new.site, deferral, new.python)
    deferred.assert_succeeded_in_one_jvm()

    run_warm(new.site)
    assert uids(release.pools()) == pools
    wait_for(lambda: not release.tasks(), "the finished JvmTasks to go")
