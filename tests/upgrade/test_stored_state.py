"""What e78455a left in Airflow's database opens. tests/data/state/README.md says how that was recorded.

Its JvmTasks are long gone, so each test starts the same job, and points the stored data at that.
"""

import json

import pytest

from devenv.tools import ROOT
from tests.upgrade.jobs import Job, share_with_pods

KEY = "jvmpods.task"
JAR = "jar='image:/jobs/counter.jar'"


@pytest.fixture(scope="module")
def folder(shared_release, tmp_path_factory):
    return share_with_pods(shared_release, tmp_path_factory.mktemp("jobs"))


def stored(name):
    return json.loads((ROOT / f"tests/data/state/{name}.json").read_text())


def replace_entry(site, task_id, entry):
    """Keep only what differs from run to run. The secret is the salt of the arguments' digest."""
    (store,) = (found for key, found in site.airflow.api.state_store.items() if key.task_id == task_id)
    live = store[KEY]
    digests = entry["digests"] | {"arguments": live["digests"]["arguments"]}
    store[KEY] = entry | {name: live[name] for name in ("reference", "secret", "delivered")}
    store[KEY]["digests"] = digests
    return live["reference"]


def test_the_next_try_joins_by_a_stored_entry(site, folder):
    job = Job(folder, "stored_durable", JAR)
    first = job.start(site)
    first.wait_for_log("line 5")
    first.worker.close()
    replace_entry(site, "stored_durable", stored("durable-job")[KEY])
    second = job.start(site, try_number=2)
    second.wait_for_log("line ")
    job.end()
    job.assert_succeeded_in_one_jvm()


def test_a_stored_trigger_fires_and_its_job_is_collected(site, folder):
    job = Job(folder, "stored_deferred", f"{JAR}, deferrable=True")
    job.defer(site)
    data = stored("deferred-job")
    data["deferral"]["trigger_kwargs"]["reference"] = replace_entry(site, "stored_deferred", data[KEY])
    job.end()
    job.resume(site, data["deferral"])
    job.assert_succeeded_in_one_jvm()
