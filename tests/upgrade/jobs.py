"""A job that prints numbered lines until the test ends it, and whose tries may run on different releases."""

import json
import subprocess
from unittest import mock

from devenv.airflow.settings import PYTHON, environment
from devenv.java import compile_classes, write_jar
from devenv.tools import ROOT
from tests.durable.checks import assert_one_start_and_no_line_lost
from tests.durable.conftest import COUNTER

CLAIM = "counter-jobs"
POD = {
    "spec": {
        "containers": [{"name": "task", "volumeMounts": [{"name": "jobs", "mountPath": "/jobs"}]}],
        "volumes": [{"name": "jobs", "persistentVolumeClaim": {"claimName": CLAIM}}],
    }
}


def share_with_pods(release, folder):
    """Put counter.jar into the folder, which is then the Dag bundle, and /jobs in each pod."""
    write_jar(folder / "counter.jar", compile_classes(COUNTER), "Main-Class: Counter\n")
    release.cluster.claim(release.namespace, CLAIM, folder)
    return folder


class Job:
    def __init__(self, folder, name, arguments):
        self._folder, self._name = folder, name
        self._arguments = f"args=['/jobs/{name}.end'], pod_template={POD}, {arguments}"
        self._tries = []

    def start(self, site, **options):
        # With no kwarg `kubeconfig`, a trigger stores what it would in a cluster.
        login = {"kubeconfig": None, "worker_env": {"KUBECONFIG": str(site.release.kubeconfig)}}
        options = {"task_id": self._name, "retries_left": True, "max_tries": 2, **login, **options}
        self._tries.append(site.start_job(self._folder, self._arguments, **options))
        return self._tries[-1]

    def defer(self, site):
        """Return what Airflow's database holds of the deferral."""
        task = self.start(site).wait()
        assert task.state == "deferred", task.describe()
        return task.ti.reports[-1]

    def resume(self, site, deferral, python=PYTHON):
        """Go on until the job has an outcome. A slow worker may defer again before it has all the output."""
        while (ti := self._resume_once(site, deferral, python).ti).state == "deferred":
            deferral = ti.reports[-1]

    def _resume_once(self, site, deferral, python):
        """Run the stored trigger until it fires, and queue the try again as the scheduler does."""
        event = self._folder / f"{self._name}.event"
        trigger = deferral["classpath"], json.dumps(deferral["trigger_kwargs"])
        env = {
            **environment(site.airflow.folder / "triggerer", python),
            "KUBECONFIG": site.release.kubeconfig,
        }
        command = [python, "-m", "devenv.airflow.triggerer", *trigger, event]
        subprocess.run(command, env=env, cwd=ROOT, check=True, timeout=200)
        kwargs = {**(deferral["next_kwargs"] or {}), "event": json.loads(event.read_text())}
        resumption = {"next_method": deferral["next_method"], "next_kwargs": kwargs}
        api, ti = site.airflow.api, self._tries[-1].ti
        context, ti.state = api._context, "queued"
        with mock.patch.object(api, "_context", lambda ti: context(ti) | resumption):
            return self.start(site, ti=ti).wait()

    def end(self):
        (self._folder / f"{self._name}.end").touch()

    def assert_succeeded_in_one_jvm(self):
        last = self._tries[-1].wait()
        assert last.state == "success", last.describe()
        logs = [task.events("task.stdout") for task in self._tries]
        assert_one_start_and_no_line_lost(logs, last.xcoms["return_value"])
